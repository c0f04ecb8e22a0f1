"""Benchmark jobs for the reductions."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx

import mlx_kernels.reduce as ours
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import STOCK, Job, Op, Peer, dtype_name, with_gradients
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.reference import reduction, relative_error, to_numpy

OPS = ("sum", "max", "var", "logsumexp", "argmax", "softmax")
LENGTHS = (2, 7, 100, 1024, 4099, 151936, 1 << 24)
STATS = ("mean", "var", "absmax")


def jobs() -> Iterator[Job]:
    size = 1 << (26 if on_gpu() else 22)
    for name, dtype, length in itertools.product(OPS, (mx.float32, mx.bfloat16), LENGTHS):
        length = min(length, size)
        yield make_job(f"Reduce, {name}", name, dtype, (size // length, length))
    for name, shape in itertools.product(("sum", "var"), [(size >> 12, 4096), (size >> 4, 16)]):
        yield make_job("Reduce, columns", name, mx.bfloat16, shape, axis=0)
    for name, width in itertools.product(("sum", "softmax"), (3, 1001)):
        yield make_job("Reduce, columns", name, mx.bfloat16, (size // width, width), axis=0)
    for name in ("sum", "logsumexp", "argmax", "softmax"):
        for shape in [(1, 150_000), (4, 64)]:
            yield dataclasses.replace(
                make_job("Reduce, small calls", name, mx.bfloat16, shape), floor_bytes=0, peers={}
            )

    base = make_job("Reduce, other calls", "var", mx.bfloat16, (size >> 12, 4096))
    yield base
    for label, op in {
        "stats of mean, var, absmax": lambda x: ours.stats(x, STATS, axis=-1)[1],
        "compiled": mx.compile(base.ours),
        "vmap": mx.vmap(base.ours),
    }.items():
        yield dataclasses.replace(base, name=label, ours=op, rivals={}, peers={})
    for name in ("var", "max", "logsumexp", "softmax"):
        job = make_job(base.group, name, mx.bfloat16, (size >> 12, 4096))
        yield dataclasses.replace(
            job,
            name=f"{name}, with its gradient",
            ours=with_gradients(job.ours),
            rivals={STOCK: with_gradients(job.rivals[STOCK])},
            peers={},
            error=functools.partial(_gradient_error, job.rivals[STOCK]),
            floor_bytes=2 * job.floor_bytes if name != "softmax" else job.floor_bytes,
            slack=8,
        )
    for name in ("max", "logsumexp"):
        job = make_job(base.group, name, mx.bfloat16, (size >> 12, 4096))
        yield dataclasses.replace(
            job,
            name=f"{name}, its jvp",
            make_inputs=lambda: (*base.make_inputs(), *base.make_inputs()),
            ours=functools.partial(_tangent, job.ours),
            rivals={STOCK: functools.partial(_tangent, job.rivals[STOCK])},
            peers={},
            error=functools.partial(_tangent_error, job.ours),
            floor_bytes=2 * job.floor_bytes,
        )


def quick_jobs() -> Iterator[Job]:
    size = 1 << (24 if on_gpu() else 19)
    for name, dtype, length in [
        ("var", mx.bfloat16, 4096),
        ("argmax", mx.float32, 8),
        ("softmax", mx.float16, 1000),
    ]:
        yield make_job("Reductions", name, dtype, (size // length, length), quick=True)


def make_job(
    group: str,
    name: str,
    dtype: mx.Dtype,
    shape: tuple[int, int],
    axis: int = -1,
    quick: bool = False,
) -> Job:
    def error(y: mx.array, x: mx.array) -> float:
        count = max(1, (1 << 16) // shape[axis])
        part = x[-count:] if axis else x[:, -count:]
        got = y[-count:] if axis else y[..., -count:]
        return relative_error(to_numpy(got), reduction(name, to_numpy(part), axis))

    peers: dict[str, Peer] = {}
    if not quick and has_torch():
        peers["PyTorch"] = functools.partial(_torch, name, axis)
    if not (quick or on_gpu()) and dtype == mx.float32 and name in ("sum", "max", "var", "argmax"):
        peers["NumPy"] = lambda x: functools.partial(
            getattr(to_numpy(x).astype("float32"), name), axis
        )
    elements = shape[0] * shape[1]
    written = (
        elements * dtype.size
        if name == "softmax"
        else elements // shape[axis] * (4 if name == "argmax" else dtype.size)
    )
    return Job(
        group,
        f"{name}, {dtype_name(dtype)} {shape[0]} x {shape[1]}",
        lambda: (mx.random.normal(shape, loc=0.5).astype(dtype),),
        lambda x: getattr(ours, name)(x, axis),
        error,
        {STOCK: lambda x: getattr(mx, name)(x, axis)},
        peers,
        floor_bytes=elements * dtype.size + written,
        slack=2,
    )


def _torch(name: str, axis: int, x: mx.array) -> Callable[[], object]:
    import torch

    function: Any = getattr(torch, {"max": "amax"}.get(name, name))
    return functools.partial(function, to_torch(x), dim=axis)


def _gradient_error(stock: Op, gradient: mx.array, x: mx.array) -> float:
    with mx.stream(mx.cpu):
        expected = with_gradients(stock)(x[:4].astype(mx.float64))
        return relative_error(to_numpy(gradient[:4]), to_numpy(expected))


def _tangent(op: Op, x: mx.array, direction: mx.array) -> mx.array:
    return mx.jvp(op, [x], [direction])[1][0]


def _tangent_error(op: Op, tangent: mx.array, x: mx.array, direction: mx.array) -> float:
    """Against the gradient, which is another kernel."""
    slopes = mx.grad(lambda rows: op(rows).sum())(x[:64].astype(mx.float32))
    expected = (to_numpy(slopes) * to_numpy(direction[:64])).sum(-1)
    return relative_error(to_numpy(tangent[:64]), expected)
