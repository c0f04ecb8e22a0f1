"""Reductions of complex arrays, from those of their parts. They sort by real part first."""

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._call import Axis, reduce


def reduce_complex(
    op: str,
    names: tuple[str, ...],
    a: mx.array,
    axis: Axis,
    keepdims: bool,
    where: mx.array | None,
    dtype: mx.Dtype | None,
    stream: Stream,
    ddof: float,
) -> list[mx.array]:
    with mx.stream(stream or mx.default_stream(mx.default_device())):
        return [
            _cast(op, _reduce(op, name, a, axis, keepdims, where, ddof), dtype) for name in names
        ]


def _cast(op: str, result: mx.array, dtype: mx.Dtype | None) -> mx.array:
    if dtype is None or not mx.issubdtype(result.dtype, mx.inexact):
        return result
    if not mx.issubdtype(
        dtype, mx.complexfloating if result.dtype == mx.complex64 else mx.floating
    ):
        raise ValueError(f"[{op}] dtype {dtype} cannot hold a result of dtype {result.dtype}.")
    return result.astype(dtype)


def _reduce(
    op: str, name: str, a: mx.array, axis: Axis, keepdims: bool, where: mx.array | None, ddof: float
) -> mx.array:
    def direct(
        name: str, x: mx.array, keepdims: bool = keepdims, where: mx.array | None = where
    ) -> mx.array:
        return reduce(op, (name,), x, axis, keepdims, where, None, None, ddof)[0]

    if name in ("sum", "mean"):
        return direct(name, a)
    if name in ("all", "any"):
        return direct(name, mx.not_equal(a, 0))
    if name == "absmax":
        return direct("max" if where is None and a.size else name, _magnitude(a))
    if name in ("var", "std"):
        variance = direct("var", a.real) + direct("var", a.imag)
        return variance if name == "var" else mx.sqrt(variance)
    if name == "prod":
        return direct(name, _magnitude(a)) * mx.exp(1j * direct("sum", mx.arctan2(a.imag, a.real)))

    extreme = "min" if name.endswith("min") else "max"
    everything = mx.array(True) if where is None else where
    if name in ("min", "max", "argmin", "argmax"):
        peak = direct(extreme, a.real, keepdims=True)
        # Not & and |, which MLX maps wrongly under vmap if their operands differ in rank.
        tied = mx.logical_and(everything, mx.logical_or(a.real == peak, mx.isnan(a.real)))
        second = direct(name, a.imag, where=tied)
        return second if name.startswith("arg") else _join(direct(name, a.real), second)

    peak = mx.stop_gradient(direct("max", a.real, keepdims=True, where=everything))
    base = mx.where(mx.isinf(peak), 0, peak)
    powers = mx.exp(mx.where(everything, a - base, 0))
    total = direct("sum", powers, keepdims=True)
    if name != "logsumexp":
        # With nothing selected the results are dropped, but must not bring NaN into a gradient.
        total = mx.where(total == 0, 1, total)
    if name == "softmax":
        return mx.where(everything, powers / total, 0)
    if name == "log_softmax":
        return mx.where(everything, a - base - mx.log(total), -mx.inf)
    result = base + mx.log(total)
    return result if keepdims else mx.squeeze(result, axis if axis is not None else range(a.ndim))


def _magnitude(a: mx.array) -> mx.array:
    """On CUDA, mx.compile fails on the `abs` of a complex array."""
    larger = mx.stop_gradient(mx.maximum(mx.abs(a.real), mx.abs(a.imag)))
    unit = mx.where(mx.logical_or(larger == 0, mx.isinf(larger)), 1, larger)
    squares = mx.square(a.real / unit) + mx.square(a.imag / unit)
    return mx.where(larger == 0, 0, unit * mx.sqrt(mx.where(larger == 0, 1, squares)))


def _join(real: mx.array, imaginary: mx.array) -> mx.array:
    """Exactly, where 1j * inf would make a NaN."""
    finite = mx.isfinite(imaginary)
    parts = mx.stack([mx.stop_gradient(real), mx.stop_gradient(imaginary)], axis=-1)
    exact = parts.view(mx.complex64).squeeze(-1)
    return mx.where(finite, real + 1j * mx.where(finite, imaginary, 0), exact)
