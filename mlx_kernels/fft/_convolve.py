"""Convolution through the Fourier transform."""

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end, choice
from mlx_kernels.fft import _checks

_MODES = dict(_ext.ConvolutionMode.__members__)


def fftconvolve(
    a: mx.array, b: mx.array, mode: str = "full", *, axis: int = -1, stream: Stream = None
) -> mx.array:
    """Convolves along `axis`, and broadcasts the others.

    The first three modes are SciPy's. "causal" keeps the first `a.shape[axis]` outputs.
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
