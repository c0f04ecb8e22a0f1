"""Masked matrix products, whose time falls with what the masks keep."""

import functools

import mlx.core as mx
import numpy as np
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import (
    Stream,
    check_array,
    check_not_narrowed,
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
    """The dense product `a @ b`, which is `block_masked_mm` with no mask."""
    a, b = _operands("matmul", ("a", "b"), a, b, stream)
    return _ext.matmul(a, b, stream)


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
    """Compute `mask_out * ((mask_lhs * a) @ (mask_rhs * b))`, with one mask entry for each block.

    A mask is bool, or a number that scales its block. Blocks with False or 0 are skipped, and
    nothing inside them reaches the result. Masks broadcast over batch and block axes.

    Args:
        a: Of shape (..., M, K), or (K,).
        b: Of shape (..., K, N), or (K,).
        block_size: 16, 32, 64 or 128. Blocks at the edges may be smaller.
        mask_out: Of shape (..., ceil(M / block_size), ceil(N / block_size)).
        mask_lhs: Of shape (..., ceil(M / block_size), ceil(K / block_size)).
        mask_rhs: Of shape (..., ceil(K / block_size), ceil(N / block_size)).
        fill: What the blocks that `mask_out` skips hold, such as `-inf` for attention.
        stream: The stream or device to run on.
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
    """Compute `mask_out * ((mask_mat * mat) @ (mask_vec * vec))`, reading only what is kept.

    Masks work as in `block_masked_mm`. Up to eight vectors share one read of a matrix.

    Args:
        mat: Of shape (..., M, K), in either memory order.
        vec: Of shape (..., K).
        block_size: One size or (rows, columns), each a power of two from 1 to 128.
        mask_out: Of shape (..., ceil(M / rows)).
        mask_mat: Of shape (..., ceil(M / rows), ceil(K / columns)).
        mask_vec: Of shape (..., ceil(K / columns)).
        threshold: Entries with `abs(vec) <= threshold` count as zero, and the columns of a
            column-major `mat` that face them are not read. An array broadcasts with `vec`.
        stream: The stream or device to run on.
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
