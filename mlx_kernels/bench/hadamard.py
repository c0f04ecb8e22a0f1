"""Benchmark jobs for the Hadamard transform."""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_kernels import reference
from mlx_kernels._arguments import on_gpu
from mlx_kernels._hadamard_orders import SLOANE_ORDERS, order_for
from mlx_kernels.bench.job import STOCK, Job, Op, dtype_name
from mlx_kernels.hadamard import hadamard_transform
from mlx_kernels.reference import relative_error, to_numpy

LENGTHS = {
    "m = 1": [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768],
    "m = 12, 20, 28": [96, 768, 896, 1536, 2560, 3584, 5120, 7168, 12288, 14336, 28672],
    "m = 36 to 180": [576, 2304, 2880, 3840, 4864, 8960, 13824, 18432, 18944, 25600],
    "m above 180": [11008, 29568],
}


def jobs() -> Iterator[Job]:
    size = 1 << (26 if on_gpu() else 22)
    for title, lengths in LENGTHS.items():
        for dtype in (mx.float32, mx.bfloat16):
            for n in lengths:
                yield make_job(f"Hadamard, {title}", n, dtype, size)
    for n in (1 << 16, 1 << 20, 1 << 22):
        for dtype in (mx.float32, mx.bfloat16):
            yield make_job("Hadamard, long rows", n, dtype, size)
    yield from _interface_jobs(size)
    for n in (64, 896, 4096):
        yield make_job("Hadamard, one row", n, mx.float32, n)


def quick_jobs() -> Iterator[Job]:
    size = 1 << (24 if on_gpu() else 19)
    for n, dtype in [
        (128, mx.float16),
        (4096, mx.float32),
        (14336, mx.bfloat16),
        (576, mx.float32),
    ]:
        yield dataclasses.replace(make_job("Hadamard", n, dtype, size), peers={})


def make_job(group: str, n: int, dtype: mx.Dtype, size: int) -> Job:
    shape = (size // n, n)
    order = order_for(n)
    has_peer = order == 1 and not on_gpu() and importlib.util.find_spec("fht_cpu")
    return Job(
        group,
        f"{dtype_name(dtype)} {shape[0]} x {n}",
        lambda: (mx.random.normal(shape).astype(dtype),),
        hadamard_transform,
        _error,
        # Stock MLX corrupts its heap on some other lengths.
        rivals={STOCK: mx.hadamard_transform} if order in (1, *SLOANE_ORDERS) else {},
        peers={"fht-cpu": _fht_cpu} if has_peer else {},
        floor_bytes=2 * shape[0] * n * dtype.size if size > 1 << 16 else 0,
    )


def _interface_jobs(size: int) -> Iterator[Job]:
    """Each does the work of one transform. Stock MLX gets the composition that users write."""
    n = 3072
    base = make_job("Hadamard, other calls", n, mx.bfloat16, size // (64 * n) * 64 * n)
    signs = mx.sign(mx.random.normal((n,))).astype(mx.bfloat16)
    ours, stock = hadamard_transform, mx.hadamard_transform

    def job(name: str, our_op: Op, stock_op: Op, **options: Any) -> Job:
        error = functools.partial(_error, **options)
        return dataclasses.replace(
            base, name=name, ours=our_op, rivals={STOCK: stock_op}, error=error
        )

    def wrapped(name: str, wrap: Callable[[Op], Op], **options: Any) -> Job:
        return job(name, wrap(ours), wrap(stock), **options)

    def in_blocks(x: mx.array) -> mx.array:
        return stock(x.reshape(-1, 128)).reshape(x.shape)

    yield wrapped("compiled", lambda op: mx.compile(lambda x: op(x)))
    yield wrapped("vjp", lambda op: lambda x: mx.vjp(op, [x], [x])[1][0], inverse=True)
    yield wrapped("vmap", mx.vmap)
    yield job(
        "signs", lambda x: ours(x, signs=signs), lambda x: stock(x * signs), signs=to_numpy(signs)
    )
    yield job("block_size=128", lambda x: ours(x, block_size=128), in_blocks, block_size=128)
    yield dataclasses.replace(
        job("axis=0", lambda x: ours(x, axis=0).T, lambda x: stock(x.T)),
        make_inputs=lambda: (mx.contiguous(base.make_inputs()[0].T),),
        error=lambda y, x: _error(y, x.T),
    )
    yield dataclasses.replace(
        job(
            "gradient of signs",
            _signs_gradient(lambda x, s: ours(x, signs=s), signs),
            _signs_gradient(lambda x, s: stock(x * s), signs),
        ),
        error=_signs_gradient_error,
        slack=4,
    )


def _signs_gradient(op: Op, signs: mx.array) -> Op:
    return lambda x: mx.vjp(lambda s: op(x, s), [signs], [x])[1][0]


def _signs_gradient_error(gradient: mx.array, x: mx.array) -> float:
    # The first columns alone, as a product with those columns of H.
    first = reference.hadamard_transform(np.eye(64, x.shape[1]))
    values = to_numpy(x)
    expected = (values @ first.T * values[:, :64]).sum(0)
    return relative_error(to_numpy(gradient[:64]), expected)


def _error(y: mx.array, x: mx.array, **options: Any) -> float:
    """On the first, middle and last rows."""
    rows = mx.array(sorted({0, len(x) // 2, len(x) - 1}))
    return relative_error(
        to_numpy(y[rows]), reference.hadamard_transform(to_numpy(x[rows]), **options)
    )


def _fht_cpu(x: mx.array) -> Callable[[], object]:
    """It has no half precision and does not scale, so it gets float32 and does less than we do."""
    import fht_cpu

    return functools.partial(fht_cpu.fht, np.array(x.astype(mx.float32)), inplace=False)
