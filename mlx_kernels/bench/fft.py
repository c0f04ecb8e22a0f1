"""Benchmark jobs for the Fourier transforms."""

import dataclasses
import functools
import importlib.util
import math
from collections.abc import Callable, Iterator

import mlx.core as mx
import numpy as np

import mlx_kernels.fft as ours
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import STOCK, Job, Op, Peer, with_gradients
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.cpu import thread_count
from mlx_kernels.reference import relative_error, to_numpy

GROUPS: dict[str, dict[str, list[int]]] = {
    "powers of two": {
        "fft": [16, 64, 256, 1024, 4096, 8192, 16384, 32768, 65536, 1 << 20, 1 << 22],
        "rfft": [64, 1024, 4096, 65536, 1 << 22],
        "irfft": [1024, 65536],
    },
    "smooth lengths": {
        "fft": [13, 400, 480, 1500, 22050, 25600, 30000, 44100],
        "rfft": [400, 480, 1125, 1500, 44100],
        "irfft": [400, 44100],
    },
    "large prime factors": {
        "fft": [127, 251, 659, 1009, 1787, 2018, 3467, 4099, 10007, 100003, 1000003],
        "rfft": [1009, 8198],
        "irfft": [1009],
    },
}


def jobs() -> Iterator[Job]:
    for group, ops in GROUPS.items():
        for op, lengths in ops.items():
            yield from (make_job(f"FFT, {group}", op, (n,)) for n in lengths)
    for op in ("fft2", "rfft2"):
        for sides in [(64, 64), (480, 640), (1024, 1024), (2048, 2048)]:
            yield make_job("FFT, 2-D", op, sides)
    for op, n in [("fft", 64), ("rfft", 4096), ("fft", 1009), ("rfft", 48000)]:
        yield dataclasses.replace(
            make_job("FFT, small calls", op, (n,), n), floor_bytes=0, peers={}
        )

    base = dataclasses.replace(make_job("FFT, other calls", "rfft", (2048,)), peers={})
    yield base
    wrappers: dict[str, Callable[[Op], Op]] = {"compiled": mx.compile, "vmap": mx.vmap}
    for label, wrap in wrappers.items():
        yield dataclasses.replace(
            base, name=label, ours=wrap(ours.rfft), rivals={STOCK: wrap(mx.fft.rfft)}
        )
    yield dataclasses.replace(
        base,
        name="from bfloat16",
        make_inputs=lambda: (base.make_inputs()[0].astype(mx.bfloat16),),
        floor_bytes=base.floor_bytes * 3 // 4,
    )
    yield dataclasses.replace(
        base,
        name="along a transposed view",
        make_inputs=lambda: (mx.contiguous(base.make_inputs()[0].T).T,),
    )
    yield dataclasses.replace(
        base,
        name="with its gradient",
        ours=with_gradients(ours.rfft),
        rivals={STOCK: with_gradients(mx.fft.rfft)},
        error=lambda y, x: relative_error(
            to_numpy(y[:4]), to_numpy(with_gradients(mx.fft.rfft)(x[:4]))
        ),
        floor_bytes=2 * base.floor_bytes,
    )


def quick_jobs() -> Iterator[Job]:
    for op, n in [("fft", 1009), ("rfft", 400)]:
        yield dataclasses.replace(
            make_job("FFT", op, (n,), 1 << (22 if on_gpu() else 18)), peers={}
        )


def make_job(group: str, op: str, sides: tuple[int, ...], points: int = 0) -> Job:
    real, inverse = "r" in op, op.startswith("i")
    points = points or 1 << (24 if on_gpu() else 21) + real
    shape = (max(1, points // math.prod(sides)), *sides)
    bins = (*shape[:-1], shape[-1] // 2 + 1) if real else shape
    size = sides if len(sides) > 1 else sides[0]

    def make_inputs() -> tuple[mx.array]:
        if real and not inverse:
            return (mx.random.normal(shape),)
        return (mx.random.normal((*bins[:-1], 2 * bins[-1])).view(mx.complex64),)

    def error(y: mx.array, x: mx.array) -> float:
        return relative_error(to_numpy(y[-2:]), getattr(np.fft, op)(to_numpy(x[-2:]), size))

    peers: dict[str, Peer] = {}
    if has_torch():
        peers["PyTorch"] = functools.partial(_torch, op, size)
    if not on_gpu() and importlib.util.find_spec("ducc0"):
        peers["ducc0"] = functools.partial(_ducc, op, sides)
    return Job(
        group,
        f"{op}, {' x '.join(map(str, shape))}",
        make_inputs,
        lambda x: getattr(ours, op)(x, size),
        error,
        {STOCK: lambda x: getattr(mx.fft, op)(x, size)},
        peers,
        floor_bytes=8 * math.prod(bins) + (4 if real else 8) * math.prod(shape),
    )


def _torch(op: str, size: object, x: mx.array) -> Callable[[], object]:
    import torch

    return functools.partial(getattr(torch.fft, op), to_torch(x), size)


def _ducc(op: str, sides: tuple[int, ...], x: mx.array) -> Callable[[], object]:
    from ducc0 import fft

    inverse = functools.partial(fft.c2r, lastsize=sides[-1], forward=False, inorm=2)
    function = {"f": fft.c2c, "r": fft.r2c, "i": inverse}[op[0]]
    return functools.partial(function, np.array(x), [*range(1, x.ndim)], nthreads=thread_count())
