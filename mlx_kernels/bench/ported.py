"""Benchmark jobs for the signal ops that SciPy has and stock MLX lacks."""

import functools
import importlib
import importlib.util
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

import mlx_kernels.fft as ours
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import Job
from mlx_kernels.bench.signal import threaded
from mlx_kernels.reference import relative_error, to_numpy

Shape = tuple[int, ...]


def jobs() -> Iterator[Job]:
    if not importlib.util.find_spec("scipy"):
        return
    size = 1 << (24 if on_gpu() else 21)
    for name, kind in (("dct", 2), ("idct", 2), ("dct", 4)):
        for length in (64, 1000, 4096, 48000):
            yield _job("Cosine transforms", name, [(size // length, length)], type=kind)
    yield _job("Cosine transforms", "dct", [(size // 128 // 3001, 128, 3001)], axis=-2)
    for name, length in (("hfft", 257), ("hfft", 3001), ("ihfft", 512), ("ihfft", 6000)):
        yield _job("Hermitian transforms", name, [(size // length, length)])
    for shapes in (
        [(1080, 1920), (15, 15)],
        [(500, 700), (129, 101)],
        [(16, 200, 200), (1, 31, 31)],
    ):
        yield _job("Convolution", "fftconvolve", shapes, mode="same", axes=(-2, -1))
    yield _job("Convolution", "fftconvolve", [(90, 100, 110), (9, 9, 9)], axes=(0, 1, 2))


def quick_jobs() -> Iterator[Job]:
    return iter(())


def _job(group: str, name: str, shapes: Sequence[Shape], **options: Any) -> Job:
    module = importlib.import_module("scipy.signal" if name == "fftconvolve" else "scipy.fft")
    theirs = functools.partial(getattr(module, name), **options)
    dtype = mx.complex64 if name == "hfft" else mx.float32

    def scipy(*inputs: mx.array) -> Callable[[], object]:
        return threaded(functools.partial(theirs, *map(np.array, inputs)))

    details = [f"{key} {value}" for key, value in options.items() if key != "axes"]
    return Job(
        group,
        ", ".join([name, " by ".join(" x ".join(map(str, shape)) for shape in shapes), *details]),
        lambda: tuple(mx.random.normal(shape, dtype) for shape in shapes),
        functools.partial(getattr(ours, name), **options),
        lambda y, *inputs: relative_error(to_numpy(y), theirs(*map(to_numpy, inputs))),
        peers={} if on_gpu() else {"SciPy": scipy},
        floor_bytes=2 * dtype.size * math.prod(shapes[0]),
        slack=2,
    )
