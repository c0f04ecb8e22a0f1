"""Convolution through the Fourier transform."""

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end
from mlx_kernels.fft import _checks

# In the order of csrc/fft/convolve.h.
MODES = ("full", "same", "valid", "causal")


def fftconvolve(
    a: mx.array, b: mx.array, mode: str = "full", *, axis: int = -1, stream: Stream = None
) -> mx.array:
    """Convolves along `axis`, and broadcasts the others.

    The first three modes are SciPy's. "causal" keeps the first `a.shape[axis]` outputs.
    """
    op = "fftconvolve"
    a, b = _checks.samples(op, "a", a, stream), _checks.samples(op, "b", b, stream)
    if mode not in MODES:
        raise ValueError(f"[{op}] mode must be one of {MODES}, got {mode!r}.")
    from_end = axis_from_end(op, axis, max(a.ndim, b.ndim))
    if -from_end > min(a.ndim, b.ndim):
        raise ValueError(
            f"[{op}] Shapes {a.shape} and {b.shape} must both have axis {axis}. "
            "Add axes of size 1 to the shorter."
        )
    return _ext.fftconvolve(a, b, MODES.index(mode), from_end, stream)
