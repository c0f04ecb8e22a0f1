"""The reduction primitive, set up for one choice of operators and axes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end

type Axis = int | Sequence[int] | None
type CheckedAxis = int | tuple[int, ...] | None

# In the order of the kernel's results.
NAMES = tuple(operator.name for operator in sorted(_ext.Operator))
SOFTMAXES = tuple(_ext.Epilogue.__members__)
MAX_AXES = 64


def axis_tuple(op: str, axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(
        axis_from_end(op, one, ndim) for one in (axis if isinstance(axis, Sequence) else [axis])
    )


def reduced_axes(op: str, axis: Any, ndim: int) -> tuple[int, ...]:
    axes = tuple(range(-ndim, 0)) if axis is None else axis_tuple(op, axis, ndim)
    if len(set(axes)) < len(axes):
        raise ValueError(f"[{op}] axis names one axis twice: {[one + ndim for one in axes]}.")
    if min(axes, default=0) < -MAX_AXES:
        raise ValueError(f"[{op}] Only the last {MAX_AXES} of the {ndim} axes can be reduced.")
    return axes


@functools.lru_cache(maxsize=4096)
def kernel_for(
    op: str,
    names: tuple[str, ...],
    ndim: int,
    axis: CheckedAxis,
    keepdims: bool,
    dtype: mx.Dtype | None,
    ddof: float,
) -> Callable[[mx.array, mx.array | None, Stream], list[mx.array]]:
    """It gives no results where the kernel cannot do all the work."""
    axes = reduced_axes(op, axis, ndim)
    epilogue = _ext.Epilogue.__members__.get(names[0])
    ops = sum(1 << _ext.Operator["logsumexp" if epilogue else name] for name in names)
    mask = sum(1 << (-1 - one) for one in axes)
    return _ext.Reduction(op, mask, ops, epilogue, keepdims, ddof, dtype).apply
