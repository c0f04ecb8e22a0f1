"""Rotary position embedding."""

import functools

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import FLOATS, Stream, finite, flag, integer, typed

_INTEGERS = (mx.int32, mx.uint32, mx.int64, mx.uint64, mx.int16, mx.uint16, mx.int8, mx.uint8)


def rope(
    a: mx.array,
    dims: int,
    *,
    traditional: bool,
    base: float | None,
    scale: float,
    offset: int | mx.array,
    freqs: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Turn pairs of features by angles that grow with their position.

    Pair `i` at position `t` turns by `scale * (offset + t) / freqs[i]`. That angle is right to
    float32's rounding of the result, for all positions below 2^24. There is a gradient for `a`, but
    none for `freqs`.

    Args:
        a: A float32, float16 or bfloat16 array of shape `(B, ..., T, D)`, for `T` positions.
        dims: How many features turn. It is even and at most `D`. The others stay as they are.
        traditional: Whether a pair is two neighbours. Otherwise feature `i` pairs with feature
            `i + dims // 2`.
        base: Stands for `freqs[i] = base ** (2 * i / dims)`. Exactly one of `base` and `freqs` must
            be None.
        scale: What the positions are multiplied by.
        offset: The first position. An integer array has one value, or one for each item.
        freqs: What each pair's position is divided by, of shape `(dims // 2,)`.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the shape and dtype of `a`.

    Example:
        >>> a = mx.array([[[1.0, 0.0], [1.0, 0.0]]])
        >>> turned = mk.fast.rope(a, 2, traditional=True, base=1e4, scale=mx.pi / 2, offset=0)
        >>> abs(mx.round(turned, 3)).tolist()
        [[[1.0, 0.0], [0.0, 1.0]]]
    """
    # The usual arguments skip their checks' function calls, which decoding would feel.
    if type(a) is not array or a.dtype not in FLOATS:
        typed("rope", "a", a, FLOATS)
    if type(offset) is not int or not abs(offset) < 1 << 31:
        offset = _offset(offset)
    if freqs is not None:
        typed("rope", "freqs", freqs, FLOATS + _INTEGERS)
    try:
        options = _remembered_options(dims, traditional, base, scale, freqs is None)
    except TypeError:
        options = _options(dims, traditional, base, scale, freqs is None)
    return _ext.rope(a, *options, offset, freqs, stream)


def _offset(offset: object) -> int | mx.array:
    if isinstance(offset, array):
        return typed("rope", "offset", offset, _INTEGERS)
    if not abs(number := integer("rope", "offset", offset)) < 1 << 31:
        raise ValueError(f"[rope] offset must fit in 32 bits, got {number}.")
    return number


def _options(
    dims: object, traditional: object, base: object, scale: object, needs_base: bool
) -> tuple[int, bool, float | None, float]:
    if not 0 < (count := integer("rope", "dims", dims)) < 1 << 31 or count % 2:
        raise ValueError(
            f"[rope] dims must be even, positive and at most the features of a, got {count}."
        )
    if (base is None) == needs_base:
        raise ValueError("[rope] Exactly one of base and freqs must be None.")
    root = None if base is None else finite("rope", "base", base)
    if root is not None and root <= 0:
        raise ValueError(f"[rope] base must be positive, got {root}.")
    return count, flag("rope", "traditional", traditional), root, finite("rope", "scale", scale)


_remembered_options = functools.lru_cache(maxsize=256, typed=True)(_options)
