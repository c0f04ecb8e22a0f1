"""Products of unquantized matrices: dense, gathered, or with masks that save time."""

import functools

import mlx.core as mx
import numpy as np
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import (
    Stream,
    check_array,
    check_not_narrowed,
    flag,
    integer,
    real,
    wrong_kind,
)

Mask = mx.array | bool | float | None

MM_BLOCKS = (16, 32, 64, 128)
_GEMV_BLOCKS = (1, 2, 4, 8, 16, 32, 64, 128)
_FLOATS = (mx.float32, mx.bfloat16, mx.float16, mx.float64)
_NO_THRESHOLD = -1.0


def matmul(a: mx.array, b: mx.array, /, *, stream: Stream = None) -> mx.array:
    """Multiply two dense matrices.

    This is `block_masked_mm` with no mask. The operands are promoted to one dtype, which must be
    float32, float16, bfloat16 or float64. On a GPU, `mx.matmul` is usually faster.

    Args:
        a: An array of shape `(..., M, K)`, or a vector of shape `(K,)`.
        b: An array of shape `(..., K, N)`, or a vector of shape `(K,)`.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The product, of shape `(..., M, N)`, in the operands' dtype. The leading axes broadcast, and
        a vector's missing axis is dropped.

    Example:
        >>> mk.matmul(mx.ones((2, 3)), mx.array([1.0, 2.0, 3.0])).tolist()
        [6.0, 6.0]
    """
    a, b = _operands("matmul", ("a", "b"), a, b, stream)
    return _ext.matmul(a, b, stream)


def gather_mm(
    a: mx.array,
    b: mx.array,
    /,
    lhs_indices: mx.array | None = None,
    rhs_indices: mx.array | None = None,
    *,
    sorted_indices: bool = False,
    stream: Stream = None,
) -> mx.array:
    """Multiply matrices that indices choose, as the experts of a model do.

    The result is `a[lhs_indices] @ b[rhs_indices]`, but nothing is copied. An index counts over all
    of its operand's batch axes. One that is out of range, such as -1, gives a product of zeros. An
    operand without indices keeps its own batch axes. The operands are promoted to one dtype, which
    must be float32, float16, bfloat16 or float64.

    Args:
        a: An array of shape `(..., M, K)`, or a vector of shape `(K,)`.
        b: An array of shape `(..., K, N)`, or a vector of shape `(K,)`.
        lhs_indices: Integers that choose matrices of `a`.
        rhs_indices: Integers that choose matrices of `b`.
        sorted_indices: Whether `rhs_indices` is sorted. If M is 1, the rows that share a matrix of
            `b` are then multiplied together, which is much faster. The result is right either way.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The products, of shape `(..., M, N)`, in the operands' dtype. The leading axes are those of
        the two index arrays, which broadcast.

    Example:
        >>> experts = mx.stack([mx.eye(2), 10 * mx.eye(2)])
        >>> mk.gather_mm(mx.array([1.0, 2.0]), experts, rhs_indices=mx.array([1, 0, -1])).tolist()
        [[10.0, 20.0], [1.0, 2.0], [0.0, 0.0]]
    """
    a, b = _operands("gather_mm", ("a", "b"), a, b, stream)
    check_indices("gather_mm", lhs_indices, rhs_indices, sorted_indices)
    return _ext.gather_mm(a, b, lhs_indices, rhs_indices, sorted_indices, stream)


def block_masked_mm(
    a: mx.array,
    b: mx.array,
    /,
    block_size: int = 64,
    mask_out: Mask = None,
    mask_lhs: Mask = None,
    mask_rhs: Mask = None,
    *,
    fill: float = 0.0,
    stream: Stream = None,
) -> mx.array:
    """Multiply two matrices, and skip the blocks that masks drop.

    The result is `mask_out * ((mask_lhs * a) @ (mask_rhs * b))`, where each entry of a mask stands
    for one square block. The operands are promoted to one dtype, which must be float32, float16,
    bfloat16 or float64.

    A mask holds bools, or numbers that scale their blocks. A block whose entry is false or 0 is
    skipped, and nothing inside it reaches the result, not even NaN. A mask broadcasts along its
    batch axes and its two block axes, so it may also be a scalar.

    Args:
        a: An array of shape `(..., M, K)`, or a vector of shape `(K,)`.
        b: An array of shape `(..., K, N)`, or a vector of shape `(K,)`.
        block_size: The side of a block: 16, 32, 64 or 128. Blocks at a matrix's edges may be
            smaller.
        mask_out: A mask of shape `(..., ceil(M / block_size), ceil(N / block_size))`.
        mask_lhs: A mask of shape `(..., ceil(M / block_size), ceil(K / block_size))`.
        mask_rhs: A mask of shape `(..., ceil(K / block_size), ceil(N / block_size))`.
        fill: The value of the blocks that `mask_out` skips, such as `-inf` before a softmax.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The product, of shape `(..., M, N)`, in the operands' dtype. The leading axes broadcast, and
        a vector's missing axis is dropped.

    Example:
        >>> a, b = mx.ones((1, 32)), mx.ones((32, 32))
        >>> kept = mx.array([[True, True], [False, True]])
        >>> y = mk.block_masked_mm(a, b, 16, mask_rhs=kept)
        >>> y[0, 0].item(), y[0, 16].item()
        (16.0, 32.0)
    """
    op = "block_masked_mm"
    a, b = _operands(op, ("a", "b"), a, b, stream)
    block_size = checked_block(op, block_size, MM_BLOCKS)
    return _ext.block_masked_mm(
        a,
        b,
        block_size,
        None if mask_out is None else _factor(op, "mask_out", mask_out, a),
        None if mask_lhs is None else _factor(op, "mask_lhs", mask_lhs, a),
        None if mask_rhs is None else _factor(op, "mask_rhs", mask_rhs, a),
        fill if type(fill) is float else real(op, "fill", fill),
        stream,
    )


