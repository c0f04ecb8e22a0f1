"""Calls that are ported from SciPy, librosa and PyTorch give what those do."""

import mlx.core as mx
import numpy as np
import pytest
import scipy.signal

import mlx_kernels as mk
from mlx_kernels.fft import reference
from mlx_kernels.reference import to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close


@pytest.mark.parametrize("seed", range(24))
def test_convolution_over_several_axes(seed):
    rng = np.random.default_rng(seed)
    rank, mode = int(rng.integers(2, 5)), ("full", "same", "valid")[seed % 3]
    axes = tuple(map(int, rng.permutation(rank)[: rng.integers(2, rank + 1)]))
    shapes = rng.integers(1, (100, 25, 12)[rank - 2], (2, rank))
    if mode == "valid":
        shapes = np.sort(shapes, 0)[:: 1 - seed % 2 * 2]
    shapes[1] = [side if axis in axes else 1 for axis, side in enumerate(shapes[1])]
    a, b = (
        normal(*map(int, shape), dtype=mx.complex64 if seed % 5 == i else mx.float32)
        for i, shape in enumerate(shapes)
    )
    expected = scipy.signal.fftconvolve(to_numpy(a), to_numpy(b), mode, axes)
    assert_close(mk.fft.fftconvolve(a, b, mode, axes=axes), expected, slack=4)


def test_gradient_of_a_convolution_over_two_axes():
    a, b, cotangent = normal(9, 12), normal(3, 4), normal(11, 15)
    gradient = mx.vjp(lambda b: mk.fft.fftconvolve(a, b, axes=(0, 1)), [b], [cotangent])[1][0]
    assert_close(gradient, scipy.signal.correlate(to_numpy(cotangent), to_numpy(a), "valid"))


@pytest.mark.parametrize("mode", ["full", "same", "valid", "causal"])
def test_convolution_of_nothing_is_empty(mode):
    assert mk.fft.fftconvolve(mx.ones((3, 5)), mx.ones(0), mode).shape == (3, 0)


@pytest.mark.parametrize("name", ["fftn", "rfft2", "irfftn"])
def test_minus_one_keeps_an_axis(name):
    a = normal(3, 5, 6)
    options = {"s": (4, -1), "axes": (1, 2)}
    assert_close(getattr(mk.fft, name)(a, **options), getattr(np.fft, name)(to_numpy(a), **options))


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman"])
@pytest.mark.parametrize("length", [None, 33, 1])
def test_named_window(name, length):
    x, window = normal(300), scipy.signal.get_window(name, length or 64)
    assert_close(
        mk.fft.stft(x, 64, win_length=length, window=name),
        reference.stft(to_numpy(x), 64, window=window),
    )


def test_unknown_window_is_refused():
    with pytest.raises(ValueError, match=r"\[istft\] window must be one of \('hann'"):
        mk.fft.istft(mx.ones((5, 3)), window="kaiser")


def test_complex_signal_comes_back():
    x = normal(2, 500, dtype=mx.complex64)
    spectra = mk.fft.stft(x, 50, window="hann")
    assert_close(mk.fft.istft(spectra, window="hann", length=500, return_complex=True), to_numpy(x))
    with pytest.raises(ValueError, match="Use onesided=False"):
        mk.fft.istft(spectra, onesided=True, return_complex=True)


@pytest.mark.parametrize("scale", ["slaney", "htk"])
def test_mel_filters(scale):
    audio = pytest.importorskip("transformers.audio_utils")
    expected = audio.mel_filter_bank(257, 40, 50, 7000, 22050, "slaney", scale).T
    assert_close(
        mk.fft.mel_filters(22050, 512, 40, f_min=50, f_max=7000, htk=scale == "htk"), expected
    )


def test_stats_takes_ddof():
    x = normal(40, 9)
    for name, got in zip(("std", "var"), mk.stats(x, ("std", "var"), 1, ddof=1), strict=True):
        assert_close(got, getattr(to_numpy(x), name)(1, ddof=1))
