"""What is particular to the Hadamard transform."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.reference import to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close

# Hidden and intermediate sizes of open language models, by the order m that they need.
MODEL_SIZES = {
    1: [64, 128, 2048, 4096, 8192, 16384],
    12: [96, 768, 1536, 3072, 6144, 12288],
    20: [2560, 5120, 10240],
    28: [896, 3584, 7168, 14336, 28672],
    36: [576, 1152, 2304, 9216, 18432],
    52: [53248],
    60: [3840, 15360],
    68: [17408],
    76: [4864, 9728],
    84: [5376, 21504],
    100: [25600],
    108: [6912, 13824, 27648],
    140: [8960, 17920],
    148: [18944],
    180: [2880],
    344: [11008],
    924: [29568],
}


@pytest.mark.parametrize("n", [n for sizes in MODEL_SIZES.values() for n in sizes])
def test_model_size(backend, n):
    x = normal(2, n, dtype=mx.bfloat16)
    assert_close(mk.hadamard_transform(x), reference.hadamard_transform(to_numpy(x)))


@pytest.mark.parametrize("n", [1, 2, 12, 20, 28, 96, 1024, 2560, 3584])
def test_equals_stock_mlx_where_that_has_the_size(n):
    x = normal(4, n)
    assert_close(
        mk.hadamard_transform(x), to_numpy(mx.hadamard_transform(x, stream=mx.cpu)), slack=2
    )


@pytest.mark.parametrize("n", [20, 3584, 11008])
def test_gradient_of_half_the_squared_norm_is_the_input(backend, n):
    x = normal(n)
    gradient = mx.grad(lambda x: (mk.hadamard_transform(x) ** 2).sum() / 2)(x)
    assert_close(gradient, to_numpy(x), slack=2)


def test_inverse_undoes_a_signed_transform(backend):
    x, signs = normal(2, 3, 640), mx.sign(normal(640))
    y = mk.hadamard_transform(x, signs=signs)
    assert_close(mk.hadamard_transform(y, signs=signs, inverse=True), to_numpy(x))


@pytest.mark.parametrize("n", [1024, 576])
def test_half_precision_sums_may_pass_its_largest_value(backend, n):
    y = mk.hadamard_transform(mx.full((n,), 1000, mx.float16))
    assert_close(y, reference.hadamard_transform(np.full(n, 1000.0)))


@pytest.mark.parametrize("n", [64, 576, 388])
@pytest.mark.parametrize("dtype", [mx.float32, mx.float16, mx.bfloat16], ids=str)
def test_infinity_and_nan_stay_in_their_rows(backend, n, dtype):
    x = normal(3, n, dtype=dtype)
    x[0, 5], x[2, 7] = mx.inf, mx.nan
    y = to_numpy(mk.hadamard_transform(x))
    np.testing.assert_array_equal(y[0], np.inf * to_numpy(mk.hadamard_matrix(n))[:, 5])
    assert np.isfinite(y[1]).all() and np.isnan(y[2]).all()


def test_every_float16_value_survives_and_rounds_to_nearest(backend):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for scale in (1.0, 0.3, 3.0):
        got = mk.hadamard_transform(mx.array(x), scale, block_size=1)
        with np.errstate(all="ignore"):
            expected = (x.astype(np.float32) * np.float32(scale)).astype(np.float16)
            np.testing.assert_array_equal(to_numpy(got), expected)


def test_scalar_is_a_transform_of_length_one():
    assert mk.hadamard_transform(mx.array(2), 3.0).tolist() == 6.0


def test_longest_transform():
    n, spike = 1 << 26, 0x2B5_C3A7
    x = (mx.arange(n) == spike).astype(mx.bfloat16)
    y = mk.hadamard_transform(x, 1.0)
    positions = np.random.default_rng(0).integers(n, size=4096)
    expected = [(-1) ** int(position & spike).bit_count() for position in positions]
    assert y[mx.array(positions)].tolist() == expected


def test_signs_gradient_over_many_rows(backend):
    x, cotangent = normal(2, 1500, 8)
    gradient = mx.vjp(lambda s: mk.hadamard_transform(x, signs=s), [mx.ones(8)], [cotangent])[1][0]
    expected = to_numpy(x) * reference.hadamard_transform(to_numpy(cotangent), inverse=True)
    assert_close(gradient, expected.sum(0))


def test_shapeless_compile_refuses_another_length():
    compiled = mx.compile(lambda x: mk.hadamard_transform(x), shapeless=True)
    compiled(normal(2, 64))
    with pytest.raises(ValueError, match="compiled for length 64 but got 128"):
        compiled(normal(2, 128))


def test_shapeless_compile_refuses_signs_of_another_length():
    compiled = mx.compile(lambda x, s: mk.hadamard_transform(x, signs=s), shapeless=True)
    compiled(normal(2, 64), mx.ones(64))
    with pytest.raises(ValueError, match="signs has shape"):
        compiled(normal(2, 64), mx.ones(32))


def test_compile_keeps_different_settings_apart():
    x = normal(40, 40)
    settings = [{}, {"scale": 2.0}, {"axis": 0}, {"inverse": True}, {"block_size": 20}]
    results = mx.compile(lambda x: [mk.hadamard_transform(x, **s) for s in settings])(x)
    for options, result in zip(settings, results, strict=True):
        assert_close(result, reference.hadamard_transform(to_numpy(x), **options))
