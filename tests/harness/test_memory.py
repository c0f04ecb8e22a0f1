"""Ops take over the memory of an input that nothing else holds."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy
from tests.harness import views
from tests.harness.arrays import packed_zeros, zeros
from tests.harness.call import Call
from tests.harness.planning import APPLE, H100, allocated_bytes
from tests.harness.table import ENTRIES

IN_PLACE = ("hadamard_transform", "softmax", "fft", "rms_norm", "rope")


def temporary(a):
    """A copy in the same order, which only the graph holds."""
    return mx.negative(-a)


@pytest.mark.parametrize(
    ("entry", "case"),
    [
        pytest.param(e, case, id=f"{e.name}-{case.name}")
        for e in ENTRIES
        for case in (*e.typical, *e.regimes)
        if e.name in IN_PLACE
    ],
)
def test_donated_input_gives_the_same_bits(backend, entry, case):
    if backend.simulated_threads and (case not in entry.typical and not case.has_several_launches):
        pytest.skip("each case is a kernel to compile")
    dtype = mx.complex64 if entry.name == "fft" else (*case.dtypes, mx.float32)[0]
    call = Call(entry, case, mx.float32 if dtype == mx.float64 else dtype)
    first, *others = call.arrays
    for x in (first, views.apply(views.transposed, first))[: 1 + (case in entry.typical)]:
        expected = to_numpy(call.op(x, *others))
        np.testing.assert_array_equal(to_numpy(call.op(temporary(x), *others)), expected)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "var", "max", "prod"])
def test_gradient_of_temporaries_gives_the_same_bits(backend, name):
    x = mx.random.normal((9, 300), key=mx.random.key(0))

    def op(x):
        return getattr(mk, name)(x, -1)

    def gradient(x, cotangent):
        return mx.vjp(op, [x], [cotangent])[1][0]

    mx.eval(x, cotangent := mx.cos(op(x)))
    expected = to_numpy(gradient(x, cotangent))
    for make in (lambda: (temporary(x), cotangent), lambda: (x, temporary(cotangent))):
        got = gradient(*make())
        np.testing.assert_array_equal(to_numpy(got), expected)


CHAINS = {
    "hadamard": (mk.hadamard_transform, (256, 4096), mx.bfloat16),
    "hadamard down columns": (lambda x: mk.hadamard_transform(x, axis=0), (1024, 512), mx.float32),
    "long hadamard": (mk.hadamard_transform, (2, 1 << 18), mx.float32),
    "softmax": (lambda x: mk.softmax(x, -1), (256, 4096), mx.float32),
    "log_softmax of a transpose": (lambda x: mk.log_softmax(x.T, 0).T, (256, 4096), mx.float16),
    "fft": (lambda x: mk.fft.fft(x, norm="ortho"), (256, 1024), mx.complex64),
}


def chain(op, x, length=50):
    for _ in range(length):
        x = op(x)
    return x


@pytest.mark.parametrize("name", CHAINS)
def test_chain_of_calls_holds_one_result(name):
    op, shape, dtype = CHAINS[name]
    mx.eval(x := mx.random.normal(shape).astype(dtype))
    for limits in (APPLE, H100):
        assert allocated_bytes(lambda: chain(op, x), limits) == x.nbytes
    mx.eval(chain(op, x, 2))
    mx.synchronize()
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    mx.eval(chain(op, x))
    assert mx.get_peak_memory() - before < 1.1 * x.nbytes


def test_queued_products_share_one_unpacked_weight():
    weights = [packed_zeros(rows, 2048) for rows in (4096, 2048, 4096)]
    mx.eval(weights, given := [zeros(1024, len(w[0])) for w in weights])

    def products():
        return [mk.quantized_matmul(x, *w, False) for x, w in zip(given, weights, strict=True)]

    assert allocated_bytes(products, H100) == 2 * 2048 * (3 * 1024 + 4096)


@pytest.mark.skipif(not mx.is_available(mx.gpu), reason="only a GPU holds scratch in its queue")
def test_independent_calls_that_share_scratch_give_the_same_bits():
    mx.eval(given := [mx.random.normal((rows, 1 << 20), mx.bfloat16) for rows in (16, 4, 8) * 4])
    expected = [to_numpy(mk.hadamard_transform(x)) for x in given]
    mx.eval(results := [mk.hadamard_transform(x) for x in given])
    for got, values in zip(results, expected, strict=True):
        np.testing.assert_array_equal(to_numpy(got), values)


@pytest.mark.skipif(not mx.is_available(mx.gpu), reason="only a GPU holds scratch in its queue")
def test_chain_of_calls_shares_its_scratch():
    mx.eval(x := mx.random.normal((16, 1 << 20)).astype(mx.bfloat16))
    expected = x
    for _ in range(50):
        mx.eval(expected := mk.hadamard_transform(expected))
    mx.synchronize()
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    mx.eval(got := chain(mk.hadamard_transform, x))
    # The result, and float32 scratch of twice its size, which a finished call may just have freed.
    assert mx.get_peak_memory() - before < 5.1 * x.nbytes
    assert mx.array_equal(got, expected)
