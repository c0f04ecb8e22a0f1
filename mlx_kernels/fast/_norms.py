"""The norms of a transformer layer."""

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import LARGEST_FLOAT, Stream, check_array, finite


def rms_norm(
    x: mx.array, weight: mx.array | None, eps: float, *, stream: Stream = None
) -> mx.array:
    """Compute `x / sqrt(mean(x ** 2) + eps) * weight` along the last axis.

    The result is rounded once, and is right even where the squares would overflow.

    Args:
        x: The input, of shape `(..., D)`.
        weight: The factors, of shape `(D,)`, or None for no factors.
        eps: What is added to the mean of the squares.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the shape of `x`. Its dtype is the one that `x` and `weight` promote to, which
        must be a real floating dtype.

    Example:
        >>> mk.fast.rms_norm(mx.array([[2.0, -2.0]]), mx.array([1.0, 3.0]), 0.0).tolist()
        [[1.0, -3.0]]
    """
    # The usual arguments skip their checks' function calls, which decoding would feel.
    if not (type(x) is type(weight) is array and type(eps) is float and abs(eps) < LARGEST_FLOAT):
        eps = _checked("rms_norm", x, eps, weight=weight)
    return _ext.norm(False, x, weight, None, eps, stream)


def layer_norm(
    x: mx.array,
    weight: mx.array | None,
    bias: mx.array | None,
    eps: float,
    *,
    stream: Stream = None,
) -> mx.array:
    """Compute `(x - mean(x)) / sqrt(var(x) + eps) * weight + bias` along the last axis.

    The result is rounded once, and is right even where the mean is far larger than the spread.

    Args:
        x: The input, of shape `(..., D)`.
        weight: The factors, of shape `(D,)`, or None for no factors.
        bias: What is added last, of shape `(D,)`, or None for nothing.
        eps: What is added to the variance.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the shape of `x`. Its dtype is the one that the three arrays promote to, or
        that of `x` if there is no weight. It must be a real floating dtype.

    Example:
        >>> mk.fast.layer_norm(mx.array([[1.0, 5.0]]), None, mx.array([0.0, 3.0]), 0.0).tolist()
        [[-1.0, 4.0]]
    """
    are_arrays = type(x) is type(weight) is type(bias) is array
    if not (are_arrays and type(eps) is float and abs(eps) < LARGEST_FLOAT):
        eps = _checked("layer_norm", x, eps, weight=weight, bias=bias)
    return _ext.norm(True, x, weight, bias, eps, stream)


def _checked(op: str, x: object, eps: object, **operands: object) -> float:
    check_array(op, "x", x)
    for name, operand in operands.items():
        if operand is not None:
            check_array(op, name, operand)
    return finite(op, "eps", eps)
