"""Benchmark jobs for the selection ops, in float32 unless a name says otherwise."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels._routing.selections import MOST_STOCK_ROWS
from mlx_kernels.bench.job import STOCK, Job, Op, Peer, dtype_name
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.reference import relative_error, to_numpy

VOCABULARY = 151936
Shape = tuple[int, int]
ORDERS: dict[str, Op] = {
    "sorted": mx.sort,
    "reversed": lambda a: -mx.sort(a),
    "all equal": lambda a: a * 0 + 1,
}


def jobs() -> Iterator[Job]:
    rows = 64 if on_gpu() else 16
    cases = [((rows, VOCABULARY), 50), ((32 * rows, 8192), 32), ((16384, 128), 8)]
    cases += [
        ((rows * rows // 2, 32768), 2048),
        ((1, VOCABULARY), 50),
        ((3 * rows, 50257), 5),
        ((77 * rows, 700), 20),
    ]
    for shape, k in cases:
        yield topk_job("topk", shape, k)
    yield topk_job("topk", (rows, 128256), 40, mx.bfloat16)
    for shape, k in (cases[0], cases[2]):
        for order in ORDERS:
            yield topk_job("topk of ordered rows", shape, k, order=order)
    for shape in (
        (rows, VOCABULARY),
        (16384, 128),
        (1, rows << 19),
        (rows << 14, 5),
        (29 * rows, 3001),
    ):
        yield _job("median", shape, {"axis": -1}, _median_peers())
    for order in ORDERS:
        yield _job("median of ordered rows", cases[0][0], {"axis": -1}, order=order)
    for shape in ((16384, 128), (1, 128), (rows, VOCABULARY)):
        yield _job("argpartition", shape, {"kth": -8})
    for shape in ((1, VOCABULARY), (rows, VOCABULARY)):
        yield _job("keep_top", shape, {"p": 0.9})
        yield _job("keep_top", shape, {"k": 50})


def quick_jobs() -> Iterator[Job]:
    yield _job("topk", (64, 128), {"k": 8})
    yield _job("median", (4, 5000), {"axis": -1})
    yield _job("keep_top", (1, 50000), {"k": 50})


def topk_job(
    group: str, shape: Shape, k: int, dtype: mx.Dtype = mx.float32, order: str = ""
) -> Job:
    peers: dict[str, Peer] = {}
    if has_torch() and not order:
        peers["PyTorch"] = lambda a: functools.partial(to_torch(a).topk, k)
    if not on_gpu() and dtype == mx.float32 and not order:
        peers["NumPy"] = lambda a: functools.partial(np.partition, np.array(a), -k)
    return _job(group, shape, {"k": k}, peers, dtype, order)


def _median_peers() -> dict[str, Peer]:
    return {} if on_gpu() else {"NumPy": lambda a: functools.partial(np.median, np.array(a), -1)}


@mx.compile
def _sorting_keep_top(logprobs: mx.array, k: int = 0, p: float = 0) -> mx.array:
    """By a sort or a partition, as samplers do it with stock MLX."""
    if k:
        dropped = mx.argpartition(-logprobs, k - 1)[..., k:]
        return mx.put_along_axis(logprobs, dropped, mx.array(-mx.inf), -1)
    ordered = mx.sort(logprobs)
    masses = mx.cumsum(mx.exp(ordered), -1)
    first = mx.sum(masses <= (1 - p) * masses[..., -1:], -1, keepdims=True)
    return mx.where(logprobs < mx.take_along_axis(ordered, first, -1), -mx.inf, logprobs)


def _job(
    group: str,
    shape: Shape,
    options: dict[str, Any],
    peers: dict[str, Peer] | None = None,
    dtype: mx.Dtype = mx.float32,
    order: str = "",
) -> Job:
    name = group.split()[0]
    stock: Callable[..., mx.array] = getattr(mx, name, _sorting_keep_top)

    def make_inputs() -> tuple[mx.array, ...]:
        values = (mx.random.normal(shape) * 3).astype(dtype)
        return (ORDERS[order](values) if order else values,)

    def error(y: mx.array, a: mx.array) -> float:
        got, expected = to_numpy(y[-2:]), getattr(reference, name)(to_numpy(a[-2:]), **options)
        # A token at the nucleus's edge may fall on either side of it.
        return (
            float(np.mean(got != expected)) / 100
            if "p" in options
            else relative_error(got, expected)
        )

    details = [f"{key} = {value}" for key, value in options.items() if key != "axis"]
    details += [dtype_name(dtype)] * (dtype != mx.float32) + [order] * bool(order)
    size = math.prod(shape) * dtype.size
    return Job(
        group,
        ", ".join([f"{shape[0]} x {shape[1]}", *details]),
        make_inputs,
        functools.partial(getattr(mk, name), **options),
        error,
        {}
        if order or (on_gpu() and shape[0] > MOST_STOCK_ROWS)
        else {STOCK: functools.partial(stock, **options)},
        peers or {},
        floor_bytes=size * (1 + (name in ("argpartition", "keep_top"))) if size > 1 << 20 else 0,
    )
