"""Runs unchanged MLX code on our ops, by replacing their namesakes."""

import contextvars
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import fft, hadamard, products, reduce
from mlx_kernels._patch import routes
from mlx_kernels.reduce._kernel import NAMES

Function = Callable[..., Any]
_is_exporting = contextvars.ContextVar("is_exporting", default=False)


class Patch:
    """While any is started, MLX's ops run on ours in the whole process."""

    _lock = threading.Lock()
    _started: "set[Patch]" = set()  # noqa: RUF012
    _replaced: "list[tuple[object, str, Function]]" = []  # noqa: RUF012

    def start(self) -> "Patch":
        with Patch._lock:
            if not Patch._started:
                for owner, name, replacement in list(_replacements()):
                    Patch._replaced.append((owner, name, vars(owner)[name]))
                    # MLX's functions, unlike its methods, do not bind when a class holds them.
                    setattr(
                        owner, name, replacement if owner is mx.array else staticmethod(replacement)
                    )
            Patch._started.add(self)
        return self

    def stop(self) -> None:
        with Patch._lock:
            Patch._started.discard(self)
            while Patch._replaced and not Patch._started:
                setattr(*Patch._replaced.pop())

    def __enter__(self) -> "Patch":
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()


def patch() -> Patch:
    """Run unchanged MLX code on this package's ops.

    While a patch is active, these are replaced for all threads: the reductions in `mx` and among
    the methods of `mx.array`, `mx.softmax`, `mx.hadamard_transform`, `mx.block_masked_mm`, and the
    transforms of `mx.fft`, with `stft` and `istft`. The originals come back when the last patch
    ends.

    Start the patch first. A compiled function, a built layer and a name imported from `mlx.core`
    all keep the op that they captured.

    Returns:
        A patch that is not yet active. Use it in a `with` statement, or call its `start()` and
        `stop()`.

    Example:
        >>> with mk.patch():
        ...     mx.full((1000,), 100, mx.float16).mean().item()
        100.0
    """
    return Patch()


def _replacements() -> Iterator[tuple[object, str, Function]]:
    for owner, name, ours, keeps in _namesakes():
        yield owner, name, _routed(name, ours, vars(owner)[name], keeps)
    for name in ("export_function", "exporter"):
        yield mx, name, _exporting_stock_ops(getattr(mx, name))


def _namesakes() -> Iterator[tuple[object, str, Function, routes.Route]]:
    yield mx, "hadamard_transform", hadamard.hadamard_transform, routes.hadamard
    yield mx, "block_masked_mm", products.block_masked_mm, routes.product
    for name in (*NAMES, "softmax"):
        for owner in (mx, mx.array):
            if name in vars(owner):
                yield owner, name, getattr(reduce, name), routes.reduction(name)
    for name in fft.__all__:
        if getattr(mx.fft, name, None) not in (None, getattr(fft, name)):
            yield mx.fft, name, getattr(fft, name), routes.transform(name)


def _routed(name: str, ours: Function, stock: Function, keeps: routes.Route) -> Function:
    @functools.wraps(stock)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            if not keeps(*arguments, **options) and not _is_exporting.get():
                return ours(*arguments, **options)
        # A route raises AttributeError for an operand that is no array.
        except (AttributeError, TypeError, ValueError):
            if name == "hadamard_transform" and routes.crashes_stock_hadamard(*arguments):
                raise
        # Outside the handler, so that MLX's own errors come as they are.
        return stock(*arguments, **options)

    return call


def _exporting_stock_ops(export: Function) -> Function:
    """MLX can write only its own primitives to a file."""

    @functools.wraps(export)
    def call(*arguments: Any, **options: Any) -> Any:
        if "fun" in options:
            return export(*arguments, **options | {"fun": _unpatched(options["fun"])})
        return export(*arguments[:1], *map(_unpatched, arguments[1:2]), *arguments[2:], **options)

    return call


def _unpatched(function: Function) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        before = _is_exporting.set(True)
        try:
            return function(*arguments, **options)
        finally:
            _is_exporting.reset(before)

    return call
