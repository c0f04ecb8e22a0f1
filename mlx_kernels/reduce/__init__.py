"""Reductions that read their input once.

All take `axis` (one, several, or None for all), and `where`, a bool array that broadcasts to `a`
and selects the values that count. `dtype` is the result's dtype.
"""

from collections.abc import Sequence

import mlx.core as mx

from mlx_kernels._arguments import Stream, wrong_kind
from mlx_kernels.reduce._call import reduce
from mlx_kernels.reduce._kernel import NAMES, Axis


def sum(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The sum. Small integers and bools give 32-bit results, as in MLX."""
    return reduce("sum", ("sum",), a, axis, keepdims, where, dtype, stream)[0]


def prod(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The product."""
    return reduce("prod", ("prod",), a, axis, keepdims, where, dtype, stream)[0]


def min(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The least value. NaN propagates."""
    return reduce("min", ("min",), a, axis, keepdims, where, dtype, stream)[0]


def max(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The greatest value. NaN propagates, and ties share the gradient evenly."""
    return reduce("max", ("max",), a, axis, keepdims, where, dtype, stream)[0]


def absmax(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The greatest absolute value."""
    return reduce("absmax", ("absmax",), a, axis, keepdims, where, dtype, stream)[0]


def mean(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The mean, which never overflows half precision or wraps an integer."""
    return reduce("mean", ("mean",), a, axis, keepdims, where, dtype, stream)[0]


def logsumexp(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """`log(sum(exp(a)))`, without overflow."""
    return reduce("logsumexp", ("logsumexp",), a, axis, keepdims, where, dtype, stream)[0]


def var(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    ddof: float = 0,
    *,
    correction: float | None = None,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The variance, which stays accurate for a mean far above the spread."""
    ddof = _freedom("var", ddof, correction)
    return reduce("var", ("var",), a, axis, keepdims, where, dtype, stream, ddof)[0]


def std(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    ddof: float = 0,
    *,
    correction: float | None = None,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """The standard deviation."""
    ddof = _freedom("std", ddof, correction)
    return reduce("std", ("std",), a, axis, keepdims, where, dtype, stream, ddof)[0]


def all(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Whether every value is nonzero."""
    return reduce("all", ("all",), a, axis, keepdims, where, None, stream)[0]


def any(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Whether some value is nonzero."""
    return reduce("any", ("any",), a, axis, keepdims, where, None, stream)[0]


def argmin(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """The index of the first least value, or of the first NaN."""
    return reduce("argmin", ("argmin",), a, axis, keepdims, where, None, stream)[0]


def argmax(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """The index of the first greatest value, or of the first NaN."""
    return reduce("argmax", ("argmax",), a, axis, keepdims, where, None, stream)[0]


def softmax(
    a: mx.array,
    /,
    axis: Axis = None,
    *,
    precise: bool = False,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """`exp(a) / sum(exp(a))`, and 0 where not selected. The sum is always precise."""
    return reduce("softmax", ("softmax",), a, axis, True, where, dtype, stream)[0]


def log_softmax(
    a: mx.array,
    /,
    axis: Axis = None,
    *,
    precise: bool = False,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> mx.array:
    """`a - logsumexp(a)`, and `-inf` where not selected. The sum is always precise."""
    return reduce("log_softmax", ("log_softmax",), a, axis, True, where, dtype, stream)[0]


def stats(
    a: mx.array,
    names: Sequence[str],
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> tuple[mx.array, ...]:
    """Several reductions from one read of `a`, such as `stats(x, ("mean", "var"), axis=-1)`."""
    if not isinstance(names, tuple | list):
        raise wrong_kind("stats", "names", names, "a tuple or list of names")
    unknown = [name for name in names if name not in NAMES]
    if unknown or not names:
        raise ValueError(f"[stats] names must be some of {NAMES}, got {unknown or names}.")
    distinct = tuple(name for name in NAMES if name in names)
    results = reduce("stats", distinct, a, axis, keepdims, where, dtype, stream)
    return tuple(results[distinct.index(name)] for name in names)


def _freedom(op: str, ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise ValueError(f"[{op}] Give ddof or correction, not both: got {ddof} and {correction}.")
    return ddof if correction is None else correction
