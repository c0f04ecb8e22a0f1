"""Attention over a rotated cache: its older tokens are packed, and its recent ones are exact."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import mlx.core as mx

from mlx_kernels._arguments import LARGEST_FLOAT
from mlx_kernels.fast import quantized_scaled_dot_product_attention, scaled_dot_product_attention
from mlx_kernels.hadamard import hadamard_transform


@dataclasses.dataclass(frozen=True, slots=True)
class Fetched:
    """Keys or values. It is no tuple, so code that knows of no rotation cannot read it."""

    # Rotated words, scales and biases, or none.
    older: Sequence[mx.array]
    # It has the tokens of all the queries, unless it is empty.
    recent: mx.array
    bits: int
    group_size: int

    @property
    def shape(self) -> tuple[int, ...]:
        *heads, tokens, size = self.recent.shape
        return *heads, tokens + (self.older[0].shape[2] if self.older else 0), size


def rotation_order(head_size: int) -> int:
    """The largest power of two that divides the head."""
    return head_size & -head_size


def rotate(heads: mx.array) -> mx.array:
    """A Hadamard matrix of a power of two is its own inverse, so this also rotates back."""
    return hadamard_transform(heads, block_size=rotation_order(heads.shape[-1]))


def attend(
    queries: mx.array,
    keys: Fetched,
    values: Fetched,
    scale: float,
    mask: Any,
    sinks: mx.array | None,
) -> Any:
    def over_recent(**options: Any) -> Any:
        return scaled_dot_product_attention(
            queries, keys.recent, values.recent, scale=scale, **options
        )

    def over_older(**options: Any) -> Any:
        return quantized_scaled_dot_product_attention(
            rotate(queries),
            keys.older,
            values.older,
            scale=scale,
            group_size=keys.group_size,
            bits=(keys.bits, values.bits),
            **options,
        )

    if not keys.older:
        return over_recent(mask=mask, sinks=sinks)
    if not (count := keys.recent.shape[2]):
        return rotate(over_older(mask=mask, sinks=sinks))
    # A causal mask hides no older token.
    masks = (mask[..., :-count], mask[..., -count:]) if type(mask) is mx.array else (None, mask)
    older, older_lse = over_older(mask=masks[0], return_lse=True)
    recent, recent_lse = over_recent(mask=masks[1], sinks=sinks, return_lse=True)
    return _blend(recent, rotate(older), _share(older_lse, recent_lse)[..., None])


@functools.partial(mx.compile, shapeless=True)
def _share(lse: mx.array, other_lse: mx.array) -> mx.array:
    """Of a softmax's sum. A query in a batch's padding sees no key in either part."""
    return mx.sigmoid(lse - mx.maximum(other_lse, -LARGEST_FLOAT))


@functools.partial(mx.compile, shapeless=True)
def _blend(a: mx.array, b: mx.array, share_of_b: mx.array) -> mx.array:
    return (a * (1 - share_of_b) + b * share_of_b).astype(a.dtype)
