"""The reductions that the kernel lacks, of complex values and of wide integers."""

from collections.abc import Callable

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._kernel import SOFTMAXES, CheckedAxis, kernel_for

# One reduction by the kernel, with the call's own options unless it is given others.
Direct = Callable[..., mx.array]


def reduce_composed(
    op: str,
    names: tuple[str, ...],
    a: mx.array,
    axis: CheckedAxis,
    keepdims: bool,
    where: mx.array | None,
    dtype: mx.Dtype | None,
    stream: Stream,
    ddof: float,
) -> list[mx.array]:
    def direct(
        name: str,
        x: mx.array,
        keepdims: bool = keepdims,
        where: mx.array | None = where,
        dtype: mx.Dtype | None = None,
    ) -> mx.array:
        return kernel_for(op, (name,), x.ndim, axis, keepdims, dtype, ddof)(x, where, None)[0]

    with mx.stream(stream or mx.default_stream(mx.default_device())):
        if a.dtype != mx.complex64:
            return [_of_integers(direct, name, a, where, dtype) for name in names]
        results = {name: _cast(op, _of_complex(direct, name, a, where), dtype) for name in names}
        if "logsumexp" in results and not keepdims:
            results["logsumexp"] = results["logsumexp"].squeeze(
                range(a.ndim) if axis is None else axis
            )
        return list(results.values())


def _of_integers(
    direct: Direct, name: str, a: mx.array, where: mx.array | None, dtype: mx.Dtype | None
) -> mx.array:
    """Where only differences count, they are taken before the integers are rounded to floats."""
    if name in ("var", "std", *SOFTMAXES):
        # With a selection, an empty row has a peak too.
        chosen = mx.array(True) if where is None and a.size == 0 else where
        peak = direct("max", a, keepdims=True, where=chosen)
        # A difference may wrap, but is right as an unsigned number.
        unsigned = mx.uint32 if a.itemsize == 4 else mx.uint64
        gaps = peak.astype(unsigned) - a.astype(unsigned)
        a = -gaps.astype(mx.float64 if dtype and dtype.size == 8 else mx.float32)
    return direct(name, a, dtype=dtype)


def _cast(op: str, result: mx.array, dtype: mx.Dtype | None) -> mx.array:
    if dtype is None or not mx.issubdtype(result.dtype, mx.inexact):
        return result
    if not mx.issubdtype(
        dtype, mx.complexfloating if result.dtype == mx.complex64 else mx.floating
    ):
        raise ValueError(f"[{op}] dtype {dtype} cannot hold a result of dtype {result.dtype}.")
    return result.astype(dtype)


def _of_complex(direct: Direct, name: str, a: mx.array, where: mx.array | None) -> mx.array:
    """The result of logsumexp keeps the reduced axes."""
    if name == "absmax":
        return direct("max" if where is None and a.size else name, _hypot(a.real, a.imag))
    if name == "var":
        return direct(name, a.real) + direct(name, a.imag)
    if name == "std":
        return _hypot(direct(name, a.real), direct(name, a.imag))
    if name not in ("logsumexp", *SOFTMAXES):
        return direct(name, a)

    everything = mx.array(True) if where is None else where
    peak = mx.stop_gradient(direct("max", a.real, keepdims=True, where=everything))
    base = mx.where(mx.isinf(peak), 0, peak)
    powers = mx.exp(mx.where(everything, a - base, 0))
    total = direct("sum", powers, keepdims=True)
    # A row that sums to nothing must not bring NaN into a gradient.
    empty = total == 0
    total = mx.where(empty, 1, total)
    if name == "softmax":
        return mx.where(everything, powers / total, 0)
    if name == "log_softmax":
        return mx.where(everything, a - base - mx.log(total), -mx.inf)
    return mx.where(empty, -mx.inf, base + mx.log(total))


def _hypot(x: mx.array, y: mx.array) -> mx.array:
    """On CUDA, mx.compile fails on the `abs` of a complex array. The slope at 0 is 0."""
    larger = mx.stop_gradient(mx.maximum(mx.abs(x), mx.abs(y)))
    unit = mx.where(mx.logical_or(larger == 0, mx.isinf(larger)), 1, larger)
    squares = mx.square(x / unit) + mx.square(y / unit)
    return mx.where(larger == 0, 0, unit * mx.sqrt(mx.where(larger == 0, 1, squares)))
