"""Benchmark jobs for the masked matrix-vector product."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import DENSE, STOCK, Job, Op, Peer, dtype_name
from mlx_kernels.bench.masks import block_mask, dense_peers
from mlx_kernels.products import masked_gemv
from mlx_kernels.reference import relative_error, to_numpy

BLOCK = 64
ORDERS = ("rows", "columns")
LAYERS = [(576, 1536), (1536, 576), (4096, 4096), (4096, 14336), (14336, 4096), (49152, 576)]


def jobs() -> Iterator[Job]:
    large = (28672, 8192) if on_gpu() else (14336, 4096)
    half = mx.bfloat16
    for shape, order in itertools.product(dict.fromkeys([*LAYERS, large]), ORDERS):
        yield make_job("GEMV, no mask", shape, half, order)
    for order in ORDERS:
        yield make_job("GEMV, no mask", (4096, 4096), mx.float32, order)
    for kept in (0.5, 0.25, 0.1):
        for which, order in itertools.product(("mat", "out", "vec"), ORDERS):
            yield make_job(f"GEMV, {kept:.0%} kept", large, half, order, which, kept)
        yield make_job(f"GEMV, {kept:.0%} kept", large, half, "columns", "threshold", kept)
    for shape, order in itertools.product([(8192, 8192), (13824, 5120), (4096, 4096)], ORDERS):
        yield chain_job("GEMV, 25% kept, in a chain", shape, order)
    for vectors, order in itertools.product((2, 4, 8), ORDERS):
        yield make_job("GEMV, several vectors", large, half, order, "mat", 0.5, vectors)

    for shape, order in itertools.product([(1 << 21, 2), (300_000, 12), (5, 700_000)], ORDERS):
        yield make_job("GEMV, skinny", shape, mx.float32, order)

    base = make_job("GEMV, other calls", large, half, "rows", "mat", 0.25)
    yield dataclasses.replace(base, name="compiled", ours=mx.compile(base.ours))
    several = make_job(base.group, large, half, "rows", "mat", 0.25, vectors=4)
    yield dataclasses.replace(several, name="vmap over 4", ours=mx.vmap(base.ours, (None, 0)))


def quick_jobs() -> Iterator[Job]:
    shape = (8192, 4096) if on_gpu() else (2048, 2048)
    for dtype, order, which in [(mx.float32, "rows", "mat"), (mx.bfloat16, "columns", "threshold")]:
        yield make_job("Masked GEMV", shape, dtype, order, which, 0.25, quick=True)


def chain_job(group: str, shape: tuple[int, int], order: str) -> Job:
    """A layer that keeps a quarter of its blocks, and then one of the opposite shape."""
    shapes = (shape, shape[::-1])
    masks = [block_mask(m // BLOCK, k // BLOCK, 0.25) for m, k in shapes]

    def make_inputs() -> tuple[mx.array, ...]:
        def weight(m: int, k: int) -> mx.array:
            drawn = mx.random.normal(
                (m, k) if order == "rows" else (k, m), mx.bfloat16, 0, 2 / k**0.5
            )
            return drawn if order == "rows" else drawn.T

        return mx.random.normal(shape[1:], mx.bfloat16), *(weight(*one) for one in shapes)

    def layer(number: int, mat: mx.array, vec: mx.array) -> mx.array:
        return masked_gemv(mat, vec, BLOCK, mask_mat=masks[number])

    def error(y: mx.array, vec: mx.array, first: mx.array, second: mx.array) -> float:
        mat, hidden = map(to_numpy, (second[:BLOCK], layer(0, first, vec)))
        expected = reference.masked_gemv(mat, hidden, BLOCK, mask_mat=to_numpy(masks[1][:1]))
        return relative_error(to_numpy(y[:BLOCK]), expected)

    def both(peer: Peer) -> Peer:
        def prepare(vec: mx.array, first: mx.array, second: mx.array) -> Callable[[], object]:
            calls = peer(first, vec), peer(second, layer(0, first, vec))
            return lambda: [call() for call in calls]

        return prepare

    return Job(
        group,
        f"bfloat16 {shape[0]} x {shape[1]}, by {order}",
        make_inputs,
        lambda vec, first, second: layer(1, second, layer(0, first, vec)),
        error,
        {DENSE: lambda vec, first, second: second @ (first @ vec)} if on_gpu() else {},
        {name: both(peer) for name, peer in dense_peers(mx.bfloat16).items()},
        floor_bytes=shape[0] * shape[1],
        slack=2,
        chain=2,
    )


def make_job(
    group: str,
    shape: tuple[int, int],
    dtype: mx.Dtype,
    order: str,
    which: str = "",
    kept: float = 1,
    vectors: int = 1,
    quick: bool = False,
) -> Job:
    m, k = shape
    tm, tk = m // BLOCK, k // BLOCK
    options: dict[str, Any] = {}
    if which == "mat":
        options["mask_mat"] = block_mask(tm, tk, kept)
    elif which == "threshold":
        options["threshold"] = statistics.NormalDist().inv_cdf(1 - kept / 2)
    elif which:
        options[f"mask_{which}"] = block_mask(1, tm if which == "out" else tk, kept)[0]

    def make_inputs() -> tuple[mx.array, ...]:
        mat = mx.random.normal(shape if order == "rows" else (k, m)).astype(dtype)
        vec = mx.random.normal((vectors, k) if vectors > 1 else (k,)).astype(dtype)
        return mat if order == "rows" else mat.T, vec

    def error(y: mx.array, mat: mx.array, vec: mx.array) -> float:
        rows = min(m, 32 * BLOCK)
        part = {n: to_numpy(v) if isinstance(v, mx.array) else v for n, v in options.items()}
        part |= {n: v[: rows // BLOCK] for n, v in part.items() if which in ("mat", "out")}
        expected = reference.masked_gemv(to_numpy(mat[:rows]), to_numpy(vec), BLOCK, **part)
        return relative_error(to_numpy(y[..., :rows]), expected)

    rivals: dict[str, Op] = {}
    if on_gpu() or quick:
        rivals[DENSE] = lambda mat, vec: vec @ mat.T
    if which == "mat" and vectors == 1 and (on_gpu() or (quick and dtype == mx.float32)):
        rivals[STOCK] = lambda mat, vec: mx.block_masked_mm(
            mat, vec[:, None], BLOCK, mask_lhs=options["mask_mat"]
        )
    peers = {
        name: lambda mat, vec, peer=peer: peer(mat, vec) if vectors == 1 else peer(vec, mat.T)
        for name, peer in ({} if quick else dense_peers(dtype)).items()
    }
    details = [f"{dtype_name(dtype)} {m} x {k}", f"by {order}", which]
    return Job(
        group,
        ", ".join(filter(None, details + [f"{vectors} vectors"] * (vectors > 1))),
        make_inputs,
        lambda mat, vec: masked_gemv(mat, vec, BLOCK, **options),
        error,
        rivals,
        peers,
        floor_bytes=int(np.prod(shape) * kept) * dtype.size,
        slack=2,
    )
