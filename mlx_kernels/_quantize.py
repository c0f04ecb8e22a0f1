"""Packing in MLX's affine format, after an optional rotation."""

import mlx.core as mx
from mlx.core import array

from mlx_kernels import _ext
from mlx_kernels._arguments import FLOATS, Stream, integer, typed
from mlx_kernels._formats import checked_format
from mlx_kernels._hadamard_orders import order_for
from mlx_kernels.hadamard import MAX_LENGTH, hadamard_transform

_OP = "quantize"


def quantize(
    w: mx.array,
    /,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
    *,
    hadamard: int | None = None,
    signs: mx.array | None = None,
    stream: Stream = None,
) -> list[mx.array]:
    """Pack the rows of an array into a few bits for each value, after an optional rotation.

    The result is in the format of `mx.quantize`, so `mx.dequantize` and the quantized products read
    it. A rotation spreads a large value over its neighbours, and so makes the rounding finer for
    the others. As in MLX, the results have no gradient. A NaN makes its whole group NaN.

    Args:
        w: An array of shape `(..., N, K)`, in float32, float16 or bfloat16.
        group_size: The values that share a scale and a bias: 32, 64 or 128, and 64 by default. It
            must divide `K`.
        bits: The bits of a value: 1 to 6 or 8, and 4 by default. On CUDA, `mx.dequantize` cannot
            read 1 bit.
        mode: Only `"affine"`.
        hadamard: If given, `hadamard_transform(w, block_size=hadamard, signs=signs)` is quantized
            in place of `w`. A power of two up to 1024 is rotated in the same kernel, with no
            rounding in between.
        signs: Factors of shape `(K,)`, usually 1 and -1, that apply before the rotation.
        stream: The stream or device to run on. By default it is the default device's default
            stream.

    Returns:
        The packed uint32 words, of shape `(..., N, K * bits / 32)`, and then the scales and the
        biases, of shape `(..., N, K / group_size)` and in the dtype of `w`.

    Example:
        >>> packed = mk.quantize(mx.ones((1, 64)), hadamard=64)
        >>> [round(value) for value in mx.dequantize(*packed)[0, :3].tolist()]
        [8, 0, 0]
    """
    form = checked_format(_OP, mode, bits, group_size)
    if mode != "affine":
        raise ValueError(
            f"[{_OP}] mode must be 'affine', got {mode!r}. For the other modes, pass the result of "
            "mk.hadamard_transform to mx.quantize."
        )
    if type(w) is not array or w.dtype not in FLOATS:
        typed(_OP, "w", w, FLOATS)
    if w.ndim < 2:
        raise ValueError(f"[{_OP}] w must have at least two axes, got shape {w.shape}.")
    if signs is not None and typed(_OP, "signs", signs, FLOATS).shape != w.shape[-1:]:
        raise ValueError(f"[{_OP}] signs must have shape {w.shape[-1:]}, got {signs.shape}.")
    order = 1 if hadamard is None else integer(_OP, "hadamard", hadamard)
    if order & (order - 1) or not 1 <= order <= _ext.largest_rotation:
        length = w.shape[-1]
        if not 1 <= order <= MAX_LENGTH or length % order or not order_for(order):
            raise ValueError(
                f"[{_OP}] hadamard must divide the last axis and be a length that "
                f"mk.hadamard_transform takes, such as {length & -length}, got {order}."
            )
        w = hadamard_transform(w, block_size=order, signs=signs, stream=stream)
        order, signs = 1, None
    return _ext.quantize(w, signs, form, order, stream)
