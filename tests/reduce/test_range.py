"""Reductions whose intermediate values would leave the range or the precision of a float."""

import functools
import math
from fractions import Fraction

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reference import reduction, to_numpy
from tests.harness.call import assert_close

# Short rows, a row for each simdgroup, split rows, and columns.
each_regime = pytest.mark.parametrize(
    ("shape", "axis"), [((40, 6), 1), ((5, 1000), 1), ((2, 300_000), 1), ((200, 24), 0)], ids=str
)


def assert_each_close(got, expected, tolerance=2e-6):
    """Entry by entry, as they differ in size. Subnormal values may be flushed."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(expected).astype(np.array(got).dtype)
    np.testing.assert_allclose(np.array(got), rounded, rtol=tolerance, atol=2e-38)


def test_product_with_a_zero_is_zero_however_large_the_rest(backend):
    assert mk.prod(mx.arange(57.0)).item() == 0
    assert mk.prod(mx.arange(57.0)[::-1]).item() == 0
    assert mk.prod(mx.arange(1.0, 58.0)).item() == math.inf
    assert math.isnan(mk.prod(mx.array([0, 1e-30, 1e-30, math.inf])).item())


def test_product_of_halves_and_twos_and_its_gradient(backend):
    x = mx.tile(mx.array([0.5, 2]), 256)
    assert mk.prod(x).item() == 1
    assert mx.array_equal(mx.grad(mk.prod)(x), 1 / x)


@each_regime
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_only_a_products_result_can_overflow(backend, shape, axis, order):
    rng = np.random.default_rng(0)
    half = rng.integers(0, 120, (shape[1 - axis], shape[axis] // 2))
    exponents = np.concatenate([half, -half], axis=1)
    if order == "shuffled":
        exponents = rng.permuted(exponents, axis=1)
    x = np.ldexp(rng.choice([-1.0, 1.0], exponents.shape), exponents)
    x[:, 0] *= 1.5
    total = 1.5 * np.sign(x).prod(1)
    given = mx.array(np.ascontiguousarray(np.moveaxis(x, 1, axis)), mx.float32)
    (got,), (gradient,) = mx.vjp(lambda x: mk.prod(x, axis), [given], [mx.ones(len(x))])
    assert got.tolist() == total.tolist()
    assert_each_close(mx.moveaxis(gradient, axis, 1), total[:, None] / x)


def test_product_whose_exponent_is_past_32_bits(backend):
    if backend.simulated_threads:
        pytest.skip("takes 2^26 values")
    large, small = (mx.full((1 << 25,), 2.0**exponent) for exponent in (120, -120))
    assert (mk.prod(large).item(), mk.prod(small).item()) == (math.inf, 0)
    assert mk.prod(mx.concatenate([large, small])).item() == 1


def test_product_of_doubles_and_of_subnormal_values():
    with mx.stream(mx.cpu):
        x = mx.array(np.array([1e300, 1e300, 5e-324, 3e-300]), mx.float64)
        assert mk.prod(x).item() == pytest.approx(5e-324 * 1e300 * 3, rel=1e-14)
        x = mx.array([2.0**-149] * 6 + [2.0**127] * 7)
        assert mk.prod(x).item() == 2.0**-5
        assert mk.prod(mx.array([2.0**-75, 2.0**-74])).item() == 2.0**-149


def exact_product(values, without):
    return float(math.prod(Fraction(v) for i, v in enumerate(values) if i not in without))


@pytest.mark.parametrize("unit", [1, 1j], ids=["real", "complex"])
@pytest.mark.parametrize(
    "values",
    [
        [1e-25, 2, 3e-25],
        [1e-25, 1e-25, -1e-25],
        [1e-25, 1e25, 1],
        [1e-10, 1, 3],
        [1e20, 1e18, 1e-20, 1e-18],
        [0, 1e30, 1e-30, 7],
        [5, 0, 0, 1e30],
        [0, 0, 0, 2],
        [0.5] * 150 + [2] * 150,
    ],
    ids=lambda values: str(values[:4]),
)
def test_second_derivatives_of_a_product(backend, values, unit):
    values = np.float32(values).tolist()
    x, count = mx.array(values) * unit, len(values)

    def gradient(x):
        return mx.vjp(mk.prod, [x], [mx.array(1, x.dtype)])[1]

    for j in {0, 1, count - 1}:
        column = np.array([exact_product(values, {i, j}) * (i != j) for i in range(count)])
        direction = (mx.arange(count) == j).astype(x.dtype)
        for transform in (mx.jvp, mx.vjp):
            (got,) = transform(gradient, [x], [direction])[1]
            assert_each_close(got, column * np.conj(unit ** (count - 2)).round(), 1e-5)


def test_third_derivative_of_a_product():
    def by(i, function):
        return lambda x: mx.grad(function)(x)[i]

    x = mx.array([2.0, 3, 5, 7])
    assert_each_close(mx.grad(by(1, by(0, mk.prod)))(x) + 1, [1, 1, 8, 6], 1e-5)


def test_gradient_of_a_product_with_an_infinity(backend):
    assert mx.grad(mk.prod)(mx.array([2, -math.inf, 3])).tolist() == [-math.inf, 6, -math.inf]
    assert mx.grad(mk.prod)(mx.array([0, math.inf])).tolist() == [math.inf, 0]


@each_regime
@pytest.mark.parametrize("size", [1e-30, 1e-12, 1e15, 1e20, 1e37])
def test_spread_at_any_size(backend, shape, axis, size):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape).astype(np.float32) * np.float32(size)
    rows = np.moveaxis(x, axis, 1)
    # Zeros first, and a row that is ordinary but for its end.
    rows[0, : shape[axis] // 2] = 0
    rows[1, :-2] = rng.standard_normal(shape[axis] - 2)
    values, given = x.astype(np.float64), mx.array(x)
    variance, deviation = mk.stats(given, ("var", "std"), axis)
    assert_each_close(variance, values.var(axis), 4e-6)
    assert_each_close(deviation, values.std(axis))
    slopes = (values - values.mean(axis, keepdims=True)) / values.std(axis, keepdims=True)
    gradient = mx.grad(lambda x: mk.std(x, axis).sum())(given)
    assert_close(gradient, slopes / shape[axis], slack=2)


def test_spread_of_the_largest_values(backend):
    for size in (1e20, 3e38, 1e-30):
        assert_each_close(mk.std(mx.array([size, -size])), size)
        assert_each_close(mk.std(mx.array([size, -size]) * (0.6 + 0.8j)), size)
    x = mx.array([1e20, math.nan, -1e20])
    assert_each_close(mk.std(x, where=x == x), 1e20)


@pytest.mark.parametrize("dtype", [mx.float32, mx.complex64], ids=str)
def test_constant_row_has_the_slope_zero(backend, dtype):
    x = mx.array([[3.0, 3, 3], [0, 0, 0], [1, 2, 3]], dtype)
    op = functools.partial(mk.std, axis=1)
    gradient = mx.grad(lambda x: op(x).sum())
    assert_close(gradient(x), np.array([[0, 0, 0], [0, 0, 0], [-1, 0, 1]]) / 6**0.5)
    assert not mx.jvp(op, [x], [x * x + mx.arange(3)])[1][0][:2].any()
    assert not mx.jvp(gradient, [x], [x * x + mx.arange(3)])[1][0][:2].any()


@pytest.mark.parametrize(
    ("dtype", "start"),
    [(mx.int32, 1_700_000_000), (mx.uint32, 2**32 - 9), (mx.int64, -(2**62)), (mx.uint64, 2**63)],
    ids=str,
)
def test_large_integers_keep_their_differences(backend, dtype, start):
    name = str(dtype).removeprefix("mlx.core.")
    x, steps = mx.array(np.array([start, start + 2, start + 4, 0], name)), np.array([0.0, 2, 4])
    for op in ("var", "std", "softmax", "log_softmax"):
        assert_close(getattr(mk, op)(x[:3]), reduction(op, steps))
    mean, variance = mk.stats(x, ("mean", "var"), where=x != 0)
    assert_each_close(variance, 8 / 3)
    assert_each_close(mean, float(start))
    limits = np.iinfo(name)
    assert_each_close(
        mk.std(mx.array(np.array([limits.min, limits.max], name))), 2.0**limits.bits / 2
    )


@pytest.mark.parametrize("length", [2, 300, 70_000])
def test_softmax_with_an_infinity_is_nan_throughout(backend, length):
    x = mx.ones((2, length))
    x[0, 0] = math.inf
    for op in (mk.softmax, mk.log_softmax):
        assert mx.isnan(op(x, 1)).sum(1).tolist() == [length, 0]


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_unused_row_of_minus_infinity_adds_nothing_to_derivatives(backend, name):
    x = mx.array([[-math.inf] * 3, [1, 2, 4]])

    def derivatives(x, row):
        gradient = mx.grad(lambda x: getattr(mk, name)(x, 1)[row].flatten()[0])
        direction = mx.broadcast_to(mx.arange(3.0), x.shape)
        seconds = (transform(gradient, [x], [direction])[1][0] for transform in (mx.jvp, mx.vjp))
        return gradient(x), *seconds

    for got, alone in zip(derivatives(x, 1), derivatives(x[1:], 0), strict=True):
        assert got[0].tolist() == [0, 0, 0]
        assert_close(got[1:], to_numpy(alone))


def test_unused_complex_row_of_minus_infinity_has_no_gradient(backend):
    x = mx.array([[-math.inf] * 2, [1, 2]]).astype(mx.complex64)
    assert mx.grad(lambda x: mk.logsumexp(x, 1)[1].real)(x)[0].tolist() == [0, 0]


def test_complex_product_is_exact_in_phase(backend):
    assert mk.prod(mx.full((100_001,), -1, mx.complex64)).item() == -1
    turns = mx.tile(mx.array([1j * 2.0**100, 2.0**-100]), 1001)
    assert mk.prod(mx.sort(turns)).item() == 1j


@each_regime
def test_complex_extremes_order_by_both_parts(backend, shape, axis):
    rng = np.random.default_rng(0)
    z = rng.integers(-2, 3, shape) + 1j * rng.integers(-2, 3, shape)
    rows = np.moveaxis(z, axis, 1)
    rows[0, 3], rows[0, 5] = complex(0, math.nan), complex(math.nan, 1)
    rows[1, 2], rows[1, 4] = complex(2, math.inf), complex(-math.inf, -math.inf)
    names = ("min", "max", "argmin", "argmax", "all", "any")
    # The second view's values do not start at a multiple of their size.
    parts = mx.array(np.concatenate([[0], z.view(np.float64).ravel()]), mx.float32)
    for given in (mx.array(z, mx.complex64), parts[1:].view(mx.complex64).reshape(shape)):
        for name, got in zip(names, mk.stats(given, names, axis), strict=True):
            np.testing.assert_array_equal(np.array(got), getattr(np, name)(z, axis), name)
