"""Random calls of each family, with an input of about a given size, that stock MLX can make too."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.random import Generator

import mlx_kernels as mk
from mlx_kernels._arguments import on_gpu
from mlx_kernels._routing.selections import MOST_STOCK_ROWS
from mlx_kernels.bench.job import Op

REDUCTIONS = ("sum", "max", "mean", "var", "logsumexp", "argmax", "softmax")


@dataclass(frozen=True)
class Call:
    name: str
    shape: tuple[int, ...]
    dtype: mx.Dtype
    ours: Op
    stock: Op
    # Looks MLX's function up anew, which under a patch finds its replacement.
    bind_stock: Callable[[], Op]
    # The least bytes moved, for each byte of the input.
    traffic: float
    # Interfaces and views that one of the two does not have.
    lacks: tuple[str, ...] = ()


def _namesake(path: str, *arguments: Any, **options: Any) -> tuple[Op, Op, Callable[[], Op]]:
    def bind(module: Any = mx) -> Op:
        for name in path.split("."):
            module = getattr(module, name)
        return lambda x: module(x, *arguments, **options)

    return bind(mk), bind(), bind


def between(rng: Generator, least: float, most: float) -> int:
    """Even on a log scale. Half are round numbers, as real sizes are."""
    value = int(math.exp(rng.uniform(math.log(least), math.log(max(least, most)))))
    spare = max(value.bit_length() - 3, 0) * int(rng.integers(2))
    return max(value >> spare << spare, math.ceil(least))


def _dtype(rng: Generator) -> mx.Dtype:
    return (mx.float32, mx.float32, mx.bfloat16, mx.float16)[rng.integers(4)]


def _around(rng: Generator, length: int, size: int) -> tuple[tuple[int, ...], int]:
    """A shape with that length, mostly last, and its axis."""
    rest = max(size // length, 1)
    inner = between(rng, 1, rest)
    if rng.integers(4) == 0:
        return (rest // inner, length, inner), -2
    return ((rest, length) if rng.integers(2) else (rest // inner, inner, length)), -1


def hadamard(rng: Generator, size: int) -> Call:
    # Stock MLX has other orders only for some sizes, and gets their gradient wrong.
    n = int(rng.choice([1, 1, 12])) << int(rng.integers(2, min(12, size.bit_length() - 4)))
    return Call(
        "hadamard", (max(size // n, 1), n), _dtype(rng), *_namesake("hadamard_transform"), 2
    )


def product(rng: Generator, size: int) -> Call:
    """The input is the left operand. Stock MLX has only float32 on the CPU, and takes its time."""
    most = 8192 if on_gpu() else 768
    k, n = (between(rng, 32, min(most, 16 * size**0.5)) for _ in range(2))
    rows = int(rng.choice([1, between(rng, 2, min(size / k, most))]))
    dtype, block, kept = (
        _dtype(rng) if on_gpu() else mx.float32,
        int(rng.choice([32, 64])),
        rng.uniform(0.1, 0.7),
    )
    mask, sides = [("mask_out", (rows, n)), ("mask_lhs", (rows, k)), ("mask_rhs", (k, n))][
        rng.integers(3)
    ]
    b = (mx.random.normal((k, n)) / k**0.5).astype(dtype)
    b = mx.contiguous(b.T).T if rng.integers(2) else b
    blocks = mx.array(rng.random([-(-side // block) for side in sides])) < kept
    mx.eval(b, blocks)
    name = f"block_masked_mm by {n}, {mask} {kept:.0%} of {block}"
    traffic = kept * (1 + n / rows) + n / k
    return Call(
        name,
        (rows, k),
        dtype,
        *_namesake("block_masked_mm", b, block, **{mask: blocks}),
        traffic,
        ("vmap",),
    )


def reduction(rng: Generator, size: int) -> Call:
    name, length = str(rng.choice(REDUCTIONS)), between(rng, 2, size)
    shape, axis = _around(rng, length, size)
    traffic, lacks = (
        2 if name == "softmax" else 1 + 1 / length,
        ("grad",) if name == "argmax" else (),
    )
    return Call(f"{name}, axis {axis}", shape, _dtype(rng), *_namesake(name, axis), traffic, lacks)


def transform(rng: Generator, size: int) -> Call:
    name, length = str(rng.choice(["fft", "ifft", "rfft", "rfft", "irfft"])), between(rng, 4, size)
    shape, axis = _around(rng, length + (name == "irfft"), size)
    dtype = _dtype(rng) if name == "rfft" else mx.complex64
    # Stock MLX hands a lone row to cuFFT as it lies, which refuses one that starts at an odd float.
    lone = on_gpu() and dtype == mx.float32 and math.prod(shape) == shape[-1]
    return Call(
        f"{name}, axis {axis}",
        shape,
        dtype,
        *_namesake(f"fft.{name}", axis=axis),
        3 if dtype.size == 2 else 2,
        ("sliced",) if lone else (),
    )


def short_time(rng: Generator, size: int) -> Call:
    n = between(rng, 16, min(size / 4, 8192))
    hop, samples = between(rng, n / 6, n), between(rng, 2 * n, size)
    window = mx.array(np.hanning(n), mx.float32)
    ops = _namesake("fft.stft", n, hop, window=window)
    return Call(
        f"stft, {n} / {hop}",
        (max(size // samples, 1), samples),
        mx.float32,
        *ops,
        1 + n / hop,
        ("vmap",),
    )


def convolution(rng: Generator, size: int) -> Call:
    samples = between(rng, 32, size)
    taps = between(rng, 4, samples)
    padded, b = 1 << (samples + taps - 2).bit_length(), mx.random.normal((taps,)) / taps**0.5
    mx.eval(b)

    def stock(x: mx.array) -> mx.array:
        return mx.fft.irfft(mx.fft.rfft(x, padded) * mx.fft.rfft(b, padded))[..., :samples]

    def ours(x: mx.array) -> mx.array:
        return mk.fft.fftconvolve(x, b, "causal")

    shape = (max(size // samples, 1), samples)
    return Call(
        f"fftconvolve, {taps} taps", shape, _dtype(rng), ours, stock, lambda: stock, 2, ("patched",)
    )


def packed_product(rng: Generator, size: int) -> Call:
    most = 8192 if on_gpu() else 768
    k, n = (64 * between(rng, 1, min(most, 16 * size**0.5) / 64) for _ in range(2))
    rows, dtype = int(rng.choice([1, between(rng, 2, min(size / k, most / 4))])), mx.bfloat16
    mx.eval(weight := mx.quantize((mx.random.normal((n, k)) / k**0.5).astype(dtype)))
    ops = _namesake("quantized_matmul", *weight)
    # On CUDA, stock MLX crashes on a lone row that does not start at an aligned address.
    lacks = ("vmap", "sliced") if on_gpu() and rows == 1 else ("vmap",)
    return Call(f"quantized_matmul by {n}", (rows, k), dtype, *ops, 1 + n / k + n / rows / 4, lacks)


def attention(rng: Generator, size: int) -> Call:
    """The input is the queries."""
    width, key_heads, shared = (int(rng.choice(c)) for c in ([64, 80, 128], [1, 2, 4], [1, 3, 4]))
    keys = between(rng, 16, min(size / width, 8192 if on_gpu() else 384))
    queries, dtype = int(rng.choice([1, keys])), _dtype(rng)
    behind = mx.arange(keys - queries, keys)[:, None] - mx.arange(keys)
    masks = {"no": None, "a causal": "causal", "an array": (behind >= 0) & (behind <= keys // 4)}
    name = str(rng.choice(list(masks)))
    cache = [mx.random.normal((1, key_heads, keys, width), dtype) for _ in "kv"]
    mx.eval(cache, masks["an array"])
    ops = _namesake(
        "fast.scaled_dot_product_attention", *cache, scale=width**-0.5, mask=masks[name]
    )
    shape = (1, key_heads * shared, queries, width)
    return Call(
        f"attention to {keys}, {name} mask",
        shape,
        dtype,
        *ops,
        2 + 2 * keys / queries / shared,
        ("vmap",),
    )


def layer_part(rng: Generator, size: int) -> Call:
    name, dtype = str(rng.choice(["rms_norm", "layer_norm", "rope"])), _dtype(rng)
    width = 2 * between(rng, 8, min(size / 2, 128 if name == "rope" else 8192))
    mx.eval(weight := mx.random.normal((width,), dtype))
    ops = (
        _namesake("fast.rope", width, traditional=False, base=1e4, scale=0.01, offset=5)
        if name == "rope"
        else _namesake(f"fast.{name}", *[weight] * (1 + (name == "layer_norm")), 1e-5)
    )
    heads = between(rng, 1, min(size / width, 32))
    return Call(name, (heads, max(size // width // heads, 1), width), dtype, *ops, 2)


def selection(rng: Generator, size: int) -> Call:
    """Stock MLX's top k come in any order, so they are compared by their least."""
    # Under vmap there are twice as many rows.
    length = between(rng, max(4, 2 * size / MOST_STOCK_ROWS * on_gpu()), size)
    shape, axis = _around(rng, length, size)
    # Among equal values, the two may differ in which gets the gradient.
    if rng.integers(2):
        return Call(
            f"median, axis {axis}", shape, _dtype(rng), *_namesake("median", axis), 1, ("grad",)
        )
    k = between(rng, 1, length / 2)
    ours, stock, bind = _namesake("topk", k, axis)

    def least(op: Op) -> Op:
        return lambda x: mk.min(op(x), axis)

    ops = least(ours), least(stock), lambda: least(bind())
    return Call(f"topk of {k}, axis {axis}", shape, _dtype(rng), *ops, 1, ("grad",))


FAMILIES = [
    hadamard,
    product,
    product,
    reduction,
    reduction,
    reduction,
    transform,
    transform,
    short_time,
    convolution,
    packed_product,
    attention,
    layer_part,
    selection,
]
