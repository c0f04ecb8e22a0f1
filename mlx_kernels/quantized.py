"""Products with the packed weights that mx.quantize makes."""

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import Stream, check_array, flag
from mlx_kernels._formats import checked_format
from mlx_kernels.products import check_indices, checked_block

_BLOCKS = (32, 64, 128)


def quantized_matmul(
    x: mx.array,
    w: mx.array,
    /,
    scales: mx.array,
    biases: mx.array | None = None,
    transpose: bool = True,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
    *,
    block_size: int = 64,
    mask_w: mx.array | None = None,
    stream: Stream = None,
) -> mx.array:
    """Multiply by a quantized matrix, without unpacking it in memory.

    With `W = mx.dequantize(w, scales, biases, ...)`, the result is `x @ W.T`, or `x @ W` if
    `transpose` is false. Products are summed in float32, and `x` is never quantized. There are
    gradients for `x`, and for affine scales and biases.

    Args:
        x: An array of shape `(..., M, K)`, or a vector of shape `(K,)`.
        w: The packed weight from `mx.quantize`, with any batch axes. `W` has shape `(..., N, K)`,
            or `(..., K, N)` if `transpose` is false.
        scales: The scales from `mx.quantize`.
        biases: The biases from `mx.quantize`, which only the affine mode has.
        transpose: Whether to multiply by the transpose of `W`, as a linear layer does.
        group_size: The values that share a scale. In the affine mode it is 32, 64 or 128, and 64 by
            default. Each other mode has only one.
        bits: The bits of a value. In the affine mode they are 1 to 6 or 8, and 4 by default.
        mode: `"affine"`, `"mxfp4"`, `"mxfp8"` or `"nvfp4"`.
        block_size: The side of a block of `mask_w`: 32, 64 or 128.
        mask_w: One bool for each block of `W`. A block whose entry is false counts as zeros, and is
            skipped. The mask broadcasts along its batch axes and its two block axes.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The product, of shape `(..., M, N)`. The leading axes broadcast. Its dtype is that of `x`,
        promoted in the affine mode with that of the scales and biases.

    Example:
        >>> packed = mx.quantize(mx.ones((3, 64)), bits=4)
        >>> mk.quantized_matmul(mx.ones(64), *packed, bits=4).tolist()
        [64.0, 64.0, 64.0]
    """
    op = "quantized_matmul"
    form = checked_format(op, mode, bits, group_size)
    if mask_w is not None or block_size != 64:
        block_size = checked_block(op, block_size, _BLOCKS)
    if mask_w is not None:
        check_array(op, "mask_w", mask_w)
    try:
        return _ext.quantized_matmul(
            x, w, scales, biases, form, transpose, int(block_size), mask_w, stream
        )
    except TypeError:
        _check_kinds(op, x, w, scales, biases, transpose)
        raise


def gather_qmm(
    x: mx.array,
    w: mx.array,
    /,
    scales: mx.array,
    biases: mx.array | None = None,
    lhs_indices: mx.array | None = None,
    rhs_indices: mx.array | None = None,
    transpose: bool = True,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
    global_scale: mx.array | None = None,
    *,
    sorted_indices: bool = False,
    stream: Stream = None,
) -> mx.array:
    """Multiply by the quantized matrices that indices choose, as the experts of a model do.

    This is `gather_mm` with the packed weights of `quantized_matmul`. An index counts over all of
    its operand's batch axes. One that is out of range, such as -1, gives a product of zeros.

    Args:
        x: An array of shape `(..., M, K)`, or a vector of shape `(K,)`.
        w: The packed weights from `mx.quantize`, with one matrix for each expert.
        scales: The scales from `mx.quantize`.
        biases: The biases from `mx.quantize`, which only the affine mode has.
        lhs_indices: Integers that choose matrices of `x`.
        rhs_indices: Integers that choose matrices of `w`.
        transpose: Whether to multiply by each matrix's transpose, as a linear layer does.
        group_size: The values that share a scale, as in `quantized_matmul`.
        bits: The bits of a value, as in `quantized_matmul`.
        mode: `"affine"`, `"mxfp4"`, `"mxfp8"` or `"nvfp4"`.
        global_scale: For nvfp4, the float32 `global_scale` that each matrix was quantized with. It
            has the batch shape of `w`, or is one number for all.
        sorted_indices: Whether `rhs_indices` is sorted. If M is 1, the rows that share an expert
            are then multiplied together, which is much faster. The result is right either way.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The products, of shape `(..., M, N)`, in the dtype that `quantized_matmul` gives. The
        leading axes are those of the two index arrays, which broadcast.

    Example:
        >>> experts = mx.quantize(mx.stack([mx.ones((1, 64)), 2 * mx.ones((1, 64))]))
        >>> mk.gather_qmm(mx.ones(64), *experts, rhs_indices=mx.array([1, 0, -1])).tolist()
        [[128.0], [64.0], [0.0]]
    """
    op = "gather_qmm"
    form = checked_format(op, mode, bits, group_size)
    check_indices(op, lhs_indices, rhs_indices, sorted_indices)
    if global_scale is not None:
        check_array(op, "global_scale", global_scale)
    try:
        return _ext.gather_qmm(
            x,
            w,
            scales,
            biases,
            global_scale,
            form,
            transpose,
            lhs_indices,
            rhs_indices,
            sorted_indices,
            stream,
        )
    except TypeError:
        _check_kinds(op, x, w, scales, biases, transpose)
        raise


def _check_kinds(
    op: str, x: object, w: object, scales: object, biases: object, transpose: object
) -> None:
    """Explains a refusal. A model makes hundreds of these calls for each token, so no sooner."""
    for name, value in (("x", x), ("w", w), ("scales", scales), ("biases", biases)):
        if value is not None or name != "biases":
            check_array(op, name, value)
    flag(op, "transpose", transpose)
