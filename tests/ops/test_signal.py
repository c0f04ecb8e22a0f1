"""What is particular to the fused signal ops."""

import mlx.core as mx
import numpy as np
import pytest
import scipy.signal

import mlx_kernels as mk
from mlx_kernels.fft import reference
from mlx_kernels.reference import to_numpy
from tests.harness.call import Call, assert_close
from tests.harness.differentiable import Differentiable
from tests.ops.signal import FFTCONVOLVE, ISTFT, STFT, framed, inverse, pair
from tests.ops.test_hadamard import normal


def hann(n):
    return mx.array(scipy.signal.get_window("hann", n), mx.float32)


@pytest.mark.parametrize(
    "options",
    [
        {"n_fft": 16},
        {"n_fft": 15, "hop_length": 4, "norm": "ortho"},
        {"n_fft": 16, "win_length": 7, "center": False, "norm": "forward"},
        {"n_fft": 16, "window": hann(11), "onesided": False},
        {"n_fft": 16, "window": hann(16), "hop_length": 20},
    ],
    ids=lambda options: "-".join(options),
)
def test_values_are_stock_mlxs(options):
    x = normal(2, 100)
    for pad_mode in ("reflect", "constant", "edge"):
        spectra = mx.fft.stft(x, pad_mode=pad_mode, **options)
        assert_close(mk.fft.stft(x, pad_mode=pad_mode, **options), to_numpy(spectra))
    for length in (None, 90, 130):
        expected = mx.fft.istft(spectra, length=length, **options)
        assert_close(mk.fft.istft(spectra, length=length, **options), to_numpy(expected), slack=4)


def test_stft_is_scipys():
    x, window = normal(2000), hann(400)
    theirs = scipy.signal.ShortTimeFFT(to_numpy(window), 160, 1, phase_shift=None)
    expected = theirs.stft(to_numpy(x), p0=0, p1=13, padding="even")
    assert_close(mk.fft.stft(x, 400, 160, window=window), expected)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(50, 8), (8, 50), (9, 9), (3000, 17)], ids=str)
def test_fftconvolve_is_scipys(mode, lengths):
    a, b = normal(3, lengths[0]), normal(3, lengths[1])[::-1]
    expected = scipy.signal.fftconvolve(to_numpy(a), to_numpy(b), mode, axes=-1)
    assert_close(mk.fft.fftconvolve(a, b, mode), expected, slack=2)


def test_whispers_log_mel_features(backend):
    whisper = pytest.importorskip("transformers").WhisperFeatureExtractor(chunk_length=1)
    time = np.arange(16000) / 16000
    sound = (np.sin(3000 * time**2) / 2 + to_numpy(normal(16000)) / 50).astype(np.float32)
    expected = whisper(sound, sampling_rate=16000).input_features[0]
    bank = mx.array(whisper.mel_filters, mx.float32).T
    mel = mk.fft.spectrogram(mx.array(sound), 400, 160, window=hann(400), filterbank=bank)
    logs = np.log10(np.maximum(to_numpy(mel)[:, :-1], 1e-10))
    np.testing.assert_allclose((np.maximum(logs, logs.max() - 8) + 4) / 4, expected, atol=2e-5)


@pytest.mark.parametrize("power", [0.3, 1, 2, 3])
def test_gradient_is_finite_in_silence(backend, power):
    x = mx.concatenate([mx.zeros(40), normal(20) * 1e-25, normal(20)])
    gradient = mx.grad(lambda x: mk.fft.spectrogram(x, 8, power=power).sum())(x)
    assert mx.isfinite(gradient).all() and not gradient[:30].any() and gradient[-10:].all()


def test_gaps_between_windows_give_zeros(backend):
    options = {"n_fft": 16, "hop_length": 24, "window": hann(16)}
    signal = mk.fft.istft(mk.fft.stft(mx.ones(100), **options), **options)
    assert mx.isfinite(signal).all() and not signal[8:17].any()
    assert_close(signal[20:28], np.ones(8))


@pytest.mark.parametrize(
    ("entry", "case"),
    [
        (STFT, framed("reflected", (9000,), 16, n_fft=16, hop_length=3)),
        (STFT, framed("edges", (2, 3001), n_fft=15, hop_length=4, pad_mode="edge")),
        (STFT, framed("uncovered-end", (45,), n_fft=16, hop_length=20, center=False)),
        (ISTFT, inverse("longer", (5, 9), 8, length=40)),
        (ISTFT, inverse("cropped-bins", (9, 9), 6, n_fft=9, hop_length=2, onesided=False)),
        (FFTCONVOLVE, pair("blocks", (2, 3000), (20,), mode="valid")),
        (FFTCONVOLVE, pair("longer-filter", (7,), (2, 90), mode="same")),
        (FFTCONVOLVE, pair("causal", (2, 40), (90,), mode="causal")),
    ],
    ids=lambda value: value.name,
)
def test_gradients_in_other_regimes(backend, entry, case):
    f = Differentiable(Call(entry, case, case.dtypes[0]))
    cotangent = f.cotangent()
    f.assert_gradients(mx.vjp(f.op, f.primals, [cotangent])[1], cotangent)


def test_real_signal_with_complex_filter(backend):
    a, b = normal(2, 30), normal(5) * (1 + 2j)
    assert_close(mk.fft.fftconvolve(a, b), reference.fftconvolve(to_numpy(a), to_numpy(b)))
    gradient = mx.grad(lambda a: mx.imag(mk.fft.fftconvolve(a, b)).sum())(a)
    assert_close(gradient, np.full(a.shape, to_numpy(b).imag.sum()), slack=4)


def test_spectrogram_under_vmap_of_its_filterbank(backend):
    x, banks = normal(50), normal(2, 3, 7)
    got = mx.vmap(lambda bank: mk.fft.spectrogram(x, 12, filterbank=bank))(banks)
    assert_close(got, to_numpy(banks) @ reference.spectrogram(to_numpy(x), n_fft=12))
