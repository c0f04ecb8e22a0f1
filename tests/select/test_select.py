"""What the harness's normal values do not show: ties, special values, orders and exact bits."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels.reference import to_numpy
from tests.harness.planning import APPLE, H100, allocated_bytes
from tests.harness.routing import every_class_goes_to, graph_of

LENGTHS = (10, 100, 3000, 200000)
SPECIAL = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-40, 1, -1], np.float32)


def awkward_rows(length):
    rng = np.random.default_rng(length)
    values = rng.standard_normal(length, np.float32)
    rows = [
        np.sort(values),
        np.sort(values)[::-1],
        np.full(length, 3),
        np.maximum(values, 0),
        values > 0,
        np.resize(values[:16], length),
        # These differ only in their last bits.
        1 + rng.integers(300, size=length) * 2.0**-23,
        rng.choice(SPECIAL, length),
    ]
    return np.stack(rows, dtype=np.float32)


def bits(a):
    return np.asarray(a).view(np.uint32)


@pytest.mark.parametrize("length", LENGTHS)
def test_ranks_are_exact(backend, length):
    rows = awkward_rows(length)
    a, k = mx.array(rows), min(length // 2, 2000)
    values, indices = mk.topk(a, k, return_indices=True)
    order = reference.descending_order(rows)[:, :k]
    np.testing.assert_array_equal(indices, order)
    np.testing.assert_array_equal(bits(values), bits(np.take_along_axis(rows, order, 1)))
    np.testing.assert_array_equal(
        bits(mk.partition(a, length // 2)), bits(reference.partition(rows, length // 2))
    )
    np.testing.assert_array_equal(mk.keep_top(a, k=k), reference.keep_top(rows, k))
    np.testing.assert_allclose(mk.median(a, 1), np.median(rows.astype(float), 1), 2e-7)


@pytest.mark.parametrize(
    ("length", "k"), [(99, 32), (1000, 16), (1100, 1), (3003, 37), (50000, 256)]
)
def test_first_few_are_exact(backend, length, k):
    rows = awkward_rows(length)
    indices = mk.topk(mx.array(rows), k, return_indices=True)[1]
    np.testing.assert_array_equal(indices, reference.descending_order(rows)[:, :k])


def test_least_integer_is_not_taken_for_a_missing_value(backend):
    rows = np.random.default_rng(0).choice(np.array([-(2**31), 0, 2**31 - 1], np.int32), (9, 21))
    indices = mk.topk(mx.array(rows), 21, return_indices=True)[1]
    np.testing.assert_array_equal(indices, np.argsort(-rows.astype(np.int64), kind="stable"))


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("p", [1e-30, 0.5, 0.999])
def test_nucleus_has_its_mass(backend, length, p):
    rows = awkward_rows(length)[:-1] * np.float32(4) + np.float32(100)
    got = np.asarray(mk.keep_top(mx.array(rows), p=p))
    narrow, wide = (reference.keep_top(rows.astype(float), p=p * by) for by in (1 - 1e-5, 1 + 1e-5))
    assert np.all((narrow <= got) & (got <= wide))


@pytest.mark.parametrize("length", LENGTHS)
def test_rows_without_an_answer(backend, length):
    a = mx.zeros((4, length))
    a[:, 1] = mx.array([mx.nan, mx.nan, mx.inf, 1])
    where = mx.stack([a[0] != 1, a[1] == 0, a[2] != 0, a[3] == 2])
    np.testing.assert_array_equal(mk.median(a, 1, where=where), [np.nan, 0, np.inf, np.nan])
    gradient = mx.grad(lambda a: mk.median(a, 1, where=where).sum())(a)
    np.testing.assert_allclose(to_numpy(gradient).sum(1), [0, 1, 1, 0], 1e-5)
    a[3] = -mx.inf
    np.testing.assert_array_equal(mk.keep_top(a, p=0.5), a)


def test_interpolation_at_the_edges_of_the_range(backend):
    pairs = mx.array([[3e38, 3.2e38], [1, mx.inf], [-mx.inf, -mx.inf], [-mx.inf, mx.inf]])
    np.testing.assert_allclose(mk.median(pairs, 1), [3.1e38, np.inf, -np.inf, np.nan], 1e-6)
    # In float64, 0.3 * 10 is 3, so the infinity after that value has no part.
    assert mk.quantile(mx.array([0, 1, 2, 3, *[mx.inf] * 7]), 0.3).item() == 3


@pytest.mark.parametrize("dtype", [mx.int64, mx.uint64, mx.int32, mx.uint32, mx.int8], ids=str)
def test_extreme_integers(backend, dtype):
    limits = mx.iinfo(dtype)
    values = [limits.max - 1, limits.min, limits.max, limits.min + 1, limits.max]
    a = mx.array(np.array(values, str(dtype).removeprefix("mlx.core.")))
    assert mk.topk(a, 5).tolist() == sorted(values, reverse=True)


@pytest.mark.parametrize("limits", [APPLE, H100], ids=["apple", "h100"])
@pytest.mark.parametrize("shape", [(1, 151936), (64, 32768), (4096, 512)], ids=str)
def test_no_scratch_of_the_inputs_size(limits, shape):
    a = mx.zeros(shape)
    assert allocated_bytes(lambda: [mk.topk(a, 8), mk.median(a, 1)], limits) < a.nbytes / 3


@pytest.mark.parametrize("options", [{"top_k": 40}, {"top_p": 0.9}], ids=str)
@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)
def test_mlx_lm_samplers_keep_the_same_tokens(options, dtype):
    samplers = pytest.importorskip("mlx_lm.sample_utils")
    logits = mx.random.normal((3, 5000), key=mx.random.key(0)) * 3
    logprobs = (logits - mx.logsumexp(logits, 1, keepdims=True)).astype(dtype)

    def filtered():
        return getattr(samplers, f"apply_{next(iter(options))}")(logprobs, **options)

    def tokens():
        mx.random.seed(1)
        return [samplers.make_sampler(1.0, **options)(logprobs).tolist() for _ in range(20)]

    with every_class_goes_to("ours"), mk.patch():
        ours, sampled = filtered(), tokens()
    assert "MkSelect" in graph_of(ours)
    assert mx.array_equal(ours, filtered()) and sampled == tokens()
