"""The entries of the selection ops, and of mlx-lm's samplers. Stock MLX sorts on a GPU."""

import math
from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import selection
from mlx_kernels._routing.entry import Arguments, BackEnd, Entry, Facts, Stock, normal
from mlx_kernels.reduce._kernel import reduced_axes

_MLX_LM = "mlx_lm.sample_utils"
_SHORT_ROW = 1024
# On CUDA, stock MLX sorts each row in a line of the grid, and raises at evaluation past this many.
MOST_STOCK_ROWS = 65535


def _row_facts(back_end: BackEnd, a: mx.array, axis: Any) -> Facts:
    length = math.prod(a.shape[one] for one in reduced_axes("route", axis, a.ndim))
    if back_end == "cuda" and a.size > MOST_STOCK_ROWS * length:
        return Facts(Stock.WRONG, a.dtype, "many rows", a.size)
    # Stock sorts a short row in one kernel, which an unmeasured GPU may well do faster.
    if length <= _SHORT_ROW:
        return Facts(Stock.RIGHT, a.dtype, "short rows", a.size)
    return Facts(Stock.WASTEFUL, a.dtype, "long rows", a.size)


def _rank_facts(
    back_end: BackEnd, a: mx.array, count: Any = None, axis: Any = -1, **_: Any
) -> Facts:
    return _row_facts(back_end, a, axis)


def _median_facts(back_end: BackEnd, a: mx.array, axis: Any = None, *_: Any, **__: Any) -> Facts:
    return _row_facts(back_end, a, axis)


def _rows(size: int) -> Iterator[mx.array]:
    for dtype in (mx.bfloat16, mx.float32):
        for length in (max(min(size, 128), size >> 15), min(size, 1 << 17)):
            yield normal((size // length, length), dtype)


def _with_each_row(*arguments: Any) -> Any:
    def samples(size: int) -> Iterator[Arguments]:
        return ((rows, *arguments) for rows in _rows(size))

    return samples


def _apply_top_k(logprobs: mx.array, top_k: int) -> mx.array:
    if not top_k < logprobs.shape[-1]:
        raise ValueError("mlx-lm refuses to keep every token.")
    return selection.keep_top(logprobs, k=top_k)


def _apply_top_p(logprobs: mx.array, top_p: float) -> mx.array:
    return selection.keep_top(logprobs, p=top_p)


ENTRIES = (
    Entry(
        {
            "topk": selection.topk,
            f"{_MLX_LM}.apply_top_k": _apply_top_k,
            f"{_MLX_LM}.apply_top_p": _apply_top_p,
        },
        _rank_facts,
        _with_each_row(8),
        stock_is_right_when_traced=True,
        comparable=lambda values, *_: mx.sort(values),
    ),
    Entry(
        {"argpartition": selection.argpartition, "partition": selection.partition},
        _rank_facts,
        _with_each_row(-8),
        stock_is_right_when_traced=True,
        comparable=lambda indices, a, kth: mx.sort(mx.take_along_axis(a, indices[:, kth:], -1)),
    ),
    Entry(
        {"median": selection.median},
        _median_facts,
        _with_each_row(-1),
        stock_is_right_when_traced=True,
    ),
)
