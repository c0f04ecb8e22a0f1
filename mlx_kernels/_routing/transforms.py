"""The entries of the Hadamard and Fourier transforms."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import fft
from mlx_kernels._arguments import FLOATS
from mlx_kernels._routing.entry import (
    INEXACT,
    Arguments,
    BackEnd,
    Entry,
    Facts,
    Stock,
    normal,
)
from mlx_kernels.hadamard import hadamard_transform

# Past these lengths, a transform of stock MLX's takes several passes.
_LONGEST_HADAMARD_PASS, _LONGEST_FFT_PASS = 8192, 16384


def _hadamard_facts(back_end: BackEnd, a: mx.array, /, *_: Any, **__: Any) -> Facts:
    length = a.shape[-1] if a.ndim else 1
    # It takes any multiple of 12, 20 or 28 for one by a power of two.
    order = next((order for order in (12, 20, 28) if length % order == 0), 1)
    is_long = length > _LONGEST_HADAMARD_PASS
    rounds_once = a.dtype == mx.float32 or (a.dtype in FLOATS and back_end != "cpu" and not is_long)
    if length <= 1 and a.dtype not in INEXACT:
        stock = Stock.NEEDED
    elif (length // order).bit_count() > 1:
        stock = Stock.CRASHES if order > 1 else Stock.WRONG
    else:
        stock = Stock.RIGHT if rounds_once and length > order and a.size else Stock.WRONG
    kind = "long rows" if is_long else "with a factor" if order > 1 else "a power of two"
    return Facts(stock, a.dtype, kind, a.size)


def _hadamard_samples(size: int) -> Iterator[Arguments]:
    for dtype in (mx.float32, mx.bfloat16):
        for length in (min(size, 1024), min(3 * size // 2, 768), 32768):
            if length < 2 * size:
                yield (normal((-(-size // length), length), dtype),)


def _stock_fft(back_end: BackEnd, a: mx.array, is_real: bool) -> Stock:
    # On CUDA its real transforms fail at some offsets, and misread the first and last bins.
    is_wrong = a.size == 0 or a.dtype == mx.float64 or (is_real and back_end == "cuda")
    return Stock.WRONG if is_wrong else Stock.RIGHT


def _one_axis(name: str) -> Entry:
    def facts(
        back_end: BackEnd, a: mx.array, n: Any = None, axis: Any = -1, *_: Any, **__: Any
    ) -> Facts:
        length = n or (2 * (a.shape[axis] - 1) if name == "irfft" else a.shape[axis])
        if axis % a.ndim < a.ndim - 1:
            kind = "inner axis"
        elif length > _LONGEST_FFT_PASS:
            kind = "long rows"
        else:
            kind = "small factors" if _has_no_prime_factor_over_13(length) else "a large factor"
        return Facts(_stock_fft(back_end, a, "r" in name), a.dtype, kind, a.size)

    def samples(size: int) -> Iterator[Arguments]:
        usual, extra = min(size, 1024), int(name == "irfft")
        shapes = [((size // usual, usual + extra), -1), ((size // usual, usual - 3 + extra), -1)]
        shapes.append(((usual // 4 + extra, 4 * size // usual), 0))
        if size >= 65536:
            shapes.append(((size // 65536, 65536 + extra), -1))
        dtypes = {"rfft": (mx.float32, mx.bfloat16), "fft": (mx.complex64, mx.float32)}
        for dtype in dtypes.get(name, (mx.complex64,)):
            for shape, axis in shapes:
                yield _spectrum(shape, name == "irfft", dtype), None, axis

    return Entry({f"fft.{name}": getattr(fft, name)}, facts, samples)


def _spectrum(shape: tuple[int, ...], of_real_signal: bool, dtype: mx.Dtype) -> mx.array:
    return normal(shape, mx.float32 if of_real_signal else dtype).astype(dtype)


def _has_no_prime_factor_over_13(length: int) -> bool:
    while (factor := math.gcd(length, math.factorial(13))) > 1 and length:
        length //= factor
    return length == 1


def _several_axes(*stems: str) -> Entry:
    def facts(back_end: BackEnd, a: mx.array, *_: Any, **__: Any) -> Facts:
        return Facts(_stock_fft(back_end, a, "r" in stems[0]), a.dtype, "any shape", a.size)

    def samples(size: int) -> Iterator[Arguments]:
        side, is_inverse = min(math.isqrt(size), 256), stems[0] == "irfft"
        shape = (size // side**2, side, side + is_inverse)
        yield (_spectrum(shape, is_inverse, mx.float32 if stems[0] == "rfft" else mx.complex64),)

    names = [stem + axes for stem in stems for axes in "2n"]
    return Entry({f"fft.{name}": getattr(fft, name) for name in names}, facts, samples)


def _stft_facts(back_end: BackEnd, x: mx.array, *_: Any, **__: Any) -> Facts:
    # It stores the padded signal and the windowed frames.
    return Facts(Stock.WASTEFUL if x.size else Stock.WRONG, x.dtype, "any shape", x.size)


def _istft_facts(back_end: BackEnd, stft_matrix: mx.array, *_: Any, **__: Any) -> Facts:
    return Facts(Stock.WRONG, stft_matrix.dtype, "any shape", stft_matrix.size)


def _short_time_samples(inverse: bool, size: int) -> Iterator[Arguments]:
    signal, n_fft = normal((size // (4 if inverse else 1),), mx.float32), min(size // 8, 512)
    yield (mx.fft.stft(signal, n_fft) if inverse else signal), n_fft


ENTRIES = (
    Entry({"hadamard_transform": hadamard_transform}, _hadamard_facts, _hadamard_samples),
    *map(_one_axis, ("fft", "ifft", "rfft", "irfft")),
    _several_axes("fft", "ifft"),
    _several_axes("rfft"),
    _several_axes("irfft"),
    Entry({"fft.stft": fft.stft}, _stft_facts, functools.partial(_short_time_samples, False)),
    Entry({"fft.istft": fft.istft}, _istft_facts, functools.partial(_short_time_samples, True)),
)
