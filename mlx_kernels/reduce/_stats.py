"""Several reductions at once."""

from collections.abc import Sequence

import mlx.core as mx

from mlx_kernels._arguments import Stream, wrong_kind
from mlx_kernels.reduce._call import reduce
from mlx_kernels.reduce._kernel import NAMES, Axis


def stats(
    a: mx.array,
    names: Sequence[str],
    /,
    axis: Axis = None,
    keepdims: bool = False,
    *,
    ddof: float = 0,
    where: mx.array | None = None,
    dtype: mx.Dtype | None = None,
    stream: Stream = None,
) -> tuple[mx.array, ...]:
    """Compute several reductions from one read of `a`.

    Args:
        a: The input, of any dtype.
        names: The names of the reductions, such as `("mean", "var")`. Every reduction but the two
            softmaxes can be named.
        axis: The axis or axes to reduce. By default all are reduced.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        ddof: What `var` and `std` subtract from the number of values before they divide by it.
        where: A bool array that broadcasts to `a`. Only the values where it is true count.
        dtype: The dtype of every result that is neither a bool nor an index.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A tuple with one result for each name, in the order of `names`. Each is what the function of
        that name gives.

    Example:
        >>> x = mx.array([[1.0, -4.0], [3.0, 2.0]])
        >>> mean, peak = mk.stats(x, ("mean", "absmax"), axis=1)
        >>> mean.tolist(), peak.tolist()
        ([-1.5, 2.5], [4.0, 3.0])
    """
    if not isinstance(names, tuple | list):
        raise wrong_kind("stats", "names", names, "a tuple or list of names")
    unknown = [name for name in names if name not in NAMES]
    if unknown or not names:
        raise ValueError(f"[stats] names must be some of {NAMES}, got {unknown or names}.")
    distinct = tuple(name for name in NAMES if name in names)
    results = reduce("stats", distinct, a, axis, keepdims, where, dtype, stream, ddof)
    return tuple(results[distinct.index(name)] for name in names)
