"""Benchmark jobs for the products on packed weights, and for experts.

A job multiplies by a layer and then by one of the opposite shape, as a model's feed-forward block
does, so that each product needs the one before it.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels._formats import settled
from mlx_kernels.bench.job import DENSE, STOCK, Inputs, Job, Op, Peer
from mlx_kernels.bench.masks import block_mask
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.reference import relative_error, to_numpy

HALF = mx.bfloat16
# The feed-forward layers of SmolLM2-135M, Qwen3 4B, Llama 8B, Qwen2.5 7B and Llama 70B.
LAYERS = [(1536, 576), (9728, 2560), (14336, 4096), (18944, 3584), (28672, 8192)]
FORMATS: list[dict[str, Any]] = [
    *({"bits": bits} for bits in (1, 2, 3, 4, 5, 6, 8)),
    *({"group_size": size} for size in (32, 128)),
    *({"mode": mode} for mode in ("mxfp4", "mxfp8", "nvfp4")),
]
# Qwen3's mixture: this many experts of this shape, of which a token takes 8.
EXPERTS, EXPERT_SHAPE = 128, (768, 2048)


def jobs() -> Iterator[Job]:
    usual = LAYERS[2]
    for shape in [(4096, 4096), *LAYERS[: 5 if on_gpu() else 4]]:
        yield make_job("4 bits, one row", shape, 1)
    large = LAYERS[4] if on_gpu() else usual
    for rows in (2, 4, 8, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 2048)[: 13 if on_gpu() else 10]:
        yield make_job("4 bits, by rows", usual, rows)
    for shape, rows in (
        itertools.product([LAYERS[1], LAYERS[3], large], (16, 2000)) if on_gpu() else ()
    ):
        yield make_job("4 bits, other layers", shape, rows)
    for options in FORMATS:
        # Stock MLX takes seconds to compile each format on CUDA.
        yield make_job("Formats, one row", large, 1, stock=not on_gpu(), **options)
    for rows, block, kept in itertools.product((1, 256), (64, 128), (0.5, 0.25)):
        yield make_job("4 bits, with mask_w", large if rows == 1 else usual, rows, block, kept)
    for rows in (1, 256):
        yield make_job("4 bits, other calls", usual, rows, transpose=False)
    base = make_job("4 bits, other calls", usual, 256)
    yield dataclasses.replace(base, name=f"{base.name}, compiled", ours=mx.compile(base.ours))
    yield _through(base, "with the gradient of x", _with_input_gradient)
    # Stock MLX has no vmap for it.
    four = make_job(base.group, usual, 4, stock=False)
    yield _through(four, "by vmap", lambda op: mx.vmap(op, (0, *[None] * 6)))
    for rows, is_quantized in itertools.product(
        (8, 512, 16384 if on_gpu() else 2048), (True, False)
    ):
        yield _expert_job(rows, is_quantized)


def quick_jobs() -> Iterator[Job]:
    shape = (4096, 2048) if on_gpu() else (1024, 512)
    for rows in (1, 40):
        job = make_job("Packed weights", shape, rows, stock=not on_gpu())
        yield dataclasses.replace(job, peers={})


def random_packed(shape: tuple[int, ...], **options: Any) -> Inputs:
    """A weight that keeps its inputs' size."""
    weight = mx.random.normal(shape, HALF) / math.sqrt(shape[-1])
    if on_gpu():
        return tuple(mx.quantize(weight, **options))
    # Quantizing takes seconds on a CPU, so a few rows repeat.
    few = mx.quantize(mx.random.normal((64, shape[-1]), HALF) / math.sqrt(shape[-1]), **options)
    chosen = mx.random.randint(0, 64, shape[:-1])
    return tuple(part[chosen] for part in few)


