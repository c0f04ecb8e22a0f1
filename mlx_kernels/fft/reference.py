"""What the fused signal ops must compute, in NumPy and float64. The transforms' is `numpy.fft`."""

from typing import Any

import numpy as np

from mlx_kernels.reference import Array


def stft(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    pad_mode: Any = "reflect",
    norm: Any = None,
    onesided: bool | None = None,
) -> Array:
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2 * center,) * 2], pad_mode)
    frames = np.lib.stride_tricks.sliding_window_view(padded, n_fft, -1)
    frames = frames[..., :: hop_length or n_fft // 4, :] * _centred(window, win_length, n_fft)
    halved = np.isrealobj(x) if onesided is None else onesided
    return (np.fft.rfft if halved else np.fft.fft)(frames, norm=norm).swapaxes(-1, -2)


def spectrogram(
    x: Array, power: float = 2, filterbank: Array | None = None, **options: Any
) -> Array:
    powers: Array = abs(stft(x, **options)) ** power
    return powers if filterbank is None else filterbank @ powers


def istft(
    stft_matrix: Array,
    n_fft: int | None = None,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    norm: Any = None,
    onesided: bool = True,
    length: int | None = None,
) -> Array:
    *batch, bins, count = stft_matrix.shape
    n = n_fft or (2 * (bins - 1) if onesided else bins)
    hop, pad, weights = hop_length or n // 4, n // 2 * center, _centred(window, win_length, n)
    frames = (np.fft.irfft if onesided else np.fft.ifft)(stft_matrix, n, -2, norm).real
    covered = n + hop * (count - 1)
    end = covered - pad if length is None else pad + length
    sums, envelope = np.zeros((*batch, max(covered, end))), np.zeros(max(covered, end))
    for frame in range(count):
        sums[..., frame * hop : frame * hop + n] += frames[..., frame] * weights
        envelope[frame * hop : frame * hop + n] += weights**2
    has_weight = envelope > (2**-24 * abs(weights).max()) ** 2
    signal: Array = np.divide(sums, envelope, out=np.zeros_like(sums), where=has_weight)
    return signal[..., pad:end]


def fftconvolve(a: Array, b: Array, mode: str = "full", axis: int = -1) -> Array:
    axis -= max(a.ndim, b.ndim) if axis >= 0 else 0
    m, k = a.shape[axis], b.shape[axis]
    size = 1 << (m + k).bit_length()
    full = np.fft.ifft(np.fft.fft(a, size, axis) * np.fft.fft(b, size, axis), axis=axis)
    first, count = {
        "full": (0, m + k - 1),
        "same": ((k - 1) // 2, m),
        "valid": (min(m, k) - 1, abs(m - k) + 1),
        "causal": (0, m),
    }[mode]
    kept = full.take(np.arange(first, first + count), axis)
    return kept.real if np.isrealobj(a) and np.isrealobj(b) else kept


def _centred(window: Array | None, win_length: int | None, n: int) -> Array:
    window = np.ones(win_length or n) if window is None else window
    before = (n - window.size) // 2
    return np.pad(window, (before, n - window.size - before))
