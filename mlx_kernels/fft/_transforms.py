"""Discrete Fourier transforms of any length, along one axis or several."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, axis_from_end, check_array, integer, wrong_kind
from mlx_kernels.fft import _checks

Ints: TypeAlias = Sequence[int] | None


def fft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """The transform along `axis`, which is first cropped or padded with zeros to `n`."""
    return _along("fft", a, n, axis, norm, stream)


def ifft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """The inverse of `fft`."""
    return _along("ifft", a, n, axis, norm, stream)


def rfft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """The first `n // 2 + 1` bins of the transform of a real array."""
    return _along("rfft", a, n, axis, norm, stream)


def irfft(
    a: mx.array,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """The `n` real samples of half a spectrum. By default `n` is even."""
    return _along("irfft", a, n, axis, norm, stream)


def fft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`fft` over `axes`, by default the last two."""
    return _over("fft2", a, s, axes, norm, stream)


def ifft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`ifft` over `axes`, by default the last two."""
    return _over("ifft2", a, s, axes, norm, stream)


def rfft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`rfft` over `axes`, by default the last two. The last of them is the real one."""
    return _over("rfft2", a, s, axes, norm, stream)


def irfft2(
    a: mx.array,
    s: Ints = None,
    axes: Ints = (-2, -1),
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`irfft` over `axes`, by default the last two. The last of them is the real one."""
    return _over("irfft2", a, s, axes, norm, stream)


def fftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`fft` over `axes`, by default the last `len(s)`, or all."""
    return _over("fftn", a, s, axes, norm, stream)


def ifftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`ifft` over `axes`, by default the last `len(s)`, or all."""
    return _over("ifftn", a, s, axes, norm, stream)


def rfftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`rfft` over `axes`, by default the last `len(s)`, or all. The last is the real one."""
    return _over("rfftn", a, s, axes, norm, stream)


def irfftn(
    a: mx.array,
    s: Ints = None,
    axes: Ints = None,
    norm: str | None = "backward",
    stream: Stream = None,
) -> mx.array:
    """`irfft` over `axes`, by default the last `len(s)`, or all. The last is the real one."""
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
    inverse, real = op.startswith("i"), "r" in op
    if real and not given_axes:
        raise ValueError(f"[{op}] A real transform needs at least one axis, but none was given.")
    if real and not inverse:
        _checks.check_real(op, "a", dtype, f", or use {op[1:]}")
    axes = [axis_from_end(op, axis, len(shape)) for axis in given_axes]
    if len(set(axes)) < len(axes):
        raise ValueError(f"[{op}] axes names one axis twice: {given_axes}.")
    steps = []
    for axis, given in zip(axes, lengths, strict=True):
        halved = real and axis == axes[-1]
        natural = 2 * (shape[axis] - 1) if halved and inverse else shape[axis]
        n = _checks.length(op, "The length", natural if given is None else given)
        scale = _checks.scale(op, norm, n, inverse)
        steps.append(_ext.Fft(n, halved, inverse, scale, axis, shape[axis] if given is None else 0))
    return steps if inverse else steps[::-1]
