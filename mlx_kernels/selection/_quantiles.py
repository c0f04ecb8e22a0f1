"""The median and the other quantiles."""

from collections.abc import Sequence

import mlx.core as mx
import numpy as np

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, flag, real, typed, wrong_kind
from mlx_kernels.reduce._kernel import Axis, reduced_axes
from mlx_kernels.selection._checks import check_real


def median(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Find the middle value, or the mean of the two middle ones.

    A NaN makes the result NaN, unless `where` leaves it out. So does a `where` that leaves nothing.
    In the gradient, equal values share their part.

    Args:
        a: The input, of any real dtype.
        axis: The axis or axes to reduce. By default it is all of them.
        keepdims: Whether to keep those axes, with length 1.
        where: A bool array that broadcasts to `a`. Only values where it is true count.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The medians. Integers and bools give float32, and other dtypes are kept.

    Example:
        >>> mk.median(mx.array([[1, 9, 4, 2], [5, 5, 0, 8]]), axis=1).tolist()
        [3.0, 5.0]
    """
    return _quantiles("median", a, [0.5], axis, keepdims, where, stream)[0]


def quantile(
    a: mx.array,
    q: float | Sequence[float],
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Find the value that a share `q` of the values lie below, as `numpy.quantile` does.

    Of `n` sorted values, it takes position `q * (n - 1)`, and interpolates between the two nearest.
    NaN and the gradient are as in `median`.

    Args:
        a: The input, of any real dtype.
        q: A number from 0 to 1, or a list or NumPy array of them. Each takes a pass of its own.
        axis: The axis or axes to reduce. By default it is all of them.
        keepdims: Whether to keep those axes, with length 1.
        where: A bool array that broadcasts to `a`. Only values where it is true count.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The quantiles, with the axes of `q` first. Integers and bools give float32, and other dtypes
        are kept.

    Example:
        >>> mk.quantile(mx.array([10, 40, 20]), [0.25, 1]).tolist()
        [15.0, 40.0]
    """
    op = "quantile"
    if isinstance(q, mx.array):
        raise wrong_kind(op, "q", q, "a number or a list, such as q.tolist()")
    grid = np.array(q, object)
    shares = [real(op, "q", share) for share in grid.flat]
    if not shares or not all(0 <= share <= 1 for share in shares):
        raise ValueError(f"[{op}] q must be one or more numbers from 0 to 1, got {q}.")
    results = _quantiles(op, a, shares, axis, keepdims, where, stream)
    if not grid.ndim:
        return results[0]
    return mx.unflatten(mx.stack(results, stream=stream), 0, grid.shape, stream=stream)


def _quantiles(
    op: str,
    a: mx.array,
    shares: Sequence[float],
    axis: Axis,
    keepdims: bool,
    where: mx.array | None,
    stream: Stream,
) -> list[mx.array]:
    check_real(op, "a", a)
    flag(op, "keepdims", keepdims)
    every, axes = range(-a.ndim, 0), sorted(reduced_axes(op, axis, a.ndim))
    if where is not None:
        if (missing := a.ndim - typed(op, "where", where, (mx.bool_,)).ndim) < 0 or any(
            own not in (1, full)
            for own, full in zip(where.shape[::-1], a.shape[::-1], strict=False)
        ):
            raise ValueError(
                f"[{op}] where has shape {where.shape}, but must broadcast to {a.shape}."
            )
        where = mx.expand_dims(where, list(range(missing)), stream=stream)
    if (order := [one for one in every if one not in axes] + axes) != list(every):
        a = mx.transpose(a, order, stream=stream)
        where = None if where is None else mx.transpose(where, order, stream=stream)
    select = _ext.median if op == "median" else _ext.quantile
    results = [select(a, where, len(axes), 0, share, stream)[0] for share in shares]
    return [mx.expand_dims(one, axes, stream=stream) for one in results] if keepdims else results
