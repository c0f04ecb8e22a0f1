"""The discrete cosine transforms."""

import math

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end, integer
from mlx_kernels.fft import _checks


def dct(
    x: mx.array,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    stream: Stream = None,
) -> mx.array:
    """Compute the discrete cosine transform, as `scipy.fft.dct` does.

    Args:
        x: The input, of any real dtype but float64.
        type: 2, 3 or 4.
        n: The length of the transform, from 1 to `2**26`, or to `2**25` if it is odd and the
            type is 4. The input is cropped or padded with zeros to it. By default it is the length
            of the axis.
        axis: The axis to transform.
        norm: Which direction is divided by `2 * n`: None or "backward" for the inverse, and
            "forward" for the forward transform. With "ortho", both are orthogonal.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array of length `n` along the axis.

    Example:
        >>> mk.fft.dct(mx.ones(4), norm="ortho").round(3).abs().tolist()
        [2.0, 0.0, 0.0, 0.0]
    """
    return _cosine("dct", x, type, n, axis, norm, stream)


def idct(
    x: mx.array,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `dct` with the same `type` and `norm`.

    Args:
        x: The input, of any real dtype but float64.
        type: 2, 3 or 4.
        n: The length of the transform, from 1 to `2**26`, or to `2**25` if it is odd and the
            type is 4. The input is cropped or padded with zeros to it. By default it is the length
            of the axis.
        axis: The axis to transform.
        norm: Which direction is divided by `2 * n`: None or "backward" for the inverse, and
            "forward" for the forward transform. With "ortho", both are orthogonal.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array of length `n` along the axis.

    Example:
        >>> mk.fft.idct(mx.array([8.0, 0.0, 0.0, 0.0])).round(3).tolist()
        [1.0, 1.0, 1.0, 1.0]
    """
    return _cosine("idct", x, type, n, axis, norm, stream)


def _cosine(
    op: str, x: mx.array, kind: int, n: int | None, axis: int, norm: str | None, stream: Stream
) -> mx.array:
    x = _checks.samples(op, "x", x, stream)
    _checks.check_real(op, "x", x.dtype, "")
    if integer(op, "type", kind) not in (2, 3, 4):
        raise ValueError(f"[{op}] type must be 2, 3 or 4, got {kind}.")
    axis = axis_from_end(op, axis, x.ndim)
    length = _checks.length(op, "The length", x.shape[axis] if n is None else n)
    fixed = length if n is None else 0
    scale = 2 * _checks.scale(op, norm, 2 * length, op == "idct")
    if kind == 4 and length % 2:
        # These are the odd coefficients of type 2, for twice the length.
        twice = _checks.length(op, "Twice an odd length", 2 * length)
        step = _ext.Fft(twice, True, False, scale, axis, 0, False, 1.0, False)
        if x.shape[axis] > length:
            x = _checks.cropped(x, axis, 0, length, stream)
        pairs = mx.unflatten(step.apply(x, stream), axis, (length, 2), stream=stream)
        return mx.squeeze(_checks.cropped(pairs, axis, 1, 1, stream), axis, stream=stream)
    # Type 3 is the adjoint of type 2.
    is_adjoint = (kind == 3) == (op == "dct")
    first = math.sqrt(0.5) if norm == "ortho" else 0.5 if is_adjoint else 1.0
    step = _ext.Fft(length, True, is_adjoint, scale, axis, fixed, False, first, kind == 4)
    return step.apply(x, stream)
