"""The Hadamard transform."""

import functools
import math

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import (
    Stream,
    axis_from_end,
    check_array,
    check_not_narrowed,
    flag,
    integer,
    real,
)
from mlx_kernels._hadamard_orders import MAX_ORDER, matrix_of_order, order_for

MAX_LENGTH = 1 << 26
MAX_MATRIX_LENGTH = 1 << 16

_OP = "hadamard_transform"
_LENGTH_RULE = (
    f"It must be m * 2^k, where m is 1, 12, 20, 28 or the order of a Paley matrix up to {MAX_ORDER}"
)


def hadamard_transform(
    a: mx.array,
    scale: float | None = None,
    *,
    axis: int = -1,
    block_size: int | None = None,
    signs: mx.array | None = None,
    inverse: bool = False,
    stream: Stream = None,
) -> mx.array:
    """Multiply each vector along an axis by a Hadamard matrix.

    The result is `scale * H @ (signs * x)` for each vector `x`, where `H` is `hadamard_matrix(n)`.

    The length `n` must be `m * 2**k`, and at most `2**26`. Here `m` is 1, 12, 20, 28, or the order
    of a Paley matrix up to 1024. That covers the hidden and intermediate sizes of Llama, Qwen,
    Gemma, Mistral, Phi, DeepSeek-V3, gpt-oss and SmolLM2. For any other length, the error names a
    `block_size` that works.

    Args:
        a: The input, of any dtype.
        scale: The factor for the result. The default, `1 / sqrt(n)`, makes the transform
            orthogonal.
        axis: The axis to transform.
        block_size: If given, each run of this many elements is transformed by itself, and `n` is
            `block_size`.
        signs: A real vector that is as long as the axis. It may hold any values, and is
            differentiable.
        inverse: Whether to compute `signs * (scale * H.T @ x)` instead. With the default scale and
            signs of 1 and -1, that undoes the transform. `H` is not always symmetric.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        An array with the shape of `a` and its order in memory. Integers and bools give float32, and
        other dtypes are kept.

    Example:
        >>> y = mk.hadamard_transform(mx.array([1.0, 2.0, 3.0, 4.0]))
        >>> y.tolist()
        [5.0, -1.0, -2.0, 0.0]
        >>> mk.hadamard_transform(y, inverse=True).tolist()
        [1.0, 2.0, 3.0, 4.0]
    """
    # The usual arguments skip their checks' function calls, which a small transform would feel.
    if type(a) is not array:
        check_array(_OP, "a", a)
    shape = a.shape
    if not shape:
        row = hadamard_transform(
            mx.expand_dims(a, 0, stream=stream),
            scale,
            axis=axis,
            block_size=block_size,
            signs=signs,
            inverse=inverse,
            stream=stream,
        )
        return mx.squeeze(row, 0, stream=stream)
    if type(axis) is not int or axis != -1:
        axis = axis_from_end(_OP, axis, len(shape))
    blocked = block_size is not None
    if blocked:
        block_size = integer(_OP, "block_size", block_size)
    factor, length, default_scale = _transform_for(shape[axis], block_size)
    scale = default_scale if scale is None else real(_OP, "scale", scale)
    if signs is not None:
        _check_signs(signs, a, shape[axis])
    if type(inverse) is not bool:
        flag(_OP, "inverse", inverse)
    return _ext.hadamard_transform(a, signs, factor, axis, length, blocked, scale, inverse, stream)


def hadamard_matrix(n: int, *, stream: Stream = None) -> mx.array:
    """Make the matrix that `hadamard_transform` applies.

    The matrix for each size is the same in every version of this package.

    Args:
        n: A length that `hadamard_transform` takes, up to 65536.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        A float32 array of shape `(n, n)` that holds 1 and -1.

    Example:
        >>> mk.hadamard_matrix(2).tolist()
        [[1.0, 1.0], [1.0, -1.0]]
    """
    n = integer("hadamard_matrix", "n", n)
    order = order_for(n) if 1 <= n <= MAX_MATRIX_LENGTH else None
    if order is None:
        raise ValueError(
            f"[hadamard_matrix] There is no matrix for n = {n}. "
            f"{_LENGTH_RULE}, and at most {MAX_MATRIX_LENGTH}."
        )
    # Two halves, so that nothing but the result is large.
    low = min(n // order, 256)
    halves = (
        hadamard_transform(mx.eye(size, stream=stream), 1.0, axis=0, stream=stream)
        for size in (n // low, low)
    )
    return mx.kron(*halves, stream=stream)


@functools.lru_cache(maxsize=1024)
def _transform_for(extent: int, block_size: int | None) -> tuple[_ext.HadamardFactor, int, float]:
    """H_m, the length of one transform, and its default scale."""
    length = extent if block_size is None else block_size
    if length == 0 and block_size is None:
        length = 1
    order = order_for(length) if 1 <= length <= MAX_LENGTH else None
    if order is not None and extent % length == 0:
        return _factor(order), length, 1 / math.sqrt(length)

    name = "length" if block_size is None else "block_size"
    if order is not None:
        problem = f"block_size {length} does not divide the axis of length {extent}"
    else:
        problem = f"There is no transform of {name} {length}. {_LENGTH_RULE}, and at most 2^26"
    raise ValueError(f"[{_OP}] {problem}. block_size={_largest_block(extent)} would work.")


@functools.lru_cache(maxsize=64)
def _factor(order: int) -> _ext.HadamardFactor:
    return _ext.HadamardFactor(matrix_of_order(order))


def _largest_block(extent: int) -> int:
    sizes = (odd << k for odd in range(1, MAX_ORDER // 4, 2) for k in range(27))
    return max(n for n in sizes if n <= MAX_LENGTH and extent % n == 0 and order_for(n))


def _check_signs(signs: mx.array, a: mx.array, extent: int) -> None:
    check_array(_OP, "signs", signs)
    if signs.shape != (extent,):
        raise ValueError(
            f"[{_OP}] signs has shape {signs.shape}, but the axis needs shape ({extent},)."
        )
    check_not_narrowed(_OP, "signs", signs, a)
