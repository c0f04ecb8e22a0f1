"""One row of a benchmark, and its result."""

from collections.abc import Callable
from dataclasses import dataclass, field

import mlx.core as mx

Inputs = tuple[mx.array, ...]
Op = Callable[..., mx.array]
# Converts the inputs for another library, and returns its call.
Peer = Callable[..., Callable[[], object]]

OURS, STOCK, DENSE, FLOOR = "ours", "stock MLX", "mx.matmul", "floor"


@dataclass(frozen=True)
class Job:
    group: str
    name: str
    make_inputs: Callable[[], Inputs]
    ours: Op
    # The relative error of a result, given the inputs, against float64.
    error: Callable[..., float]
    # Other ways to do the job with MLX, by name. STOCK is MLX's own op, where it has one.
    rivals: dict[str, Op] = field(default_factory=dict)
    peers: dict[str, Peer] = field(default_factory=dict)
    # The least traffic that the job needs. Small jobs, where overhead is the cost, have none.
    floor_bytes: int = 0
    # How many times the dtype's usual error is right.
    slack: float = 1
    # Other builds of our CPU kernels to time, such as "avx2".
    variants: tuple[str, ...] = ()
    # If set, a call makes that many products, and times are for one. Each call's result is the next
    # one's first input, so that a GPU cannot overlap them.
    chain: int = 0


@dataclass(frozen=True)
class Result:
    group: str
    name: str
    microseconds: dict[str, float]
    error: float
    correct: bool
    first_call_seconds: float
    # Peak memory of one call, over the size of its output.
    memory_ratio: float

    def speedup(self, other: str) -> float | None:
        time = self.microseconds.get(other)
        return None if time is None else time / self.microseconds[OURS]


def with_gradients(op: Op, cotangent: Op | None = None) -> Op:
    """All gradients are computed, and the first returned. The default cotangent is the result."""

    def gradients(*inputs: mx.array) -> mx.array:
        first, *others = mx.vjp(op, list(inputs), [(cotangent or op)(*inputs)])[1]
        return mx.depends(first, others) if others else first

    return gradients


def dtype_name(dtype: mx.Dtype) -> str:
    return str(dtype).removeprefix("mlx.core.")
