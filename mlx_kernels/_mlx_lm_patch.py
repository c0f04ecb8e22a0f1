"""The part of the patch that replaces mlx-lm's functions. It never imports mlx-lm."""

import functools
import sys
import threading
from types import ModuleType

from mlx_kernels import _routing
from mlx_kernels._routing.entry import Function, home

_PATHS = [path for path in _routing.ENTRY_OF if path not in _routing.STOCK]

_lock = threading.Lock()
_is_active = False
# The name, the original and the replacement of each function whose module has been imported.
_functions: list[tuple[str, Function, Function]] = []


def start() -> None:
    _watch_imports()
    _set_active(True)


def stop() -> None:
    _set_active(False)


@functools.cache
def _watch_imports() -> None:
    from wrapt import register_post_import_hook

    for path in _PATHS:
        register_post_import_hook(functools.partial(_found, path), home(path)[0])


def _found(path: str, module: ModuleType) -> None:
    name = home(path)[1]
    # Other versions of mlx-lm have other functions.
    if original := getattr(module, name, None):
        with _lock:
            _functions.append((name, original, _routing.routed(path, original)))
            _swap()


def _set_active(is_active: bool) -> None:
    global _is_active
    with _lock:
        _is_active = is_active
        _swap()


def _swap() -> None:
    for name, original, replacement in _functions:
        replace_everywhere(
            name, *((original, replacement) if _is_active else (replacement, original))
        )


def replace_everywhere(name: str, old: Function, new: Function) -> None:
    """Models import mlx-lm's functions by name, so each module may have its own reference."""
    for module in list(sys.modules.values()):
        # Other kinds of module may import something when they are looked at.
        if type(module) is ModuleType and vars(module).get(name) is old:
            setattr(module, name, new)
