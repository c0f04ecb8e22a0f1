"""The reductions' entries in the harness. They share one kernel, so three take the long tests."""

import functools

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.reduce._kernel import NAMES, SOFTMAXES
from tests.harness.arrays import BF16, F32, INEXACT, INTEGERS
from tests.harness.entry import Case, Entry, Operand, Refusal

THOROUGH = ("var", "max", "softmax")
UNTYPED = {"all": mx.bool_, "any": mx.bool_, "argmin": mx.uint32, "argmax": mx.uint32}


def result_dtype(name, dtype):
    if name in UNTYPED:
        return UNTYPED[name]
    if dtype == mx.complex64 and name in ("var", "std", "absmax"):
        return mx.float32
    if name in ("sum", "prod"):
        return mx.sum(mx.zeros(2, dtype, stream=mx.cpu), stream=mx.cpu).dtype
    return dtype if name in ("min", "max", "absmax") or dtype in INEXACT else mx.float32


def cases_of(name):
    # A product stays in range if its factors are near 1; `all` and `any` need zeros.
    spread = (lambda values: np.exp(values / 64)) if name == "prod" else np.asarray
    density = {"all": 0.9, "any": 0.1}.get(name, 1.0)

    def case(label, shape, axis, where=None, dtypes=BF16, resized=(), **options):
        operands = {"a": Operand(shape, spread=spread, density=density)}
        if where is not None:
            operands["where"] = Operand(where, dtype=mx.bool_, density=0.7)
        return Case(label, operands, {"axis": axis, **options}, dtypes, resized)

    return case


def random_case(name, rng):
    shape = [int(size) for size in rng.integers(1, 9, rng.integers(1, 5))]
    if name != "prod":
        shape[rng.integers(len(shape))] = int(np.exp(rng.uniform(0, 7.5)))
    axes = tuple(int(axis) for axis in np.flatnonzero(rng.integers(2, size=len(shape)))) or None
    where = [None, tuple(size if rng.integers(3) else 1 for size in shape)][rng.integers(2)]
    options = {} if name in SOFTMAXES else {"keepdims": bool(rng.integers(2))}
    return cases_of(name)("random", tuple(shape), axes, where, **options)


def regimes(case):
    return [
        case("no-outputs", (0, 2), -1),
        case("nothing-selected", (3, 0), -1, where=(1,)),
        case("size-1-axis", (5, 1), -1),
        case("no-axes", (4, 6), ()),
        case("rows-of-2", (1100, 2), -1, dtypes=BF16 + F32),
        case("rows-of-7", (300, 7), -1),
        case("rows-of-77", (70, 77), -1),
        case("rows-of-100", (70, 100), -1, where=(70, 100)),
        case("rows-of-1024", (19, 1024), -1, dtypes=(*BF16, mx.float64)),
        case("odd-rows", (3, 4099), -1, dtypes=BF16 + F32),
        case("stashed-rows", (2, 9001), -1, dtypes=F32),
        case("stashed-columns", (700, 40), 0),
        case("odd-rows-of-bytes", (5, 513), -1, dtypes=(mx.int8,)),
        case("split-rows", (2, 300_001), -1, dtypes=F32),
        case("columns", (300, 72), 0, dtypes=BF16 + F32),
        case("odd-columns", (2, 130, 33), 1, where=(130, 1)),
        case("split-columns", (9000, 16), 0, dtypes=F32),
        case("few-short-columns", (40, 17, 3), 1),
        case("joined-columns", (70, 5, 18), 1, where=(5, 1), dtypes=BF16 + F32),
        case("narrow-lines", (5, 600, 2), 1),
        case("interleaved-columns", (2, 1003, 7), 1, where=(1003, 7), dtypes=(*F32, mx.int64)),
        case("narrow-split-columns", (70_001, 3), 0, dtypes=BF16 + F32),
        case("apart-axes", (6, 9, 40), (0, 2), where=(40,)),
        case("all-axes", (7, 9, 33), None),
    ]


def refusals(name):
    def refusal(error, message, a=None, **options):
        a = mx.zeros((3, 4)) if a is None else a
        return Refusal(lambda: getattr(mk, name)(a, **options), error, message)

    found = [
        refusal(TypeError, "a must be an mx.array", [1.0]),
        refusal(ValueError, "axis 2 is out of range", axis=2),
        refusal(ValueError, r"one axis twice: \[1, 1\]", axis=(1, -1)),
        refusal(TypeError, "axis must be an int", axis=1.0),
        refusal(ValueError, "where must have dtype bool", where=mx.ones(4)),
        refusal(ValueError, r"shape \(3\).*broadcast to \(3,4\)", where=mx.ones(3, mx.bool_)),
        refusal(ValueError, r"shape \(2,3,4\)", where=mx.ones((2, 3, 4), mx.bool_)),
    ]
    if name not in UNTYPED:
        found.append(refusal(ValueError, "int32 cannot hold", dtype=mx.int32))
    if name in ("min", "max", "argmin", "argmax"):
        found.append(refusal(ValueError, "no extreme of nothing", mx.zeros((3, 0)), axis=1))
    return found


def entry(number, name):
    case, thorough = cases_of(name), name in THOROUGH
    options = {"ddof": 1} if name == "std" else {}
    resized = [{"a": (1, 1, 12)}, {"a": (5, 3, 12)}]
    typical = [case("rows", (4, 9, 12), -1, where=(12,), resized=resized, **options)]
    if thorough:
        typical.append(case("columns", (6, 5, 8), (0, 1), resized=[{"a": (2, 1, 8)}]))
    # An integer product wraps, and has a test of its own.
    dtypes = INEXACT if name == "prod" else INEXACT + INTEGERS
    every = regimes(case)
    return Entry(
        name=name,
        op=getattr(mk, name),
        reference=functools.partial(reference.reduction, name),
        positional=("a",),
        dtypes={dtype: result_dtype(name, dtype) for dtype in dtypes},
        typical=typical,
        regimes=every
        if thorough or name == "argmax"
        else every[:3] + every[4 + number % 3 : 12 : 3],
        random_case=functools.partial(random_case, name),
        refusals=refusals(name),
        seeds=range(4 * number, 4 * number + 4),
        thorough=thorough,
        differentiable=name not in UNTYPED,
        has_kinks=name in ("min", "max", "absmax", "std", "prod"),
    )


ENTRIES = [entry(number, name) for number, name in enumerate(NAMES + SOFTMAXES)]
