"""The short-time Fourier transform, its inverse, and spectrograms."""

from typing import NamedTuple

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, choice, flag, integer, real
from mlx_kernels.fft import _checks
from mlx_kernels.products import block_masked_mm

_PAD_MODES = dict(_ext.Padding.__members__)
# A frame up to this long fits one threadgroup on every GPU, with its powers beside it.
MAX_FUSED_FILTERBANK = 4096


def stft(
    x: mx.array,
    n_fft: int = 2048,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: mx.array | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    norm: str | None = "backward",
    onesided: bool | None = None,
    stream: Stream = None,
) -> mx.array:
    """The spectra of windowed frames of the last axis, as `(..., bins, frames)`."""
    x = _signal("stft", x, stream)
    frames = _frames("stft", n_fft, hop_length, win_length, window, center, stream)
    halved = x.dtype != mx.complex64 if onesided is None else flag("stft", "onesided", onesided)
    if halved:
        _checks.check_real("stft", "x", x.dtype, ", or use onesided=False")
    scale = _checks.scale("stft", norm, frames.n, inverse=False)
    return _ext.stft(x, *frames, _padding("stft", pad_mode), halved, scale, 0, None, 0, stream)


def spectrogram(
    x: mx.array,
    n_fft: int = 2048,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: mx.array | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    *,
    power: float = 2.0,
    filterbank: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """`filterbank @ abs(stft(x)) ** power`, without storing the complex frames."""
    return filtered_powers(
        x, n_fft, hop_length, win_length, window, center, pad_mode, power, filterbank, 0.0, stream
    )


def filtered_powers(
    x: mx.array,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: mx.array | None,
    center: bool,
    pad_mode: str,
    power: float,
    filterbank: mx.array | None,
    floor: float,
    stream: Stream,
) -> mx.array:
    """A spectrogram. With a filterbank and a `floor`, the log10 of no less than that."""
    op = "spectrogram"
    x = _signal(op, x, stream)
    frames = _frames(op, n_fft, hop_length, win_length, window, center, stream)
    power = real(op, "power", power)
    if not 1e-30 < power < 1e30:
        raise ValueError(f"[{op}] power must be positive and finite, got {power}.")
    halved = x.dtype != mx.complex64
    options = (*frames, _padding(op, pad_mode), halved, 1.0, power)
    if filterbank is None:
        return _ext.stft(x, *options, None, 0.0, stream)
    filterbank = _weights(op, "filterbank", filterbank, stream)
    bins = frames.n // 2 + 1 if halved else frames.n
    if filterbank.ndim != 2 or filterbank.shape[1] != bins:
        raise ValueError(
            f"[{op}] filterbank has shape {filterbank.shape}, but needs one column for each bin: "
            f"(filters, {bins})."
        )
    if frames.n <= MAX_FUSED_FILTERBANK // (1 if halved and frames.n % 2 == 0 else 2):
        return _ext.stft(x, *options, filterbank, floor, stream)
    sums = block_masked_mm(filterbank, _ext.stft(x, *options, None, 0.0, stream), stream=stream)
    return mx.log10(mx.maximum(sums, floor, stream=stream), stream=stream) if floor else sums


def istft(
    stft_matrix: mx.array,
    n_fft: int | None = None,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: mx.array | None = None,
    center: bool = True,
    norm: str | None = "backward",
    onesided: bool | None = None,
    length: int | None = None,
    stream: Stream = None,
) -> mx.array:
    """The real signal of `(..., bins, frames)`. Samples that no window covers are 0."""
    spectra = _checks.samples("istft", "stft_matrix", stft_matrix, stream)
    if spectra.ndim < 2:
        raise ValueError(f"[istft] stft_matrix must be (..., bins, frames), got {spectra.shape}.")
    halved = onesided is None or flag("istft", "onesided", onesided)
    bins = spectra.shape[-2]
    n = n_fft if n_fft is not None else 2 * (bins - 1) if halved else bins
    frames = _frames("istft", n, hop_length, win_length, window, center, stream)
    if length is not None and not 0 <= (length := integer("istft", "length", length)) < 2**31:
        raise ValueError(f"[istft] length must be from 0 to 2^31 - 1, got {length}.")
    scale = _checks.scale("istft", norm, frames.n, inverse=True)
    fixed_bins = bins if n_fft is None else 0
    return _ext.istft(
        spectra, *frames, halved, scale, -1 if length is None else length, fixed_bins, stream
    )


class _Frames(NamedTuple):
    n: int
    hop: int
    pad: int
    window: mx.array | None


def _frames(
    op: str,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: mx.array | None,
    center: bool,
    stream: Stream,
) -> _Frames:
    n = _checks.length(op, "n_fft", n_fft)
    hop = n // 4 if hop_length is None else integer(op, "hop_length", hop_length)
    if not 1 <= hop < 2**31:
        raise ValueError(f"[{op}] hop_length must be from 1 to 2^31 - 1, got {hop}.")
    width = n if win_length is None else integer(op, "win_length", win_length)
    if not 1 <= width <= n:
        raise ValueError(f"[{op}] win_length must be from 1 to n_fft = {n}, got {width}.")
    if window is not None:
        window = _weights(op, "window", window, stream)
        if window.ndim != 1 or not 1 <= window.size <= n:
            raise ValueError(
                f"[{op}] window must be a vector of 1 to n_fft = {n} values, got {window.shape}."
            )
    elif width < n:
        window = mx.ones((width,), stream=stream)
    return _Frames(n, hop, n // 2 if flag(op, "center", center) else 0, window)


def _signal(op: str, x: mx.array, stream: Stream) -> mx.array:
    x = _checks.samples(op, "x", x, stream)
    if x.ndim == 0:
        raise ValueError(f"[{op}] x must have at least one dimension.")
    return x


def _weights(op: str, name: str, weights: mx.array, stream: Stream) -> mx.array:
    weights = _checks.samples(op, name, weights, stream)
    _checks.check_real(op, name, weights.dtype, "")
    return weights.astype(mx.float32, stream=stream)


def _padding(op: str, pad_mode: str) -> _ext.Padding:
    return choice(op, "pad_mode", pad_mode, _PAD_MODES)
