"""The short-time Fourier transform, its inverse, and spectrograms."""

from typing import NamedTuple

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, choice, flag, integer, real
from mlx_kernels.fft import _checks
from mlx_kernels.fft._filters import named_window
from mlx_kernels.products import block_masked_mm

_PAD_MODES = dict(_ext.Padding.__members__)
# A frame up to this long fits one threadgroup on every GPU, with its powers beside it.
MAX_FUSED_FILTERBANK = 4096


def stft(
    x: mx.array,
    n_fft: int = 2048,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: mx.array | str | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    norm: str | None = "backward",
    onesided: bool | None = None,
    stream: Stream = None,
) -> mx.array:
    """Compute the short-time Fourier transform along the last axis.

    The signal is read where it lies, with no padded or framed copy.

    Args:
        x: The signal, of shape `(..., samples)` and any dtype but float64. Its length plus `2 *
            n_fft` must be below `2**31`.
        n_fft: The length of a frame, and of its transform.
        hop_length: The number of samples from one frame to the next. By default it is `n_fft // 4`.
        win_length: The length of the window, which is `n_fft` by default. It is ignored if `window`
            is an array.
        window: A real vector of up to `n_fft` values, or "hann", "hamming" or "blackman", which are
            periodic. It is centred in the frame. By default it is all ones.
        center: Whether the signal is padded by `n_fft // 2` at both ends, so that each frame is
            centred on its hop.
        pad_mode: How it is padded: "reflect", "constant" (with zeros) or "edge". A signal that is
            shorter than its padding is reflected repeatedly.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        onesided: Whether only the first `n_fft // 2 + 1` bins are kept. By default they are for a
            real signal.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array of shape `(..., bins, frames)`.

    Example:
        >>> mk.fft.stft(mx.ones(16000), n_fft=400, hop_length=160).shape
        (201, 101)
    """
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
    window: mx.array | str | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    *,
    power: float = 2.0,
    filterbank: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Compute `filterbank @ abs(stft(x)) ** power`, without storing the complex frames.

    Where a bin is exactly 0, its gradient is 0.

    Args:
        x: The signal, of shape `(..., samples)` and any dtype but float64. Its length plus `2 *
            n_fft` must be below `2**31`.
        n_fft: The length of a frame, and of its transform.
        hop_length: The number of samples from one frame to the next. By default it is `n_fft // 4`.
        win_length: The length of the window, which is `n_fft` by default. It is ignored if `window`
            is an array.
        window: A real vector of up to `n_fft` values, or "hann", "hamming" or "blackman", which are
            periodic. It is centred in the frame. By default it is all ones.
        center: Whether the signal is padded by `n_fft // 2` at both ends, so that each frame is
            centred on its hop.
        pad_mode: How it is padded: "reflect", "constant" (with zeros) or "edge". A signal that is
            shorter than its padding is reflected repeatedly.
        power: A positive exponent. 2 gives powers, and 1 gives magnitudes.
        filterbank: A real array of shape `(filters, bins)`. The zeros at both ends of each of its
            rows cost nothing.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array of shape `(..., bins, frames)`, or `(..., filters, frames)` with a
        filterbank.

    Example:
        >>> mk.fft.spectrogram(mx.ones(4), n_fft=4, center=False).tolist()
        [[16.0], [0.0], [0.0]]
    """
    return filtered_powers(
        x, n_fft, hop_length, win_length, window, center, pad_mode, power, filterbank, 0.0, stream
    )


def filtered_powers(
    x: mx.array,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: mx.array | str | None,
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
    window: mx.array | str | None = None,
    center: bool = True,
    norm: str | None = "backward",
    onesided: bool | None = None,
    length: int | None = None,
    stream: Stream = None,
    *,
    return_complex: bool = False,
) -> mx.array:
    """Compute the signal that has a given short-time Fourier transform.

    The frames are windowed and added, and each sample is divided by the sum of its squared weights.
    A sample comes out as 0 if no frame gives it a weight above about `2**-24` of the window's peak.

    Args:
        stft_matrix: The spectra, of shape `(..., bins, frames)`. The other arguments must be those
            that they were made with.
        n_fft: The length of a frame, which must fit the number of bins. By default it is `2 * (bins
            - 1)`, or `bins` if the spectra are not one-sided.
        hop_length: The number of samples from one frame to the next. By default it is `n_fft // 4`.
        win_length: The length of the window, which is `n_fft` by default. It is ignored if `window`
            is an array.
        window: A real vector of up to `n_fft` values, or "hann", "hamming" or "blackman", which are
            periodic. It is centred in the frame. By default it is all ones.
        center: Whether the signal was padded by `n_fft // 2` at both ends, which is then removed.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        onesided: Whether the spectra have only `n_fft // 2 + 1` bins, which is the default.
        length: The number of samples to return. By default it is as many as the frames cover.
        stream: The stream or device to run on. By default it is the default device's default
            stream.
        return_complex: Whether the signal is complex. The spectra are then not one-sided.

    Returns:
        An array of shape `(..., samples)`. It is float32, or complex64 with `return_complex`.

    Example:
        >>> x = mx.random.normal((1000,))
        >>> spectra = mk.fft.stft(x, n_fft=64)
        >>> mx.allclose(mk.fft.istft(spectra, length=1000), x, atol=1e-5).item()
        True
    """
    spectra = _checks.samples("istft", "stft_matrix", stft_matrix, stream)
    if spectra.ndim < 2:
        raise ValueError(f"[istft] stft_matrix must be (..., bins, frames), got {spectra.shape}.")
    flag("istft", "return_complex", return_complex)
    halved = not return_complex if onesided is None else flag("istft", "onesided", onesided)
    if halved and return_complex:
        raise ValueError("[istft] One-sided spectra have a real signal. Use onesided=False.")
    bins = spectra.shape[-2]
    n = n_fft if n_fft is not None else 2 * (bins - 1) if halved else bins
    frames = _frames("istft", n, hop_length, win_length, window, center, stream)
    if length is not None and not 0 <= (length := integer("istft", "length", length)) < 2**31:
        raise ValueError(f"[istft] length must be from 0 to 2^31 - 1, got {length}.")
    scale = _checks.scale("istft", norm, frames.n, inverse=True)
    fixed_bins = bins if n_fft is None else 0
    options = (*frames, halved, scale, -1 if length is None else length, fixed_bins, stream)
    signal = _ext.istft(spectra, *options)
    if not return_complex:
        return signal
    # The kernel gives real parts, and that of -i z is the imaginary part of z.
    imaginary = _ext.istft(mx.multiply(spectra, -1j, stream=stream), *options)
    return mx.add(signal, mx.multiply(imaginary, 1j, stream=stream), stream=stream)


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
    window: mx.array | str | None,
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
    if isinstance(window, str):
        window = named_window(op, window, width)
    elif window is not None:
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
