"""Plans for Apple's GPUs, which have from 7 to 80 cores."""

import mlx.core as mx
import pytest

import mlx_kernels as mk
from mlx_kernels._ext import seam
from tests.harness.planning import planned


def zeros(*shape):
    return mx.contiguous(mx.zeros(shape, mx.bfloat16))


MEDIUM = {
    "hadamard": lambda: mk.hadamard_transform(zeros(512, 4096)),
    "rows": lambda: mk.var(zeros(2048, 1024), -1),
    "whole": lambda: mk.sum(zeros(4096, 2048)),
    "fft": lambda: mk.fft.rfft(zeros(512, 4096)),
    "gemm": lambda: mk.block_masked_mm(
        zeros(512, 2048), zeros(2048, 2048), 64, mask_rhs=mx.ones((32, 32), mx.bool_)
    ),
    "gemv": lambda: mk.masked_gemv(zeros(2048, 2048), zeros(2048), threshold=0.1),
}


@pytest.mark.parametrize("cores", [8, 20, 40, 80])
@pytest.mark.parametrize("name", MEDIUM)
def test_medium_problem_gives_every_core_work_within_its_memory(name, cores):
    launches = planned(MEDIUM[name], seam.GpuLimits(cores=cores))
    assert launches[0].groups >= cores
    assert max(launch.threadgroup_bytes for launch in launches) <= 32 << 10
