"""The fused signal ops' entries in the harness."""

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels.fft import reference
from tests.fft.transform_entries import ALL_DTYPES
from tests.harness.arrays import BF16, COMPLEX, F32
from tests.harness.entry import Case, Entry, Operand, Refusal


def framed(name, shape, window=0, bank=None, dtypes=F32, resized=(), first="x", **options):
    operands = {first: Operand(shape)}
    if window:
        operands["window"] = Operand(
            (window,), dtype=mx.float32, spread=lambda v: 1 + np.tanh(v) / 2
        )
    if bank:
        operands["filterbank"] = Operand(bank, dtype=mx.float32, density=0.4, spread=abs)
    return Case(name, operands, options, dtypes, [{first: shape} for shape in resized])


def inverse(name, shape, window=0, **options):
    return framed(name, shape, window, dtypes=COMPLEX, first="stft_matrix", **options)


def pair(name, a, b, dtypes=F32, resized=(), **options):
    return Case(
        name,
        {"a": Operand(a), "b": Operand(b)},
        options,
        dtypes,
        [{"a": a, "b": b} for a, b in resized],
    )


def random_framing(rng):
    n = int(np.exp(rng.uniform(1, 6)))
    batch = tuple(int(size) for size in rng.integers(1, 4, rng.integers(3)))
    options = {
        "n_fft": n,
        "hop_length": int(rng.integers(1, n + 3)),
        "center": bool(rng.integers(2)),
    }
    return n, batch, int(rng.integers(n + 1)), options


def random_stft(rng):
    n, batch, window, options = random_framing(rng)
    pad_mode = str(rng.choice(["reflect", "constant", "edge"]))
    shortest = 1 if options["center"] and rng.integers(4) == 0 else n
    return framed(
        "random",
        (*batch, int(rng.integers(shortest, 9 * shortest + 1))),
        window,
        pad_mode=pad_mode,
        **options,
    )


def random_spectrogram(rng):
    case = random_stft(rng)
    return Case(case.name, case.operands, {**case.options, "power": float(rng.choice([1, 2, 1.5]))})


