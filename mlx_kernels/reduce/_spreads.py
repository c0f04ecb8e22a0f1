"""The variance and the standard deviation."""

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._call import reduce
from mlx_kernels.reduce._kernel import Axis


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
    """Compute the variance along some axes.

    The result stays accurate when the mean is far above the spread, and for values near either end
    of the range of floats.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        ddof: What is subtracted from the count before dividing by it.
        correction: Another name for `ddof`. Give only one of the two.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype. For a real result it must be a float dtype.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The variances, which are NaN where nothing is selected. Integers, bools and complex values
        give float32, and other dtypes are kept.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.var(x, axis=1).tolist()
        [6.25, 0.25]
        >>> mk.var(x, axis=1, ddof=1).tolist()
        [12.5, 0.5]
    """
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
    """Compute the standard deviation along some axes.

    The result stays accurate when the mean is far above the spread, and for values near either end
    of the range of floats. A constant row has the gradient 0.

    Args:
        a: The input, of any dtype.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        ddof: What is subtracted from the count before dividing by it.
        correction: Another name for `ddof`. Give only one of the two.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The result's dtype. For a real result it must be a float dtype.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The standard deviations, which are NaN where nothing is selected. Integers, bools and
        complex values give float32, and other dtypes are kept.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mk.std(x, axis=1).tolist()
        [2.5, 0.5]
    """
    ddof = _freedom("std", ddof, correction)
    return reduce("std", ("std",), a, axis, keepdims, where, dtype, stream, ddof)[0]


def _freedom(op: str, ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise ValueError(f"[{op}] Give ddof or correction, not both: got {ddof} and {correction}.")
    return ddof if correction is None else correction
