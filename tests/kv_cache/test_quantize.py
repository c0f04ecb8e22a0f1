"""mk.quantize. Rounding to a code is not continuous, so the harness's comparison does not fit."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.reference import to_numpy
from tests.harness import views
from tests.harness.arrays import normal

WIDTHS = (1, 2, 3, 4, 5, 6, 8)


def assert_within_a_step(packed, exact, group, bits):
    """The grid passes through 0, so an extreme can be a whole step off."""
    steps = reference.quantization_steps(exact, group, bits)
    rounding = 8 * mx.finfo(packed[1].dtype).eps * np.abs(exact).max(initial=0)
    error = np.abs(reference.dequantize(*map(to_numpy, packed), group, bits) - exact)
    assert np.all(error <= steps + rounding) and error.mean() <= 0.35 * steps.mean() + rounding / 8


@pytest.mark.parametrize("bits", WIDTHS)
def test_same_as_stock(backend, bits):
    group, dtype = 32 << bits % 3, (mx.float32, mx.bfloat16, mx.float16)[bits // 3]
    w = normal(37, 384, dtype=dtype) * mx.arange(37, dtype=dtype)[:, None] + 0.5
    for got, expected in zip(
        mk.quantize(w, group, bits), mx.quantize(w, group, bits, stream=mx.cpu), strict=True
    ):
        assert got.dtype == expected.dtype
        np.testing.assert_array_equal(to_numpy(got), to_numpy(expected))


@pytest.mark.parametrize("seed", range(24))
def test_random_rotation_and_layout(backend, seed):
    rng = np.random.default_rng(seed)
    order = int(rng.choice([1, 2, 16, 32, 64, 128, 512, 1024, 96, 2048]))
    group, bits = 32 << int(rng.integers(3)), int(rng.choice(WIDTHS[1:]))
    length = int(np.lcm(order, group) * rng.integers(1, 4))
    dtype = (mx.float32, mx.bfloat16, mx.float16)[seed % 3]
    w = normal(*map(int, rng.integers(1, 6, rng.integers(1, 4))), length, dtype=dtype)
    signs = mx.sign(normal(length)) if seed % 2 else None
    layouts = [*views.VIEWS, mx.contiguous]
    w = views.apply(layouts[rng.integers(len(layouts))], w)
    exact = to_numpy(w) * (1 if signs is None else to_numpy(signs))
    exact = reference.hadamard_transform(exact, block_size=order)
    assert_within_a_step(
        mk.quantize(w, group, bits, hadamard=order, signs=signs), exact, group, bits
    )


@pytest.mark.parametrize("in_axes", [(1, None), (None, 0), (1, 0)], ids=str)
def test_vmap(backend, in_axes):
    def quantize(w, signs):
        return mk.quantize(w, hadamard=32, signs=signs)

    w, signs = normal(5, 3, 64), normal(3, 64)
    mapped = mx.vmap(quantize, in_axes)(
        w if in_axes[0] else w[:, 0], signs[0] if in_axes[1] is None else signs
    )
    for i in range(3):
        single = quantize(w[:, i if in_axes[0] else 0], signs[0 if in_axes[1] is None else i])
        assert all(mx.array_equal(a[i], b) for a, b in zip(mapped, single, strict=True))


def test_shapeless_compile_follows_the_shape_or_refuses():
    compiled = mx.compile(lambda w: mk.quantize(w, hadamard=64), shapeless=True)
    for w in (normal(1, 64), normal(7, 192), normal(0, 64)):
        assert all(map(mx.array_equal, compiled(w), mk.quantize(w, hadamard=64)))
    with pytest.raises(ValueError, match="group_size=32 would work"):
        compiled(normal(2, 96))


def test_straight_through_gradient():
    def rounded(w):
        return (w + mx.dequantize(*mk.quantize(w))).sum()

    assert mx.array_equal(mx.grad(rounded)(normal(2, 64)), mx.ones((2, 64)))


def test_nan_stays_in_its_group_and_constants_are_exact(backend):
    w = mx.repeat(mx.array([[0.0, -3.0, 1e30, 1.0]]), 64, axis=1)
    w[0, -5] = mx.nan
    got = reference.dequantize(*map(to_numpy, mk.quantize(w)))
    np.testing.assert_array_equal(got[0, :192], to_numpy(w)[0, :192])
    assert np.isnan(got[0, 192:]).all()


@pytest.mark.parametrize(
    ("w", "options", "message"),
    [
        (mx.ones(64), {}, "at least two axes"),
        (mx.ones((2, 64), mx.int32), {}, "one of the dtypes"),
        (mx.ones((2, 80)), {}, "Pad it with zeros"),
        (mx.ones((2, 64)), {"bits": 7}, "bits must be one of"),
        (mx.ones((2, 64)), {"mode": "mxfp4"}, "mode must be 'affine'"),
        (mx.ones((2, 192)), {"hadamard": 128}, "hadamard=64 would work"),
        (mx.ones((2, 192)), {"hadamard": 3}, "such as 64, got 3"),
        (mx.ones((2, 64)), {"hadamard": 0}, "such as 64, got 0"),
        (mx.ones((2, 64)), {"signs": mx.ones(32)}, r"signs must have shape \(64,\)"),
    ],
)
def test_bad_arguments_raise_at_the_call(w, options, message):
    with pytest.raises(ValueError, match=rf"^\[quantize\] .*{message}"):
        mk.quantize(w, **options)
