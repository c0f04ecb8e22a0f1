"""Layers for sound and for long sequences."""

import math

import mlx.core as mx

from mlx_kernels._arguments import real
from mlx_kernels.fft import _checks, fftconvolve
from mlx_kernels.fft._filters import checked_mel_filters
from mlx_kernels.fft._short_time import filtered_powers
from mlx_kernels.nn._layer import Layer, size


class LogMel(Layer):
    """The logarithm of a mel spectrogram: `log10(max(mel power, floor))`.

    The frames are centred and have a Hann window, and the filters are Slaney's. The defaults are
    Whisper's. The layer has no parameters.

    Args:
        sample_rate: The samples in one second.
        n_fft: The length of a frame.
        hop_length: The number of samples from one frame to the next.
        n_mels: The number of filters. It is at most 65536, with at most `2**26` weights in all.
        f_min: Where the first filter starts, in hertz.
        f_max: Where the last filter ends, in hertz. By default it is half the sample rate.
        floor: The least power whose logarithm is taken, from 1e-36 to 1e36.

    Returns:
        A layer that maps `(..., samples)` to float32 `(..., n_mels, frames)`.

    Example:
        >>> mk.nn.LogMel()(mx.zeros(16000)).shape
        (80, 101)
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
        self.floor = real(op, "floor", floor)
        if not 1e-36 <= self.floor <= 1e36:
            raise ValueError(f"[{op}] floor must be from 1e-36 to 1e36, got {floor}.")
        # Names with an underscore are not parameters, so casting a model leaves this precise.
        self._filters = checked_mel_filters(op, rate, n_fft, count, f_min, f_max, False)

    def __call__(self, x: mx.array) -> mx.array:
        return filtered_powers(
            x,
            self.n_fft,
            self.hop_length,
            None,
            "hann",
            True,
            "reflect",
            2.0,
            self["_filters"],
            self.floor,
            None,
        )

    def _extra_repr(self) -> str:
        return f"n_fft={self.n_fft}, hop_length={self.hop_length}, n_mels={len(self._filters)}"


class FFTConv1d(Layer):
    """A causal convolution of each channel with a filter of its own.

    `weight[k]` multiplies the input `k` steps back. The layer saves `weight`, of shape
    `(kernel_size, channels)`, and `bias`.

    Up to 64 taps are applied directly, so an output does not depend on later inputs at all. Longer
    filters go through the Fourier transform, whose time hardly grows with `kernel_size`. There,
    later inputs reach an output as rounding error or as NaN.

    Args:
        channels: The length of the last axis.
        kernel_size: The number of taps in each filter.
        bias: Whether the layer adds a bias to each channel.

    Returns:
        A layer that maps `(..., length, channels)` to the same shape.

    Example:
        >>> layer = mk.nn.FFTConv1d(1, 2)
        >>> layer.weight = mx.array([[1.0], [10.0]])
        >>> layer(mx.array([[1.0], [2.0], [3.0]])).tolist()
        [[1.0], [12.0], [23.0]]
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
