"""The entries of the matrix products.

A product's size is that of its larger operand, and grows with its rows past those that are timed.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import _ext, products, quantized
from mlx_kernels._arguments import FLOATS, Stream, on_gpu
from mlx_kernels._routing.entry import (
    Arguments,
    BackEnd,
    Entry,
    Facts,
    Sample,
    Stock,
    normal,
    stock_with_bits,
)

# A count of rows for each kind.
_SAMPLE_ROWS = (1, 8, 256)
_SAMPLE_EXPERTS = 8


def _facts(stock: Stock, a: mx.array, b: mx.array, masks: str = "") -> Facts:
    rows = min(a.size, b.size) // max(a.shape[-1], 1)
    return Facts(
        stock, mx.result_type(a, b), _by_rows(rows) + masks, _work(max(a.size, b.size), rows)
    )


def _work(size: int, rows: int) -> int:
    return size * max(rows, _SAMPLE_ROWS[-1]) // _SAMPLE_ROWS[-1]


def _by_rows(rows: int) -> str:
    return "one row" if rows <= 1 else "a few rows" if rows <= 32 else "many rows"


def _operands(size: int) -> Iterator[tuple[mx.array, mx.array]]:
    """As in a linear layer."""
    side = math.isqrt(size)
    for dtype in (mx.float32, mx.bfloat16):
        weight = normal((side, side), dtype) / math.sqrt(side)
        for rows in _SAMPLE_ROWS:
            if rows <= side:
                yield normal((rows, side), dtype), weight.T


def _dense_facts(back_end: BackEnd, a: mx.array, b: mx.array, /, **_: Any) -> Facts:
    return _facts(Stock.RIGHT, a, b)


def _addmm(
    c: mx.array,
    a: mx.array,
    b: mx.array,
    /,
    alpha: float = 1.0,
    beta: float = 1.0,
    *,
    stream: Stream = None,
) -> mx.array:
    product = products.matmul(a, b, stream=stream)
    result = _ext.add(product, c, alpha, beta, stream)
    # Stock MLX would widen the operands, ignore c for a beta of 0, and keep float64's factors.
    if (
        not beta
        or product.dtype not in FLOATS
        or (result.shape, result.dtype) != (product.shape, product.dtype)
    ):
        raise ValueError("[addmm] c must fit the product's shape and dtype.")
    return result


def _addmm_facts(
    back_end: BackEnd, c: mx.array, a: mx.array, b: mx.array, /, *_: Any, **__: Any
) -> Facts:
    return _facts(Stock.RIGHT, a, b)


def _masked_facts(
    back_end: BackEnd,
    a: mx.array,
    b: mx.array,
    /,
    block_size: Any = 64,
    mask_out: Any = None,
    mask_lhs: Any = None,
    mask_rhs: Any = None,
    **_: Any,
) -> Facts:
    masks = [mask for mask in (mask_out, mask_lhs, mask_rhs) if mask is not None]
    # It can mix up the masks of a batch, and refuses half precision only once it is evaluated.
    are_grids = all(getattr(mask, "dtype", None) == mx.bool_ and mask.ndim == 2 for mask in masks)
    has_kernel = back_end != "cpu" or a.dtype == b.dtype == mx.float32
    # On CUDA it multiplies by the masks, so a NaN in a dropped block spreads.
    is_right = not masks or (are_grids and has_kernel and back_end != "cuda")
    which = "no mask" if not masks else "output mask" if masks[-1] is mask_out else "operand mask"
    return _facts(Stock.RIGHT if is_right else Stock.WRONG, a, b, f", {which}")


def _masked_samples(size: int) -> Iterator[Arguments]:
    def half_kept(rows: int, columns: int) -> mx.array:
        return (mx.arange(-(-rows // 64))[:, None] + mx.arange(-(-columns // 64))) % 2 == 0

    for a, b in _operands(size):
        yield a, b, 64
        yield a, b, 64, half_kept(len(a), b.shape[1])
        yield a, b, 64, None, None, half_kept(*b.shape)


def _packed_dtype(x: mx.array, scales: mx.array) -> mx.Dtype:
    return x.dtype if scales.dtype == mx.uint8 else mx.result_type(x, scales)


def _packed(*shape: int, dtype: mx.Dtype) -> Arguments:
    """In 4 bits, whose measurements stand for all formats. Stock MLX is slow to compile each."""
    rows = normal((min(shape[-2], 64), shape[-1]), dtype) / math.sqrt(shape[-1])
    chosen = mx.random.randint(0, len(rows), shape[:-1])
    return tuple(part[chosen] for part in mx.quantize(rows))


def _packed_dtypes() -> tuple[mx.Dtype, ...]:
    return (mx.bfloat16,) if on_gpu() else (mx.bfloat16, mx.float32)


def _side(size: int) -> int:
    return max(math.isqrt(size) // 64 * 64, 64)


def _given(name: str, position: int, arguments: Arguments, options: dict[str, Any]) -> Any:
    return arguments[position] if position < len(arguments) else options.get(name)


def _quantized_facts(
    back_end: BackEnd,
    x: mx.array,
    w: mx.array,
    /,
    scales: mx.array,
    *arguments: Any,
    **options: Any,
) -> Facts:
    bits = _given("bits", 3, arguments, options)
    # It drops the batch axes of w if x has none.
    stock = Stock.WRONG if w.ndim > 2 >= x.ndim else stock_with_bits(back_end, bits)
    rows = math.prod(x.shape[:-1] if w.ndim == 2 else x.shape[-2:-1])
    return Facts(stock, _packed_dtype(x, scales), _by_rows(rows), _work(8 * w.size, rows))


def _quantized_samples(size: int) -> Iterator[Arguments]:
    side = _side(size)
    for dtype in _packed_dtypes():
        weight = _packed(side, side, dtype=dtype)
        for rows in _SAMPLE_ROWS:
            yield normal((min(rows, side), side), dtype), *weight


def _unpacked_product(x: mx.array, *parts: Any, **options: Any) -> mx.array:
    return mx.gather_mm(x, mx.dequantize(*parts[:3]).swapaxes(-1, -2), *parts[3:])


def _gathered(a: mx.array, is_sorted: bool) -> str:
    return "matrices" if a.ndim > 1 and a.shape[-2] > 1 else "sorted rows" if is_sorted else "rows"


def _gather_mm_facts(
    back_end: BackEnd, a: mx.array, b: mx.array, /, *_: Any, sorted_indices: bool = False, **__: Any
) -> Facts:
    dtype = mx.result_type(a, b)
    # It refuses the others only once it is evaluated.
    stock = Stock.RIGHT if back_end != "cpu" or dtype == mx.float32 else Stock.WRONG
    size = _SAMPLE_EXPERTS * math.prod(b.shape[-2:])
    return Facts(stock, dtype, _gathered(a, sorted_indices), size)


def _gather_qmm_facts(
    back_end: BackEnd,
    x: mx.array,
    w: mx.array,
    /,
    scales: mx.array,
    *arguments: Any,
    sorted_indices: bool = False,
    **options: Any,
) -> Facts:
    # On the CPU it refuses a global scale only once it is evaluated.
    has_global_scale = _given("global_scale", 7, arguments, options) is not None
    bits = _given("bits", 5, arguments, options)
    stock = (
        Stock.WRONG if back_end == "cpu" and has_global_scale else stock_with_bits(back_end, bits)
    )
    size = _SAMPLE_EXPERTS * 8 * math.prod(w.shape[-2:])
    return Facts(stock, _packed_dtype(x, scales), _gathered(x, sorted_indices), size)


def _expert_samples(is_packed: bool, size: int) -> Iterator[Sample]:
    side = _side(size // _SAMPLE_EXPERTS)
    for dtype in _packed_dtypes() if is_packed else (mx.bfloat16, mx.float32):
        if is_packed:
            experts = _packed(_SAMPLE_EXPERTS, side, side, dtype=dtype)
        else:
            experts = (normal((_SAMPLE_EXPERTS, side, side), dtype).swapaxes(1, 2) / side**0.5,)
        for count, rows in ((_SAMPLE_EXPERTS, 1), (_SAMPLE_EXPERTS, 16), (256, 1)):
            indices = mx.arange(count, dtype=mx.uint32) * _SAMPLE_EXPERTS // count
            arguments = normal((count, rows, side), dtype), *experts, None, indices
            yield Sample(arguments, {"sorted_indices": count > _SAMPLE_EXPERTS})


ENTRIES = (
    Entry({"matmul": products.matmul}, _dense_facts, _operands, stock_is_right_when_traced=True),
    Entry(
        {"addmm": _addmm},
        _addmm_facts,
        lambda size: ((-a[0], a, b) for a, b in _operands(size)),
        stock_is_right_when_traced=True,
    ),
    Entry({"block_masked_mm": products.block_masked_mm}, _masked_facts, _masked_samples),
    # Stock MLX lacks some transforms of these three, but says so.
    Entry(
        {"gather_mm": products.gather_mm},
        _gather_mm_facts,
        functools.partial(_expert_samples, False),
        stock_is_right_when_traced=True,
    ),
    Entry(
        {"quantized_matmul": quantized.quantized_matmul},
        _quantized_facts,
        _quantized_samples,
        stock_is_right_when_traced=True,
        check_with=_unpacked_product,
    ),
    Entry(
        {"gather_qmm": quantized.gather_qmm},
        _gather_qmm_facts,
        functools.partial(_expert_samples, True),
        stock_is_right_when_traced=True,
        check_with=_unpacked_product,
    ),
)
