"""Attention's entry. The size of a prompt counts its scores, and that of a step its keys."""

import math
from collections.abc import Iterator
from typing import Any

import mlx.core as mx

from mlx_kernels import fast
from mlx_kernels._routing.entry import BackEnd, Entry, Facts, Sample, Stock, normal

_FEW_QUERIES, _USUAL_HEAD = 8, 128
_SAMPLE_HEADS = 4


def _mlx_lm_quantized(
    queries: mx.array,
    q_keys: Any,
    q_values: Any,
    scale: float,
    mask: Any,
    group_size: int = 64,
    bits: int = 8,
) -> Any:
    return fast.quantized_scaled_dot_product_attention(
        queries, q_keys, q_values, scale=scale, mask=mask, group_size=group_size, bits=bits
    )


def _facts(
    back_end: BackEnd, q: mx.array, k: Any, v: Any, *_: Any, mask: Any = None, **__: Any
) -> Facts:
    if not isinstance(k, mx.array):
        # mlx-lm stores the scores, and passes over them several times.
        return Facts(Stock.WASTEFUL, q.dtype, "quantized", q.size)
    dtype = mx.result_type(q, k, v)
    heads = "wide heads" if max(q.shape[3], v.shape[3]) > _USUAL_HEAD else "usual heads"
    if q.shape[2] <= _FEW_QUERIES:
        return Facts(Stock.RIGHT, dtype, f"decoding, {heads}", k.size)
    # A mask that only pads, or only adds a bias, seldom hides a block.
    is_array = isinstance(mask, mx.array)
    skips = is_array and mask.dtype == mx.bool_ and math.prod(mask.shape[-2:-1]) > 64
    kind = f"prompt, {heads}" + ", mask array" * (is_array and heads == "usual heads")
    scores = math.prod(q.shape[:3]) * k.shape[2]
    return Facts(Stock.WASTEFUL if skips else Stock.RIGHT, dtype, kind, scores)


def _samples(size: int) -> Iterator[Sample]:
    length = max(math.isqrt(size // _SAMPLE_HEADS), 2 * _FEW_QUERIES)
    behind = mx.arange(length)[:, None] - mx.arange(length)
    for dtype in (mx.bfloat16, mx.float32):
        for width in (_USUAL_HEAD, 2 * _USUAL_HEAD):
            options: dict[str, Any] = {"scale": width**-0.5}
            cache = normal((1, 2, -(-size // (2 * width)), width), dtype)
            yield Sample((normal((1, 8, 1, width), dtype), cache, -cache), options)
            prompt = tuple(normal((1, _SAMPLE_HEADS, length, width), dtype) for _ in "qkv")
            yield Sample(prompt, options | {"mask": "causal"})
            yield Sample(prompt, options | {"mask": behind >= 0})


ENTRIES = (
    Entry(
        {
            "fast.scaled_dot_product_attention": fast.scaled_dot_product_attention,
            "mlx_lm.models.base.quantized_scaled_dot_product_attention": _mlx_lm_quantized,
        },
        _facts,
        _samples,
        stock_is_right_when_traced=True,
    ),
)