def masked_gemv(
    mat: mx.array,
    vec: mx.array,
    /,
    block_size: int | tuple[int, int] = 64,
    mask_out: Mask = None,
    mask_mat: Mask = None,
    mask_vec: Mask = None,
    *,
    threshold: float | mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Multiply a matrix by vectors, and read only the parts of it that masks keep.

    The result is `mask_out * ((mask_mat * mat) @ (mask_vec * vec))`. Masks work as in
    `block_masked_mm`. Up to eight vectors share one read of a matrix. The operands are promoted to
    one dtype, which must be float32, float16, bfloat16 or float64.

    Args:
        mat: An array of shape `(..., M, K)`, which may be row-major or column-major.
        vec: An array of shape `(..., K)`.
        block_size: The side of a block, or a pair `(rows, columns)`. Each is a power of two from 1
            to 128.
        mask_out: A mask of shape `(..., ceil(M / rows))`.
        mask_mat: A mask of shape `(..., ceil(M / rows), ceil(K / columns))`.
        mask_vec: A mask of shape `(..., ceil(K / columns))`.
        threshold: Entries with `abs(vec) <= threshold` count as zero. It is a number that is at
            least 0, or an array that broadcasts with `vec`. It saves time only if `mat` is
            column-major, as `mx.contiguous(w.T).T` is, because a skipped column is then a run of
            memory.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The product, of shape `(..., M)`, in the operands' dtype. It is 0 where `mask_out` skips.

    Example:
        >>> mk.masked_gemv(mx.ones((2, 3)), mx.array([4.0, 0.25, -1.0]), threshold=0.5).tolist()
        [3.0, 3.0]
    """
    op = "masked_gemv"
    mat, vec = _operands(op, ("mat", "vec"), mat, vec, stream)
    if isinstance(block_size, tuple | list):
        if len(block_size) != 2:
            raise ValueError(
                f"[{op}] block_size must be an int or (rows, columns), got {block_size}."
            )
        rows, columns = (checked_block(op, side, _GEMV_BLOCKS) for side in block_size)
    else:
        rows = columns = checked_block(op, block_size, _GEMV_BLOCKS)
    thresholds, limit = None, _NO_THRESHOLD
    if isinstance(threshold, mx.array):
        thresholds = _factor(op, "threshold", threshold, mat)
    elif threshold is not None:
        limit = _limit(real(op, "threshold", threshold), mat.dtype == mx.float64)
    return _ext.masked_gemv(
        mat,
        vec,
        rows,
        columns,
        None if mask_out is None else _factor(op, "mask_out", mask_out, mat),
        None if mask_mat is None else _factor(op, "mask_mat", mask_mat, mat),
        None if mask_vec is None else _factor(op, "mask_vec", mask_vec, mat),
        thresholds,
        limit,
        stream,
    )


def _operands(
    op: str, names: tuple[str, str], a: mx.array, b: mx.array, stream: Stream
) -> tuple[mx.array, mx.array]:
    """Both in the dtype of the result."""
    if type(a) is not array or type(b) is not array:
        check_array(op, names[0], a)
        check_array(op, names[1], b)
    if not (a.ndim and b.ndim):
        raise ValueError(f"[{op}] {names[bool(a.ndim)]} is a scalar, but needs at least one axis.")
    dtype = a.dtype
    if dtype == b.dtype and dtype in _FLOATS:
        return a, b
    dtype = mx.result_type(a, b)
    if dtype not in _FLOATS:
        raise ValueError(
            f"[{op}] The operands have dtypes {a.dtype} and {b.dtype}, but must promote to "
            "float32, float16, bfloat16 or float64."
        )
    return a.astype(dtype, stream=stream), b.astype(dtype, stream=stream)


def check_indices(op: str, lhs: mx.array | None, rhs: mx.array | None, is_sorted: bool) -> None:
    flag(op, "sorted_indices", is_sorted)
    for name, indices in (("lhs_indices", lhs), ("rhs_indices", rhs)):
        if indices is not None:
            check_array(op, name, indices)
            if not mx.issubdtype(indices.dtype, mx.integer):
                raise ValueError(f"[{op}] {name} must have an integer dtype, got {indices.dtype}.")


def checked_block(op: str, size: object, allowed: tuple[int, ...]) -> int:
    size = size if type(size) is int else integer(op, "block_size", size)
    if size not in allowed:
        raise ValueError(f"[{op}] block_size must be one of {allowed}, got {size}.")
    return size


def _factor(op: str, name: str, value: Mask, operand: mx.array) -> mx.array:
    """A mask or threshold as a real array. It never changes the result's dtype."""
    if isinstance(value, array):
        check_not_narrowed(op, name, value, operand)
        return value
    if isinstance(value, bool):
        return mx.array(value)
    if isinstance(value, int | float):
        return mx.array(float(value), mx.float64 if operand.dtype == mx.float64 else mx.float32)
    raise wrong_kind(op, name, value, "an mx.array or a number")


@functools.lru_cache(maxsize=1024)
def _limit(threshold: float, exact: bool) -> float:
    """Rounded down, so that comparing in float32 decides as comparing in float64 would."""
    if not threshold >= 0:
        raise ValueError(f"[masked_gemv] threshold must be at least 0, got {threshold}.")
    with np.errstate(over="ignore"):
        rounded = np.float32(threshold)
    if float(rounded) > threshold:
        rounded = np.nextafter(rounded, np.float32(0))
    return threshold if exact else float(rounded)