def _halves(parts: Sequence[mx.array]) -> tuple[Sequence[mx.array], Sequence[mx.array]]:
    return parts[: len(parts) // 2], parts[len(parts) // 2 :]


def make_job(
    group: str,
    shape: tuple[int, int],
    rows: int,
    block: int = 0,
    kept: float = 1,
    transpose: bool = True,
    stock: bool = True,
    **form: Any,
) -> Job:
    shapes = [shape, shape[::-1]][:: 1 if transpose else -1]
    masks: list[dict[str, Any]] = [
        {"block_size": block, "mask_w": block_mask(n // block, k // block, kept)} if block else {}
        for n, k in shapes
    ]
    options = form | {"transpose": transpose}

    def both(product: Op, more: Sequence[dict[str, Any]] = ({}, {})) -> Op:
        def call(x: mx.array, *parts: mx.array) -> mx.array:
            for weight, extra in zip(_halves(parts), more, strict=True):
                x = product(x, *weight, **options, **extra)
            return x

        return call

    def error(y: mx.array, x: mx.array, *parts: mx.array) -> float:
        """Of the first outputs of the second product. Its input is checked against ours."""
        first, second = _halves(parts)
        errors = []
        ours: Op = mk.quantized_matmul
        exact: Callable[..., Any] = reference.quantized_matmul
        hidden = ours(x, *first, **options, **masks[0])
        for got, given, weight, mask in (
            (hidden, x, first, masks[0]),
            (y, hidden, second, masks[1]),
        ):
            some = [
                to_numpy(p[:128] if transpose else p[:, : p.shape[1] * 128 // got.shape[1]])
                for p in weight
            ]
            grid = {k: to_numpy(v[: 128 // block]) if k == "mask_w" else v for k, v in mask.items()}
            expected = exact(to_numpy(given[-16:]), *some, **options, **grid)
            errors.append(relative_error(to_numpy(got[-16:, :128]), expected))
        return max(errors)

    rivals: dict[str, Op] = {}
    if stock and not block and (on_gpu() or rows * math.prod(shape) < 1 << 27):
        rivals[STOCK] = both(mx.quantized_matmul)
    if block:
        rivals["no mask"] = both(mk.quantized_matmul)
    elif on_gpu() and not form:
        rivals[DENSE] = _dense(shape)
    mode = form.get("mode", "affine")
    bits, size = settled("bench", mode, form.get("bits"), form.get("group_size"))
    details = [f"{shape[0]} x {shape[1]}", f"{rows} row{'s' * (rows > 1)}"]
    details += [f"{mode} {bits} / {size}"] * bool(form) + ["transpose=False"] * (not transpose)
    details += [f"{kept:.0%} of blocks of {block}"] * bool(block)
    per_value = bits / 8 + (4 if mode == "affine" else 1) / size
    return Job(
        group,
        ", ".join(details),
        lambda: (
            mx.random.normal((rows, shape[1]), HALF),
            *(part for one in shapes for part in random_packed(one, **form)),
        ),
        both(mk.quantized_matmul, masks),
        error,
        rivals,
        {} if on_gpu() or form or block or not has_torch() else {"dense PyTorch": _torch(shape)},
        floor_bytes=int(2 * math.prod(shape) * per_value * kept),
        chain=2,
    )


@functools.lru_cache(maxsize=1)
def _dense_weights(shape: tuple[int, int]) -> list[mx.array]:
    weights = [mx.random.normal(one, HALF) / math.sqrt(one[1]) for one in (shape, shape[::-1])]
    mx.eval(weights)
    return weights


def _dense(shape: tuple[int, int]) -> Op:
    return lambda x, *_: x @ _dense_weights(shape)[0].T @ _dense_weights(shape)[1].T


def _torch(shape: tuple[int, int]) -> Peer:
    def peer(x: mx.array, *_: mx.array) -> Callable[[], object]:
        from torch.nn.functional import linear

        given, (first, second) = to_torch(x), _torch_weights(shape, x.dtype)
        return lambda: linear(linear(given, first), second)

    return peer


@functools.lru_cache(maxsize=1)
def _torch_weights(shape: tuple[int, int], dtype: mx.Dtype) -> list[Any]:
    return [to_torch(weight.astype(dtype)) for weight in _dense_weights(shape)]


def _with_input_gradient(op: Op) -> Op:
    return lambda x, *parts: mx.grad(lambda x: mx.square(op(x, *parts)).sum() / 8)(x)


def _through(job: Job, name: str, transform: Callable[[Op], Op]) -> Job:
    def error(y: mx.array, *inputs: mx.array) -> float:
        return job.error(job.ours(*inputs), *inputs)

    rivals = {key: transform(op) for key, op in job.rivals.items()}
    return dataclasses.replace(
        job,
        name=f"{job.name}, {name}",
        ours=transform(job.ours),
        error=error,
        rivals=rivals,
        peers={},
    )


def _expert_job(rows: int, is_quantized: bool) -> Job:
    """Experts are unevenly popular. One token's job takes several turns, to leave the caches."""
    rng = np.random.default_rng(0)
    shares, is_sorted = rng.gamma(2, size=EXPERTS), rows >= 64
    choices = [
        mx.array(np.sort(rng.choice(EXPERTS, rows, is_sorted, shares / shares.sum())), mx.uint32)
        for _ in range(1 if is_sorted else 8)
    ]
    shapes = [(EXPERTS, *EXPERT_SHAPE), (EXPERTS, *EXPERT_SHAPE[::-1])]

    def weight(shape: tuple[int, ...]) -> Inputs:
        if is_quantized:
            return random_packed(shape)
        few = mx.random.normal((64, shape[-1]), HALF) / math.sqrt(shape[-1])
        return (few[mx.random.randint(0, 64, shape[:-1])].swapaxes(1, 2),)

    def product(module: Any, x: mx.array, parts: Sequence[mx.array], indices: mx.array) -> mx.array:
        op: Op = module.gather_qmm if is_quantized else module.gather_mm
        return op(x, *parts, rhs_indices=indices, sorted_indices=is_sorted)

    def turns(module: Any) -> Op:
        def call(x: mx.array, *parts: mx.array) -> mx.array:
            for indices, half in itertools.product(choices, _halves(parts)):
                x = product(module, x, half, indices)
            return x

        return call

    def error(y: mx.array, x: mx.array, *parts: mx.array) -> float:
        first, indices = _halves(parts)[0], choices[0]
        matrix = [to_numpy(part[indices[-1]]) for part in first]
        multiply: Any = reference.quantized_matmul if is_quantized else np.matmul
        got = product(mk, x, first, indices)[-1]
        return relative_error(to_numpy(got), multiply(to_numpy(x[-1]), *matrix))

    rivals = {STOCK: turns(mx)} if on_gpu() or (is_quantized and not is_sorted) else {}
    if is_sorted and on_gpu():
        rivals["dense, same work"] = lambda x, *_: _dense(EXPERT_SHAPE)(x[:, 0])[:, None]
    used = sum(len(np.unique(np.array(indices))) for indices in choices)
    return Job(
        f"{EXPERTS} experts of {EXPERT_SHAPE[0]} x {EXPERT_SHAPE[1]}",
        ("4 bits, " if is_quantized else "bfloat16, ")
        + (f"{rows} sorted rows" if is_sorted else "one token"),
        lambda: (
            mx.random.normal((rows, 1, EXPERT_SHAPE[1]), HALF),
            *weight(shapes[0]),
            *weight(shapes[1]),
        ),
        turns(mk),
        error,
        rivals,
        floor_bytes=int(2 * used * math.prod(EXPERT_SHAPE) * (4.5 / 8 if is_quantized else 2)),
        chain=2 * len(choices),
    )
