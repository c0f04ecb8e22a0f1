"""The reductions that the kernel lacks, of complex values and of wide integers."""

import mlx.core as mx

from mlx_kernels._arguments import Stream
from mlx_kernels.reduce._call import SOFTMAXES, Axis, reduce


def reduce_composed(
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
        if a.dtype != mx.complex64:
            return [
                reduce(
                    op,
                    (name,),
                    _operand(op, name, a, axis, where, dtype),
                    axis,
                    keepdims,
                    where,
                    dtype,
                    None,
                    ddof,
                )[0]
                for name in names
            ]
        return [
            _cast(op, _of_complex(op, name, a, axis, keepdims, where, ddof), dtype)
            for name in names
        ]


def _operand(
    op: str, name: str, a: mx.array, axis: Axis, where: mx.array | None, dtype: mx.Dtype | None
) -> mx.array:
    """Where only differences count, they are taken before the integers are rounded to floats."""
    if name not in ("var", "std", *SOFTMAXES):
        return a
    # With a selection, an empty row has a peak too.
    chosen = mx.array(True) if where is None and a.size == 0 else where
    (peak,) = reduce(op, ("max",), a, axis, True, chosen, None, None)
    # A difference may wrap, but is right as an unsigned number.
    unsigned = mx.uint32 if a.itemsize == 4 else mx.uint64
    gaps = peak.astype(unsigned) - a.astype(unsigned)
    return -gaps.astype(mx.float64 if dtype and dtype.size == 8 else mx.float32)


def _cast(op: str, result: mx.array, dtype: mx.Dtype | None) -> mx.array:
    if dtype is None or not mx.issubdtype(result.dtype, mx.inexact):
        return result
    if not mx.issubdtype(
        dtype, mx.complexfloating if result.dtype == mx.complex64 else mx.floating
    ):
        raise ValueError(f"[{op}] dtype {dtype} cannot hold a result of dtype {result.dtype}.")
    return result.astype(dtype)


def _of_complex(
    op: str, name: str, a: mx.array, axis: Axis, keepdims: bool, where: mx.array | None, ddof: float
) -> mx.array:
    def direct(
        name: str, x: mx.array, keepdims: bool = keepdims, where: mx.array | None = where
    ) -> mx.array:
        return reduce(op, (name,), x, axis, keepdims, where, None, None, ddof)[0]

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
    result = mx.where(empty, -mx.inf, base + mx.log(total))
    return result if keepdims else mx.squeeze(result, axis if axis is not None else range(a.ndim))


def _hypot(x: mx.array, y: mx.array) -> mx.array:
    """On CUDA, mx.compile fails on the `abs` of a complex array. The slope at 0 is 0."""
    larger = mx.stop_gradient(mx.maximum(mx.abs(x), mx.abs(y)))
    unit = mx.where(mx.logical_or(larger == 0, mx.isinf(larger)), 1, larger)
    squares = mx.square(x / unit) + mx.square(y / unit)
    return mx.where(larger == 0, 0, unit * mx.sqrt(mx.where(larger == 0, 1, squares)))
