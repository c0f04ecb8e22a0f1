"""Fourier transforms, with MLX's names and signatures."""

import mlx.core as mx

from mlx_kernels.fft._convolve import fftconvolve
from mlx_kernels.fft._cosine import dct, idct
from mlx_kernels.fft._filters import mel_filters
from mlx_kernels.fft._short_time import istft, spectrogram, stft
from mlx_kernels.fft._transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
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
    "dct",
    "fft",
    "fft2",
    "fftconvolve",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "idct",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "istft",
    "mel_filters",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
    "spectrogram",
    "stft",
]
