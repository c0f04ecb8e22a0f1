"""What is particular to the reductions."""

import functools
import itertools

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reduce._kernel import NAMES
from mlx_kernels.reference import reduction, to_numpy
from tests.harness.arrays import normal
from tests.harness.call import assert_close
from tests.harness.planning import H100, planned


def check_stats(x, names=NAMES, **options):
    values = {key: to_numpy(v) if isinstance(v, mx.array) else v for key, v in options.items()}
    for name, result in zip(names, mk.stats(x, names, **options), strict=True):
        assert_close(result, reduction(name, to_numpy(x), **values))


def test_mean_of_float16_does_not_overflow(backend):
    assert mk.mean(mx.full((1000,), 100, mx.float16)).item() == 100


def test_mean_of_many_values_is_as_good_as_pairwise(backend):
    count = 1 << (20 if backend.simulated_threads else 25)
    assert mk.mean(mx.ones(count)).item() == 1
    assert mk.mean(mx.contiguous(mx.full((count,), 0.1))).item() == pytest.approx(0.1, rel=1e-6)


def test_softmax_of_a_vocabulary_sums_to_one(backend):
    assert to_numpy(mk.softmax(mx.zeros(49152, mx.bfloat16))).sum() == pytest.approx(1, rel=2**-8)


def test_shapeless_compile_with_a_size_1_axis(backend):
    compiled = mx.compile(lambda x: mk.sum(x, -1), shapeless=True)
    assert compiled(mx.ones((2, 1))).tolist() == [1, 1]
    assert compiled(mx.ones((3, 4))).tolist() == [4, 4, 4]


@pytest.mark.parametrize(("shape", "axis"), [((40, 24), 1), ((3, 5000), 1), ((200, 24), 0)])
def test_variance_of_a_large_mean(backend, shape, axis):
    check_stats(normal(*shape) + 1e6, ("var", "std", "mean"), axis=axis)


@pytest.mark.parametrize(("shape", "axis"), [((40, 9), 1), ((2, 230_000), 1), ((20, 24), 0)])
def test_stats_of_every_name(backend, shape, axis):
    x = 1 + normal(*shape) / 1000
    check_stats(x, [name for name in NAMES if name != "prod" or shape[1] < 100], axis=axis)


def test_stats_reads_once_and_keeps_the_order_of_its_names():
    x = normal(4, 64)
    mx.eval(x)
    names = ("var", "absmax", "mean", "var")
    assert len(planned(lambda: mk.stats(x, names, axis=-1), H100)) == 1
    check_stats(x, names, axis=-1)


@pytest.mark.parametrize(
    ("names", "error"), [(("mean", "median"), ValueError), ((), ValueError), ("mean", TypeError)]
)
def test_stats_refuses_bad_names(names, error):
    with pytest.raises(error, match=r"^\[stats\] names must be"):
        mk.stats(mx.ones(3), names)


def test_stats_under_grad_jvp_and_vmap(backend):
    x = normal(3, 5, 16)

    def both(mean_and_peak):
        def loss(x):
            mean, _, peak = mean_and_peak(x)
            return (mean * peak).sum()

        return mx.vmap(mx.grad(loss))(x), mx.jvp(loss, [x], [x * x])[1][0]

    ours = both(lambda x: mk.stats(x, ("mean", "argmax", "max"), axis=-1))
    for got, expected in zip(ours, both(lambda x: (x.mean(-1), None, x.max(-1))), strict=True):
        assert_close(got, to_numpy(expected), slack=4)


@pytest.mark.parametrize("length", [6, 600])
def test_nan_infinities_and_ties(backend, length):
    x = np.ones((6, length), np.float32)
    x[0, [2, 4]] = np.nan
    x[1, 3], x[2, 1], x[3] = np.inf, -np.inf, -np.inf
    x[4, [1, 5]], x[5, [2, 3]] = 7, -7
    check_stats(mx.array(x), axis=1)
    check_stats(mx.array(np.ascontiguousarray(x.T)), axis=0)


