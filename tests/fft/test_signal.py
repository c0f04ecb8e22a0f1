"""What is particular to the fused signal ops."""

import itertools

import mlx.core as mx
import numpy as np
import pytest
import scipy.signal

import mlx_kernels as mk
from mlx_kernels.fft import reference
from mlx_kernels.reference import to_numpy
from tests.fft.signal_entries import FFTCONVOLVE, ISTFT, STFT, framed, inverse, pair
from tests.harness.arrays import normal
from tests.harness.call import Call, assert_close
from tests.harness.differentiable import Differentiable
from tests.harness.planning import H100, planned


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
        (ISTFT, inverse("two-sided", (9, 9), 6, n_fft=9, hop_length=2, onesided=False)),
        (FFTCONVOLVE, pair("blocks", (2, 3000), (70,), mode="valid")),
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


def test_round_trip_keeps_the_last_samples(backend):
    options = {"n_fft": 2048, "hop_length": 1024, "window": hann(2048)}
    signal = mk.fft.istft(mk.fft.stft(mx.ones(3071), **options), length=3071, **options)
    # The last sample's only weight is 1e-5, and the frame's rounding is divided by that.
    np.testing.assert_allclose(np.array(signal), 1, atol=0.03)
    assert_close(signal[:2048], np.ones(2048))


@pytest.mark.parametrize(("n_fft", "scale"), [(32768, 1 / 16384), (16, 1e-25), (16, 1e25)])
def test_scale_of_the_window_never_matters(backend, n_fft, scale):
    x = 1 + normal(2 * n_fft)
    spectra = mk.fft.stft(x, n_fft, window=hann(n_fft))

    def inverse(scale):
        def signal(spectra, window):
            return mk.fft.istft(spectra * scale, window=window * scale)

        primals = [spectra, hann(n_fft)]
        tangent = mx.jvp(signal, primals, [spectra[::-1], normal(n_fft)])[1]
        return [*tangent, *itertools.chain(*mx.vjp(signal, primals, [x]))]

    assert_close(inverse(scale)[1], to_numpy(x))
    for got, expected in zip(inverse(scale), inverse(1.0), strict=True):
        assert_close(got, to_numpy(expected), slack=10)


def test_weight_that_is_only_rounding_gives_zero(backend):
    window = mx.array(np.blackman(17)[:-1], mx.float32)
    options = {"n_fft": 16, "window": window, "center": False}
    assert window[0].item() != 0
    assert mk.fft.istft(mk.fft.stft(normal(64), **options), **options)[0].item() == 0


@pytest.mark.parametrize("size", [1e-30, 1e-23, 1e-19, 1e20, 1e30])
@pytest.mark.parametrize("power", [1, 0.5, 1.2])
def test_magnitudes_and_their_derivatives_at_any_size(backend, size, power):
    def powers(x):
        return mk.fft.spectrogram(x, 8, center=False, power=power)

    def gradient(x):
        return mx.grad(lambda x: powers(x).sum())(x)

    for x in (mx.zeros(8).at[3].add(1), normal(20)):
        expected = reference.spectrogram(to_numpy(x), power, n_fft=8, center=False)
        assert_close(powers(x * size), expected * size**power, slack=10)
        assert_close(gradient(x * size), to_numpy(gradient(x)) * size ** (power - 1), slack=10)
    if power == 1:
        second, usual = (mx.jvp(gradient, [x * s], [x[::-1] * s])[1][0] for s in (size, 1))
        assert_close(second, to_numpy(usual), slack=10)


@pytest.mark.parametrize("taps", [1, 3, 64])
@pytest.mark.parametrize("channels", [1, 40])
@pytest.mark.parametrize("last", [1e6, float("nan")])
def test_short_filter_is_exactly_causal(backend, taps, channels, last):
    layer, x = mk.nn.FFTConv1d(channels, taps), normal(2, 150, channels)
    before = to_numpy(layer(x))
    x[:, -1] = last
    after = to_numpy(layer(x))
    np.testing.assert_array_equal(after[:, :-1], before[:, :-1])
    assert not (after[:, -1] == before[:, -1]).any()


@pytest.mark.parametrize("channels", [1, 40])
def test_nan_tap_reaches_only_the_outputs_that_have_it(backend, channels):
    signal, taps = normal(100, channels), normal(9, channels)
    taps[4, -1] = mx.nan
    expected = np.stack(list(map(np.convolve, to_numpy(signal).T, to_numpy(taps).T)), axis=1)
    for operands in ((signal, taps), (taps, signal)):
        assert_close(mk.fft.fftconvolve(*operands, axis=0), expected)


def test_gradient_of_a_short_filter_takes_no_launch_for_each_row():
    def launches(rows):
        signal = mx.contiguous(mx.zeros((rows, 48000)))
        gradient = mx.grad(lambda taps: mk.fft.fftconvolve(signal, taps).sum())
        return len(planned(lambda: gradient(mx.zeros(4)), H100))

    assert launches(40) == launches(2)
