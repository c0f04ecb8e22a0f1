"""Every op against its float64 reference, on every back end."""

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy
from tests.harness import views
from tests.harness.call import Call
from tests.harness.table import ENTRIES, each_entry, each_thorough_case

USUAL_DTYPES = (mx.float32, mx.bfloat16)


def short(dtype):
    return str(dtype).removeprefix("mlx.core.")


def skip_float64_on_gpus(backend, dtype):
    if dtype == mx.float64 and backend.runs_gpu_kernels:
        pytest.skip("float64 is for the CPU")


@pytest.mark.parametrize(
    ("entry", "dtype"),
    [pytest.param(e, dtype, id=f"{e.name}-{short(dtype)}") for e in ENTRIES for dtype in e.dtypes],
)
def test_dtype(backend, entry, dtype):
    skip_float64_on_gpus(backend, dtype)
    if backend.simulated_threads and not entry.thorough and dtype not in (mx.float16, mx.int8):
        pytest.skip("another op runs this kernel in every dtype")
    call = Call(entry, entry.typical[0], dtype)
    call.check(call.arrays)


@pytest.mark.parametrize(
    ("entry", "case", "dtype"),
    [
        pytest.param(e, case, dtype, id=f"{e.name}-{case.name}-{short(dtype)}")
        for e in ENTRIES
        for case in (*e.typical, *e.regimes)
        for dtype in case.dtypes or USUAL_DTYPES
    ],
)
def test_case(backend, entry, case, dtype):
    skip_float64_on_gpus(backend, dtype)
    call = Call(entry, case, dtype)
    call.check(call.arrays)


@each_thorough_case
@pytest.mark.parametrize("view", views.VIEWS)
def test_view(backend, entry, case, view):
    call = Call(entry, case, mx.float16)
    arrays = [views.apply(view, array) for array in call.arrays]
    before = [to_numpy(array) for array in arrays]
    call.check(arrays)
    for array, values in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(to_numpy(array), values)


@pytest.mark.parametrize(
    ("entry", "seed"),
    [pytest.param(e, seed, id=f"{e.name}-{seed}") for e in ENTRIES for seed in e.seeds],
)
def test_random_case(backend, entry, seed):
    if backend.simulated_threads and seed % 2:
        pytest.skip("each case is a kernel to compile")
    rng = np.random.default_rng(seed)
    dtypes = [d for d in entry.dtypes if mx.issubdtype(d, mx.inexact) and d != mx.float64]
    call = Call(entry, entry.random_case(rng), dtypes[rng.integers(len(dtypes))])
    layouts = [*views.VIEWS, *[mx.contiguous] * 3]
    call.check([views.apply(layouts[rng.integers(len(layouts))], a) for a in call.arrays])


@each_thorough_case
def test_mlx_reads_a_large_result_in_its_true_order(entry, case):
    call = Call(entry, case)
    result = mx.vmap(call.op)(*call.fresh_arrays(batch=(2048,)))
    by_columns = views.apply(views.transposed, result)
    assert not (result != by_columns).any()


@each_thorough_case
def test_same_bits_on_every_run_and_thread_count(backend, entry, case):
    call = Call(entry, case)
    # Enough work for several threads, where threads are what runs it.
    arrays = call.fresh_arrays(batch=(2 if backend.runs_gpu_kernels else 256,))
    results, original = [], mk.thread_count()
    for count in (1, 3, original):
        mk.set_thread_count(count)
        results.append(to_numpy(mx.vmap(call.op)(*arrays)))
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])


@pytest.mark.parametrize(
    ("entry", "refusal"),
    [pytest.param(e, r, id=f"{e.name}-{r.message}") for e in ENTRIES for r in e.refusals],
)
def test_bad_arguments_raise_at_the_call(entry, refusal):
    with pytest.raises(refusal.error, match=rf"^\[{entry.name}\] .*{refusal.message}"):
        refusal.call()


@each_entry
@pytest.mark.skipif(not mx.is_available(mx.gpu), reason="needs a GPU")
def test_float64_is_refused_on_the_gpu(entry):
    call = Call(entry, entry.typical[0], mx.float64)
    with (
        pytest.raises(
            ValueError, match=r"stream=mx\.cpu" if mx.float64 in entry.dtypes else "float32"
        ),
        mx.stream(mx.gpu),
    ):
        call.op(*call.arrays)
