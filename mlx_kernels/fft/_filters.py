"""Named windows and mel filters. They are computed on the host, in float64."""

import functools
import math

import mlx.core as mx
import numpy as np

from mlx_kernels._arguments import choice, flag, integer, real
from mlx_kernels.fft import _checks
from mlx_kernels.reference import Array

_WINDOWS = {"hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman}
# Slaney's scale is linear up to 1 kHz, which is mel 15. Then each mel adds this to the logarithm.
_KNEE, _STEP = 15, math.log(6.4) / 27


def named_window(op: str, name: str, length: int) -> mx.array:
    choice(op, "window", name, _WINDOWS)
    return _periodic_window(name, length)


@functools.lru_cache(maxsize=16)
def _periodic_window(name: str, length: int) -> mx.array:
    return mx.array(
        (_WINDOWS[name](length + 1)[:-1] if length > 1 else np.ones(1)).astype(np.float32)
    )


def mel_filters(
    sample_rate: float,
    n_fft: int,
    n_mels: int,
    *,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
) -> mx.array:
    """Make the triangular filters of a mel spectrogram, as `librosa.filters.mel` does.

    The triangles are evenly spaced on the mel scale, and have equal areas. Pass the result to
    `spectrogram` as its `filterbank`.

    Args:
        sample_rate: The samples in one second.
        n_fft: The length of a frame.
        n_mels: The number of filters. It is at most 65536, with at most `2**26` weights in all.
        f_min: Where the first filter starts, in hertz.
        f_max: Where the last filter ends, in hertz. By default it is half the sample rate.
        htk: Whether to use HTK's mel scale, which is logarithmic throughout, in place of Slaney's.

    Returns:
        A float32 array of shape `(n_mels, n_fft // 2 + 1)`.

    Example:
        >>> mk.fft.mel_filters(16000, 400, 80).shape
        (80, 201)
    """
    return checked_mel_filters("mel_filters", sample_rate, n_fft, n_mels, f_min, f_max, htk)


def checked_mel_filters(
    op: str,
    sample_rate: float,
    n_fft: int,
    n_mels: int,
    f_min: float,
    f_max: float | None,
    htk: bool,
) -> mx.array:
    if not 0 < (rate := real(op, "sample_rate", sample_rate)) < math.inf:
        raise ValueError(f"[{op}] sample_rate must be positive, got {sample_rate}.")
    n, count = _checks.length(op, "n_fft", n_fft), integer(op, "n_mels", n_mels)
    low, high = real(op, "f_min", f_min), real(op, "f_max", rate / 2 if f_max is None else f_max)
    if not 0 <= low < high <= rate / 2:
        raise ValueError(
            f"[{op}] f_min and f_max must rise within 0 to {rate / 2}, got {low} and {high}."
        )
    if not 1 <= count <= (most := min(1 << 16, (1 << 26) // (n // 2 + 1))):
        raise ValueError(
            f"[{op}] n_mels must be at least 1 and at most {most} for n_fft = {n}, got {count}. "
            "There can be 2^16 filters, with 2^26 weights in all."
        )
    corners = (_htk_corners if flag(op, "htk", htk) else _slaney_corners)(low, high, count + 2)
    frequencies = np.fft.rfftfreq(n, 1 / rate)
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    rows = [np.interp(frequencies, c, [0, 2 / (c[2] - c[0]), 0]) for c in triangles]
    return mx.array(np.stack(rows, dtype=np.float32))


def _slaney_corners(low: float, high: float, count: int) -> Array:
    first, last = (
        _KNEE * hertz / 1000 if hertz < 1000 else _KNEE + math.log(hertz / 1000) / _STEP
        for hertz in (low, high)
    )
    mels = np.linspace(first, last, count)
    return 1000 * np.where(mels < _KNEE, mels / _KNEE, np.exp((mels - _KNEE) * _STEP))


def _htk_corners(low: float, high: float, count: int) -> Array:
    return np.geomspace(700 + low, 700 + high, count) - 700
