"""A rotated, quantized KV cache for mlx-lm's models.

Importing this module imports mlx-lm. It also teaches mlx-lm's attention to read this cache, and its
`load_prompt_cache` to load it. Other caches are not affected.
"""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import mlx.core as mx
from mlx_lm.models import base
from mlx_lm.models import cache as caches
from mlx_lm.models.cache import CacheList, KVCache, RotatingKVCache

from mlx_kernels._arguments import integer
from mlx_kernels._formats import MODES, settled_pair
from mlx_kernels._mlx_lm_patch import replace_everywhere
from mlx_kernels._quantize import quantize
from mlx_kernels.fast import quantized_scaled_dot_product_attention
from mlx_kernels.hadamard import hadamard_transform

__all__ = ["RotatedKVCache", "make_prompt_cache", "rotate_kv_bits"]

_NAME = "RotatedKVCache"
# Of the saved form, which docs/formats.md describes.
_VERSION = 1
_QUANTIZABLE = (KVCache, RotatingKVCache)


@dataclasses.dataclass(frozen=True, slots=True)
class _Rotated:
    """Packed keys or values. It is no tuple, so code that knows of no rotation cannot read it."""

    packed: Sequence[mx.array]
    bits: int
    group_size: int

    @property
    def shape(self) -> tuple[int, ...]:
        *rows, groups = self.packed[1].shape
        return *rows, groups * self.group_size