def test_unselected_values_never_count(backend):
    where = mx.array([[True, False, True, False], [False] * 4] * 8)
    x = mx.where(where, normal(16, 4), mx.nan)
    check_stats(x, axis=1, where=where)
    for name in ("softmax", "log_softmax"):
        assert_close(
            getattr(mk, name)(x, 1, where=where),
            reduction(name, to_numpy(x), 1, where=to_numpy(where)),
        )
    for name in (
        "sum",
        "prod",
        "max",
        "absmax",
        "mean",
        "var",
        "std",
        "logsumexp",
        "softmax",
        "log_softmax",
    ):
        result, (gradient,) = mx.vjp(
            lambda x, name=name: getattr(mk, name)(x, 1, where=where),
            [x],
            [mx.ones(x.shape if "soft" in name else 16)],
        )
        assert not mx.isnan(gradient).any() and not (gradient * ~where).any(), (name, result)


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((300, 7), 1), ((3, 4099), 1), ((1, 300_001), 1), ((200, 48), 0)], ids=str
)
def test_softmax_gradients_in_every_regime(backend, name, shape, axis):
    x = normal(*shape) + 1e4
    options = {"keepdims": True} if name == "logsumexp" else {}

    def op(x):
        return getattr(mk, name)(x, axis, **options)

    cotangent = mx.cos(op(x) * 0 + mx.arange(op(x).size).reshape(op(x).shape))
    p, w = reduction("softmax", to_numpy(x), axis), to_numpy(cotangent)
    expected = {
        "logsumexp": p * w,
        "softmax": p * (w - (p * w).sum(axis, keepdims=True)),
        "log_softmax": w - p * w.sum(axis, keepdims=True),
    }[name]
    assert_close(mx.vjp(op, [x], [cotangent])[1][0], expected)


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16], ids=str)
def test_every_short_row_length_on_the_cpu(backend, dtype):
    if backend.runs_gpu_kernels:
        pytest.skip("each length would be a kernel of its own")
    for length in [*range(1, 70), 127, 160, 161, 513, 2047, 2049, 8192 + 15, 8192 + 17]:
        x = normal(53, length).astype(dtype)
        check_stats(x, ("sum", "min", "argmax"), axis=1)
        check_stats(x, ("var", "logsumexp", "argmin"), axis=1)
        assert_close(mk.softmax(x, 1), reduction("softmax", to_numpy(x), 1))


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)
def test_every_narrow_width_on_the_cpu(backend, dtype):
    if backend.runs_gpu_kernels:
        pytest.skip("each width would be a kernel of its own")
    for width, length in itertools.product([*range(2, 20), 33, 64, 65], [2, 21, 300]):
        x = normal(23, length, width + 1).astype(dtype)
        for view, axis in ((x, 1), (x[..., 1:], 1), (x[..., 1:], 2)):
            check_stats(view, ("sum", "var", "argmax"), axis=axis)
            assert_close(mk.softmax(view, axis), reduction("softmax", to_numpy(view), axis))


def test_results_have_the_inputs_order_in_memory(backend):
    x = normal(6, 5, 4).T
    by_variance = mx.grad(lambda x: mk.var(x, 1).sum())(x)
    for result in (*mk.stats(x, ("sum", "argmax"), axis=1), mk.softmax(x, 1), by_variance):
        assert np.asarray(result).flags.f_contiguous


def test_ties_share_the_gradient(backend):
    x = mx.array([3.0, -3, 3, 1])
    assert mx.grad(mk.max)(x).tolist() == [0.5, 0, 0.5, 0]
    assert mx.jvp(mk.absmax, [x], [mx.array([3.0, -6, 0, 9])])[1][0].item() == pytest.approx(3)


