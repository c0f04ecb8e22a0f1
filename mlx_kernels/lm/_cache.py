"""One layer's rotated cache.

Attention weighs the last few tokens the most, so rounding their keys costs most of the quality. The
cache therefore keeps them as they came, as in Liu et al., "KIVI" (2024). New tokens wait there, and
are packed many at a time, so most steps of decoding pack nothing.
"""

import copy
from collections.abc import Sequence
from typing import Any, Self

import mlx.core as mx
from mlx_lm.models.base import create_causal_mask
from mlx_lm.models.cache import CacheList, KVCache, RotatingKVCache, create_attention_mask

from mlx_kernels._arguments import integer
from mlx_kernels._formats import MODES, settled_pair
from mlx_kernels._quantize import quantize
from mlx_kernels.lm._attention import Fetched, rotate, rotation_order

QUANTIZABLE = (KVCache, RotatingKVCache)

_NAME = "RotatedKVCache"
# These two belong to the saved form, which docs/formats.md describes.
_VERSION = 2
_RECENT = 32

# An array of shape (B, H, tokens, size) for the keys, and one for the values.
Pair = Sequence[mx.array]


class RotatedKVCache(CacheList):  # type: ignore[misc]
    """One layer's keys and values, rotated by a Hadamard matrix and then quantized.

    Queries are rotated in the same way, and results are rotated back, so no model needs editing.
    Attention reads the tokens of the current call, and the 32 to 63 before them, without rounding.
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
        >>> cache, keys = RotatedKVCache(bits=4), mx.ones((1, 2, 4096, 64), mx.bfloat16)
        >>> _ = cache.update_and_fetch(keys, keys)
        >>> cache.offset, round(cache.nbytes / (2 * keys.nbytes), 2)
        (4096, 0.29)
    """

    # The last _RECENT packed tokens, after zeros if there are fewer, and then those that wait to be
    # packed. It is empty until the first token comes.
    _recent: Pair = ()
    # What attention reads of the packed tokens, and how many more it takes from _recent.
    _older: tuple[list[Pair], int] | None = None
    # The tokens that the last update returned.
    _fetched_count: int | None = None
    # While a batch's prompts are padded on the right, the real tokens of each that are not packed.
    _unpadded: mx.array | None = None

    def __init__(
        self,
        bits: int | tuple[int, int] = 4,
        group_size: int = 64,
        *,
        window_size: int | None = None,
    ) -> None:
        self.key_bits, self.value_bits, self.group_size = settled_pair(_NAME, bits, group_size)
        # Trimming unpacks tokens with mx.dequantize, which cannot read one bit on CUDA.
        if 1 in (self.key_bits, self.value_bits):
            raise ValueError(f"[{_NAME}] bits must be 2 to 6 or 8, got {bits}.")
        if window_size is not None and integer(_NAME, "window_size", window_size) < 1:
            raise ValueError(f"[{_NAME}] window_size must be positive or None, got {window_size}.")
        # The words, the scales and the biases each have one of mlx-lm's caches.
        self.caches = [RotatingKVCache(window_size) if window_size else KVCache() for _ in range(3)]

    @classmethod
    def from_cache(cls, cache: Any, group_size: int = 64, bits: int | tuple[int, int] = 4) -> Self:
        """Convert one of mlx-lm's `KVCache` or `RotatingKVCache`, with all that it holds."""
        if type(cache) not in QUANTIZABLE:
            raise TypeError(
                f"[{_NAME}] cache must be a KVCache or a RotatingKVCache, got {type(cache)}."
            )
        result = cls(bits, group_size)
        result.caches = [copy.copy(cache) for _ in range(3)]
        if not cache.empty():
            result._check_heads(cache.keys, cache.values)
            packed = result._packed((cache.keys, cache.values))
            for part, pair in zip(result.caches, packed, strict=True):
                part.keys, part.values = pair
            result._recent = [_last_tokens(rows) for rows in _in_order(cache)]
        return result

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[Fetched, Fetched]:
        """Add keys and values of shape `(B, H, L, D)`, and return all of them for attention."""
        if not self._recent:
            self._check_heads(keys, values)
            self._recent = [_last_tokens(rows[:, :, :0]) for rows in (keys, values)]
        count = self._visible + keys.shape[2]
        pairs = zip(self._recent, (keys, values), strict=True)
        self._recent = [mx.concatenate([old, new], 2) for old, new in pairs]
        older, recent = self._older_and_recent()
        # A window that keeps its first tokens slides only as it is packed.
        if self._waiting >= _RECENT or self._first_tokens_kept:
            self._pack_waiting()
            if keys.shape[2] >= _RECENT or not older:
                # Otherwise the graph holds these tokens, unpacked, until attention reads the codes.
                kept = [rows for part in self.caches for rows in (part.keys, part.values)]
                recent = mx.depends(list(recent), [*kept, *self._recent])
        self._fetched_count = count
        return self._fetched(older, recent)

    def keys_and_values(self) -> tuple[Fetched, Fetched]:
        """The tokens that the last update returned, for layers that share this cache."""
        if self._waiting:
            return self._fetched(*self._older_and_recent())
        packed = [part.keys_and_values() for part in self.caches]
        return self._fetched(packed, [rows[:, :, :0] for rows in self._recent])

    def make_mask(
        self, count: int, return_array: bool = False, window_size: int | None = None
    ) -> Any:
        """For `count` new tokens. Keys are always in order, also in a sliding window."""
        past, window_size = self._visible, window_size or self._window_size
        if window_size and past + count <= window_size:
            window_size = None
        if type(offset := self.offset) is mx.array:
            return create_causal_mask(count, past, window_size, left_padding=past - offset)
        return create_attention_mask(count, past, return_array, window_size)

    @property
    def offset(self) -> Any:
        return self.caches[0].offset + self._waiting

    def size(self) -> int:
        size: int = self.caches[0].size() + self._waiting
        return min(size, self._window_size or size)

    def empty(self) -> bool:
        return not self._recent

    @property
    def nbytes(self) -> int:
        return int(super().nbytes) + sum(rows.nbytes for rows in self._recent)

    def is_trimmable(self) -> bool:
        return self._window_size is None or self.size() < self._window_size

    def trim(self, count: int) -> int:
        count = min(count, self.size())
        packed, self._fetched_count = count - self._waiting, None
        self._recent = [rows[:, :, : max(rows.shape[2] - count, 0)] for rows in self._recent]
        if packed > 0:
            super().trim(packed)
            self._older = None
            self._unpack_recent()
        return count

    @property
    def state(self) -> Any:
        return _VERSION, *self._settings, super().state, *self._recent

    @state.setter
    def state(self, state: Any) -> None:
        if state[0] not in range(1, _VERSION + 1):
            raise ValueError(
                f"[{_NAME}] This cache has format {state[0]}. Upgrade mlx_kernels to load it."
            )
        _, self.key_bits, self.value_bits, self.group_size, parts, *self._recent = state
        self.caches, self._older = CacheList.from_state(parts).caches, None
        if not self._recent and not super().empty():
            self._unpack_recent()

    @classmethod
    def merge(cls, others: Sequence[Self]) -> Self:
        """Make one cache for a batch from those of its items."""
        recent = others[0]._joined_recent(others)
        return others[0]._with(CacheList.merge(others), recent)

    def extend(self, other: Self) -> None:
        self._recent = self._joined_recent([self, other])
        super().extend(other)

    def extract(self, index: int) -> Self:
        self._pack_waiting()
        item = [mx.contiguous(rows[index : index + 1]) for rows in self._recent]
        return self._with(super().extract(index), item)

    def filter(self, indices: Any) -> None:
        self._pack_waiting()
        super().filter(indices)
        self._recent = [rows[indices] for rows in self._recent]

    def prepare(self, **padding: Any) -> None:
        self._pack_waiting()
        super().prepare(**padding)
        if any(padding.get("right_padding") or ()):
            self._unpadded = mx.array(padding["lengths"])

    def finalize(self) -> None:
        self._pack_waiting()
        super().finalize()
        self._unpadded = None

    @property
    def _settings(self) -> tuple[int, int, int]:
        return self.key_bits, self.value_bits, self.group_size

    @property
    def _window_size(self) -> int | None:
        return getattr(self.caches[0], "max_size", None)

    @property
    def _first_tokens_kept(self) -> int:
        """mlx-lm's `max_kv_size` never drops the first few."""
        return getattr(self.caches[0], "keep", 0)

    @property
    def _visible(self) -> int:
        """The tokens that the next one sees before it."""
        size = self.size()
        return size - (size == self._window_size)

    @property
    def _waiting(self) -> int:
        return self._recent[0].shape[2] - _RECENT if self._recent else 0

    def _check_heads(self, *pair: mx.array) -> None:
        for size in (rows.shape[-1] for rows in pair):
            if size % self.group_size:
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

    def _packed(self, pair: Pair) -> list[Pair]:
        """The pairs of words, of scales and of biases."""
        triples = (
            quantize(rows, self.group_size, bits, hadamard=rotation_order(rows.shape[-1]))
            for rows, bits in zip(pair, (self.key_bits, self.value_bits), strict=True)
        )
        return list(zip(*triples, strict=True))

    def _pack_waiting(self) -> None:
        self._older = self._fetched_count = None
        if not (count := self._waiting):
            return
        packed = self._packed([rows[:, :, _RECENT:] for rows in self._recent])
        for part, pair in zip(self.caches, packed, strict=True):
            part.update_and_fetch(*pair)
        if self._unpadded is None:
            self._recent = [_last_tokens(rows) for rows in self._recent]
            return
        # `finalize` moves each item's padding to its left, so its last real tokens are kept.
        places = (
            mx.clip(self._unpadded, 0, count).reshape(-1, 1, 1, 1) + mx.arange(_RECENT)[:, None]
        )
        self._recent = [mx.take_along_axis(rows, places, 2) for rows in self._recent]
        self._unpadded = self._unpadded - count

    def _unpack_recent(self) -> None:
        """Fills up `_recent` with rounded tokens, where the exact ones are gone."""
        triples = zip(*(map(_last_tokens, _in_order(part)) for part in self.caches), strict=True)
        widths = self.key_bits, self.value_bits
        rounded = [
            rotate(mx.dequantize(words, scales, biases, self.group_size, bits))
            for (words, scales, biases), bits in zip(triples, widths, strict=True)
        ]
        for rows, exact in zip(rounded, self._recent, strict=False):
            rows[:, :, _RECENT - exact.shape[2] :] = exact
        self._recent = rounded

    def _older_and_recent(self) -> tuple[list[Pair], Pair]:
        if self._older is None:
            packed = [] if super().empty() else list(map(_in_order, self.caches))
            count = packed[0][0].shape[2] if packed else 0
            dropped_any = count < self.caches[0].size()
            exact = min(_RECENT, count - self._first_tokens_kept * dropped_any)
            older: list[Pair] = [[rows[:, :, : count - exact] for rows in pair] for pair in packed]
            self._older = older if count > exact else [], exact
        older, exact = self._older
        if exact == _RECENT:
            return older, self._recent
        return older, [rows[:, :, _RECENT - exact :] for rows in self._recent]

    def _fetched(self, older: Sequence[Pair], recent: Pair) -> tuple[Fetched, Fetched]:
        packed = older[0][0].shape[2] if older else 0
        # While tokens wait, a sliding window moves on without dropping any.
        if self._fetched_count and (gone := packed + recent[0].shape[2] - self._fetched_count):
            older = [[rows[:, :, gone:] for rows in pair] for pair in older if gone < packed]
            recent = [rows[:, :, gone - packed :] for rows in recent] if gone > packed else recent
        return (
            Fetched([pair[0] for pair in older], recent[0], self.key_bits, self.group_size),
            Fetched([pair[1] for pair in older], recent[1], self.value_bits, self.group_size),
        )

    def _joined_recent(self, members: Sequence[Self]) -> Pair:
        """Packs what waits in each, and returns the recent tokens of their batch."""
        for member in members:
            if not isinstance(member, RotatedKVCache) or member._settings != self._settings:
                raise ValueError(
                    f"[{_NAME}] All caches of a batch must be rotated, with the same bits and "
                    "groups."
                )
            member._pack_waiting()
        model = next((member._recent for member in members if member._recent), ())
        pairs = (
            member._recent
            or [mx.zeros((mx.array(member.offset).size, *a.shape[1:]), a.dtype) for a in model]
            for member in members
        )
        return [mx.concatenate(list(rows)) for rows in zip(*pairs, strict=True)]

    def _with(self, parts: Any, recent: Pair) -> Self:
        result = copy.copy(self)
        result.caches, result._recent = parts.caches, recent
        return result


def _in_order(cache: Any) -> Any:
    """The tokens of one of mlx-lm's caches that the next one sees, oldest first."""
    if not hasattr(cache, "max_size"):
        return cache.keys_and_values()
    # A window that is already in order is sliced, since decoding would hold a copy of it.
    state = vars(cache)
    if state["_idx"] == cache.keys.shape[2] and not (state.get("keep") or state.get("rotated")):
        first = max(cache.keys.shape[2] + 1 - cache.max_size, 0)
        return cache.keys[:, :, first:], cache.values[:, :, first:]
    # Given anything but one token, a sliding window returns a copy of its tokens, in order.
    return copy.deepcopy(cache).update_and_fetch(cache.keys[:, :, :0], cache.values[:, :, :0])


def _last_tokens(rows: mx.array) -> mx.array:
    """A copy of _RECENT of them, so that it does not keep the others in memory."""
    missing = max(_RECENT - rows.shape[2], 0)
    zeros = mx.zeros((*rows.shape[:2], missing, rows.shape[3]), rows.dtype)
    return mx.concatenate([zeros, rows[:, :, -_RECENT:]], 2)