class RotatedKVCache(CacheList):  # type: ignore[misc]
    """One layer's keys and values, rotated by a Hadamard matrix and then quantized.

    Queries are rotated in the same way, and results are rotated back, so no model needs editing.
    The cache trims, batches, saves and loads as mlx-lm's own do. `make_prompt_cache` makes one for
    each layer of a model.

    Args:
        bits: The bits of a value, 2 to 6 or 8, or a pair for the keys and the values.
        group_size: The values that share a scale: 32, 64 or 128. It must divide a head's size.
        window_size: For a sliding-window layer, the number of tokens to keep.

    Returns:
        An empty cache.

    Example:
        >>> from mlx_kernels.lm import RotatedKVCache
        >>> cache, keys = RotatedKVCache(bits=4), mx.ones((1, 2, 256, 64), mx.bfloat16)
        >>> _ = cache.update_and_fetch(keys, keys)
        >>> cache.offset, cache.nbytes / (2 * keys.nbytes)
        (256, 0.28125)
    """

    def __init__(
        self,
        bits: int | tuple[int, int] = 4,
        group_size: int = 64,
        *,
        window_size: int | None = None,
    ) -> None:
        self.key_bits, self.value_bits, self.group_size = settled_pair(_NAME, bits, group_size)
        if window_size is not None and integer(_NAME, "window_size", window_size) < 1:
            raise ValueError(f"[{_NAME}] window_size must be positive or None, got {window_size}.")
        # The words, the scales and the biases each have one of mlx-lm's caches.
        self.caches = [RotatingKVCache(window_size) if window_size else KVCache() for _ in range(3)]

    @classmethod
    def from_cache(cls, cache: Any, group_size: int = 64, bits: int | tuple[int, int] = 4) -> Self:
        """Convert one of mlx-lm's `KVCache` or `RotatingKVCache`, with all that it holds."""
        if type(cache) not in _QUANTIZABLE:
            raise TypeError(
                f"[{_NAME}] cache must be a KVCache or a RotatingKVCache, got {type(cache)}."
            )
        result = cls(bits, group_size)
        result.caches = [copy.copy(cache) for _ in range(3)]
        if not cache.empty():
            for part, pair in zip(
                result.caches, result._pack(cache.keys, cache.values), strict=True
            ):
                part.keys, part.values = pair
        return result

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[_Rotated, _Rotated]:
        """Add keys and values of shape `(B, H, L, D)`, and return all of them for attention."""
        parts = zip(self.caches, self._pack(keys, values), strict=True)
        return self._fetched([part.update_and_fetch(*pair) for part, pair in parts])

    def keys_and_values(self) -> tuple[_Rotated, _Rotated]:
        return self._fetched([part.keys_and_values() for part in self.caches])

    @property
    def offset(self) -> Any:
        return self.caches[0].offset

    def make_mask(self, *arguments: Any, **options: Any) -> Any:
        return self.caches[0].make_mask(*arguments, **options)

    @property
    def state(self) -> Any:
        return _VERSION, *self._settings, super().state

    @state.setter
    def state(self, state: Any) -> None:
        if state[0] != _VERSION:
            raise ValueError(
                f"[{_NAME}] This cache has format {state[0]}. Upgrade mlx_kernels to load it."
            )
        _, self.key_bits, self.value_bits, self.group_size, parts = state
        self.caches = CacheList.from_state(parts).caches

    @classmethod
    def merge(cls, others: Sequence[Self]) -> Self:
        """Make one cache for a batch from those of its items."""
        for other in others:
            others[0]._check_like(other)
        return others[0]._with(CacheList.merge(others))

    def extend(self, other: "RotatedKVCache") -> None:
        self._check_like(other)
        super().extend(other)

    def extract(self, index: int) -> Self:
        return self._with(super().extract(index))

    @property
    def _settings(self) -> tuple[int, int, int]:
        return self.key_bits, self.value_bits, self.group_size

    def _check_like(self, other: object) -> None:
        if not isinstance(other, RotatedKVCache) or other._settings != self._settings:
            raise ValueError(
                f"[{_NAME}] All caches of a batch must be rotated, with the same bits and groups."
            )

    def _with(self, parts: Any) -> Self:
        result = copy.copy(self)
        result.caches = parts.caches
        return result

    def _pack(self, keys: mx.array, values: mx.array) -> Any:
        """The pairs of words, of scales and of biases."""
        packed = []
        for rows, bits in ((keys, self.key_bits), (values, self.value_bits)):
            if (size := rows.shape[-1]) % self.group_size:
                fits = [group for group in sorted(MODES["affine"].group_sizes) if size % group == 0]
                advice = (
                    f"group_size={fits[-1]} would work"
                    if fits
                    else "No group size does, so use a plain cache"
                )
                raise ValueError(
                    f"[{_NAME}] group_size {self.group_size} does not divide heads of size "
                    f"{size}. {advice}."
                )
            packed.append(quantize(rows, self.group_size, bits, hadamard=_order(size)))
        return zip(*packed, strict=True)

    def _fetched(self, pairs: Sequence[tuple[mx.array, mx.array]]) -> tuple[_Rotated, _Rotated]:
        keys, values = zip(*pairs, strict=True)
        return _Rotated(keys, self.key_bits, self.group_size), _Rotated(
            values, self.value_bits, self.group_size
        )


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
            if type(cache) in _QUANTIZABLE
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


def _order(head_size: int) -> int:
    """Of the rotation: the largest power of two that divides the head."""
    return head_size & -head_size


def _attend(
    queries: mx.array,
    keys: Any,
    values: Any,
    cache: Any,
    scale: float,
    mask: Any,
    sinks: mx.array | None = None,
) -> Any:
    if type(keys) is not _Rotated:
        return _plain_attention(queries, keys, values, cache, scale, mask, sinks)
    result = quantized_scaled_dot_product_attention(
        hadamard_transform(queries, block_size=_order(queries.shape[-1])),
        keys.packed,
        values.packed,
        scale=scale,
        group_size=keys.group_size,
        bits=(keys.bits, values.bits),
        mask=mask,
        sinks=sinks,
    )
    # A Hadamard matrix of a power of two is its own inverse.
    return hadamard_transform(result, block_size=_order(result.shape[-1]))


_plain_attention = base.scaled_dot_product_attention
replace_everywhere("scaled_dot_product_attention", _plain_attention, _attend)
caches.RotatedKVCache = RotatedKVCache
