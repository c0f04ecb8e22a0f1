"""Whether all or any of a row's values are true."""

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._call import reduce
from mlx_kernels.reduce._kernel import Axis


def all(
    a: mx.array,
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    where: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Test whether every value along some axes is nonzero.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A bool array, which is true where nothing is selected.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.all(x > 0, axis=1).tolist()
        [False, True]
    """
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
    """Test whether some value along some axes is nonzero.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A bool array, which is false where nothing is selected.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.any(x < 0, axis=1).tolist()
        [True, False]
    """
    return reduce("any", ("any",), a, axis, keepdims, where, None, stream)[0]
