"""The selection ops' entries in the harness."""

import functools

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from tests.harness.arrays import BF16, F32
from tests.harness.entry import Case, Entry, Operand, Refusal
from tests.matmul.entries import random_extent

FLOATS = (mx.float16, mx.bfloat16, mx.float32, mx.float64)
INTEGERS = (
    mx.bool_,
    mx.int8,
    mx.uint8,
    mx.int16,
    mx.uint16,
    mx.int32,
    mx.uint32,
    mx.int64,
    mx.uint64,
)
REAL = {dtype: dtype for dtype in (*FLOATS, *INTEGERS)}
# One for each way that a row is taken. A GPU splits the last two, and the CPU the last.
SHAPES = {
    "one": (3, 1),
    "thread": (1500, 5),
    "lanes": (70, 128),
    "simdgroup": (3, 1001),
    "threadgroup": (3, 5001),
    "splits": (2, 40000),
    "parts": (1, 140001),
}


def apart(values):
    """Differences of the reference cannot pass a neighbour of these."""
    ranks = np.argsort(np.argsort(values, None)).reshape(values.shape)
    return (ranks - ranks.size // 2) / 16


def case(name, shape, dtypes=(), resized=(), where=None, spread=np.asarray, **options):
    operands = {"a": Operand(shape, spread=spread)}
    if where is not None:
        operands["where"] = Operand(where, dtype=mx.bool_, density=0.7)
    return Case(name, operands, options, dtypes, resized)


def typical(**options):
    resized = [{"a": (1, 9)}, {"a": (2, 40)}] if "where" not in options else []
    return case("rows", (3, 20), resized=resized, spread=apart, **options)


def regimes(options_for, names=SHAPES):
    return [case(name, SHAPES[name], **options_for(SHAPES[name][1])) for name in names]


def random_shape(rng):
    shape = [random_extent(rng, 6) for _ in range(rng.integers(3))]
    axis = int(rng.integers(len(shape) + 1))
    shape.insert(axis, random_extent(rng, 3000))
    return tuple(shape), axis


def random_rank_case(name, rng):
    shape, axis = random_shape(rng)
    rank = int(rng.integers(shape[axis]))
    return case(
        "random",
        shape,
        axis=axis,
        **{name: rank + 1 if name == "k" else rank - shape[axis] * (rank % 2)},
    )


def random_keep_case(rng):
    shape, _ = random_shape(rng)
    return case("random", shape, k=int(rng.integers(shape[-1])) + 1)


def random_quantile_case(rng):
    shape, axis = random_shape(rng)
    axes = [None, axis, tuple(d for d in range(len(shape)) if d == axis or rng.integers(2))][
        rng.integers(3)
    ]
    where = tuple(side if rng.integers(3) else 1 for side in shape) if rng.integers(2) else None
    return case(
        "random",
        shape,
        where=where,
        q=float(rng.random()),
        axis=axes,
        keepdims=bool(rng.integers(2)),
    )


X = mx.zeros((2, 5))


def entry(name, dtypes, typical, regimes, random_case, refusals, **options):
    op = getattr(mk, name)
    return Entry(
        name=name,
        op=(lambda a, q, **options: op(a, q, **options)) if name == "quantile" else op,
        reference=getattr(reference, name),
        positional=("a",),
        dtypes=dtypes,
        typical=typical,
        regimes=regimes,
        random_case=random_case,
        refusals=[
            Refusal(functools.partial(op, *arguments, **keywords), error, message)
            for error, message, arguments, keywords in refusals
        ],
        has_kinks=True,
        ranks_values=True,
        **{"seeds": range(6), "thorough": False} | options,
    )


REAL_RESULTS = REAL | dict.fromkeys(INTEGERS, mx.float32)
ENTRIES = [
    entry(
        "topk",
        REAL,
        [typical(k=4)],
        [
            *regimes(lambda length: {"k": min(length, 50)}),
            *(
                case(f"few-of-{name}", SHAPES[name], k=k)
                for name, k in (("lanes", 20), ("simdgroup", 7))
            ),
            case("hundreds", (3, 5001), F32, k=300),
            case("no-rows", (0, 5), F32, k=2),
            case("flattened", (3, 4), F32, k=1, axis=None),
            case("whole-sort-passes", (2, 4500), k=4500),
            case("wide-keys-splits", (1, 33000), (mx.int64,), k=2100),
        ],
        functools.partial(random_rank_case, "k"),
        [
            (ValueError, "k must be from 1 to the axis's length, 5, got 0", (X, 0), {}),
            (ValueError, "k must be from 1 to the axis's length, 2, got 3", (X, 3, 0), {}),
            (ValueError, "k must be from 1", (X, 1 << 70), {}),
            (ValueError, "There must be 1 to", (X[:, :0], 1), {}),
            (ValueError, "axis 2 is out of range", (X, 1, 2), {}),
            (ValueError, "Complex numbers have no order", (X * 1j, 1), {}),
            (TypeError, "k must be an int", (X, 1.0), {}),
        ],
        thorough=True,
    ),
    *(
        entry(
            name,
            dtypes,
            [typical(kth=-4)],
            regimes(lambda length: {"kth": length // 3, "dtypes": BF16}, names),
            functools.partial(random_rank_case, "kth"),
            [(ValueError, "kth must be from -5 to 4, got 5", (X, 5), {})],
            differentiable=name == "partition",
        )
        for name, dtypes, names in (
            ("partition", REAL, ["threadgroup", "parts"]),
            ("argpartition", dict.fromkeys(REAL, mx.uint32), SHAPES),
        )
    ),
    entry(
        "keep_top",
        {dtype: dtype for dtype in FLOATS},
        [typical(k=6, p=0.7)],
        [
            *regimes(lambda length: {"k": length // 7 + 1, "dtypes": BF16}),
            *(case(f"nucleus-{name}", shape, BF16, p=0.8) for name, shape in SHAPES.items()),
        ],
        random_keep_case,
        [
            (ValueError, "Pass k, p or both", (X,), {}),
            (ValueError, "p must be above 0 and at most 1, got 0", (X,), {"p": 0}),
            (ValueError, "k must be from 1", (X,), {"k": 6}),
            (ValueError, "must have one of the dtypes", (X > 0,), {"k": 1}),
        ],
    ),
    entry(
        "median",
        REAL_RESULTS,
        [typical(axis=-1)],
        regimes(lambda length: {"axis": 1}),
        lambda rng: case("random", random_shape(rng)[0]),
        [
            (ValueError, "There must be 1 to", (X[:0],), {}),
            (ValueError, "names one axis twice", (X, (0, -2)), {}),
            (ValueError, r"must broadcast to \(2, 5\)", (X,), {"where": X.T > 0}),
        ],
    ),
    entry(
        "quantile",
        REAL_RESULTS,
        [typical(q=0.3, axis=1, where=(3, 20))],
        [
            *(
                case(name, shape, F32, where=shape[1:], q=0.9, axis=1)
                for name, shape in SHAPES.items()
            ),
            case("scalar", (), F32, q=0.2),
            case("no-axes", (2, 3), F32, q=[[0], [0.5]], axis=()),
            case("axes-apart", (40, 3, 50), q=0.01, axis=(0, 2), keepdims=True),
        ],
        random_quantile_case,
        [
            (ValueError, "q must be one or more numbers from 0 to 1", (X, [0.5, 1.5]), {}),
            (TypeError, r"such as q.tolist\(\)", (X, X), {}),
        ],
        thorough=True,
    ),
]