@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    [("max", (9, 7), 1), ("min", (9, 100_003), 1), ("absmax", (9, 50, 6), 1), ("min", (9, 77), 1)],
)
def test_gradient_of_an_extreme_counts_every_selected_tie(backend, name, shape, axis):
    rng = np.random.default_rng(0)
    x = rng.integers(-4, 5, shape).astype(np.float32)
    x[0], x[1], x[2, 3], x[3, 3] = -np.inf, np.inf, np.inf, np.nan
    for where in (np.ones(shape, bool), (rng.random(shape) < 0.7) | np.isnan(x)):
        where[4] = where.all()
        keys = np.where(where, {"max": x, "min": -x, "absmax": abs(x)}[name], -np.inf)
        ties = where & (keys == keys.max(axis, keepdims=True))
        with np.errstate(invalid="ignore"):
            expected = ties / ties.sum(axis, keepdims=True) * (np.sign(x) if "abs" in name else 1)
        op = functools.partial(
            getattr(mk, name), axis=axis, where=None if where.all() else mx.array(where)
        )
        _, (got,) = mx.vjp(op, [mx.array(x)], [mx.ones_like(op(mx.array(x)))])
        np.testing.assert_allclose(to_numpy(got), np.where(where, expected, 0), rtol=1e-6)


@pytest.mark.parametrize("name", ["max", "logsumexp", "softmax", "var"])
def test_shapeless_gradient_refuses_a_cotangent_that_no_longer_fits(name):
    op = functools.partial(getattr(mk, name), axis=-1)
    mx.eval(cotangent := op(normal(2, 4)))
    gradient = mx.compile(lambda x: mx.vjp(op, [x], [cotangent])[1][0], shapeless=True)
    assert gradient(normal(2, 4)).shape == (2, 4)
    with pytest.raises(ValueError, match="broadcast"):
        gradient(normal(6, 4))


@pytest.mark.parametrize(
    ("name", "shape"), [("var", (9, 7)), ("std", (3, 100_003)), ("var", (9, 50, 6))]
)
def test_gradient_of_a_spread_survives_a_large_mean(backend, name, shape):
    x = normal(*shape) + 1e4
    op, values = functools.partial(getattr(mk, name), axis=1, ddof=1), to_numpy(x)
    slopes = (values - values.mean(1, keepdims=True)) / (shape[1] - 1)
    slopes *= 2 if name == "var" else 1 / values.std(1, ddof=1, keepdims=True)
    assert_close(mx.vjp(op, [x], [mx.ones_like(op(x))])[1][0], slopes, slack=4)


def test_shapeless_gradient_refuses_a_cotangent_along_the_reduced_axis():
    op = functools.partial(mk.var, axis=1, keepdims=True)
    gradient = mx.compile(lambda x, cotangent: mx.vjp(op, [x], [cotangent])[1], shapeless=True)
    gradient(normal(4, 9), normal(4, 1))
    with pytest.raises(ValueError, match=r"must broadcast to \(4,1\)"):
        gradient(normal(4, 9), normal(4, 9))


def test_product_with_zeros_has_both_derivatives(backend):
    assert mx.grad(mk.prod)(mx.array([2.0, 0, 3])).tolist() == [0, 6, 0]
    second = mx.grad(lambda x: mx.grad(mk.prod)(x)[0])
    assert second(mx.array([0.0, 0, 3])).tolist() == [0, 3, 0]
    assert second(mx.array([2.0, 0, 3])).tolist() == [0, 3, 0]


@pytest.mark.parametrize("shape", [(40, 5), (3, 3001), (1, 300_000)], ids=str)
@pytest.mark.parametrize("zeros", [0, 1, 2])
def test_gradient_of_a_product_is_the_product_of_the_others(backend, shape, zeros):
    rng = np.random.default_rng(zeros)
    x = (np.exp(rng.standard_normal(shape) / 256) * rng.choice([-1, 1], shape)).astype(np.float32)
    x[:, rng.choice(shape[1], zeros, replace=False)] = 0
    padded = np.pad(x.astype(np.float64), [(0, 0), (1, 1)], constant_values=1)
    before, after = padded[:, :-2].cumprod(1), padded[:, :1:-1].cumprod(1)[:, ::-1]
    got = mx.grad(lambda a: mk.prod(a, axis=1).sum())(mx.array(x))
    np.testing.assert_allclose(np.array(got), before * after, rtol=1e-4)


