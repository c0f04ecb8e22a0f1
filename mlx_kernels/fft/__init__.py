"""Fourier transforms, with MLX's names and signatures."""

import mlx.core as mx

from mlx_kernels.fft._convolve import fftconvolve
from mlx_kernels.fft._short_time import istft, spectrogram, stft
from mlx_kernels.fft._transforms import (
    fft,
    fft2,
    fftn,
    ifft,
    ifft2,
    ifftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

fftfreq = mx.fft.fftfreq
fftshift = mx.fft.fftshift
ifftshift = mx.fft.ifftshift
rfftfreq = mx.fft.rfftfreq

__all__ = [
    "fft",
    "fft2",
    "fftconvolve",
    "fftfreq",
    "fftn",
    "fftshift",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "irfft",
    "irfft2",
    "irfftn",
    "istft",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
    "spectrogram",
    "stft",
]
