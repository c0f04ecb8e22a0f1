"""What the harness does not cover of the products on packed weights and on experts."""

import re

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.reference import to_numpy
from tests.harness.arrays import normal, packed_zeros, zeros
from tests.harness.call import assert_close
from tests.harness.planning import APPLE, H100, allocated_bytes, planned
from tests.matmul.quantized_entries import FORMATS, named


def options_of(format):
    return dict(zip(("mode", "bits", "group_size"), format, strict=True))


@pytest.mark.parametrize("format", FORMATS, ids=named)
def test_reference_reads_what_mlx_writes(format):
    with mx.stream(mx.cpu):
        parts = mx.quantize(normal(3, 256), **options_of(format))
        expected = mx.dequantize(*parts, **options_of(format), dtype=mx.float32)
    assert_close(expected, reference.dequantize(*map(to_numpy, parts), **options_of(format)))


@pytest.mark.parametrize("rows", [1, 64])
@pytest.mark.parametrize("mode", ["mxfp4", "mxfp8", "nvfp4"])
@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)
def test_every_code_and_scale_byte(backend, mode, rows, dtype):
    """Row i has scale byte i, and starts with the code i. The input picks that value."""
    bits, group = {"mxfp4": (4, 32), "mxfp8": (8, 32), "nvfp4": (4, 16)}[mode]
    numbers = mx.arange(256, dtype=mx.uint32)[:, None]
    w = mx.pad(numbers % (1 << bits), [(0, 0), (0, bits * group // 32 - 1)])
    x = mx.broadcast_to(mx.eye(group, dtype=dtype)[0], (rows, group))
    one = 56 if mode == "nvfp4" else 127
    # Past these, the product leaves the normal range of float32. 255 is NaN.
    all_scales = (
        numbers if mode == "nvfp4" else mx.where(numbers == 255, 255, mx.clip(numbers, 20, 230))
    )
    for scales in (mx.full((256, 1), one), all_scales):
        got = mk.quantized_matmul(x, w, scales.astype(mx.uint8), mode=mode)
        expected = reference.dequantize(to_numpy(w), to_numpy(scales), mode=mode)[:, 0]
        np.testing.assert_allclose(to_numpy(got)[-1], expected, rtol=1e-6)


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("transpose", [True, False])
@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)
def test_nan_in_a_dropped_block_reaches_nothing(backend, rows, transpose, dtype):
    w, scales, biases = mx.quantize(normal(160, 160, dtype=dtype), 32)
    x, kept = normal(rows, 160, dtype=dtype), normal(5, 5) > 0
    options = {"transpose": transpose, "group_size": 32, "block_size": 32}
    expected = reference.quantized_matmul(
        *map(to_numpy, (x, w, scales, biases)), mask_w=to_numpy(kept), **options
    )
    spoiled = [mx.where(mx.repeat(kept, 32, 0), part, np.nan) for part in (scales, biases)]
    assert_close(mk.quantized_matmul(x, w, *spoiled, mask_w=kept, **options), expected)


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_inputs_keep_their_digits_beside_outliers_and_at_any_size(backend, size):
    x = (normal(2, 512) * size).astype(mx.bfloat16)
    x[:, 5::97] *= 3000
    parts = mx.quantize(normal(64, 512, dtype=mx.bfloat16))
    expected = reference.quantized_matmul(*map(to_numpy, (x, *parts)))
    assert_close(mk.quantized_matmul(x, *parts), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_special_input_spoils_its_own_row_alone(backend, value):
    x = normal(3, 128, dtype=mx.bfloat16)
    x[1, 70] = value
    y = mk.quantized_matmul(x, *mx.quantize(normal(20, 128, dtype=mx.bfloat16)))
    assert (np.isfinite(to_numpy(y)) == [[True], [False], [True]]).all()


@pytest.mark.parametrize("given", [mx.float32, mx.float16, mx.bfloat16, mx.int32], ids=str)
@pytest.mark.parametrize("rows", [1, 40])
def test_dtypes_promote_as_in_mlx(backend, given, rows):
    x, parts = normal(rows, 128, dtype=given), mx.quantize(normal(40, 128, dtype=mx.bfloat16))
    y = mk.quantized_matmul(x, *parts)
    assert y.dtype == mx.quantized_matmul(x, *parts).dtype
    assert_close(y, reference.quantized_matmul(*map(to_numpy, (x, *parts))))


def test_vector_and_slices_of_a_fused_weight(backend):
    w, scales, biases = mx.quantize(normal(3, 50, 384), bits=3)
    x, parts = normal(128), (w[1:, 7:47, 6:18], scales[1:, 7:47, 1:3], biases[1:, 7:47, 1:3])
    expected = reference.quantized_matmul(*map(to_numpy, (x, *parts)), bits=3)
    assert_close(mk.quantized_matmul(x, *parts, bits=3), expected)


@pytest.mark.skipif(not mx.cuda.is_available(), reason="only Hopper has these tiles")
@pytest.mark.parametrize("rows", range(50, 330, 32))
@pytest.mark.parametrize(("outputs", "inputs"), [(16001, 192), (3500, 4096)])
def test_every_height_of_a_tile(rows, outputs, inputs):
    x = normal(rows, inputs, dtype=mx.bfloat16)
    parts = mx.quantize(normal(outputs, inputs, dtype=mx.bfloat16))
    expected = reference.quantized_matmul(*map(to_numpy, (x, *parts)))
    assert_close(mk.quantized_matmul(x, *parts), expected)


@pytest.mark.parametrize(("rows", "groups"), [(160, 128), (256, 128), (300, 256)])
def test_tiles_are_as_tall_as_the_rows_need(rows, groups):
    x, parts = zeros(rows, 4096, dtype=mx.bfloat16), packed_zeros(16384, 4096)
    [launch] = planned(lambda: mk.quantized_matmul(x, *parts), H100)
    height = int(re.search(r"narrow = (\d+)", launch.config)[1])
    assert launch.groups == groups and 0 <= height * groups // 128 - rows < 32


@pytest.mark.parametrize("limits", [APPLE, H100], ids=["apple", "h100"])
@pytest.mark.parametrize("rows", [1, 16, 512])
def test_weights_are_not_copied(limits, rows):
    x, parts = zeros(rows, 1024), packed_zeros(16384, 1024)
    assert allocated_bytes(lambda: mk.quantized_matmul(x, *parts), limits) == rows * 16384 * 2


@pytest.mark.parametrize("limits", [APPLE, H100], ids=["apple", "h100"])
def test_sorted_rows_are_one_grouped_product(limits):
    x, parts, chosen = zeros(4096, 1, 256), packed_zeros(32, 256, 256), zeros(4096, dtype=mx.uint32)
    launches = planned(lambda: mk.gather_qmm(x, *parts, None, chosen, sorted_indices=True), limits)
    assert [launch.function for launch in launches] == ["matmul::find_segments", "gemm::product"]
