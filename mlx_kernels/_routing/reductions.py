"""The entries of the reductions and the softmax."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import mlx.core as mx

from mlx_kernels import reduce
from mlx_kernels._arguments import FLOATS
from mlx_kernels._routing.entry import (
    HALVES,
    INEXACT,
    Arguments,
    BackEnd,
    Entry,
    Facts,
    Stock,
    normal,
)

# On a CPU, stock MLX adds one value after another, so the error of a longer sum grows.
_LONGEST_RIGHT_CPU_SUM = 4096
_WHOLE = (mx.bool_, mx.int32, mx.uint32)


def _entry(*names: str, right_in: Sequence[mx.Dtype] = (), adds: bool = False) -> Entry:
    name = names[0]

    def facts(
        back_end: BackEnd, a: mx.array, /, axis: Any = None, *_: Any, **options: Any
    ) -> Facts:
        # Stock MLX then computes a softmax in float32.
        dtype = mx.float32 if options.get("precise") is True and a.dtype in HALVES else a.dtype
        axes = range(a.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
        length = math.prod(a.shape[one] for one in axes)
        along_rows = not axes or a.ndim - 1 in axes or -1 in axes
        keeps_dtype = name == "softmax" or (name in ("sum", "prod") and not axes)
        drifts = adds and back_end == "cpu" and length > _LONGEST_RIGHT_CPU_SUM
        if keeps_dtype and a.dtype not in INEXACT:
            stock = Stock.NEEDED
        elif dtype not in right_in or a.size == 0 or (drifts and a.dtype in INEXACT):
            stock = Stock.WRONG
        else:
            # It has fused kernels for the last axis alone.
            fused = name not in ("softmax", "logsumexp") or length == a.shape[-1] * along_rows
            stock = Stock.RIGHT if fused else Stock.WASTEFUL
        rows = "short rows" if length < 128 else "rows" if length < 8192 else "long rows"
        return Facts(stock, dtype, rows if along_rows else "columns", a.size)

    def samples(size: int) -> Iterator[Arguments]:
        short, usual = min(32, size), min(1024, size)
        shapes = [((size // short, short), -1), ((size // usual, usual), -1), ((1, size), -1)]
        shapes.append(((usual // 4, 4 * size // usual), 0))
        for dtype in (mx.float32, mx.bfloat16, mx.int32)[: 2 + (mx.int32 in right_in)]:
            for shape, axis in shapes:
                x = normal(shape, dtype)
                yield 1 + x / 16 if name == "prod" else x, axis

    return Entry({name: getattr(reduce, name) for name in names}, facts, samples)


# Stock MLX adds half precision without widening it, and lets products and squares overflow.
ENTRIES = (
    _entry("sum", right_in=(mx.float32, *_WHOLE), adds=True),
    _entry("mean", right_in=(mx.float32,), adds=True),
    _entry("max", "min", "all", "any", right_in=(*FLOATS, *_WHOLE)),
    _entry("argmax", "argmin", right_in=(*FLOATS, *_WHOLE)),
    _entry("logsumexp", right_in=(mx.float32,), adds=True),
    _entry("softmax", right_in=(mx.float32,), adds=True),
    _entry("var", "std"),
    _entry("prod"),
)
