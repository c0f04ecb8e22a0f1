"""Threads, exit, long runs and limits."""

import sys
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy
from tests.test_package import python

EVERY_FAMILY = """
def every_family(x):
    return [
        mk.hadamard_transform(x),
        mk.block_masked_mm(x, x.T, mask_out=True),
        mk.masked_gemv(x, x[0], threshold=0.5),
        mk.var(x, -1),
        mk.fft.rfft(x, x.shape[-1] + 3),
        mk.fft.istft(mk.fft.stft(x, 64)),
        mk.fft.fftconvolve(x, x[0]),
    ]
"""


def test_eight_threads_on_their_own_streams():
    names = {"mk": mk}
    exec(EVERY_FAMILY, names)
    inputs = [
        np.random.default_rng(i).standard_normal((100 + i, 256 << i % 3), np.float32)
        for i in range(8)
    ]

    def run(values, rounds):
        with mx.stream(mx.new_stream(device)):
            for _ in range(rounds):
                results = names["every_family"](mx.array(values))
                mx.eval(results)
            return [to_numpy(result) for result in results]

    device = mx.default_device()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(run, inputs, [10] * 8))
    for values, results in zip(inputs, together, strict=True):
        for got, expected in zip(results, run(values, 1), strict=True):
            np.testing.assert_array_equal(got, expected)


def test_exit_with_work_still_queued():
    queue = "mx.async_eval([every_family(mx.ones((300, 1024)) + i) for i in range(10)])"
    script = f"import mlx.core as mx, mlx_kernels as mk\n{EVERY_FAMILY}\n{queue}"
    # The race with MLX's allocator shows in one run of three, on busy cores.
    runs = 12 if mx.default_device() == mx.cpu else 1
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: python("-c", script), range(runs))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * runs


@pytest.mark.skipif(sys.platform != "linux" or mx.cuda.is_available(), reason="forks")
def test_forked_child_exits_while_a_kernel_runs():
    script = """
import os, signal, mlx.core as mx, mlx_kernels as mk
mx.async_eval([mk.fft.fft(mx.ones((64, 4099))) for _ in range(50)])
if os.fork() == 0:
    signal.alarm(60)
else:
    print(os.wait()[1])
"""
    assert python("-c", script).stdout == "0\n"


@pytest.mark.skipif(
    sys.platform != "linux" or mx.cuda.is_available(),
    reason="needs RLIMIT_AS, which CUDA does not fit",
)
def test_sizes_past_a_limit_are_refused_within_2_gb():
    script = """
import resource, mlx.core as mx, mlx_kernels as mk
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
huge = mx.zeros(2**31 - 1)
for call in [
    lambda: mk.fft.fft(huge),
    lambda: mk.fft.irfft(mx.zeros(3), 2**40),
    lambda: mk.fft.stft(huge),
    lambda: mk.fft.istft(mx.zeros((5, 9)), hop_length=2**30),
    lambda: mk.fft.fftconvolve(huge, huge),
    lambda: mk.hadamard_transform(mx.zeros(2**27)),
    lambda: mk.hadamard_matrix(2**20),
    lambda: mk.argmax(mx.zeros((2**20, 2**20))),
    lambda: mk.nn.LogMel(n_fft=2**26),
]:
    try:
        call()
    except ValueError:
        print("refused")
"""
    result = python("-c", script)
    assert result.stdout.split() == ["refused"] * 9, result.stderr
