"""Layers for sound and for long sequences."""

import math

import mlx.core as mx
import numpy as np

from mlx_kernels._arguments import real
from mlx_kernels.fft import _checks, fftconvolve
from mlx_kernels.fft._short_time import filtered_powers
from mlx_kernels.nn._layer import Layer, size
from mlx_kernels.reference import Array


class LogMel(Layer):
    """`log10(max(mel power, floor))` of `(..., samples)`, as `(..., n_mels, frames)`.

    Frames are centred, with a Hann window. Filters are Slaney's. The defaults are Whisper's.
    """

    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 400,
        hop_length: int = 160,
        n_mels: int = 80,
        *,
        f_min: float = 0.0,
        f_max: float | None = None,
        floor: float = 1e-10,
    ) -> None:
        super().__init__()
        op = "LogMel"
        rate, count = size(op, "sample_rate", sample_rate), size(op, "n_mels", n_mels)
        self.n_fft, self.hop_length = (
            _checks.length(op, "n_fft", n_fft),
            size(op, "hop_length", hop_length),
        )
        low, high = (
            real(op, "f_min", f_min),
            real(op, "f_max", rate / 2 if f_max is None else f_max),
        )
        if not 0 <= low < high <= rate / 2:
            raise ValueError(
                f"[{op}] f_min and f_max must rise within 0 to {rate / 2}, got {low} and {high}."
            )
        self.floor = real(op, "floor", floor)
        if not 1e-36 <= self.floor <= 1e36:
            raise ValueError(f"[{op}] floor must be from 1e-36 to 1e36, got {floor}.")
        if count > (most := min(1 << 16, (1 << 26) // (self.n_fft // 2 + 1))):
            raise ValueError(
                f"[{op}] n_mels must be at most {most} for n_fft = {n_fft}, got {count}. "
                "There can be 2^16 filters, with 2^26 weights in all."
            )
        # Names with an underscore are not parameters, so casting a model leaves these precise.
        self._window = mx.array(np.hanning(self.n_fft + 1)[:-1], mx.float32)
        self._filters = mx.array(
            mel_filters(np.fft.rfftfreq(self.n_fft, 1 / rate), count, low, high), mx.float32
        )

    def __call__(self, x: mx.array) -> mx.array:
        return filtered_powers(
            x,
            self.n_fft,
            self.hop_length,
            None,
            self["_window"],
            True,
            "reflect",
            2.0,
            self["_filters"],
            self.floor,
            None,
        )

    def _extra_repr(self) -> str:
        return f"n_fft={self.n_fft}, hop_length={self.hop_length}, n_mels={len(self._filters)}"


def mel_filters(frequencies: Array, count: int, low: float, high: float) -> Array:
    """Triangles of equal area, evenly spaced up to 1 kHz and geometrically above."""
    knee, step = 15, math.log(6.4) / 27
    ends = (
        knee * hertz / 1000 if hertz < 1000 else knee + math.log(hertz / 1000) / step
        for hertz in (low, high)
    )
    mels = np.linspace(next(ends), next(ends), count + 2)
    corners = 1000 * np.where(mels < knee, mels / knee, np.exp((mels - knee) * step))
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    return np.stack([np.interp(frequencies, c, [0, 2 / (c[2] - c[0]), 0]) for c in triangles])


class FFTConv1d(Layer):
    """Convolves each channel of `(..., length, channels)` with its own filter, causally.

    `weight[k]` multiplies the input `k` steps back. Up to 64 taps are applied directly, so an
    output depends on no later input at all. Longer filters go through the Fourier transform.
    """

    def __init__(self, channels: int, kernel_size: int, bias: bool = False) -> None:
        super().__init__()
        shape = (
            size("FFTConv1d", "kernel_size", kernel_size),
            size("FFTConv1d", "channels", channels),
        )
        bound = 1 / math.sqrt(shape[0])
        self.weight = mx.random.uniform(-bound, bound, shape)
        if bias:
            self.bias = mx.zeros(shape[1:])

    def __call__(self, x: mx.array) -> mx.array:
        weight = self["weight"]
        self.check_input(x, weight.shape[1], rank=2)
        y = fftconvolve(x, weight, "causal", axis=-2)
        return (y + self["bias"] if "bias" in self else y).astype(mx.result_type(x, weight))

    def _extra_repr(self) -> str:
        kernel_size, channels = self.weight.shape
        return f"channels={channels}, kernel_size={kernel_size}, bias={'bias' in self}"
