"""What each op must compute, in NumPy and float64. The self-check and the tests compare to it."""

import math
import warnings
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from mlx_kernels._formats import settled
from mlx_kernels._hadamard_orders import matrix_of_order, order_for

Array = NDArray[Any]

# Relative L2 error. Rounding once to half precision gives about half of its entry.
TOLERANCE = {
    mx.float64: 1e-14,
    mx.float32: 1e-6,
    mx.complex64: 1e-6,
    mx.float16: 2**-11,
    mx.bfloat16: 2**-8,
}


def to_numpy(a: mx.array) -> Array:
    """The exact values, as float64 or complex128."""
    if a.dtype == mx.bfloat16:
        a = a.astype(mx.float32)
    mx.eval(a)
    return np.array(a).astype(np.complex128 if a.dtype == mx.complex64 else np.float64)


def relative_error(got: Array, expected: Array) -> float:
    """NaN, which passes no comparison, unless infinities and NaN stand in the same places."""
    special = ~np.isfinite(expected)
    if not np.array_equal(got[special], expected[special], equal_nan=True):
        return float("nan")
    got, expected = got[~special], expected[~special]
    size = np.linalg.norm(expected.ravel())
    return float(np.linalg.norm((got - expected).ravel()) / (size or 1.0))


def hadamard_transform(
    a: Array,
    scale: float | None = None,
    *,
    axis: int = -1,
    block_size: int | None = None,
    signs: Array | None = None,
    inverse: bool = False,
) -> Array:
    if a.size == 0:
        return a
    x = np.moveaxis(a, axis, -1)
    shape = x.shape
    n = block_size or shape[-1]
    order = order_for(n)
    assert order is not None
    if signs is not None and not inverse:
        x = x * signs
    factor = matrix_of_order(order).astype(np.float64)
    x = (factor.T if inverse else factor) @ x.reshape(-1, order, n // order)
    for bit in range((n // order).bit_length() - 1):
        low, high = x.reshape(-1, 2, 1 << bit).swapaxes(0, 1)
        x = np.stack([low + high, low - high], axis=1)
    x = x.reshape(shape) * (n**-0.5 if scale is None else scale)
    if signs is not None and inverse:
        x = x * signs
    return np.moveaxis(x, -1, axis)


def block_masked_mm(
    a: Array,
    b: Array,
    block_size: int = 64,
    mask_out: Array | None = None,
    mask_lhs: Array | None = None,
    mask_rhs: Array | None = None,
    *,
    fill: float = 0.0,
) -> Array:
    blocks = (block_size, block_size)
    left = _masked(np.atleast_2d(a), mask_lhs, blocks)
    right = _masked(b[:, None] if b.ndim == 1 else b, mask_rhs, blocks)
    result = _masked(left @ right, mask_out, blocks, fill)
    return result.squeeze(tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1))


def masked_gemv(
    mat: Array,
    vec: Array,
    block_size: int | tuple[int, int] = 64,
    mask_out: Array | None = None,
    mask_mat: Array | None = None,
    mask_vec: Array | None = None,
    *,
    threshold: float | Array | None = None,
) -> Array:
    rows, columns = np.broadcast_to(block_size, 2)
    if threshold is not None:
        vec = np.where(abs(vec) <= threshold, 0, vec)

    def as_column(x: Array, mask: Array | None, block: int) -> Array:
        return _masked(x, None if mask is None else np.asarray(mask)[..., None], (block, 1))

    product = _masked(np.atleast_2d(mat), mask_mat, (rows, columns)) @ as_column(
        vec[..., None], mask_vec, columns
    )
    return as_column(product, mask_out, rows).squeeze((-2, -1) if mat.ndim == 1 else -1)


def gather_mm(
    a: Array,
    b: Array,
    lhs_indices: Array | None = None,
    rhs_indices: Array | None = None,
    *,
    sorted_indices: bool = False,
) -> Array:
    def chosen(x: Array, indices: Array | None) -> Array:
        if indices is None:
            return x
        stack = x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])
        padded = np.concatenate([stack, np.zeros((1, *x.shape[-2:]))])
        return np.asarray(
            padded[np.where((indices >= 0) & (indices < len(stack)), indices, -1).astype(int)]
        )

    result = chosen(np.atleast_2d(a), lhs_indices) @ chosen(
        b[:, None] if b.ndim == 1 else b, rhs_indices
    )
    added = tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1)
    return np.asarray(result).squeeze(added)


