"""Benchmark jobs for the block-masked matrix product."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import DENSE, STOCK, Job, Op, dtype_name
from mlx_kernels.bench.masks import block_mask, dense_peers, pattern_name
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.products import block_masked_mm
from mlx_kernels.reference import relative_error, to_numpy

MASKS = ("lhs", "rhs", "out")
PATTERNS: tuple[float | str, ...] = (1.0, 0.5, 0.25, 0.1, "causal", "banded")
Shape = tuple[int, int, int]


def jobs() -> Iterator[Job]:
    side = 4096 if on_gpu() else 1024
    cube = (side, side, side)
    half, single = mx.bfloat16, mx.float32
    for dtype in [half] if on_gpu() else [single, half]:
        for pattern in PATTERNS:
            group = f"GEMM, {dtype_name(dtype)} {side}^3, {pattern_name(pattern)}"
            for block, which in itertools.product((64, 128) if on_gpu() else (64,), MASKS):
                yield make_job(group, cube, dtype, block, which, pattern)
    others = [(half, 16), (half, 32), (single, 32)] + [(single, 64)] * on_gpu()
    for (dtype, block), which, kept in itertools.product(others, MASKS, (0.5, 0.1)):
        yield make_job(f"GEMM, {side}^3, other blocks and dtypes", cube, dtype, block, which, kept)

    tokens, inner, outer = (2048, 4096, 14336) if on_gpu() else (512, 1536, 4096)
    layers = [(tokens, outer, inner), (tokens, inner, outer), (tokens, 1536, 576)]
    layers += [(rows, outer, inner) for rows in (8, 9, 32, 128)] + [(1001, 1003, 1005)]
    for shape in layers:
        yield make_job("GEMM, layers, 25% of the weight", shape, half, 64, "rhs", 0.25)
    yield make_job("GEMM, layers, 25% of the weight", (side, side, 128), half, 64, "out", "causal")
    yield from _interface_jobs(cube)


def quick_jobs() -> Iterator[Job]:
    side = 2048 if on_gpu() else 384
    for dtype, which in zip((mx.bfloat16, mx.float32, mx.float16), MASKS, strict=True):
        yield make_job("Block-masked GEMM", (side, side, side), dtype, 64, which, 0.25, quick=True)


def _mask_for(shape: Shape, block: int, which: str, pattern: float | str) -> dict[str, Any]:
    m, n, k = (-(-extent // block) for extent in shape)
    return {
        f"mask_{which}": block_mask(*{"lhs": (m, k), "rhs": (k, n), "out": (m, n)}[which], pattern)
    }


def make_job(
    group: str,
    shape: Shape,
    dtype: mx.Dtype,
    block: int,
    which: str,
    pattern: float | str,
    quick: bool = False,
) -> Job:
    m, n, k = shape
    mask = _mask_for(shape, block, which, pattern)
    is_layer = len(set(shape)) > 1

    def make_inputs() -> tuple[mx.array, ...]:
        # Layers keep their weights as (outputs, inputs).
        b = mx.random.normal((n, k) if is_layer else (k, n)).astype(dtype)
        return mx.random.normal((m, k)).astype(dtype), b.T if is_layer else b

    rivals: dict[str, Op] = {DENSE: mx.matmul} if on_gpu() else {}
    # On Linux CPUs stock MLX has only float32, and takes a third of a second for 1024^3.
    if block in (32, 64) and (on_gpu() or (quick and dtype == mx.float32)):
        rivals[STOCK] = lambda a, b: mx.block_masked_mm(a, b, block, **mask)
    peers = {} if quick else dense_peers(dtype)
    if on_gpu() and not quick and which == "lhs" and dtype != mx.float32 and has_torch():
        peers["PyTorch BSR"] = lambda a, b: _torch_bsr(a, b, block, mask["mask_lhs"])
    size = f" {m} x {k} x {n}" if is_layer else ""
    return Job(
        group,
        f"{dtype_name(dtype)}{size}, {which} {block}, {pattern_name(pattern)}",
        make_inputs,
        lambda a, b: block_masked_mm(a, b, block, **mask),
        lambda y, a, b: _error(y, a, b, block, mask),
        rivals,
        peers,
        slack=_slack(dtype),
    )


def _interface_jobs(shape: Shape) -> Iterator[Job]:
    """The backward pass is two products, and its dense peers do two as well."""
    group = f"GEMM, bfloat16 {shape[0]}^3, 25%, other calls"
    for which in MASKS:
        base = make_job(group, shape, mx.bfloat16, 64, which, 0.25)
        yield dataclasses.replace(
            base,
            name=f"backward, {which} 64",
            ours=_backward(base.ours),
            rivals={name: _backward(op) for name, op in base.rivals.items()},
            peers={name: _twice(peer) for name, peer in dense_peers(mx.bfloat16).items()},
            error=lambda y, a, b, which=which: _backward_error(y, a, b, which, shape),
        )
    base = make_job(group, shape, mx.bfloat16, 64, "rhs", 0.25)
    yield dataclasses.replace(base, name="compiled", ours=mx.compile(base.ours))
    mapped = mx.vmap(base.ours, (0, None))
    yield dataclasses.replace(
        base,
        name="vmap over 8",
        ours=lambda a, b: mapped(a.reshape(8, -1, len(b)), b).flatten(0, 1),
    )
    scales: dict[str, Any] = {
        name: mask * 0.7 for name, mask in _mask_for(shape, 64, "rhs", 0.25).items()
    }
    yield dataclasses.replace(
        base,
        name="float mask",
        ours=lambda a, b: block_masked_mm(a, b, 64, **scales),
        error=lambda y, a, b: _error(y, a, b, 64, scales),
    )


def _backward(op: Op) -> Op:
    def gradient_of_a(a: mx.array, b: mx.array) -> mx.array:
        gradients = mx.vjp(op, [a, b], [a])[1]
        return mx.depends(gradients[0], gradients[1])  # type: ignore[no-any-return]

    return gradient_of_a


def _twice(peer: Callable[..., Callable[[], object]]) -> Callable[..., Callable[[], object]]:
    def both(a: mx.array, b: mx.array) -> Callable[[], object]:
        first, second = peer(a, b.T), peer(a.T, b)
        return lambda: (first(), second())

    return both


def _backward_error(y: mx.array, a: mx.array, b: mx.array, which: str, shape: Shape) -> float:
    (mask,) = _mask_for(shape, 64, which, 0.25).values()
    role = {"lhs": {"mask_out": mask}, "out": {"mask_lhs": mask}, "rhs": {"mask_rhs": mask.T}}
    return _error(y, a, b.T, 64, role[which])


def _slack(dtype: mx.Dtype) -> float:
    """CUDA multiplies float32 as TF32 by default, as it does in mx.matmul."""
    return 500 if dtype == mx.float32 and on_gpu() and mx.cuda.is_available() else 2


def _error(y: mx.array, a: mx.array, b: mx.array, block: int, mask: dict[str, Any]) -> float:
    """On the last block of rows, and the first columns."""
    row, columns = (len(a) - 1) // block, 1024 // block
    part = {name: to_numpy(value) for name, value in mask.items()}
    cuts: dict[str, Any] = {
        "mask_lhs": np.s_[row:],
        "mask_rhs": np.s_[:, :columns],
        "mask_out": np.s_[row:],
    }
    expected = reference.block_masked_mm(
        to_numpy(a[row * block :]),
        to_numpy(b if "mask_out" in mask else b[:, :1024]),
        block,
        **{name: value[cuts[name]] for name, value in part.items()},
    )
    return relative_error(to_numpy(y[row * block :, : expected.shape[1]]), expected)


def _torch_bsr(a: mx.array, b: mx.array, block: int, mask: mx.array) -> Callable[[], object]:
    import torch

    kept = mx.repeat(mx.repeat(mask, block, 0), block, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sparse, dense = to_torch(a * kept).to_sparse_bsr(block), to_torch(b)
    return lambda: torch.mm(sparse, dense)
