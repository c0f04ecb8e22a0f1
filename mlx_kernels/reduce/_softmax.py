"""The softmax and its logarithm."""

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._call import reduce
from mlx_kernels.reduce._kernel import Axis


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
    """Compute `exp(a) / sum(exp(a))` along some axes.

    A row with `+inf` or NaN, or with nothing but `-inf`, gives NaN throughout.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to normalize over. By default it is all of them.
        precise: It is accepted as in MLX, and ignored, because the sum is always precise.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype. For a real result it must be a float dtype.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the shape of `a`, which is 0 where a value is not selected. Integers and bools
        give float32, and other dtypes are kept.

    Example:
        >>> scores = mx.array([7.0, 7.0, 9.0])
        >>> mk.softmax(scores, where=mx.array([True, True, False])).tolist()
        [0.5, 0.5, 0.0]
    """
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
    """Compute `a - logsumexp(a)` along some axes.

    A row with `+inf` or NaN, or with nothing but `-inf`, gives NaN throughout.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to normalize over. By default it is all of them.
        precise: It is accepted as in MLX, and ignored, because the sum is always precise.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype. For a real result it must be a float dtype.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the shape of `a`, which is `-inf` where a value is not selected. Integers and
        bools give float32, and other dtypes are kept.

    Example:
        >>> [round(y, 3) for y in mk.log_softmax(mx.zeros(2)).tolist()]
        [-0.693, -0.693]
    """
    return reduce("log_softmax", ("log_softmax",), a, axis, True, where, dtype, stream)[0]
