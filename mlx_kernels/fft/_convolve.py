"""Convolution through the Fourier transform."""

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end, choice
from mlx_kernels.fft import _checks

_MODES = dict(_ext.ConvolutionMode.__members__)


def fftconvolve(
    a: mx.array, b: mx.array, mode: str = "full", *, axis: int = -1, stream: Stream = None
) -> mx.array:
    """Convolve two arrays along one axis.

    If either array is at most 64 long, the sums are computed directly. Then a value reaches only
    the outputs that it is a term of. Longer ones go through the Fourier transform, where a NaN can
    spread over its whole row.

    Args:
        a: An array of length `m` along the axis, from 1 to `2**28`, and of any dtype but float64.
        b: Another such array, of length `k`. The other axes of the two broadcast.
        mode: Which outputs to keep. "full" keeps all `m + k - 1`, "same" the middle `m`, "valid"
            the `abs(m - k) + 1` that need no padding, and "causal" the first `m`.
        axis: The axis to convolve, which both arrays must have.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The convolution. It is complex64 if either array is, and float32 otherwise.

    Example:
        >>> mk.fft.fftconvolve(mx.array([1, 2, 3]), mx.array([1, 1]), "causal").tolist()
        [1.0, 3.0, 5.0]
    """
    op = "fftconvolve"
    a, b = _checks.samples(op, "a", a, stream), _checks.samples(op, "b", b, stream)
    chosen = choice(op, "mode", mode, _MODES)
    from_end = axis_from_end(op, axis, max(a.ndim, b.ndim))
    if -from_end > min(a.ndim, b.ndim):
        raise ValueError(
            f"[{op}] Shapes {a.shape} and {b.shape} must both have axis {axis}. "
            "Add axes of size 1 to the shorter."
        )
    return _ext.fftconvolve(a, b, chosen, from_end, stream)
