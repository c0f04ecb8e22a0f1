"""Checks a reduction's options, and calls the primitive."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import (
    Stream,
    axis_from_end,
    check_array,
    flag,
    on_gpu,
    real,
    wrong_kind,
)

Axis: TypeAlias = int | Sequence[int] | None

# In the order of metal/reduce/params.h.
NAMES = (
    "sum",
    "prod",
    "min",
    "max",
    "absmax",
    "all",
    "any",
    "argmin",
    "argmax",
    "mean",
    "var",
    "std",
    "logsumexp",
)
SOFTMAXES = ("softmax", "log_softmax")
MAX_AXES = 64

_TYPED_BY_VALUE = {"sum", "prod", "min", "max", "absmax"}
_UNTYPED = {"all", "any", "argmin", "argmax"}


def reduce(
    op: str,
    names: tuple[str, ...],
    a: mx.array,
    axis: Axis,
    keepdims: bool,
    where: mx.array | None,
    dtype: mx.Dtype | None,
    stream: Stream,
    ddof: float = 0,
) -> list[mx.array]:
    """One result for each of `names`, which are distinct and in the order of NAMES."""
    # The usual arguments skip their checks' function calls, which a small reduction would feel.
    if type(a) is not array:
        check_array(op, "a", a)
    if type(axis) is not int and axis is not None:
        axis = _axis_tuple(op, axis, a.ndim)
    if where is not None:
        check_array(op, "where", where)
        if where.dtype != mx.bool_:
            raise ValueError(f"[{op}] where must have dtype bool, got {where.dtype}.")
    if type(keepdims) is not bool:
        flag(op, "keepdims", keepdims)
    if dtype is not None:
        _check_dtype(op, names, a.dtype, dtype, stream)
    if type(ddof) is not int:
        ddof = real(op, "ddof", ddof)
    results = _reduction(op, names, a.ndim, axis, keepdims, dtype, ddof)(a, where, stream)
    if results:
        return results
    # Imported here, since those reductions are written with this function.
    from mlx_kernels.reduce._composed import reduce_composed

    return reduce_composed(op, names, a, axis, keepdims, where, dtype, stream, ddof)


def _axis_tuple(op: str, axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(
        axis_from_end(op, one, ndim) for one in (axis if isinstance(axis, Sequence) else [axis])
    )


def _check_dtype(
    op: str, names: tuple[str, ...], given: mx.Dtype, dtype: object, stream: Stream
) -> None:
    if not isinstance(dtype, mx.Dtype):
        raise wrong_kind(op, "dtype", dtype, "an mx.Dtype")
    if dtype == mx.float64 and on_gpu(stream):
        raise ValueError(f"[{op}] The GPU has no float64. Pass stream=mx.cpu, or dtype=mx.float32.")
    if given == mx.complex64 or mx.issubdtype(dtype, mx.floating):
        return
    whole = mx.issubdtype(dtype, mx.integer) and not mx.issubdtype(given, mx.floating)
    if not whole or not set(names) <= _TYPED_BY_VALUE | _UNTYPED:
        raise ValueError(
            f"[{op}] dtype {dtype} cannot hold the result for {given}. Use a float dtype."
        )


@functools.lru_cache(maxsize=4096)
def _reduction(
    op: str,
    names: tuple[str, ...],
    ndim: int,
    axis: int | tuple[int, ...] | None,
    keepdims: bool,
    dtype: mx.Dtype | None,
    ddof: float,
) -> Callable[[mx.array, mx.array | None, Stream], list[mx.array]]:
    """It gives no results where the kernel cannot do all the work."""
    axes = tuple(range(-ndim, 0)) if axis is None else _axis_tuple(op, axis, ndim)
    if len(set(axes)) < len(axes):
        raise ValueError(f"[{op}] axis names one axis twice: {[one + ndim for one in axes]}.")
    if min(axes, default=0) < -MAX_AXES:
        raise ValueError(f"[{op}] Only the last {MAX_AXES} of the {ndim} axes can be reduced.")
    softmax = SOFTMAXES.index(names[0]) + 1 if names[0] in SOFTMAXES else 0
    ops = sum(1 << NAMES.index("logsumexp" if softmax else name) for name in names)
    mask = sum(1 << (-1 - one) for one in axes)
    return _ext.Reduction(op, mask, ops, softmax, keepdims, ddof, dtype).apply
