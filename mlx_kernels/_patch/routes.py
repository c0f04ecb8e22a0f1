"""Which calls stock MLX keeps under a patch: those that it computes as fast, and rightly.

A route takes the op's own arguments. The GPU's rules come from an H100, and also stand for Metal.
"""

import math
from collections.abc import Callable
from typing import Any

import mlx.core as mx

from mlx_kernels._arguments import on_gpu

Route = Callable[..., bool]

# Under this many elements a call takes the time that the host needs to make it.
SMALL_ON_A_GPU = 1 << 18
# Under this many we take a second launch to share long rows out, which the host feels.
MEDIUM_ON_A_GPU = 1 << 23
LONG_ROW = 1024
SMALL_FFT_ON_THE_CPU = 1 << 11

_HAS_GPU = mx.is_available(mx.gpu)
# Stock MLX takes several kernels for the other reductions.
_ONE_KERNEL = (
    "sum",
    "prod",
    "min",
    "max",
    "all",
    "any",
    "argmin",
    "argmax",
    "logsumexp",
    "softmax",
)
_FLOATS = (mx.float32, mx.bfloat16, mx.float16)
_REAL = {*_FLOATS, mx.float64}
_SHORT_POWERS = {1 << k for k in range(1, 14)}


def kept_below(name: str) -> tuple[float, float]:
    """The sizes under which stock MLX keeps any call, and one whose last axis is long."""
    if _HAS_GPU and name in _ONE_KERNEL:
        # On long rows its sum is at the memory's speed.
        return SMALL_ON_A_GPU, math.inf if name == "sum" else MEDIUM_ON_A_GPU
    if _HAS_GPU and name in ("fft", "rfft"):
        return SMALL_ON_A_GPU, 0
    return SMALL_FFT_ON_THE_CPU if name in ("fft", "ifft", "rfft", "irfft") else 0, 0


def reduction(name: str) -> Route:
    def keeps(a: mx.array, /, *_: Any, **__: Any) -> bool:
        if type(a) is not mx.array:
            return True
        return (
            a.dtype not in _REAL
            if name == "softmax"
            else a.itemsize == 8 and a.dtype == mx.complex64
        )

    return keeps


def transform(name: str) -> Route:
    # On a GPU stock MLX is as fast only where it needs no pass to cast, pad, transpose or scale.
    dtype = {"fft": mx.complex64, "rfft": mx.float32}.get(name)

    def keeps(
        a: mx.array,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        stream: Any = None,
        *_: Any,
        **__: Any,
    ) -> bool:
        if dtype is None or type(a) is not mx.array or a.dtype != dtype or a.ndim == 0:
            return False
        length = a.shape[-1]
        plain = axis in (-1, a.ndim - 1) and n in (None, length) and norm in (None, "backward")
        if not (plain and a.size and _HAS_GPU and on_gpu(stream)):
            return False
        if name == "rfft":
            return length <= 1 << 16 and length.bit_count() == 1
        return length <= 1 << 14 and (2 * 3 * 5 * 7 * 11 * 13) ** 14 % length == 0

    return keeps


def hadamard(a: mx.array, /, *_: Any, **__: Any) -> bool:
    if not (_HAS_GPU and type(a) is mx.array and 1 < a.size < SMALL_ON_A_GPU):
        return False
    return a.shape[-1] in _SHORT_POWERS and a.dtype in _FLOATS


def crashes_stock_hadamard(a: object = None, *_: object) -> bool:
    """It takes any multiple of 12, 20 or 28 for one by a power of two."""
    if not isinstance(a, mx.array) or a.ndim == 0 or a.shape[-1] == 0:
        return False
    order = next((order for order in (12, 20, 28) if a.shape[-1] % order == 0), 0)
    return order > 0 and (a.shape[-1] // order).bit_count() > 1


def product(
    a: mx.array,
    b: mx.array,
    /,
    block_size: Any = 64,
    mask_out: Any = None,
    mask_lhs: Any = None,
    mask_rhs: Any = None,
    *,
    stream: Any = None,
    **options: Any,
) -> bool:
    if type(a) is not mx.array or type(b) is not mx.array:
        return True
    if not _HAS_GPU or options or block_size not in (32, 64):
        return False
    if mask_lhs is not None or mask_rhs is not None:
        return False
    # With no mask stock MLX runs its dense product. It gets a float mask's gradient wrong.
    wide = min(math.prod(a.shape[-2:-1]), b.shape[-1] if b.ndim > 1 else 1) > 8
    is_bool = isinstance(mask_out, mx.array) and mask_out.dtype == mx.bool_
    single = a.dtype == b.dtype == mx.float32
    return (mask_out is None or (wide and single and is_bool)) and on_gpu(stream)
