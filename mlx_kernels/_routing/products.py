"""The entries of the matrix products. A product's size is that of its larger operand."""

import math
from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import products
from mlx_kernels._routing.entry import Arguments, BackEnd, Entry, Facts, Stock, normal

# A count of rows for each kind.
_SAMPLE_ROWS = (1, 8, 256)


def _facts(stock: Stock, a: mx.array, b: mx.array, masks: str = "") -> Facts:
    rows = min(a.size, b.size) // max(a.shape[-1], 1)
    kind = "one row" if rows <= 1 else "a few rows" if rows <= 32 else "many rows"
    return Facts(stock, mx.result_type(a, b), kind + masks, max(a.size, b.size))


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
    is_right = are_grids and (back_end != "cpu" or not masks or a.dtype == b.dtype == mx.float32)
    which = "no mask" if not masks else "output mask" if masks[-1] is mask_out else "operand mask"
    return _facts(Stock.RIGHT if is_right else Stock.WRONG, a, b, f", {which}")


def _masked_samples(size: int) -> Iterator[Arguments]:
    def half_kept(rows: int, columns: int) -> mx.array:
        return (mx.arange(-(-rows // 64))[:, None] + mx.arange(-(-columns // 64))) % 2 == 0

    for a, b in _operands(size):
        yield a, b, 64
        yield a, b, 64, half_kept(len(a), b.shape[1])
        yield a, b, 64, None, None, half_kept(*b.shape)


ENTRIES = (
    Entry({"matmul": products.matmul}, _dense_facts, _operands, stock_is_right_when_traced=True),
    Entry({"block_masked_mm": products.block_masked_mm}, _masked_facts, _masked_samples),
)
