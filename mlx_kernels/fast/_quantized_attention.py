"""Attention over packed keys and values."""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx.core import array

from mlx_kernels._arguments import FLOATS, Stream, typed, wrong_kind
from mlx_kernels._formats import bit_pair, checked_format
from mlx_kernels.fast._attention import attend, promoted

_OP = "quantized_scaled_dot_product_attention"
_NAMES = ("q", "k's scales", "k's biases", "v's scales", "v's biases")


def quantized_scaled_dot_product_attention(
    q: mx.array,
    k: Sequence[mx.array],
    v: Sequence[mx.array],
    *,
    scale: float,
    group_size: int = 64,
    bits: int | tuple[int, int] = 8,
    window_size: int = -1,
    mask: mx.array | str | None = None,
    sinks: mx.array | None = None,
    force_fused: bool = False,
    block_mask: mx.array | None = None,
    block_size: int = 64,
    segment_ids: mx.array | tuple[mx.array, mx.array] | None = None,
    indices: mx.array | None = None,
    softcap: float | None = None,
    return_lse: bool = False,
    stream: Stream = None,
) -> Any:
    """Compute attention over quantized keys and values, without unpacking them in memory.

    This is `scaled_dot_product_attention` on `mx.dequantize(*k)` and `mx.dequantize(*v)`, and the
    arguments from `window_size` on have the same meaning. A gradient does unpack them.

    Args:
        q: The queries, of shape `(B, H, L, D)`.
        k: The words, scales and biases that `quantize` or `mx.quantize` makes of keys of shape
            `(B, K, S, D)`, in the affine mode.
        v: The same for values of shape `(B, K, S, E)`.
        scale: What the products are multiplied by, usually `D ** -0.5`.
        group_size: The values that share a scale: 32, 64 or 128.
        bits: The bits of a value, 1 to 6 or 8, or a pair for the keys and the values.
        window_size: How far a query sees, or -1 for no limit.
        mask: `"causal"`, or a bool or additive array that broadcasts to `(B, H, L, S)`.
        sinks: One further score for each head.
        force_fused: Has no effect.
        block_mask: One bool for each block of queries by keys.
        block_size: The side of a block of `block_mask`.
        segment_ids: The segments of the queries and the keys.
        indices: The keys that each query sees.
        softcap: The limit of a score's size.
        return_lse: Whether to return the logarithm of each softmax's sum too.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array of shape `(B, H, L, E)`, or a pair with `return_lse`. Its dtype is the one that
        `q`, the scales and the biases promote to.

    Example:
        >>> q, cache = mx.ones((1, 1, 1, 64)), mk.quantize(mx.full((1, 1, 5, 64), 3.0), bits=4)
        >>> y = mk.fast.quantized_scaled_dot_product_attention(q, cache, cache, scale=1, bits=4)
        >>> y[0, 0, 0, :2].tolist()
        [3.0, 3.0]
    """
    formats = [checked_format(_OP, "affine", width, group_size) for width in bit_pair(_OP, bits)]
    for name, triple in (("k", k), ("v", v)):
        if not isinstance(triple, tuple | list) or len(triple) != 3:
            raise wrong_kind(_OP, name, triple, "the three arrays that mk.quantize returns")
        typed(_OP, f"{name}'s words", triple[0], (mx.uint32,))
    floats: Sequence[mx.array] = (q, *k[1:], *v[1:])
    if not all(type(a) is array and a.dtype == q.dtype in FLOATS for a in floats):
        floats = promoted(_OP, _NAMES, floats, stream)
    options = window_size, mask, sinks, force_fused, block_mask, block_size, segment_ids, indices
    packing = (*floats[1:], *formats)
    return attend(_OP, floats[0], k[0], v[0], packing, scale, *options, softcap, return_lse, stream)
