"""Sums, products and means."""

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._call import reduce
from mlx_kernels.reduce._kernel import Axis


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
    """Add the values along some axes.

    The error is about that of pairwise summation. An integer sum wraps around in the dtype of the
    result.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype, which must be a float dtype for a float input.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The sums, which are 0 where nothing is selected. Bools and integers of under 32 bits give
        32-bit integers, and other dtypes are kept.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.sum(x, axis=1).tolist()
        [-3.0, 5.0]
        >>> mk.sum(x, where=x > 0).item()
        6.0
    """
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
    """Multiply the values along some axes.

    A product of floats keeps its exponent apart, so only the result itself can overflow or
    underflow. That holds for its derivatives too. An integer product wraps around in the dtype of
    the result.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype, which must be a float dtype for a float input.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The products, which are 1 where nothing is selected. Their dtype is that of `sum`.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.prod(x, axis=0).tolist()
        [3.0, -8.0]
        >>> mk.prod(mx.array([2.0**100, 2.0**100, 2.0**-99, 2.0**-99])).item()
        4.0
    """
    return reduce("prod", ("prod",), a, axis, keepdims, where, dtype, stream)[0]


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
    """Average the values along some axes.

    The sum is taken in at least float32, so half precision does not overflow and integers do not
    wrap around.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype. For a real result it must be a float dtype.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The means, which are NaN where nothing is selected. Integers and bools give float32, and
        other dtypes are kept.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.mean(x, axis=1).tolist()
        [-1.5, 2.5]
    """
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
    """Compute `log(sum(exp(a)))` along some axes, without overflow.

    A row that is all `-inf` has the gradient 0.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype. For a real result it must be a float dtype.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The logarithms, which are `-inf` where nothing is selected. Integers and bools give float32,
        and other dtypes are kept.

    Example:
        >>> round(mk.logsumexp(mx.array([1000.0, 1000.0])).item(), 2)
        1000.69
    """
    return reduce("logsumexp", ("logsumexp",), a, axis, keepdims, where, dtype, stream)[0]