def random_istft(rng):
    n, batch, window, options = random_framing(rng)
    length = [None, int(rng.integers(n, 9 * n))][rng.integers(2)]
    return inverse(
        "random", (*batch, n // 2 + 1, int(rng.integers(2, 20))), window, length=length, **options
    )


def random_convolution(rng):
    batch = [int(size) for size in rng.integers(1, 5, rng.integers(3))]
    axis = int(rng.integers(len(batch) + 1))
    shapes = [[size if rng.integers(3) else 1 for size in batch] for _ in range(2)]
    for shape in shapes:
        shape.insert(axis, int(np.exp(rng.uniform(0, 8))))
    mode = str(rng.choice(["full", "same", "valid", "causal"]))
    return pair("random", *map(tuple, shapes), mode=mode, axis=axis)


def refusal(op, message, *arguments, error=ValueError, **options):
    return Refusal(lambda: op(*arguments, **options), error, message)


def framing_refusals(op, data):
    return [
        refusal(op, "n_fft must be from 1", data, 0),
        refusal(op, "hop_length must be from 1 .* got 0", data, 8, 0),
        refusal(op, "win_length must be from 1 to n_fft = 8, got 9", data, 8, win_length=9),
        refusal(op, r"window must be a vector .* \(9,\)", data, 8, window=mx.ones(9)),
        refusal(op, "window is complex", data, 8, window=mx.ones(8) * 1j),
        refusal(op, "center must be a bool", data, 8, center="yes", error=TypeError),
    ]


def analysis_refusals(op):
    return [
        *framing_refusals(op, mx.zeros(40)),
        refusal(op, "empty signal has no samples to pad with", mx.zeros(0), 8),
        refusal(op, "7 samples is too short for a frame", mx.zeros(7), 8, center=False),
        refusal(op, "pad_mode must be one of", mx.zeros(40), 8, pad_mode="wrap"),
        refusal(op, "at least one dimension", mx.array(1.0)),
    ]


STFT = Entry(
    name="stft",
    op=mk.fft.stft,
    reference=reference.stft,
    positional=("x",),
    dtypes=dict.fromkeys(ALL_DTYPES, mx.complex64),
    typical=[
        framed(
            "windowed",
            (2, 50),
            9,
            dtypes=F32 + BF16,
            resized=[(1, 31), (3, 64)],
            n_fft=12,
            hop_length=5,
        )
    ],
    regimes=[
        framed("no-rows", (0, 50), n_fft=12),
        framed("speech", (2, 3000), 400, n_fft=400, hop_length=160),
        framed("reflected-again", (2, 4), 19, n_fft=22, hop_length=2),
        framed("as-long-as-its-padding", (3, 8), n_fft=16),
        framed("two-samples", (2,), n_fft=8),
        framed("one-sample", (3, 1), n_fft=8),
        framed("odd-with-gaps", (300,), n_fft=15, hop_length=20, pad_mode="edge", norm="ortho"),
        framed("two-sided", (200,), n_fft=16, win_length=9, onesided=False, pad_mode="constant"),
        framed("two-passes", (50000,), 30000, n_fft=44100, hop_length=20000),
        framed("chirped", (30000,), 20011, n_fft=20011, hop_length=9000, center=False),
    ],
    random_case=random_stft,
    seeds=range(8),
    refusals=[
        *analysis_refusals(mk.fft.stft),
        refusal(mk.fft.stft, "x is complex", mx.ones(40) * 1j, 8, onesided=True),
    ],
)

SPECTROGRAM = Entry(
    name="spectrogram",
    op=mk.fft.spectrogram,
    reference=reference.spectrogram,
    positional=("x",),
    dtypes=dict.fromkeys(ALL_DTYPES[:-1], mx.float32),
    typical=[
        framed("filtered", (2, 50), 12, (3, 7), resized=[(1, 31)], n_fft=12, hop_length=5),
        framed("magnitudes", (2, 50), n_fft=12, hop_length=5, power=1.0, pad_mode="edge"),
    ],
    regimes=[
        framed("no-filters", (2, 50), bank=(0, 7), n_fft=12),
        framed("speech", (2, 3000), 400, (80, 201), n_fft=400, hop_length=160),
        framed("longest-fused", (9000,), bank=(5, 2049), n_fft=4096),
        framed("longest-fused-prime", (5000,), bank=(5, 1020), n_fft=2039),
        framed("unfused", (9000,), bank=(5, 4097), n_fft=8192),
        framed("two-passes", (50000,), n_fft=44100, hop_length=20000, power=0.6),
    ],
    random_case=random_spectrogram,
    seeds=range(8, 12),
    has_kinks=True,
    thorough=False,
    refusals=[
        *analysis_refusals(mk.fft.spectrogram),
        refusal(mk.fft.spectrogram, r"\(filters, 5\)", mx.zeros(40), 8, filterbank=mx.ones((3, 4))),
        refusal(mk.fft.spectrogram, "power must be positive", mx.zeros(40), 8, power=0),
    ],
)

ISTFT = Entry(
    name="istft",
    op=mk.fft.istft,
    reference=reference.istft,
    positional=("stft_matrix",),
    dtypes=dict.fromkeys(ALL_DTYPES, mx.float32),
    typical=[inverse("windowed", (2, 7, 6), 9, resized=[(1, 7, 3), (3, 7, 9)], hop_length=5)],
    regimes=[
        inverse("no-rows", (0, 7, 6)),
        inverse("no-samples", (5, 1)),
        inverse("speech-in-pieces", (2, 201, 400), 400, hop_length=160),
        inverse("gaps", (8, 9), n_fft=15, hop_length=20, length=200),
        inverse("two-sided", (16, 9), onesided=False, win_length=9, center=False, norm="forward"),
        inverse("long-window", (2101, 4), 4100),
        inverse("chirped", (10006, 3), n_fft=20011, hop_length=9000),
        inverse("two-passes", (22051, 3), hop_length=20000),
    ],
    random_case=random_istft,
    seeds=range(8),
    refusals=[
        *framing_refusals(mk.fft.istft, mx.zeros((5, 6))),
        refusal(mk.fft.istft, r"must be \(..., bins, frames\)", mx.zeros(5)),
        refusal(mk.fft.istft, "has 5 bins, but n_fft = 12 has 7", mx.zeros((5, 6)), 12),
        refusal(
            mk.fft.istft, "has 5 bins, but n_fft = 8 has 8", mx.zeros((5, 6)), 8, onesided=False
        ),
        refusal(mk.fft.istft, "at least one frame", mx.zeros((5, 0))),
        refusal(mk.fft.istft, "length must be from 0", mx.zeros((5, 6)), length=-1),
    ],
)

FFTCONVOLVE = Entry(
    name="fftconvolve",
    op=mk.fft.fftconvolve,
    reference=reference.fftconvolve,
    positional=("a", "b"),
    dtypes={dtype: dtype if dtype == mx.complex64 else mx.float32 for dtype in ALL_DTYPES},
    typical=[
        pair(
            "shared-filter",
            (3, 2, 21),
            (2, 6),
            F32 + BF16 + COMPLEX,
            [((1, 1, 5), (1, 14)), ((2, 3, 24), (1, 3))],
            mode="same",
        ),
        pair("long-filter", (2, 80), (70,), resized=[((1, 66), (90,))]),
    ],
    regimes=[
        pair("no-rows", (0, 9), (4,)),
        pair("scalars", (3, 1), (1,)),
        pair("direct", (2, 9000), (64,), F32 + BF16),
        pair("direct-complex", (2, 5000), (2, 33), COMPLEX, mode="same"),
        pair("direct-channels", (2, 300, 70), (5, 70), mode="causal", axis=1),
        pair("direct-complex-channels", (200, 40), (64, 1), COMPLEX, axis=0),
        pair("direct-stereo", (3000, 2), (17, 2), mode="valid", axis=0),
        pair("direct-short-rows", (300, 9), (300, 4)),
        pair("direct-longer-second", (3, 20), (3, 700), mode="valid"),
        pair("blocks", (2, 5000), (65,), F32 + COMPLEX),
        pair("longer-second", (3, 70), (3, 700), mode="valid"),
        pair("causal", (2, 3, 256), (3, 256), mode="causal"),
        pair("channels-last", (2, 100, 24), (100, 24), mode="causal", axis=1),
        pair("two-passes", (2, 30000), (30000,), mode="causal"),
    ],
    random_case=random_convolution,
    seeds=range(12),
    refusals=[
        refusal(mk.fft.fftconvolve, "mode must be one of", mx.ones(4), mx.ones(2), "circular"),
        refusal(mk.fft.fftconvolve, "must broadcast", mx.ones((2, 4)), mx.ones((3, 2))),
        refusal(
            mk.fft.fftconvolve,
            "at least as long",
            mx.ones((2, 4)),
            mx.ones((3, 2)),
            "valid",
            axes=(0, 1),
        ),
        refusal(mk.fft.fftconvolve, "one axis twice", mx.ones(4), mx.ones(2), axes=(0, -1)),
        refusal(mk.fft.fftconvolve, "got 268435457 and 2", mx.ones(2**28 + 1), mx.ones(2)),
        refusal(mk.fft.fftconvolve, "must both have axis 0", mx.ones((2, 4)), mx.ones(2), axis=0),
        refusal(mk.fft.fftconvolve, "b must be an mx.array", mx.ones(4), [1], error=TypeError),
    ],
)

ENTRIES = [STFT, SPECTROGRAM, ISTFT, FFTCONVOLVE]
