"""Which calls stock MLX keeps under a patch. A route takes the op's own arguments.

Stock MLX keeps a call for its speed only where its values are right. Its rules under grad, jvp,
vmap and compile have faults for every one of these ops, so it keeps no traced call. The GPU's
rules come from an H100, and also stand for Metal.
"""

import math
from collections.abc import Callable
from typing import Any

import mlx.core as mx

from mlx_kernels._arguments import on_gpu
from mlx_kernels._ext import is_traced

Route = Callable[..., bool]

# Under this many elements a call takes the time that the host needs to make it.
SMALL_ON_A_GPU = 1 << 18
# Under this many we take a second launch to share long rows out, which the host feels.
MEDIUM_ON_A_GPU = 1 << 23
LONG_ROW = 1024
SMALL_FFT_ON_THE_CPU = 1 << 11

_HAS_GPU = mx.is_available(mx.gpu)
_FLOATS = (mx.float32, mx.bfloat16, mx.float16)
_INEXACT = (*_FLOATS, mx.float64, mx.complex64)
_SHORT_POWERS = {1 << k for k in range(1, 14)}
# The dtypes in which one kernel of stock MLX is right. It sums half precision without widening it.
_RIGHT_IN_ONE_KERNEL = {
    **dict.fromkeys(
        ("min", "max", "all", "any", "argmin", "argmax"), (*_FLOATS, mx.bool_, mx.int32, mx.uint32)
    ),
    "sum": (mx.float32, mx.bool_, mx.int32, mx.uint32),
    "logsumexp": (mx.float32,),
    "softmax": (mx.float32,),
}


def _is_plain_gpu_call(a: mx.array, stream: Any) -> bool:
    return _HAS_GPU and not is_traced(a) and on_gpu(stream)


def reduction(name: str) -> Route:
    dtypes = _RIGHT_IN_ONE_KERNEL.get(name, ())
    # On long rows its sum is at the memory's speed.
    medium = math.inf if name == "sum" else MEDIUM_ON_A_GPU

    def keeps(a: mx.array, /, axis: Any = None, *_: Any, stream: Any = None, **__: Any) -> bool:
        dtype, size = a.dtype, a.size
        is_small = 0 < size < SMALL_ON_A_GPU or (0 < size < medium and a.shape[-1] >= LONG_ROW)
        if is_small and _is_plain_gpu_call(a, stream) and dtype in dtypes:
            return True
        # These keep an integer dtype in stock MLX, and not in ours.
        if name in ("sum", "prod"):
            return (a.ndim == 0 or axis in ((), [])) and dtype not in _INEXACT
        return name == "softmax" and dtype not in _INEXACT

    return keeps


def transform(name: str) -> Route:
    if name not in ("fft", "ifft", "rfft", "irfft"):
        return lambda *_, **__: False

    def keeps(
        a: mx.array, n: Any = None, axis: Any = -1, norm: Any = "backward", stream: Any = None
    ) -> bool:
        if norm is None or a.ndim == 0 or a.size == 0 or is_traced(a):
            return False
        if not (_HAS_GPU and on_gpu(stream)):
            return a.size < SMALL_FFT_ON_THE_CPU
        # On CUDA its real transforms fail at some offsets, and misread the first and last bins.
        if name != "fft":
            return False
        if a.size < SMALL_ON_A_GPU:
            return True
        # It is as fast only where it needs no pass to cast, pad, transpose or scale.
        length = a.shape[-1]
        plain = axis in (-1, a.ndim - 1) and n in (None, length) and norm == "backward"
        is_smooth = length <= 1 << 14 and _has_no_prime_factor_over_13(length)
        return plain and is_smooth and a.dtype == mx.complex64

    return keeps


def _has_no_prime_factor_over_13(length: int) -> bool:
    while (factor := math.gcd(length, math.factorial(13))) > 1:
        length //= factor
    return length == 1


def hadamard(a: mx.array, /, *_: Any, stream: Any = None, **__: Any) -> bool:
    length = a.shape[-1] if a.ndim else 1
    if length <= 1 and a.dtype not in _INEXACT:
        # Stock MLX gives these back in their own dtype.
        return True
    is_small = 1 < a.size < SMALL_ON_A_GPU and length in _SHORT_POWERS
    return is_small and a.dtype in _FLOATS and _is_plain_gpu_call(a, stream)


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
    if options or block_size not in (32, 64) or mask_lhs is not None or mask_rhs is not None:
        return False
    if not _is_plain_gpu_call(a, stream) or is_traced(b):
        return False
    # With no mask stock MLX runs its dense product.
    if mask_out is None:
        return True
    wide = a.ndim == b.ndim == 2 and min(a.shape[0], b.shape[1]) > 8
    is_grid = mask_out.dtype == mx.bool_ and mask_out.ndim == 2 and not is_traced(mask_out)
    return bool(wide and is_grid and a.dtype == b.dtype == mx.float32)
