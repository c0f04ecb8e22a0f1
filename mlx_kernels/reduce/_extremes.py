"""The extremes of a row, and where they lie."""

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._call import reduce
from mlx_kernels.reduce._kernel import Axis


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
    """Find the least value along some axes.

    A row with NaN gives NaN. Values that tie share the gradient evenly. Complex values are ordered
    by their real parts first, and then by their imaginary parts. An empty axis raises an error,
    unless `where` is given.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype, which must be a float dtype for a float input.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The least values, in the dtype of `a`. Where nothing is selected, the result is that dtype's
        largest value.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.min(x, axis=1).tolist()
        [-4.0, 2.0]
    """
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
    """Find the greatest value along some axes.

    A row with NaN gives NaN. Values that tie share the gradient evenly. Complex values are ordered
    by their real parts first, and then by their imaginary parts. An empty axis raises an error,
    unless `where` is given.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype, which must be a float dtype for a float input.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The greatest values, in the dtype of `a`. Where nothing is selected, the result is that
        dtype's least value.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.max(x, axis=1).tolist()
        [1.0, 3.0]
    """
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
    """Find the greatest absolute value along some axes.

    A row with NaN gives NaN. Values that tie share the gradient evenly. The absolute value of a
    signed integer dtype's least value wraps around, unless `dtype` is wider.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype, which must be a float dtype for a float input.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The greatest absolute values, which are 0 where nothing is selected. A complex input gives
        float32, and other dtypes are kept.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.absmax(x, axis=1).tolist()
        [4.0, 3.0]
    """
    return reduce("absmax", ("absmax",), a, axis, keepdims, where, dtype, stream)[0]


def argmin(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Find the index of the least value along some axes.

    Of values that tie, the first is taken. If the row has NaN, its first NaN is taken. Complex
    values are ordered by their real parts first, and then by their imaginary parts. An empty axis
    raises an error, unless `where` is given.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The indices as uint32, which are 0 where nothing is selected. Over several axes, an index
        counts through them in row-major order, and must fit uint32.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.argmin(x, axis=1).tolist()
        [1, 1]
    """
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
    """Find the index of the greatest value along some axes.

    Of values that tie, the first is taken. If the row has NaN, its first NaN is taken. Complex
    values are ordered by their real parts first, and then by their imaginary parts. An empty axis
    raises an error, unless `where` is given.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The indices as uint32, which are 0 where nothing is selected. Over several axes, an index
        counts through them in row-major order, and must fit uint32.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.argmax(x, axis=1).tolist()
        [0, 0]
    """
    return reduce("argmax", ("argmax",), a, axis, keepdims, where, None, stream)[0]
