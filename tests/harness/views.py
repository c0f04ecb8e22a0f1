"""Ways to lay an array out in memory. All but `broadcast` keep its values."""

from collections.abc import Callable

import mlx.core as mx


def _filler(a: mx.array) -> mx.array:
    return mx.full(a.shape, mx.nan if mx.issubdtype(a.dtype, mx.inexact) else 1, a.dtype)


def transposed(a: mx.array) -> mx.array:
    return mx.contiguous(a.T).T


def last_two_swapped(a: mx.array) -> mx.array:
    return mx.contiguous(a.swapaxes(-1, -2)).swapaxes(-1, -2) if a.ndim > 1 else a


def every_other(a: mx.array) -> mx.array:
    return mx.stack([a, _filler(a)], axis=-1)[..., 0]


def padded_rows(a: mx.array) -> mx.array:
    return mx.concatenate([a, _filler(a)], axis=-1)[..., : a.shape[-1]]


def reversed_axes(a: mx.array) -> mx.array:
    backwards = (slice(None, None, -1),) * a.ndim
    return mx.contiguous(a[backwards])[backwards]


def unaligned(a: mx.array) -> mx.array:
    return mx.concatenate([_filler(a).flatten()[:1], a.flatten()])[1:].reshape(a.shape)


def broadcast(a: mx.array) -> mx.array:
    return mx.broadcast_to(a[:1], a.shape)


VIEWS: list[Callable[[mx.array], mx.array]] = [
    transposed,
    last_two_swapped,
    every_other,
    padded_rows,
    reversed_axes,
    unaligned,
    broadcast,
]


def apply(view: Callable[[mx.array], mx.array], a: mx.array) -> mx.array:
    if a.ndim == 0 or a.size == 0:
        return a
    with mx.stream(mx.cpu):
        result = view(a)
        mx.eval(result)
    return result