def quantization_steps(w: Array, group_size: int, bits: int) -> Array:
    """For each value, its group's range over the number of steps between codes."""
    groups = w.reshape(*w.shape[:-1], w.shape[-1] // group_size, group_size)
    steps: Array = np.ptp(groups, axis=-1) / ((1 << bits) - 1)
    return steps.repeat(group_size, -1)


def dequantize(
    w: Array,
    scales: Array,
    biases: Array | None = None,
    group_size: int | None = None,
    bits: int | None = None,
    mode: str = "affine",
) -> Array:
    bits, group_size = settled("dequantize", mode, bits, group_size)
    stream = np.unpackbits(np.ascontiguousarray(w, "<u4").view(np.uint8), -1, bitorder="little")
    digits = stream.reshape(*scales.shape, group_size, bits)
    codes = np.packbits(digits, -1, bitorder="little")[..., 0].astype(int)
    if biases is not None:
        values = codes * scales[..., None] + biases[..., None]
    elif mode == "nvfp4":
        values = _small_float(codes, 4) * _small_float(scales.astype(int), 8)[..., None]
    else:
        values = (
            _small_float(codes, bits)
            * np.where(scales == 255, np.nan, 2.0 ** (scales - 127))[..., None]
        )
    return np.reshape(values, (*scales.shape[:-1], scales.shape[-1] * group_size))


def _small_float(codes: Array, bits: int) -> Array:
    """E2M1 or E4M3."""
    steps, bias = (2, 1) if bits == 4 else (8, 7)
    negative, size = np.divmod(codes, 1 << (bits - 1))
    exponent, fraction = np.divmod(size, steps)
    value = ((exponent > 0) + fraction / steps) * 2.0 ** (np.maximum(exponent, 1) - bias)
    return np.asarray(np.where(size == 127, np.nan, np.where(negative, -value, value)))


def quantized_matmul(
    x: Array,
    w: Array,
    scales: Array,
    biases: Array | None = None,
    transpose: bool = True,
    *,
    block_size: int = 64,
    mask_w: Array | None = None,
    **format: Any,
) -> Array:
    weight = _masked(dequantize(w, scales, biases, **format), mask_w, (block_size, block_size))
    return block_masked_mm(x, weight.swapaxes(-1, -2) if transpose else weight)


def gather_qmm(
    x: Array,
    w: Array,
    scales: Array,
    biases: Array | None = None,
    lhs_indices: Array | None = None,
    rhs_indices: Array | None = None,
    transpose: bool = True,
    *,
    global_scale: Array | None = None,
    sorted_indices: bool = False,
    **format: Any,
) -> Array:
    weight = dequantize(w, scales, biases, **format)
    if global_scale is not None:
        weight = weight * global_scale[..., None, None] / (448 * 6)
    return gather_mm(x, weight.swapaxes(-1, -2) if transpose else weight, lhs_indices, rhs_indices)


def _masked(x: Array, mask: Array | None, blocks: tuple[int, int], fill: float = 0.0) -> Array:
    if mask is None:
        return x
    scales = np.atleast_2d(mask)
    for axis, block in zip((-2, -1), blocks, strict=True):
        if scales.shape[axis] != 1:
            scales = scales.take(np.arange(x.shape[axis]) // block, axis)
    return np.asarray(np.where(scales != 0, np.where(scales != 0, x, 0) * scales, fill))


def scaled_dot_product_attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float,
    window_size: int = -1,
    mask: Array | str | None = None,
    sinks: Array | None = None,
    block_mask: Array | None = None,
    block_size: int = 64,
    segment_ids: Any = None,
    indices: Array | None = None,
    softcap: float | None = None,
) -> tuple[Array, Array]:
    """The result and its lse. A mask is bool, or is added and hides with -inf."""
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = scale * q @ k.swapaxes(-1, -2)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    queries, keys = scores.shape[-2:]
    behind = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    seen = np.broadcast_to((window_size == -1) | (abs(behind) < window_size), scores.shape)
    if isinstance(mask, str):
        seen = seen & (behind >= 0)
    elif mask is not None:
        seen = seen & (mask if mask.dtype == bool else mask != -np.inf)
        scores = scores if mask.dtype == bool else scores + mask
    if segment_ids is not None:
        ours, theirs = segment_ids if isinstance(segment_ids, tuple) else (segment_ids,) * 2
        seen = seen & (ours[:, None, :, None] == theirs[:, None, None, :])
    if indices is not None:
        counts = (indices[:, None, :, :, None] == np.arange(keys)).sum(-2)
        seen, scores = seen & (counts > 0), scores + np.log(np.maximum(counts, 1))
    seen = _masked(seen, block_mask, (block_size, block_size)) != 0
    sink = np.full(scores.shape[:-1], -np.inf if sinks is None else sinks[:, None])
    scores = np.concatenate([np.where(seen, scores, -np.inf), sink[..., None]], -1)
    peak = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(peak == -np.inf, 0, peak))
    total = np.maximum(weights.sum(-1, keepdims=True), 1)
    return weights[..., :-1] @ v / total, (peak + np.log(total))[..., 0]


def rms_norm(x: Array, weight: Array | None, eps: float) -> Array:
    squares = np.sum(x * x, -1, keepdims=True) / max(x.shape[-1], 1)
    result: Array = x / np.sqrt(squares + eps) * (1 if weight is None else weight)
    return result


def layer_norm(x: Array, weight: Array | None, bias: Array | None, eps: float) -> Array:
    mean = x.sum(-1, keepdims=True) / max(x.shape[-1], 1)
    return rms_norm(x - mean, weight, eps) + (0 if bias is None else bias)


