"""The Hadamard transform's entry in the harness."""

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from tests.harness.arrays import BF16, COMPLEX, F32, INEXACT, INTEGERS
from tests.harness.entry import Case, Entry, Operand, Refusal


def case(name, shape, signs=False, dtypes=(), resized=(), **options):
    operands = {"a": Operand(shape)}
    if signs:
        extent = shape[options.get("axis", -1)]
        operands["signs"] = Operand((extent,), real=True, dtype=None if signs is True else signs)
    return Case(name, operands, options, dtypes, resized)


def random_case(rng: np.random.Generator) -> Case:
    order = int(rng.choice([1, 1, 12, 20, 28, 36, 44, 76]))
    length = order << int(rng.integers(0, 11 if order == 1 else 6))
    blocks = int(rng.choice([1, 1, 3]))
    shape = [int(size) for size in rng.integers(1, 6, rng.integers(0, 4))]
    axis = int(rng.integers(len(shape) + 1))
    shape.insert(axis, length * blocks)
    return case(
        "random",
        tuple(shape),
        signs=bool(rng.integers(2)),
        axis=axis,
        block_size=length if blocks > 1 else None,
        inverse=bool(rng.integers(2)),
    )


def refusal(error, message, a=None, *arguments, **options):
    a = mx.zeros((3, 24)) if a is None else a
    return Refusal(lambda: mk.hadamard_transform(a, *arguments, **options), error, message)


ENTRY = Entry(
    name="hadamard_transform",
    op=mk.hadamard_transform,
    reference=reference.hadamard_transform,
    dtypes={dtype: dtype for dtype in INEXACT} | dict.fromkeys(INTEGERS, mx.float32),
    typical=[
        # H is not symmetric in either, so a missing transpose shows.
        case("rows", (2, 3, 640), signs=True, resized=[{"a": (1, 1, 640)}, {"a": (5, 1, 640)}]),
        case(
            "inverse-blocks-in-the-middle",
            (3, 176, 5),
            signs=True,
            axis=1,
            block_size=88,
            inverse=True,
            scale=0.3,
            resized=[{"a": (1, 88, 1), "signs": (88,)}],
        ),
    ],
    regimes=[
        case("empty-batch", (0, 64)),
        case("empty-axis", (3, 0), signs=True),
        case("length-1", (70, 1), signs=True),
        case("inside-one-vector", (33, 2)),
        case("size-1-axes", (1, 64, 1), axis=1),
        case("rows-share-a-simdgroup", (131, 64)),
        case("one-round", (9, 1024), signs=True, inverse=True),
        case("two-rounds", (3, 4096)),
        case("exchange-in-two-parts", (2, 16384), dtypes=BF16),
        case("exchange-in-four-parts", (2, 32768), signs=True),
        case("order-12-alone", (50, 12)),
        case("order-12-short-runs", (37, 96)),
        case("order-12", (2, 12288), dtypes=BF16),
        case("order-20-inverse", (2, 5120), inverse=True, dtypes=F32),
        case("order-28", (2, 14336), signs=True),
        case("order-28-widest", (1, 28672), inverse=True, dtypes=BF16),
        case("order-36", (11, 576), dtypes=(*F32, *BF16, mx.float16)),
        case("order-36-long-runs", (2, 18432), dtypes=BF16),
        case("order-52-fills-the-gpu", (1, 53248), dtypes=F32),
        case("order-180", (3, 2880), signs=True, dtypes=BF16),
        case("order-344", (1, 11008), inverse=True),
        case("order-388-in-halves", (3, 1552), signs=True, inverse=True, dtypes=F32),
        case("order-924", (1, 29568), dtypes=BF16),
        case("order-1020-alone", (3, 1020), dtypes=F32),
        case("blocks", (5, 4, 96), signs=True, block_size=32),
        case("integer-signs", (5, 64), signs=mx.int8, dtypes=BF16),
        case("float32-signs", (5, 576), signs=mx.float32, dtypes=BF16),
        case("complex-rows", (3, 2048), signs=True, dtypes=COMPLEX),
        case("columns", (256, 72), axis=0, signs=True),
        case("long-odd-columns", (2, 8192, 9), axis=1, dtypes=BF16),
        case("order-28-columns", (112, 40), axis=0, dtypes=F32),
        case("two-passes", (1, 1 << 18), signs=True, dtypes=(*F32, *BF16, mx.float64)),
        case("two-passes-order-20", (20 << 13,), signs=True, inverse=True, dtypes=BF16),
    ],
    random_case=random_case,
    refusals=[
        refusal(TypeError, "a must be an mx.array, got list", [1.0, 2.0]),
        refusal(ValueError, "length 6.*block_size=2 would", mx.zeros(6)),
        refusal(ValueError, "length 92.*block_size=4 would", mx.zeros(92)),
        refusal(ValueError, "at most 2.26. block_size=67108864", mx.zeros(1 << 27)),
        refusal(ValueError, "16 does not divide.*block_size=24", block_size=16),
        refusal(ValueError, "block_size 6.*block_size=24", block_size=6),
        refusal(ValueError, "block_size 0", block_size=0),
        refusal(ValueError, "block_size -4", block_size=-4),
        refusal(TypeError, "block_size must be an int", block_size=4.0),
        refusal(ValueError, "axis 2 is out of range.*-2 to 1", axis=2),
        refusal(ValueError, "axis -3 is out of range", axis=-3),
        refusal(TypeError, "axis must be an int", axis=None),
        refusal(TypeError, "scale must be a real number", scale=mx.array(1.0)),
        refusal(TypeError, "inverse must be a bool", inverse="no"),
        refusal(TypeError, "signs must be an mx.array", signs=[1] * 24),
        refusal(ValueError, r"shape \(3,\).*shape \(24,\)", signs=mx.ones(3)),
        refusal(ValueError, r"shape \(3, 24\)", signs=mx.ones((3, 24))),
        refusal(ValueError, "complex64 would be narrowed", signs=mx.ones(24, mx.complex64)),
        refusal(ValueError, "float64 would be", signs=mx.ones(24, mx.float64, stream=mx.cpu)),
        refusal(TypeError, "stream must be", stream="gpu"),
    ],
)
