"""Attention that skips what its masks hide."""

import math
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import (
    FLOATS,
    LARGEST_FLOAT,
    Stream,
    check_array,
    finite,
    flag,
    integer,
    typed,
    wrong_kind,
)
from mlx_kernels.products import MM_BLOCKS, checked_block

_OP = "scaled_dot_product_attention"
# Wider ids could not be compared in 32 bits.
_IDS = (mx.int32, mx.uint32, mx.int16, mx.uint16, mx.int8, mx.uint8)


def scaled_dot_product_attention(
    q: mx.array,
    k: mx.array,
    v: mx.array,
    *,
    scale: float,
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
    """Compute `softmax(scale * q @ k.T + mask) @ v`, without storing the scores.

    A query sees a key only if every restriction allows it: `window_size`, `mask`, `block_mask`,
    `segment_ids` and `indices`. Blocks of keys that no query of a block sees are never read,
    whichever of them hides those. A query that sees no key gives zeros. The last query lines up
    with the last key, as it does when earlier keys come from a cache.

    `q`, `k` and `v` are promoted to one dtype, which must be float32, float16 or bfloat16. The
    sizes `D` and `E` of their heads are multiples of 8, up to 576.

    Args:
        q: The queries, of shape `(B, H, L, D)`.
        k: The keys, of shape `(B, K, S, D)`. `H` is a multiple of `K`, and each head of the keys
            serves that many neighbouring heads of the queries.
        v: The values, of shape `(B, K, S, E)`.
        scale: What the products are multiplied by, usually `D ** -0.5`.
        window_size: A query sees only keys that are fewer than this many positions away. With -1,
            there is no window.
        mask: `"causal"`, or an array that broadcasts to `(B, H, L, S)`. A bool array is true where
            a key is seen. A float array is added to the scores, and hides a key with `-inf` or with
            the least finite value of its dtype.
        sinks: One further score for each head, of shape `(H,)`. It takes a share of the softmax,
            and has no value.
        force_fused: Has no effect, since the kernel is always fused.
        block_mask: One bool for each block of queries by keys, which is true where they see each
            other. It broadcasts to `(B, H, ceil(L / block_size), ceil(S / block_size))`.
        block_size: The side of a block of `block_mask`: 16, 32, 64 or 128. The last two are faster.
        segment_ids: Integers of shape `(B, L)`, or a pair of shapes `(B, L)` and `(B, S)` for the
            queries and the keys. A query sees only the keys with its own id. Ids have at most 32
            bits, and work is skipped if they are in order.
        indices: Integers of shape `(B, L, N)` that list the keys that each query sees, in any
            order. One that is out of range, such as -1, is no key, and a key that is listed twice
            counts twice. The time depends on `N`, and not on `S`, except in a gradient.
        softcap: If given, each score `x` becomes `softcap * tanh(x / softcap)` before the mask is
            added.
        return_lse: Whether to return the logarithm of each softmax's sum too.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array of shape `(B, H, L, E)`. With `return_lse`, a pair of that and a float32 array of
        shape `(B, H, L)`, which is `-inf` for a query that sees nothing.

    Example:
        >>> q = k = mx.zeros((1, 1, 4, 8))
        >>> v = mx.broadcast_to(mx.arange(4.0)[:, None], (1, 1, 4, 8))
        >>> options = {"mask": "causal", "segment_ids": mx.array([[0, 0, 1, 1]])}
        >>> mk.fast.scaled_dot_product_attention(q, k, v, scale=1, **options)[0, 0, :, 0].tolist()
        [0.0, 0.5, 2.0, 2.5]
    """
    # The usual arguments skip their checks' function calls, which decoding would feel.
    if not (type(q) is type(k) is type(v) is array and q.dtype == k.dtype == v.dtype in FLOATS):
        q, k, v = promoted(_OP, "qkv", (q, k, v), stream)
    options = window_size, mask, sinks, force_fused, block_mask, block_size, segment_ids, indices
    return attend(_OP, q, k, v, None, scale, *options, softcap, return_lse, stream)


def attend(
    op: str,
    q: mx.array,
    k: mx.array,
    v: mx.array,
    packing: Any,
    scale: float,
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
    """Checks the options that the plain and the quantized form share."""
    if type(scale) is not float or not abs(scale) < LARGEST_FLOAT:
        scale = finite(op, "scale", scale)
    if type(force_fused) is not bool or type(return_lse) is not bool:
        flag(op, "force_fused", force_fused)
        flag(op, "return_lse", return_lse)
    if block_mask is not None or block_size != 64:
        block_size = checked_block(op, block_size, MM_BLOCKS)
    is_causal = isinstance(mask, str) and _is_causal(op, mask)
    query_ids, key_ids = (None, None) if segment_ids is None else _ids(op, segment_ids, stream)
    results = _ext.attention(
        q,
        k,
        v,
        None if is_causal or mask is None else typed(op, "mask", mask, (mx.bool_, *FLOATS)),
        None if block_mask is None else typed(op, "block_mask", block_mask, (mx.bool_,)),
        query_ids,
        key_ids,
        None if sinks is None else typed(op, "sinks", sinks, FLOATS),
        None if indices is None else _as_int32(op, "indices", indices, stream),
        scale,
        0.0 if softcap is None else _cap(op, softcap),
        0 if type(window_size) is int and window_size == -1 else _window(op, window_size),
        int(block_size),
        is_causal,
        return_lse,
        packing,
        stream,
    )
    return tuple(results) if return_lse else results[0]


def promoted(
    op: str, names: Sequence[str], arrays: Sequence[mx.array], stream: Stream
) -> list[mx.array]:
    for name, value in zip(names, arrays, strict=True):
        check_array(op, name, value)
    if (dtype := mx.result_type(*arrays)) not in FLOATS:
        given = ", ".join(f"{name} has {a.dtype}" for name, a in zip(names, arrays, strict=True))
        raise ValueError(
            f"[{op}] The dtypes must promote to float32, float16 or bfloat16: {given}."
        )
    return [value.astype(dtype, stream=stream) for value in arrays]


def _is_causal(op: str, mask: str) -> bool:
    if mask != "causal":
        raise ValueError(f"[{op}] mask must be 'causal', an array or None, got {mask!r}.")
    return True


def _ids(op: str, segment_ids: object, stream: Stream) -> list[mx.array]:
    pair = (segment_ids,) * 2 if isinstance(segment_ids, array) else segment_ids
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise wrong_kind(op, "segment_ids", segment_ids, "an mx.array or a pair of them")
    return [_as_int32(op, "segment_ids", ids, stream) for ids in pair]


def _as_int32(op: str, name: str, integers: object, stream: Stream) -> mx.array:
    return typed(op, name, integers, _IDS).astype(mx.int32, stream=stream)


def _cap(op: str, softcap: object) -> float:
    if not (cap := finite(op, "softcap", softcap)) > math.ldexp(1, -100):
        raise ValueError(f"[{op}] softcap must be positive, or None for no cap, got {cap}.")
    return cap


def _window(op: str, window_size: object) -> int:
    size = integer(op, "window_size", window_size)
    if size < 1 and size != -1:
        raise ValueError(f"[{op}] window_size must be positive, or -1 for no window, got {size}.")
    return min(max(size, 0), 1 << 30)
