"""Discrete Fourier transforms of any length, along one axis or several."""

import functools
from collections.abc import Callable, Sequence

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end, check_array, integer, wrong_kind
from mlx_kernels.fft import _checks

type Ints = Sequence[int] | None
# As an entry of `s`.
_WHOLE_AXIS = -1


def fft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the discrete Fourier transform along one axis.

    Args:
        a: The input, of any dtype but float64.
        n: The length of the transform, from 1 to `2**26`. The input is cropped or padded with zeros
            to it. By default it is the length of the axis.
        axis: The axis to transform.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with `n` bins along the axis.

    Example:
        >>> mk.fft.fft(mx.array([1.0, 2.0])).real.tolist()
        [3.0, -1.0]
    """
    return _along("fft", a, n, axis, norm, stream)


def ifft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `fft`.

    Args:
        a: The input, of any dtype but float64.
        n: The length of the transform, from 1 to `2**26`. The input is cropped or padded with zeros
            to it. By default it is the length of the axis.
        axis: The axis to transform.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with `n` samples along the axis.

    Example:
        >>> mk.fft.ifft(mx.array([3.0, -1.0])).real.tolist()
        [1.0, 2.0]
    """
    return _along("ifft", a, n, axis, norm, stream)


def rfft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the Fourier transform of a real array along one axis.

    The other half of the spectrum is the mirror image of this one, so it is left out.

    Args:
        a: A real input, of any dtype but float64.
        n: The length of the transform, from 1 to `2**26`. The input is cropped or padded with zeros
            to it. By default it is the length of the axis.
        axis: The axis to transform.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with `n // 2 + 1` bins along the axis.

    Example:
        >>> mk.fft.rfft(mx.ones(4)).real.tolist()
        [4.0, 0.0, 0.0]
    """
    return _along("rfft", a, n, axis, norm, stream)


def irfft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `rfft`.

    The imaginary part of the first bin is ignored, and for an even `n` so is that of the last.

    Args:
        a: Half a spectrum, of any dtype but float64.
        n: The length of the result, from 1 to `2**26`. The input is cropped or padded with zeros to
            `n // 2 + 1` bins. By default it is `2 * (bins - 1)`.
        axis: The axis to transform.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array with `n` samples along the axis.

    Example:
        >>> mk.fft.irfft(mx.array([4.0, 0.0, 0.0])).tolist()
        [1.0, 1.0, 1.0, 1.0]
    """
    return _along("irfft", a, n, axis, norm, stream)


def hfft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the real spectrum of a signal whose second half is the conjugate mirror of its first.

    Args:
        a: The first half of the signal, of any dtype but float64.
        n: The length of the result, from 1 to `2**26`. The input is cropped or padded with zeros to
            `n // 2 + 1` samples. By default it is `2 * (samples - 1)`.
        axis: The axis to transform.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array with `n` bins along the axis.

    Example:
        >>> mk.fft.hfft(mx.array([1.0, 1j, 0.0])).tolist()
        [1.0, 3.0, 1.0, -1.0]
    """
    return _along("hfft", a, n, axis, norm, stream)


def ihfft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `hfft`.

    Args:
        a: A real spectrum, of any real dtype but float64.
        n: The length of the transform, from 1 to `2**26`. The input is cropped or padded with zeros
            to it. By default it is the length of the axis.
        axis: The axis to transform.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with `n // 2 + 1` samples along the axis.

    Example:
        >>> mk.fft.ihfft(mx.array([1.0, 3.0, 1.0, -1.0])).imag.tolist()[1]
        1.0
    """
    return _along("ihfft", a, n, axis, norm, stream)


def fft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the discrete Fourier transform over two axes.

    Args:
        a: The input, of any dtype but float64.
        s: The length of the transform along each of the axes, which is used as `n` is in `fft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last two.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with the lengths `s` along the axes.

    Example:
        >>> mk.fft.fft2(mx.ones((2, 2))).real.tolist()
        [[4.0, 0.0], [0.0, 0.0]]
    """
    return _over("fft2", a, s, axes, norm, stream)


def ifft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `fft2`.

    Args:
        a: The input, of any dtype but float64.
        s: The length of the transform along each of the axes, which is used as `n` is in `fft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last two.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with the lengths `s` along the axes.

    Example:
        >>> mk.fft.ifft2(mx.ones((2, 2))).real.tolist()
        [[1.0, 0.0], [0.0, 0.0]]
    """
    return _over("ifft2", a, s, axes, norm, stream)


def rfft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the Fourier transform of a real array over two axes.

    Args:
        a: A real input, of any dtype but float64.
        s: The length of the transform along each of the axes, which is used as `n` is in `fft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last two. There must be at least one,
            and the last of them holds half a spectrum.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with the lengths `s` along the axes, except that the last has `s[-1] // 2
        + 1` bins.

    Example:
        >>> mk.fft.rfft2(mx.ones((6, 8))).shape
        (6, 5)
    """
    return _over("rfft2", a, s, axes, norm, stream)


def irfft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `rfft2`.

    Args:
        a: The input, of any dtype but float64.
        s: The length of the result along each of the axes. The last is used as `n` is in `irfft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last two. There must be at least one,
            and the last of them holds half a spectrum.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array with the lengths `s` along the axes.

    Example:
        >>> mk.fft.irfft2(mx.ones((6, 5))).shape
        (6, 8)
    """
    return _over("irfft2", a, s, axes, norm, stream)


def fftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the discrete Fourier transform over several axes.

    Args:
        a: The input, of any dtype but float64.
        s: The length of the transform along each of the axes, which is used as `n` is in `fft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last `len(s)`, or all if `s` is not
            given.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with the lengths `s` along the axes.

    Example:
        >>> mk.fft.fftn(mx.ones((2, 2))).real.tolist()
        [[4.0, 0.0], [0.0, 0.0]]
    """
    return _over("fftn", a, s, axes, norm, stream)


def ifftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `fftn`.

    Args:
        a: The input, of any dtype but float64.
        s: The length of the transform along each of the axes, which is used as `n` is in `fft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last `len(s)`, or all if `s` is not
            given.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with the lengths `s` along the axes.

    Example:
        >>> mk.fft.ifftn(mx.ones((2, 2))).real.tolist()
        [[1.0, 0.0], [0.0, 0.0]]
    """
    return _over("ifftn", a, s, axes, norm, stream)


def rfftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the Fourier transform of a real array over several axes.

    Args:
        a: A real input, of any dtype but float64.
        s: The length of the transform along each of the axes, which is used as `n` is in `fft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last `len(s)`, or all if `s` is not
            given. There must be at least one, and the last of them holds half a spectrum.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A complex64 array with the lengths `s` along the axes, except that the last has `s[-1] // 2
        + 1` bins.

    Example:
        >>> mk.fft.rfftn(mx.ones((6, 8))).shape
        (6, 5)
    """
    return _over("rfftn", a, s, axes, norm, stream)


def irfftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """Compute the inverse of `rfftn`.

    Args:
        a: The input, of any dtype but float64.
        s: The length of the result along each of the axes. The last is used as `n` is in `irfft`.
            With -1, an axis keeps its length.
        axes: The axes to transform. By default they are the last `len(s)`, or all if `s` is not
            given. There must be at least one, and the last of them holds half a spectrum.
        norm: Which direction is divided by the length: "backward" (or None) for the inverse,
            "forward" for the forward transform, or "ortho" for both, by its square root.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array with the lengths `s` along the axes.

    Example:
        >>> mk.fft.irfftn(mx.ones((6, 5))).shape
        (6, 8)
    """
    return _over("irfftn", a, s, axes, norm, stream)


def _along(
    op: str, a: mx.array, n: int | None, axis: int, norm: str | None, stream: Stream
) -> mx.array:
    # The usual arguments skip their checks' function calls, which a small transform would feel.
    if type(a) is not array:
        check_array(op, "a", a)
    if type(axis) is not int:
        axis = integer(op, "axis", axis)
    if n is not None and type(n) is not int:
        n = integer(op, "n", n)
    if type(norm) is not str:
        _checks.scale(op, norm, 1, False)
    return _one_step(op, a.shape, a.dtype, n, axis, norm)(a, stream)


@functools.lru_cache(maxsize=4096)
def _one_step(
    op: str, shape: tuple[int, ...], dtype: mx.Dtype, n: int | None, axis: int, norm: str | None
) -> Callable[[mx.array, Stream], mx.array]:
    (step,) = _steps(op, shape, dtype, (n,), (axis,), norm)
    if dtype in _checks.READ_DIRECTLY:
        return step.apply
    return lambda a, stream: step.apply(_checks.samples(op, "a", a, stream), stream)


def _over(op: str, a: mx.array, s: Ints, axes: Ints, norm: str | None, stream: Stream) -> mx.array:
    checked = _checks.samples(op, "a", a, stream)
    _checks.scale(op, norm, 1, False)
    if a.ndim == 0:
        raise ValueError(f"[{op}] a must have at least one dimension.")
    lengths = None if s is None else _ints(op, "s", s)
    count = a.ndim if lengths is None else len(lengths)
    axes = tuple(range(-count, 0)) if axes is None else _ints(op, "axes", axes)
    if lengths is not None and len(lengths) != len(axes):
        raise ValueError(f"[{op}] s {lengths} must have one length for each of the axes {axes}.")
    for step in _steps(op, a.shape, checked.dtype, lengths or (None,) * len(axes), axes, norm):
        a = checked = step.apply(checked, stream)
    return a


def _ints(op: str, name: str, values: object) -> tuple[int, ...]:
    if not isinstance(values, Sequence):
        raise wrong_kind(op, name, values, "a sequence of ints")
    return tuple(integer(op, name, value) for value in values)


@functools.lru_cache(maxsize=4096)
def _steps(
    op: str,
    shape: tuple[int, ...],
    dtype: mx.Dtype,
    lengths: tuple[int | None, ...],
    given_axes: tuple[int, ...],
    norm: str | None,
) -> list[_ext.Fft]:
    """A transform for each axis, in the order in which they run."""
    is_inverse, conjugated = op.startswith("i"), "h" in op
    # A Hermitian transform is a real one in the other direction.
    inverse, real = is_inverse != conjugated, "r" in op or conjugated
    if real and not given_axes:
        raise ValueError(f"[{op}] A real transform needs at least one axis, but none was given.")
    if real and not inverse:
        _checks.check_real(op, "a", dtype, f", or use {'ifft' if conjugated else op[1:]}")
    axes = [axis_from_end(op, axis, len(shape)) for axis in given_axes]
    if len(set(axes)) < len(axes):
        raise ValueError(f"[{op}] axes names one axis twice: {given_axes}.")
    steps = []
    for axis, given in zip(axes, lengths, strict=True):
        halved = real and axis == axes[-1]
        natural = 2 * (shape[axis] - 1) if halved and inverse else shape[axis]
        n = (
            natural
            if given is None
            else shape[axis]
            if given == _WHOLE_AXIS and op[-1] != "t"
            else given
        )
        n = _checks.length(op, "The length", n)
        scale = _checks.scale(op, norm, n, is_inverse)
        fixed = shape[axis] if given in (None, _WHOLE_AXIS) else 0
        steps.append(_ext.Fft(n, halved, inverse, scale, axis, fixed, conjugated, 0.0, False))
    return steps if inverse else steps[::-1]
