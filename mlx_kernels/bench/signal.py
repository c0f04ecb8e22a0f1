"""Benchmark jobs for the fused signal ops. Rivals are the same pipeline from a library's parts."""

import dataclasses
import functools
import importlib.util
import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import mlx.core as mx
import numpy as np

import mlx_kernels.fft as ours
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import STOCK, Inputs, Job, Op, Peer, with_gradients
from mlx_kernels.bench.torch_peer import has_torch, to_torch
from mlx_kernels.cpu import thread_count
from mlx_kernels.fft import reference
from mlx_kernels.reference import Array, relative_error, to_numpy

FORWARD = "Signal ops"


def jobs() -> Iterator[Job]:
    clips, samples = (64, 1 << 24) if on_gpu() else (4, 1 << 21)
    forward = [
        *short_time_jobs("speech", (clips, 480_000), 400, 160, 80),
        *short_time_jobs("music", (clips // 2, 661_500), 2048, 512, 128),
        *(
            convolution_job(f"causal, {length}", (4, samples // 4 // length, length), length)
            for length in (256, 1024, 4096, 16384, 65536)
        ),
        *(
            convolution_job(f"{taps} taps", (samples // 48000, 48000), taps)
            for taps in (4096, 64, 4)
        ),
    ]
    yield from forward
    for job in forward:
        yield dataclasses.replace(
            job,
            group="Signal ops, with gradients",
            ours=with_gradients(job.ours),
            rivals={STOCK: with_gradients(job.rivals[STOCK])},
            error=functools.partial(_gradient_error, job.rivals[STOCK]),
            peers={},
            floor_bytes=2 * job.floor_bytes,
            slack=2000 if "spectrogram" in job.name else 8,
        )

    other = functools.partial(dataclasses.replace, group="Signal ops, other calls", peers={})
    mel, causal = forward[1], forward[7]
    yield other(
        mel,
        name="speech spectrogram, compiled",
        ours=mx.compile(mel.ours),
        rivals={},
    )
    yield other(mel, name="speech spectrogram, vmap", ours=mx.vmap(mel.ours), rivals={})
    yield other(
        causal,
        name="causal, 1024, from bfloat16",
        make_inputs=lambda: tuple(a.astype(mx.bfloat16) for a in causal.make_inputs()),
    )

    def magnitudes(x: mx.array) -> mx.array:
        return mx.abs(mx.fft.stft(x, 1024, 256))

    yield other(
        mel,
        name="speech magnitudes, with gradient",
        ours=with_gradients(lambda x: ours.spectrogram(x, 1024, 256, power=1)),
        rivals={STOCK: with_gradients(magnitudes)},
        error=functools.partial(_gradient_error, magnitudes),
        # The samples and their gradient, and twice as many magnitudes, written and read.
        floor_bytes=4 * 6 * clips * 480_000,
        slack=8,
    )
    for job in [
        *short_time_jobs("one second of speech", (1, 16000), 400, 160, 80),
        convolution_job("one clip, 4096 taps", (1, 48000), 4096),
    ]:
        yield other(job, floor_bytes=0)


def quick_jobs() -> Iterator[Job]:
    clips = 64 if on_gpu() else 2
    _, mel, inverse = short_time_jobs("speech", (clips, 48000), 400, 160, 80)
    for job in (mel, inverse, convolution_job("causal, 1024", (clips, 32, 1024), 1024)):
        yield dataclasses.replace(job, peers={})


def triangular_filters(count: int, bins: int) -> Array:
    """Spaced like mel filters."""
    corners = (np.geomspace(1, 12, count + 2) - 1) / 11 * (bins - 1)
    return np.stack(
        [np.interp(np.arange(bins), corners[i : i + 3], [0, 1, 0]) for i in range(count)]
    )


def short_time_jobs(
    label: str, shape: tuple[int, int], n: int, hop: int, filters: int
) -> list[Job]:
    window = mx.array(np.hanning(n + 1)[:-1], mx.float32)
    bank = mx.array(triangular_filters(filters, n // 2 + 1), mx.float32)
    exact: dict[str, Any] = {"n_fft": n, "hop_length": hop, "window": to_numpy(window)}
    frames = shape[0] * (shape[1] // hop + 1)

    def stft(x: mx.array, module: ModuleType = mx.fft) -> mx.array:
        spectra: mx.array = module.stft(x, n, hop, window=window)
        return spectra

    def job(name: str, op: Op, stock: Op, expected: Callable[[Array], Array], floats: int) -> Job:
        peers: dict[str, Peer] = {}
        if has_torch():
            peers["PyTorch"] = functools.partial(_torch_short_time, name, hop, window, bank)
        if _has_scipy():
            peers["SciPy"] = functools.partial(_scipy_short_time, name, hop, window, bank)

        def make_inputs() -> Inputs:
            x = mx.random.normal(shape)
            return (stft(x, ours) if name == "istft" else x,)

        return Job(
            FORWARD,
            f"{name}, {label}",
            make_inputs,
            op,
            lambda y, x: relative_error(to_numpy(y[-1:]), expected(to_numpy(x[-1:]))),
            {STOCK: stock},
            peers,
            floor_bytes=4 * (math.prod(shape) + frames * floats),
        )

    return [
        job("stft", lambda x: stft(x, ours), stft, lambda x: reference.stft(x, **exact), n + 2),
        job(
            "spectrogram",
            lambda x: ours.spectrogram(x, n, hop, window=window, filterbank=bank),
            lambda x: bank @ mx.abs(stft(x)) ** 2,
            lambda x: reference.spectrogram(x, filterbank=to_numpy(bank), **exact),
            filters,
        ),
        job(
            "istft",
            lambda x: ours.istft(x, n, hop, window=window),
            lambda x: mx.fft.istft(x, n, hop, window=window),
            lambda x: reference.istft(x, **exact),
            n + 2,
        ),
    ]


def convolution_job(label: str, shape: tuple[int, ...], taps: int) -> Job:
    """A filter as long as the signal is causal, with one for each channel."""
    causal = taps == shape[-1]
    mode, kept = ("causal", taps) if causal else ("full", shape[-1] + taps - 1)
    filters = shape[1:] if causal else (taps,)
    size = (
        2 * taps if causal else min(f << ((kept - 1) // f).bit_length() for f in (1, 3, 5, 7, 13))
    )

    def by_parts(fft: Any, a: Any, b: Any) -> Any:
        return fft.irfft(fft.rfft(a, size) * fft.rfft(b, size), size)[..., :kept]

    def torch(a: mx.array, b: mx.array) -> Callable[[], object]:
        import torch

        return functools.partial(by_parts, torch.fft, to_torch(a), to_torch(b))

    def scipy(a: mx.array, b: mx.array) -> Callable[[], object]:
        import scipy.fft

        return threaded(functools.partial(by_parts, scipy.fft, np.array(a), np.array(b)))

    def error(y: mx.array, a: mx.array, b: mx.array) -> float:
        expected = reference.fftconvolve(to_numpy(a[-1]), to_numpy(b), mode)
        return relative_error(to_numpy(y[-1]), expected)

    peers: dict[str, Peer] = {"PyTorch": torch} if has_torch() else {}
    return Job(
        FORWARD,
        f"fftconvolve, {label}",
        lambda: (mx.random.normal(shape), mx.random.normal(filters)),
        lambda a, b: ours.fftconvolve(a, b, mode),
        error,
        {STOCK: functools.partial(by_parts, mx.fft)},
        peers | ({"SciPy": scipy} if _has_scipy() else {}),
        floor_bytes=4 * (math.prod(shape[:-1]) * (shape[-1] + kept) + math.prod(filters)),
    )


def _has_scipy() -> bool:
    return not on_gpu() and importlib.util.find_spec("scipy") is not None


def threaded(call: Callable[[], object]) -> Callable[[], object]:
    import scipy.fft

    def run() -> object:
        with scipy.fft.set_workers(thread_count()):
            return call()

    return run


def _torch_short_time(
    name: str, hop: int, window: mx.array, bank: mx.array, x: mx.array
) -> Callable[[], object]:
    import torch

    data, filters = to_torch(x), to_torch(bank)
    options = {"n_fft": window.size, "hop_length": hop, "window": to_torch(window)}
    if name == "istft":
        return functools.partial(torch.istft, data, **options)
    stft = functools.partial(torch.stft, data, return_complex=True, **options)
    return stft if name == "stft" else lambda: filters @ stft().abs() ** 2


def _scipy_short_time(
    name: str, hop: int, window: mx.array, bank: mx.array, x: mx.array
) -> Callable[[], object]:
    """ShortTimeFFT takes a frame at a time, and is slower than these."""
    import scipy.signal

    data, filters = np.array(x, order="K"), np.array(bank)
    options = {"window": np.array(window), "nperseg": window.size, "noverlap": window.size - hop}
    if name == "istft":
        return threaded(functools.partial(scipy.signal.istft, data, **options))
    stft = functools.partial(scipy.signal.stft, data, **options)
    return threaded(stft if name == "stft" else lambda: filters @ abs(stft()[2]) ** 2)


def _gradient_error(stock: Op, gradient: mx.array, x: mx.array, *others: mx.array) -> float:
    return relative_error(to_numpy(gradient[-1:]), to_numpy(with_gradients(stock)(x[-1:], *others)))