def rope(
    a: Array,
    dims: int,
    *,
    traditional: bool,
    base: float | None,
    scale: float,
    offset: Any,
    freqs: Any = None,
) -> Array:
    freqs = np.power(base, np.arange(0, dims, 2) / dims) if base else np.array(freqs, np.float64)
    positions = np.reshape(offset, (-1, *[1] * (a.ndim - 1))) + np.arange(a.shape[-2])[:, None]
    first, second = (
        (slice(0, dims, 2), slice(1, dims, 2))
        if traditional
        else (slice(dims // 2), slice(dims // 2, dims))
    )
    turned = (a[..., first] + 1j * a[..., second]) * np.exp(1j * scale * positions / freqs)
    result = a.copy()
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


def swiglu(gate: Array, x: Array) -> Array:
    result: Array = gate * np.exp(-np.logaddexp(0, -gate)) * x
    return result


def reduction(
    name: str,
    a: Array,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    *,
    where: Array | None = None,
    ddof: float = 0,
) -> Array:
    """Any of the reductions, or a softmax, by its name."""
    chosen = np.broadcast_to(True if where is None else where != 0, a.shape)
    axes = (
        tuple(range(a.ndim))
        if axis is None
        else tuple(int(d) % a.ndim for d in np.atleast_1d(axis))
    )
    options: dict[str, Any] = {"axis": axes, "keepdims": True, "where": chosen}
    with np.errstate(all="ignore"):
        count = chosen.sum(axes, keepdims=True)
        peak = np.max(a.real, initial=-np.inf, **options)
        shifted = a - np.where(np.isfinite(peak), peak, 0)
        log_total = np.log(np.sum(np.exp(shifted), **options))
        if name in ("softmax", "log_softmax"):
            logs = np.where(chosen, np.where(peak == np.inf, np.nan, shifted - log_total), -np.inf)
            return np.asarray(logs if name == "log_softmax" else np.exp(logs))
        if name in ("var", "std"):
            squares = np.sum(abs(a - np.sum(a, **options) / count) ** 2, **options)
            result = (squares / np.maximum(count - ddof, 0)) ** (1 if name == "var" else 0.5)
        elif name == "logsumexp":
            result = log_total + np.where(np.isfinite(peak), peak, 0)
        elif name == "mean":
            result = np.sum(a, **options) / count
        elif name == "absmax":
            result = np.max(abs(a), initial=0, **options)
        elif name in ("sum", "prod", "all", "any"):
            result = getattr(np, name)(a, **options)
        else:
            end = np.inf if "min" in name else -np.inf
            initial = complex(end, end) if np.iscomplexobj(a) else end
            result = getattr(np, name[-3:])(a, initial=initial, **options)
    if name.startswith("arg"):
        hits = np.moveaxis(chosen & ((a == result) | np.isnan(a)), sorted(axes), range(len(axes)))
        result = (
            hits.reshape(-1, result.size).argmax(0).reshape(result.shape) if a.size else count * 0
        )
    return np.asarray(result if keepdims else np.squeeze(result, axes))


def descending_order(a: Array, axis: int | None = -1) -> Array:
    """NaN first, and equal values in the order of their indices."""
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    from_the_end = np.argsort(np.flip(a, axis), axis, kind="stable")
    return np.flip(int(a.shape[axis]) - 1 - from_the_end, axis)


def topk(a: Array, k: int, axis: int | None = -1) -> Array:
    return np.take_along_axis(a, descending_order(a, axis).take(range(k), axis), axis)


def argpartition(a: Array, kth: int, axis: int | None = -1) -> Array:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    pivot = np.sort(a, axis).take([kth], axis)
    below = (a < pivot) | ((pivot != pivot) & (a == a))
    above = (a > pivot) | ((pivot == pivot) & (a != a))
    return np.argsort(above.astype(int) - below, axis, kind="stable")


def partition(a: Array, kth: int, axis: int | None = -1) -> Array:
    return np.take_along_axis(a, argpartition(a, kth, axis), axis)


def keep_top(logprobs: Array, k: int | None = None, p: float | None = None) -> Array:
    order = descending_order(logprobs)
    kept = np.argsort(order, -1) < (k or order.shape[-1])
    if p is not None:
        ordered = np.take_along_axis(logprobs, order, -1)
        masses = np.cumsum(np.exp(ordered - ordered[..., :1]), -1)
        last = np.sum(masses < p * masses[..., -1:], -1, keepdims=True)
        kept &= logprobs >= np.take_along_axis(ordered, last, -1)
    return np.where(kept, logprobs, -np.inf)


def quantile(
    a: Array, q: Any, axis: Any = None, keepdims: bool = False, where: Array | None = None
) -> Array:
    """Of finite values."""
    kept = np.where(True if where is None else where != 0, a.astype(float), np.nan)
    with warnings.catch_warnings():
        # About rows with nothing left, which give NaN.
        warnings.simplefilter("ignore", RuntimeWarning)
        results = np.array(
            [np.nanquantile(kept, one, axis, keepdims=keepdims) for one in np.ravel(q)]
        )
    return results.reshape(np.shape(q) + results.shape[1:])


def median(a: Array, axis: Any = None, keepdims: bool = False, where: Array | None = None) -> Array:
    return quantile(a, 0.5, axis, keepdims, where)
