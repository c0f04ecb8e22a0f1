"""Convolution through the Fourier transform."""

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end, choice
from mlx_kernels.fft import _checks
from mlx_kernels.fft._transforms import fftn, ifftn, irfftn, rfftn
from mlx_kernels.reduce._kernel import Axis, reduced_axes

_MODES = dict(_ext.ConvolutionMode.__members__)


def fftconvolve(
    a: mx.array,
    b: mx.array,
    mode: str = "full",
    *,
    axis: int = -1,
    axes: Axis = None,
    stream: Stream = None,
) -> mx.array:
    """Convolve two arrays along one axis, or along several.

    Along one axis, the sums are computed directly if either array is at most 64 long. Then a value
    reaches only the outputs that it is a term of. Everything else goes through the Fourier
    transform, where a NaN can spread over all that is convolved with it.

    Args:
        a: An array of length `m` along the axis, up to `2**28`, and of any dtype but float64.
        b: Another such array, of length `k`. The other axes of the two broadcast.
        mode: Which outputs to keep. "full" keeps all `m + k - 1`, "same" the middle `m`, "valid"
            the `abs(m - k) + 1` that need no padding, and "causal" the first `m`.
        axis: The axis to convolve, which both arrays must have.
        axes: Several axes to convolve, in place of `axis`. With "valid", one array must be at least
            as long as the other along all of them.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The convolution. It is complex64 if either array is, and float32 otherwise. If either
        array is empty along an axis, so is the result.

    Example:
        >>> mk.fft.fftconvolve(mx.array([1, 2, 3]), mx.array([1, 1]), "causal").tolist()
        [1.0, 3.0, 5.0]
    """
    op = "fftconvolve"
    a, b = _checks.samples(op, "a", a, stream), _checks.samples(op, "b", b, stream)
    chosen = choice(op, "mode", mode, _MODES)
    rank = max(a.ndim, b.ndim)
    along = (axis_from_end(op, axis, rank),) if axes is None else reduced_axes(op, axes, rank)
    if not along or -min(along) > min(a.ndim, b.ndim):
        raise ValueError(
            f"[{op}] Shapes {a.shape} and {b.shape} must both have axis "
            f"{axis if axes is None else axes}. Add axes of size 1 to the shorter."
        )
    if len(along) == 1 and a.shape[along[0]] and b.shape[along[0]]:
        return _ext.fftconvolve(a, b, chosen, along[0], stream)
    return _over_axes(a, b, mode, sorted(along), stream)


def _over_axes(a: mx.array, b: mx.array, mode: str, axes: list[int], stream: Stream) -> mx.array:
    """The other axes are transformed, and then each line along the first is convolved."""
    lengths = [(a.shape[axis], b.shape[axis]) for axis in axes]
    if mode == "valid" and any(m > k for m, k in lengths) and any(m < k for m, k in lengths):
        raise ValueError(
            "[fftconvolve] With mode 'valid', one array must be at least as long as the other "
            f"along all the axes, got shapes {a.shape} and {b.shape}."
        )
    is_complex = mx.complex64 in (a.dtype, b.dtype)
    kept = [_kept(mode, m, k) for m, k in lengths]
    if not all(count for _, count in kept):
        ends = [
            [1 if d - x.ndim in axes else side for d, side in enumerate(x.shape)] for x in (a, b)
        ]
        shape = list(mx.broadcast_shapes(*ends))
        for axis, (_, count) in zip(axes, kept, strict=True):
            shape[axis] = count
        return mx.zeros(shape, mx.complex64 if is_complex else mx.float32, stream=stream)

    # The circular convolution may wrap around into outputs that are not kept.
    sizes = [
        _fast_length(max(m + k - 1 - first, first + count, m, k))
        for (m, k), (first, count) in zip(lengths[1:], kept[1:], strict=True)
    ]
    forward, inverse = (fftn, ifftn) if is_complex else (rfftn, irfftn)
    first_lines, second_lines = (forward(x, sizes, axes[1:], stream=stream) for x in (a, b))
    lines = _ext.fftconvolve(first_lines, second_lines, _MODES[mode], axes[0], stream)
    result = inverse(lines, sizes, axes[1:], stream=stream)
    for axis, (first, count) in zip(axes[1:], kept[1:], strict=True):
        result = _checks.cropped(result, axis, first, count, stream)
    return result


def _kept(mode: str, m: int, k: int) -> tuple[int, int]:
    """The first output of the full convolution that a mode keeps, and their number."""
    if not m * k:
        return 0, 0
    return {
        "full": (0, m + k - 1),
        "same": ((k - 1) // 2, m),
        "valid": (min(m, k) - 1, abs(m - k) + 1),
        "causal": (0, m),
    }[mode]


def _fast_length(least: int) -> int:
    """An even one with small factors."""
    return min(
        odd << max(((least - 1) // odd).bit_length(), 1)
        for odd in (1, 3, 5, 7, 9, 15, 21, 25, 27, 35, 45)
    )
