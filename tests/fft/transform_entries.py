"""The Fourier transforms' entries in the harness. They share one kernel."""

import dataclasses
import functools

import mlx.core as mx
import numpy as np
import scipy.fft

import mlx_kernels as mk
from tests.harness.arrays import BF16, COMPLEX, F32
from tests.harness.entry import Case, Entry, Operand, Refusal

REAL_DTYPES = [mx.float32, mx.float16, mx.bfloat16, mx.bool_, mx.int8, mx.uint64]
ALL_DTYPES = [*REAL_DTYPES, mx.complex64]


def case(name, shape, dtypes=(), resized=(), **options):
    return Case(name, {"a": Operand(shape)}, options, dtypes, [{"a": shape} for shape in resized])


def random_case(rng):
    shape = [int(size) for size in rng.integers(1, 20, rng.integers(0, 3))]
    axis, length = int(rng.integers(len(shape) + 1)), int(np.exp(rng.uniform(1, 8)))
    shape.insert(axis, length)
    n = [None, int(rng.integers(1, 2 * length))][rng.integers(2)]
    return case(
        "random", tuple(shape), n=n, axis=axis, norm=[None, "ortho", "forward"][rng.integers(3)]
    )


def random_case_2d(rng):
    return case("random", tuple(int(size) for size in rng.integers(2, 40, 3)), axes=(2, 0))


def regimes(dtypes):
    """One for each kind of pass on a GPU with Apple's limits."""
    shapes = {
        "no-rows": (0, 8),
        "one-butterfly": (70, 14),
        "odd": (5, 225),
        "rader": (3, 101),
        "bluestein": (3, 166),
        "split-exchange": (1, 8192),
        "two-passes": (2, 44100),
        "chirped": (1, 20011),
    }
    return [
        *(case(name, (rows, n), dtypes, n=n) for name, (rows, n) in shapes.items()),
        case("length-1", (3, 2), dtypes, n=1),
        case("padded-from-nothing", (3, 0), dtypes, n=4),
        case("long-columns", (6000, 9), dtypes, n=6000, axis=0),
    ]


def refusals(name):
    def refusal(error, message, a=None, **options):
        a = mx.zeros((3, 4)) if a is None else a
        return Refusal(lambda: getattr(mk.fft, name)(a, **options), error, message)

    found = [
        refusal(TypeError, "a must be an mx.array", [1.0]),
        refusal(
            ValueError, "float64 would be narrowed", mx.zeros((3, 4), mx.float64, stream=mx.cpu)
        ),
        refusal(ValueError, "norm must be", norm="unit"),
        refusal(ValueError, "from 1 to 2.26 = 67108864, got", mx.zeros((3, 0))),
    ]
    if name.startswith("r"):
        found.append(refusal(ValueError, "imaginary part would be dropped", mx.zeros((3, 4)) * 1j))
    if name.endswith("t"):
        return [
            *found,
            refusal(ValueError, "got 0", n=0),
            refusal(ValueError, "got 67108865", n=2**26 + 1),
            refusal(TypeError, "n must be an int", n=4.0),
            refusal(ValueError, "axis 2 is out of range", axis=2),
        ]
    return [
        *found,
        refusal(ValueError, "one axis twice", axes=(1, -1)),
        refusal(ValueError, "one length for each", s=(2,), axes=(0, 1)),
        refusal(TypeError, "axes must be a sequence", axes=1),
        refusal(ValueError, "at least one dimension", mx.array(1.0)),
    ]


def entry(number, name):
    given = REAL_DTYPES if name.startswith("r") else ALL_DTYPES
    usual = F32 if name.startswith("r") else COMPLEX
    make = functools.partial(
        Entry,
        name=name,
        op=getattr(mk.fft, name),
        reference=getattr(np.fft, name),
        positional=("a",),
        dtypes=dict.fromkeys(given, mx.float32 if name.startswith("ir") else mx.complex64),
        refusals=refusals(name),
        thorough=name in ("fft", "rfft"),
    )
    if not name.endswith("t"):
        typical = [case("planes", (2, 6, 5), usual, [(1, 6, 5)], s=(4, 7), axes=(-1, -2))]
        return make(
            typical=typical,
            regimes=[],
            random_case=random_case_2d,
            seeds=[number],
            differentiable=name == "irfftn",
        )
    typical = {
        "fft": case("rows", (3, 40), usual + BF16, [(1, 40), (5, 40)]),
        "ifft": case("padded", (3, 7), usual, [(1, 12)], n=9, norm="ortho"),
        "rfft": case("cropped-columns", (14, 5), usual + BF16, [(9, 1)], n=12, axis=-2),
        "irfft": case("odd", (3, 4), usual, [(1, 2)], n=5),
    }[name]
    return make(
        typical=[typical],
        regimes=[] if name == "fft" else regimes(usual),
        random_case=random_case,
        seeds=range(6 * number, 6 * number + 6),
    )


NAMES = ["fft", "ifft", "rfft", "irfft", "fft2", "ifftn", "rfft2", "irfftn"]


def hermitian_entry(name):
    is_inverse = name == "ihfft"
    usual = F32 if is_inverse else COMPLEX
    return Entry(
        name=name,
        op=getattr(mk.fft, name),
        reference=getattr(np.fft, name),
        positional=("a",),
        dtypes=dict.fromkeys(
            REAL_DTYPES if is_inverse else ALL_DTYPES, mx.complex64 if is_inverse else mx.float32
        ),
        typical=[case("padded", (3, 4), usual, [(1, 12)], n=9, norm="forward")],
        regimes=[one for one in regimes(usual) if one.has_several_launches],
        random_case=random_case,
        seeds=range(4),
        refusals=[],
        thorough=False,
    )


def cosine_entry(name):
    def random_cosine_case(rng):
        drawn = random_case(rng)
        return dataclasses.replace(drawn, options=drawn.options | {"type": int(rng.integers(2, 5))})

    def refusal(message, **options):
        return Refusal(
            lambda: getattr(mk.fft, name)(**{"x": mx.ones(4)} | options), ValueError, message
        )

    return Entry(
        name=name,
        op=getattr(mk.fft, name),
        reference=getattr(scipy.fft, name),
        positional=("a",),
        dtypes=dict.fromkeys(REAL_DTYPES, mx.float32),
        typical=[
            case(f"type-{kind}", (3, 14), F32 + BF16, [(1, 9)], n=12, norm="ortho", type=kind)
            for kind in (2, 4)
        ],
        regimes=[
            *regimes(F32),
            case("odd-type-4", (3, 22), F32, type=4, n=21),
            *(
                case(f"type-4-{kind}", (2, n - 1), F32, type=4, n=n)
                for kind, n in [
                    ("short", 2),
                    ("rader", 202),
                    ("two-passes", 44100),
                    ("chirped", 40022),
                ]
                if name == "dct"
            ),
        ],
        random_case=random_cosine_case,
        seeds=range(12),
        refusals=[
            refusal("type must be 2, 3 or 4, got 1", type=1),
            refusal("imaginary part would be dropped", x=mx.ones(4) * 1j),
            refusal("Twice an odd length must be", type=4, n=2**25 + 1),
        ],
        thorough=name == "dct",
    )


ENTRIES = [
    *(entry(number, name) for number, name in enumerate(NAMES)),
    *map(hermitian_entry, ("hfft", "ihfft")),
    *map(cosine_entry, ("dct", "idct")),
]
