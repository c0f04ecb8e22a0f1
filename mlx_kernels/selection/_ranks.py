"""The ops that divide each row at a rank."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import FLOATS, Stream, axis_from_end, flag, integer, real, typed
from mlx_kernels.selection._checks import check_real

# Past any axis's length, but within the extension's integers.
_FAR = 1 << 62


def topk(
    a: mx.array,
    /,
    k: int,
    axis: int | None = -1,
    *,
    return_indices: bool = False,
    stream: Stream = None,
) -> Any:
    """Find the `k` largest values along an axis, with the largest first.

    Of equal values, the one with the lower index comes first. The two zeros are equal, and NaN is
    larger than everything else.

    Args:
        a: The input, of any real dtype.
        k: How many values to take, from 1 to the axis's length.
        axis: The axis to choose along. With None, `a` is flattened first.
        return_indices: Whether to return the values' indices too.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the dtype and shape of `a`, except that the axis has length `k`. With
        `return_indices`, a pair of that and the uint32 indices along the axis.

    Example:
        >>> values, indices = mk.topk(mx.array([3, 9, 4, 9]), 3, return_indices=True)
        >>> values.tolist(), indices.tolist()
        ([9, 9, 4], [1, 3, 2])
    """
    wanted = 1 + flag("topk", "return_indices", return_indices)
    results = _along("topk", _ext.topk, a, "k", k, axis, stream, wanted)
    return tuple(results) if return_indices else results[0]


def partition(
    a: mx.array, /, kth: int, axis: int | None = -1, *, stream: Stream = None
) -> mx.array:
    """Rearrange an axis so that position `kth` holds the value that a sort would put there.

    The smaller values come first, then the equal ones, and then the larger ones. Each of these
    groups keeps its order. The two zeros are equal, and NaN is larger than everything else.

    Args:
        a: The input, of any real dtype.
        kth: The position. A negative one counts from the end.
        axis: The axis to rearrange. With None, `a` is flattened first.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the dtype and shape of `a`.

    Example:
        >>> mk.partition(mx.array([7, 2, 5, 1, 6]), 2).tolist()
        [2, 1, 5, 7, 6]
    """
    return _along("partition", _ext.partition, a, "kth", kth, axis, stream)[0]


def argpartition(
    a: mx.array, /, kth: int, axis: int | None = -1, *, stream: Stream = None
) -> mx.array:
    """Find the indices that put an axis into the order of `partition`.

    Args:
        a: The input, of any real dtype.
        kth: The position that gets the index that a stable sort would put there. A negative one
            counts from the end.
        axis: The axis to rearrange. With None, `a` is flattened first.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A uint32 array with the shape of `a`.

    Example:
        >>> mk.argpartition(mx.array([7, 2, 5, 1, 6]), -2)[-2:].tolist()
        [4, 0]
    """
    return _along("argpartition", _ext.argpartition, a, "kth", kth, axis, stream)[0]


def keep_top(
    logprobs: mx.array, /, *, k: int | None = None, p: float | None = None, stream: Stream = None
) -> mx.array:
    """Put `-inf` in place of the unlikely tokens of each row, for top-k and top-p sampling.

    With both `k` and `p`, a token must pass both tests, and each looks at the whole row.

    Args:
        logprobs: Log-probabilities or logits along the last axis, in a real floating dtype.
        k: Exactly this many tokens are kept, those that `topk` gives.
        p: A token is kept if the likelier ones together have less than this share of the row's
            probability. It is above 0 and at most 1. Tokens of equal value are kept or dropped
            together. A row that holds NaN or `inf` is kept whole.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the dtype and shape of `logprobs`.

    Example:
        >>> mk.keep_top(mx.array([1.0, 3.0, 0.0, 2.0]), p=0.8).tolist()
        [-inf, 3.0, -inf, 2.0]
    """
    op = "keep_top"
    if not typed(op, "logprobs", logprobs, (*FLOATS, mx.float64)).ndim:
        raise ValueError(f"[{op}] logprobs must have at least one axis.")
    if k is None and p is None:
        raise ValueError(f"[{op}] Pass k, p or both.")
    if p is not None and not 0 < (p := real(op, "p", p)) <= 1:
        raise ValueError(f"[{op}] p must be above 0 and at most 1, got {p}.")
    if p is not None and p < 1:
        logprobs = _ext.keep_mass(logprobs, None, 1, 0, p, stream)[0]
    return logprobs if k is None else _along(op, _ext.keep_count, logprobs, "k", k, -1, stream)[0]


def _along(
    op: str,
    select: Callable[..., list[mx.array]],
    a: mx.array,
    name: str,
    count: int,
    axis: int | None,
    stream: Stream,
    wanted: int = 1,
) -> list[mx.array]:
    check_real(op, "a", a)
    if type(count) is not int or abs(count) > _FAR:
        count = max(-_FAR, min(integer(op, name, count), _FAR))
    if axis is None:
        a, axis = mx.flatten(a, stream=stream), -1
    if (axis := axis_from_end(op, axis, a.ndim)) == -1:
        return select(a, None, 1, count, 0.0, stream)
    results = select(mx.moveaxis(a, axis, -1, stream=stream), None, 1, count, 0.0, stream)
    return [mx.moveaxis(result, -1, axis, stream=stream) for result in results[:wanted]]
