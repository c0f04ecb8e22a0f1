"""Benchmark jobs for a quantized KV cache, and for attention over listed keys."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import STOCK, Inputs, Job, Op
from mlx_kernels.reference import relative_error, to_numpy

HALF, GROUP = mx.bfloat16, 64
OURS_DENSE, STOCK_DENSE = "ours, bfloat16", "stock MLX, bfloat16"
# The heads of the queries, those of the keys, and their size.
Heads = tuple[int, int, int]
LLAMA: Heads = (32, 8, 128)


def jobs() -> Iterator[Job]:
    long, prompt = (131072, 8192) if on_gpu() else (16384, 1024)
    for bits in (4, 8, 3):
        yield _packed(LLAMA, 1, long, bits)
    yield _packed((28, 4, 128), 1, long // 3, 4)
    yield _packed((9, 3, 64), 1, long // 2 + 77, 4)
    yield _packed(LLAMA, 1, prompt // 4, 4)
    yield _packed(LLAMA, prompt, prompt, 4)
    yield _packed((15, 5, 64), prompt // 4 - 9, prompt + 100, 4)
    for shape, order in (((long // 8, 4096), 128), ((long // 3, 8, 64), 64), ((8, 1, 128), 128)):
        yield _quantizing(shape, order)
    yield _quantizing((long // 8, 4096), None)
    yield _listed(LLAMA, 1, long, 2048)
    yield _listed(LLAMA, prompt // 16, long // 4, 500)
    yield _listed((128, 1, 576), 1, long, 2048)


def quick_jobs() -> Iterator[Job]:
    yield _packed((4, 2, 64), 1, 512, 4)
    yield _packed((2, 1, 64), 100, 100, 4)
    yield _quantizing((256, 256), 128)
    yield _listed((4, 2, 64), 1, 1024, 100)


def _inputs(heads: Heads, queries: int, keys: int) -> list[mx.array]:
    cache = (1, heads[1], keys, heads[2])
    return [mx.random.normal(s, HALF) for s in ((1, heads[0], queries, heads[2]), cache, cache)]


def _name(heads: Heads, queries: int, keys: int) -> str:
    return f"{heads[0]} on {heads[1]} heads of {heads[2]}, {queries} x {keys}"


def _last_row(a: mx.array) -> Any:
    return to_numpy(a[:, -1:, -1:])


def _unpacked(triple: list[mx.array], bits: int) -> Any:
    words, scales, biases = map(to_numpy, triple)
    return reference.dequantize(words, scales, biases, GROUP, bits)


def _packed(heads: Heads, queries: int, keys: int, bits: int) -> Job:
    options: dict[str, Any] = {"scale": heads[2] ** -0.5, "mask": "causal" if queries > 1 else None}

    def make_inputs() -> Inputs:
        q, k, v = _inputs(heads, queries, keys)
        return q, k, v, *mk.quantize(k, GROUP, bits), *mk.quantize(v, GROUP, bits)

    def ours(q: mx.array, _: mx.array, __: mx.array, *packed: mx.array) -> Any:
        attend = mk.fast.quantized_scaled_dot_product_attention
        return attend(q, packed[:3], packed[3:], bits=bits, **options)

    def with_stored_scores(q: mx.array, _: mx.array, __: mx.array, *packed: mx.array) -> mx.array:
        """One query, by two quantized products, as mlx-lm does it."""
        k, k_scales, k_biases, v, v_scales, v_biases = (a[:, :, None] for a in packed)
        grouped = mx.unflatten(q * options["scale"], 1, (heads[1], -1))
        scores = mx.quantized_matmul(grouped, k, k_scales, k_biases, bits=bits)
        weights = mx.softmax(scores, -1, precise=True)
        return mx.quantized_matmul(weights, v, v_scales, v_biases, False, bits=bits).flatten(1, 2)

    def dense(module: Any) -> Op:
        return lambda *inputs: module.fast.scaled_dot_product_attention(*inputs[:3], **options)

    def error(y: mx.array, q: mx.array, _: mx.array, __: mx.array, *packed: mx.array) -> float:
        last = [a[:, -1:] for a in packed]
        cache = (_unpacked(last[i : i + 3], bits) for i in (0, 3))
        expected = reference.scaled_dot_product_attention(_last_row(q), *cache, **options)[0]
        return relative_error(_last_row(y), expected)

    rivals = {OURS_DENSE: dense(mk)} | ({STOCK_DENSE: dense(mx)} if on_gpu() else {})
    # On CUDA, stock MLX has no kernel for some of the other shapes.
    if queries == 1 and bits == 4 and heads[2] == 128:
        rivals[STOCK] = with_stored_scores
    stored = 2 * heads[1] * keys * heads[2] * (bits * GROUP + 32) // (8 * GROUP)
    return Job(
        "Packed attention, " + ("prompts" if queries > 1 else "decoding"),
        f"{_name(heads, queries, keys)}, {bits} bits",
        make_inputs,
        ours,
        error,
        rivals,
        floor_bytes=stored if queries == 1 else 0,
        slack=4,
        chain=1,
    )


def _quantizing(shape: tuple[int, ...], order: int | None) -> Job:
    def stock(w: mx.array) -> mx.array:
        rotated = mx.hadamard_transform(w.reshape(-1, order)).reshape(shape) if order else w
        return mx.quantize(rotated)[0]

    def error(_: mx.array, w: mx.array) -> float:
        """1 if any value is more than a step off."""
        exact = reference.hadamard_transform(to_numpy(w[:16]), block_size=order or 1)
        got = _unpacked(mk.quantize(w[:16], hadamard=order), 4)
        return float(np.any(abs(got - exact) > 1.2 * reference.quantization_steps(exact, GROUP, 4)))

    size = math.prod(shape)
    return Job(
        "Quantizing to 4 bits",
        " x ".join(map(str, shape)) + f", rotated by {order}" * bool(order),
        lambda: (mx.random.normal(shape, HALF),),
        lambda w: mk.quantize(w, hadamard=order)[0],
        error,
        {STOCK: stock},
        floor_bytes=size * 41 // 16 if size > 1 << 16 else 0,
    )


def _listed(heads: Heads, queries: int, keys: int, count: int) -> Job:
    scale, size = heads[2] ** -0.5, min(heads[2], 512)

    @functools.cache
    def listed() -> tuple[mx.array, mx.array]:
        """As indices, and as the equal mask."""
        rng, mask = np.random.default_rng(0), mx.zeros((queries, keys), mx.bool_)
        indices = np.stack([rng.choice(keys, count, replace=False) for _ in range(queries)])
        chosen = mx.array(indices, mx.int32)
        return chosen[None], mx.put_along_axis(mask, chosen, mx.array(True), 1)

    def ours(q: mx.array, k: mx.array, v: mx.array) -> Any:
        return mk.fast.scaled_dot_product_attention(q, k, v, scale=scale, indices=listed()[0])

    def stock(q: mx.array, k: mx.array, v: mx.array) -> mx.array:
        return mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask=listed()[1])

    def make_inputs() -> Inputs:
        q, k, v = _inputs(heads, queries, keys)
        return q, k, v if size == heads[2] else k[..., :size]

    def error(y: mx.array, q: mx.array, k: mx.array, v: mx.array) -> float:
        cache = (to_numpy(a[:, -1:, listed()[0][0, -1]]) for a in (k, v))
        expected = reference.scaled_dot_product_attention(_last_row(q), *cache, scale=scale)[0]
        return relative_error(_last_row(y), expected)

    return Job(
        "Attention over listed keys",
        f"{_name(heads, queries, keys)}, {count} listed",
        make_inputs,
        ours,
        error,
        {STOCK: stock} if on_gpu() or queries == 1 else {},
        slack=4,
        chain=size == heads[2],
    )
