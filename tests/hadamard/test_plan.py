"""The Hadamard planner's promises."""

import mlx.core as mx
import pytest

import mlx_kernels as mk
from tests.hadamard.test_hadamard import MODEL_SIZES
from tests.hadamard.test_matrix import CHECKSUMS
from tests.harness.planning import APPLE, H100, planned


def launches(shape, limits, pipeline_threads=1024, **options):
    # A broadcast input takes no memory, and the output's pages are never touched.
    def compute():
        rows = mx.broadcast_to(mx.contiguous(mx.zeros(shape[-1:], mx.bfloat16)), shape)
        return mk.hadamard_transform(rows, **options)

    return planned(compute, limits, pipeline_threads)


def test_every_model_size_takes_one_pass_on_an_h100():
    for n in [32768, *(n for sizes in MODEL_SIZES.values() for n in sizes)]:
        assert len(launches((4, n), H100)) == 1


@pytest.mark.parametrize("n", [8192, 12288, 14336, 16384])
def test_long_rows_take_one_pass_in_apples_32_kb(n):
    (launch,) = launches((4, n), APPLE)
    assert launch.threadgroup_bytes <= 32 << 10


@pytest.mark.parametrize("threads", [256, 832])
def test_every_order_stays_within_apples_limits(threads):
    for order in CHECKSUMS:
        for shape, axis in [((3, order), 1), ((order << 10,), 0), ((order << 2, 24), 0)]:
            for launch in launches(shape, APPLE, threads, axis=axis):
                assert launch.threads <= min(threads, 512) and launch.threads % 32 == 0
                assert launch.threadgroup_bytes <= 32 << 10


def test_a_pipeline_that_allows_too_few_threads_is_an_error():
    with pytest.raises(RuntimeError, match="allows only 64 threads"):
        launches((4, 4096), APPLE, 64)


@pytest.mark.parametrize("n", [64, 4096, 576])
def test_a_new_batch_size_compiles_nothing(n):
    assert len({launches((rows, n), H100)[0].name for rows in (2, 7, 1000)}) == 1


def test_long_work_is_split_for_apples_watchdog():
    assert len(launches((4096, 11008), APPLE)) < len(launches((32768, 11008), APPLE))
