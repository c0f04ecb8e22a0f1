"""Plans for Apple's GPUs, which have from 7 to 80 cores."""

import mlx.core as mx
import pytest

import mlx_kernels as mk
from mlx_kernels._ext import seam
from tests.harness.arrays import zeros
from tests.harness.planning import APPLE, planned


def product(rows, dtype=mx.bfloat16):
    a, b = zeros(rows, 2048, dtype=dtype), zeros(2048, 2048, dtype=dtype).T
    return mk.block_masked_mm(a, b, 64, mask_rhs=mx.ones((32, 32), mx.bool_))


def attention(queries, keys):
    q, k = zeros(1, 12, queries, 128), zeros(1, 4, keys, 128)
    return mk.fast.scaled_dot_product_attention(q, k, k, scale=1, mask="causal")


MEDIUM = {
    "hadamard": lambda: mk.hadamard_transform(zeros(512, 4096)),
    "long hadamard": lambda: mk.hadamard_transform(zeros(96, 32768, dtype=mx.float32)),
    "hadamard with a matrix": lambda: mk.hadamard_transform(zeros(96, 11008)),
    "rows": lambda: mk.var(zeros(2048, 1024), -1),
    "columns": lambda: mk.mean(zeros(2048, 1024), 0),
    "a few long rows": lambda: mk.softmax(zeros(8, 151936), -1),
    "gradient of long rows": lambda: mx.grad(lambda x: mk.softmax(x, -1)[0, 0])(zeros(96, 32768)),
    "whole": lambda: mk.sum(zeros(4096, 2048)),
    "fft": lambda: mk.fft.rfft(zeros(512, 4096)),
    "long fft": lambda: mk.fft.fft(zeros(96, 16384, dtype=mx.complex64)),
    "prime fft": lambda: mk.fft.fft(zeros(96, 4093, dtype=mx.complex64)),
    "gemm": lambda: product(512),
    "float32 gemm": lambda: product(512, mx.float32),
    "low gemm": lambda: product(32),
    "attention": lambda: attention(512, 512),
    "decoding": lambda: attention(1, 4096),
    "gemv": lambda: mk.masked_gemv(zeros(2048, 2048), zeros(2048), threshold=0.1),
}


@pytest.mark.parametrize("cores", [8, 20, 40, 80])
@pytest.mark.parametrize("name", MEDIUM)
def test_medium_problem_gives_every_core_work_within_its_budgets(name, cores):
    launches = planned(MEDIUM[name], seam.GpuLimits(cores=cores))
    assert launches[0].groups >= cores
    for launch in launches:
        assert launch.threadgroup_bytes <= 32 << 10
        assert launch.threads * launch.registers <= 53248


def test_long_attention_is_cut_into_launches_that_fill_the_gpu():
    *whole, _ = planned(lambda: attention(2048, 65536), seam.GpuLimits(cores=40))
    assert whole and all(launch.groups >= 40 for launch in whole)


def test_half_precision_gemm_lets_several_groups_share_a_core():
    (launch,) = planned(MEDIUM["gemm"], APPLE)
    assert launch.threads == 128 and launch.threadgroup_bytes < 9 << 10


@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float32], ids=str)
def test_growing_softmax_needs_few_kernels(dtype):
    # The inputs are kept, because a kernel that works in place is another one.
    mx.eval(inputs := [zeros(512, n, dtype=dtype) for n in range(64, 2049, 31)])
    launches = planned(lambda: [mk.softmax(x, -1) for x in inputs], APPLE)
    assert len({launch.name for launch in launches}) <= 10
