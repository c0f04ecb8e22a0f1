"""The entry of `quantize`. With it, mlx-lm's `kv_bits` fills its cache."""

from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels._quantize import quantize
from mlx_kernels._routing.entry import Arguments, BackEnd, Entry, Facts, normal, stock_with_bits


def _facts(
    back_end: BackEnd, w: mx.array, /, group_size: Any = None, bits: Any = None, *_: Any, **__: Any
) -> Facts:
    return Facts(stock_with_bits(back_end, bits), w.dtype, "affine", w.size)


def _samples(size: int) -> Iterator[Arguments]:
    return ((normal((size // 64, 64), dtype),) for dtype in (mx.bfloat16, mx.float32))


ENTRIES = (
    Entry(
        {"quantize": quantize},
        _facts,
        _samples,
        stock_is_right_when_traced=True,
        comparable=lambda packed, _: mx.dequantize(*packed),
    ),
)
