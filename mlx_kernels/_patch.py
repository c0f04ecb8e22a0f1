"""Runs unchanged MLX code on our ops, by replacing their namesakes."""

import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import mlx.core as mx

from mlx_kernels import _ext, _mlx_lm_patch, _routing
from mlx_kernels._routing.entry import Function, home

# The methods of mx.array that have another name than their function.
_OPERATORS = {"matmul": "__matmul__"}


class Patch:
    """While any is started, MLX's ops run on ours in the whole process."""

    _lock = threading.Lock()
    _started: ClassVar[set["Patch"]] = set()
    _replaced: ClassVar[list[tuple[object, str, Function]]] = []

    def start(self) -> Self:
        with Patch._lock:
            if not Patch._started:
                for owner, name, replacement in list(_replacements()):
                    Patch._replaced.append((owner, name, vars(owner)[name]))
                    _ext.set_attribute(owner, name, replacement)
                _mlx_lm_patch.start()
            Patch._started.add(self)
        return self

    def stop(self) -> None:
        with Patch._lock:
            Patch._started.discard(self)
            if not Patch._started:
                _mlx_lm_patch.stop()
                while Patch._replaced:
                    _ext.set_attribute(*Patch._replaced.pop())

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()


def patch() -> Patch:
    """Run unchanged MLX code on this package's ops.

    While a patch is active, these are replaced for all threads, as are the methods of `mx.array`
    with the same names, and `@`:

    - Reductions: `sum`, `prod`, `mean`, `var`, `std`, `min`, `max`, `argmin`, `argmax`, `all`,
      `any`, `logsumexp` and `softmax`.
    - Selection: `topk`, `partition`, `argpartition`, `median`, and mlx-lm's `apply_top_k` and
      `apply_top_p`.
    - Products: `matmul`, `addmm`, `block_masked_mm`, `gather_mm`, `quantized_matmul` and
      `gather_qmm`, and `quantize`.
    - In `mx.fast`: `scaled_dot_product_attention`, `rms_norm`, `layer_norm` and `rope`.
    - mlx-lm's `quantized_scaled_dot_product_attention`, which its `kv_bits` option uses.
    - Activations: `nn.silu`, `nn.gelu_approx`, and mlx-lm's `swiglu`, `precise_swiglu` and
      `swiglu_oai`.
    - Transforms: `hadamard_transform`, and in `mx.fft`, `fft`, `ifft`, `rfft`, `irfft`, `fft2`,
      `ifft2`, `rfft2`, `irfft2`, `fftn`, `ifftn`, `rfftn`, `irfftn`, `stft` and `istft`.

    Each call goes to our op if that is faster or if stock MLX can be wrong, and otherwise to stock
    MLX. `mk.route` tells which. The originals come back when the last patch ends.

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


def _replacements() -> Iterator[tuple[object, str, object]]:
    for path in _routing.STOCK:
        module, name = home(path)
        owner = sys.modules[module]
        yield owner, name, _routing.routed(path, vars(owner)[name])
        if method := vars(mx.array).get(name := _OPERATORS.get(path, path)):
            yield mx.array, name, _routing.routed(path, method, is_method=True)
    for name in ("export_function", "exporter"):
        # MLX's functions do not bind when a class holds them.
        yield mx, name, staticmethod(_exporting_stock_ops(getattr(mx, name)))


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
        before = _routing.is_exporting.set(True)
        try:
            return function(*arguments, **options)
        finally:
            _routing.is_exporting.reset(before)

    return call
