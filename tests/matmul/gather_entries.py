"""gather_mm's entry in the harness."""

import math

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels import reference
from tests.harness.arrays import BF16, F32
from tests.harness.entry import Case, Entry, Operand
from tests.matmul.entries import F64, FLOATS, random_extent, refusals


def indices(shape, count, dtype=mx.int32, in_order=False):
    """Uneven, so that some matrices are never chosen. A few are out of range on either side."""

    def draw(rng, shape):
        values = np.floor(rng.random(shape) ** 2 * (count + 1.2) - 0.02 * count - 0.01)
        values = abs(values) if mx.issubdtype(dtype, mx.unsignedinteger) else values
        return np.sort(values, -1) if in_order else values

    return Operand(shape, dtype=dtype, integers=draw)


def index_operands(batches, lhs=None, rhs=None, dtype=mx.int32, in_order=False):
    pairs = zip(("lhs_indices", "rhs_indices"), (lhs, rhs), batches, strict=True)
    return {
        name: indices(shape, math.prod(batch), dtype, in_order)
        for name, shape, batch in pairs
        if shape is not None
    }


def gather(name, mnk, batches, dtypes=(), resized=(), is_sorted=False, **choices):
    m, n, k = mnk
    operands = {"a": Operand((*batches[0], m, k)), "b": Operand((*batches[1], k, n))}
    operands |= index_operands(batches, **{"in_order": is_sorted} | choices)
    return Case(name, operands, {"sorted_indices": is_sorted}, dtypes, resized)


def random_choice(rng):
    """The rows of a product, its operands' batches, and the options of `gather`."""
    experts, dtype = int(rng.integers(1, 7)), [mx.int32, mx.uint32, mx.int64][rng.integers(3)]
    if rng.integers(2):
        rows = (random_extent(rng, 300),)
        options = {"rhs": rows, "is_sorted": True, "in_order": bool(rng.integers(4))}
        return 1, (rows, (experts,)), options | {"dtype": dtype}
    shape = tuple(int(size) for size in rng.integers(1, 4, rng.integers(0, 3)))
    sides = [("lhs",), ("rhs",), ("lhs", "rhs")][rng.integers(3)]
    plain = tuple(size if rng.integers(2) else 1 for size in shape)
    batches = [
        (experts, 2)[: rng.integers(3)] if side in sides else plain for side in ("lhs", "rhs")
    ]
    options = {side: shape[rng.integers(len(shape) + 1) :] for side in sides}
    return random_extent(rng, 60), batches, options | {"dtype": dtype}


def random_gather(rng):
    m, batches, options = random_choice(rng)
    return gather(
        "random", (m, random_extent(rng, 200), random_extent(rng, 200)), batches, **options
    )


A, B, CHOICE = mx.zeros((4, 1, 70)), mx.zeros((3, 70, 20)), mx.zeros(4, mx.uint32)
refuse = refusals(mk.gather_mm, A, B)

ENTRY = Entry(
    name="gather_mm",
    op=mk.gather_mm,
    reference=reference.gather_mm,
    positional=("a", "b"),
    dtypes=FLOATS,
    typical=[
        gather(
            "sorted-rows",
            (1, 24, 40),
            ((40,), (3,)),
            rhs=(40,),
            is_sorted=True,
            resized=[{"a": (1, 1, 40), "rhs_indices": (1,)}, {"b": (5, 40, 24)}],
        ),
        gather("both-sides", (10, 16, 24), ((2, 2), (3,)), lhs=(2, 1), rhs=(2, 3)),
    ],
    regimes=[
        gather("no-indices", (3, 20, 20), ((2,), (2,)), dtypes=F32),
        gather("no-products", (1, 20, 20), ((0,), (3,)), rhs=(0,), is_sorted=True, dtypes=F32),
        gather("no-experts", (1, 20, 20), ((4,), (0,)), rhs=(4,), dtypes=F32),
        gather("no-depth", (1, 20, 0), ((9,), (2,)), rhs=(9,), is_sorted=True, dtypes=F32),
        gather("one-token", (1, 136, 264), ((1, 1, 1), (6,)), rhs=(1, 1, 4), dtype=mx.uint32),
        gather("tokens", (1, 72, 80), ((2, 3, 1), (6,)), rhs=(2, 3, 2), dtypes=BF16 + F64),
        gather("left-only", (12, 40, 24), ((5,), ()), lhs=(3,), dtype=mx.uint8, dtypes=BF16),
        gather("short-segments-passes", (1, 72, 64), ((30,), (8,)), rhs=(30,), is_sorted=True),
        gather("long-segments", (1, 136, 72), ((700,), (4,)), rhs=(700,), is_sorted=True),
        gather("adapter", (1, 8, 72), ((200,), (4,)), rhs=(200,), is_sorted=True, dtypes=BF16),
        gather(
            "not-sorted-after-all",
            (1, 40, 24),
            ((90,), (3,)),
            rhs=(90,),
            is_sorted=True,
            in_order=False,
            dtype=mx.int64,
            dtypes=BF16,
        ),
        gather("splits-k", (2, 16, 20000), ((1,), (2,)), rhs=(2,), dtypes=F32),
    ],
    random_case=random_gather,
    seeds=range(12),
    refusals=[
        refuse(TypeError, "rhs_indices must be an mx.array, got list", rhs_indices=[0]),
        refuse(ValueError, "lhs_indices must have an integer dtype", lhs_indices=A),
        refuse(TypeError, "sorted_indices must be a bool", rhs_indices=CHOICE, sorted_indices=1),
        refuse(ValueError, "rhs_indices has shape .* must broadcast", rhs_indices=CHOICE[:3]),
        refuse(ValueError, "inner size must be 69", A[..., 1:], B, rhs_indices=CHOICE),
    ],
)