@pytest.mark.parametrize(
    ("values", "cotangent", "expected"),
    [
        ([1e-25, 2, 3e-25], 1, [6e-25, 0, 2e-25]),
        ([1e-25, 1e25, 1], 1, [1e25, 1e-25, 1]),
        ([1e-20, 1e10, 1], 1e30, [np.inf, 1e10, 1e20]),
    ],
    ids=["underflows", "spans-the-range", "one-slope-overflows"],
)
def test_gradient_of_a_product_at_the_ends_of_the_range(backend, values, cotangent, expected):
    (got,) = mx.vjp(mk.prod, [mx.array(values)], [mx.array(float(cotangent))])[1]
    np.testing.assert_allclose(np.array(got), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70, 77), 1), ((300, 72), 0), ((2, 70_001), 1), ((6, 9, 40), (0, 2)), ((3, 0), 1)],
    ids=str,
)
def test_complex_sums_and_means(backend, shape, axis):
    z = (normal(*shape) + 1j * (3 - normal(*shape) ** 2))[..., 1:]
    check_stats(z, ("sum", "mean"), axis=axis)


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_unselected_values_get_no_gradient_from_an_infinite_cotangent(backend, name):
    op = functools.partial(getattr(mk, name), where=mx.array([True, False]))
    (gradient,) = mx.vjp(op, [mx.ones(2)], [mx.array(mx.inf)])[1]
    assert gradient.tolist() == [mx.inf, 0]


def test_integers_are_exact_and_only_sums_wrap(backend):
    large = mx.array([2**62 + 1, -(2**62), 2**62 + 3], mx.int64)
    assert [r.item() for r in mk.stats(large, ("sum", "min", "max", "argmax"))] == [
        2**62 + 4,
        -(2**62),
        2**62 + 3,
        2,
    ]
    assert mk.max(mx.array(np.array([1, 2**63 + 5], np.uint64))).item() == 2**63 + 5
    big = mx.full((4,), 2**30, mx.int32)
    assert (mk.sum(big).item(), mk.sum(big, dtype=mx.int64).item()) == (0, 2**32)
    assert (mk.mean(big).item(), mk.var(big).item()) == (2**30, 0)
    assert mk.prod(mx.array([-3, 100, 100], mx.int8)).item() == -30000
    nothing = mx.array(False)
    assert [r.item() for r in mk.stats(mx.ones(3, mx.int8), ("min", "max"), where=nothing)] == [
        127,
        -128,
    ]


@pytest.mark.parametrize("dtype", [mx.int8, mx.int32, mx.int64], ids=str)
def test_absmax_of_the_least_integer(backend, dtype):
    least = mx.iinfo(dtype).min
    x = mx.array([5, least, 7], dtype)
    assert mk.absmax(x).item() == least
    if dtype != mx.int64:
        assert mk.absmax(x, dtype=mx.int64).item() == -least


def test_dtype_is_the_results(backend):
    x = mx.full((3, 1000), 100, mx.float16)
    assert mk.sum(x, 1, dtype=mx.float32).tolist() == [100_000] * 3
    assert_close(mk.softmax(x, 1, dtype=mx.float32), np.full(x.shape, 1e-3))
    assert mk.max(mx.arange(5), dtype=mx.bfloat16).dtype == mx.bfloat16


def test_ddof_and_correction():
    x = normal(5, 7)
    assert_close(mk.var(x, 1, False, 2), to_numpy(x).var(1, ddof=2))
    assert_close(mk.std(x, correction=1), np.asarray(to_numpy(x).std(ddof=1)))
    with pytest.raises(ValueError, match="not both"):
        mk.var(x, ddof=1, correction=1)
