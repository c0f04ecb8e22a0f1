"""Checks a reduction's options, and calls the primitive."""

import mlx.core as mx
from mlx.core import array

from mlx_kernels._arguments import (
    Stream,
    check_array,
    flag,
    on_gpu,
    real,
    wrong_kind,
)
from mlx_kernels.reduce._composed import reduce_composed
from mlx_kernels.reduce._kernel import Axis, axis_tuple, kernel_for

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
        axis = axis_tuple(op, axis, a.ndim)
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
    results = kernel_for(op, names, a.ndim, axis, keepdims, dtype, ddof)(a, where, stream)
    return results or reduce_composed(op, names, a, axis, keepdims, where, dtype, stream, ddof)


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
