"""A rotated, quantized KV cache for mlx-lm's models.

Importing this module imports mlx-lm. It also teaches mlx-lm's attention to read this cache, and its
`load_prompt_cache` to load it. Other caches are not affected.
"""

from typing import Any

import mlx.core as mx
from mlx_lm.models import base
from mlx_lm.models import cache as caches
from mlx_lm.models.cache import CacheList, KVCache, RotatingKVCache

from mlx_kernels._formats import settled_pair
from mlx_kernels._mlx_lm_patch import replace_everywhere
from mlx_kernels.lm._attention import Fetched, attend
from mlx_kernels.lm._cache import QUANTIZABLE, RotatedKVCache

__all__ = ["RotatedKVCache", "make_prompt_cache", "rotate_kv_bits"]


def make_prompt_cache(
    model: Any, bits: int | tuple[int, int] = 4, group_size: int = 64
) -> list[Any]:
    """Make a model's cache, with a `RotatedKVCache` for each attention layer.

    Pass it to mlx-lm's `generate` or `stream_generate` as `prompt_cache`. For `batch_generate`,
    pass one for each prompt as `prompt_caches`. Layers with a full or a sliding window are rotated,
    and others, such as state-space layers, keep their own cache. A model that cannot use the cache
    is refused here.

    Args:
        model: A model from mlx-lm.
        bits: The bits of a value, or a pair for the keys and the values.
        group_size: The values that share a scale. It must divide the size of the model's heads.

    Returns:
        A list with a cache for each layer.

    Example:
        >>> from mlx_kernels.lm import make_prompt_cache
        >>> cache = make_prompt_cache(model, bits=4)  # doctest: +SKIP
        >>> mlx_lm.generate(model, tokenizer, "Hello", prompt_cache=cache)  # doctest: +SKIP
    """

    def rotated(cache: Any) -> Any:
        if type(cache) is CacheList:
            return CacheList(*map(rotated, cache.caches))
        return (
            RotatedKVCache.from_cache(cache, group_size, bits)
            if type(cache) in QUANTIZABLE
            else cache
        )

    settled_pair("make_prompt_cache", bits, group_size)
    trial, result = ([*map(rotated, caches.make_prompt_cache(model))] for _ in range(2))
    try:
        # This builds a graph, and evaluates nothing.
        model(mx.zeros((1, 1), mx.int32), cache=trial)
    except (AttributeError, TypeError) as error:
        raise ValueError(
            "[make_prompt_cache] This model reads its cache by itself, and not through mlx-lm's "
            "attention, so it needs a plain cache."
        ) from error
    return result


def rotate_kv_bits() -> None:
    """Make mlx-lm's own `kv_bits` option use a `RotatedKVCache`, for the rest of the process.

    `python -m mlx_kernels run --rotate-kv` calls this. The option then also works for models with
    sliding windows or sinks.

    Returns:
        None.

    Example:
        >>> from mlx_kernels.lm import rotate_kv_bits
        >>> rotate_kv_bits()  # doctest: +SKIP
        >>> mlx_lm.generate(model, tokenizer, "Hello", kv_bits=4)  # doctest: +SKIP
    """

    def to_quantized(cache: Any, group_size: int = 64, bits: int = 4) -> RotatedKVCache:
        return RotatedKVCache.from_cache(cache, group_size, bits)

    KVCache.to_quantized = RotatingKVCache.to_quantized = to_quantized


def _attend(
    queries: mx.array,
    keys: Any,
    values: Any,
    cache: Any,
    scale: float,
    mask: Any,
    sinks: mx.array | None = None,
) -> Any:
    if type(keys) is Fetched:
        return attend(queries, keys, values, scale, mask, sinks)
    return _plain_attention(queries, keys, values, cache, scale, mask, sinks)


_plain_attention = base.scaled_dot_product_attention
replace_everywhere("scaled_dot_product_attention", _plain_attention, _attend)
caches.RotatedKVCache = RotatedKVCache
