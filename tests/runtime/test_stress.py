"""Threads, exit, long runs and limits."""

import sys
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels.reference import to_numpy
from tests.test_package import python

needs_an_address_limit = pytest.mark.skipif(
    sys.platform != "linux" or mx.cuda.is_available(),
    reason="needs RLIMIT_AS, which CUDA does not fit",
)

LIMIT = """
import os, resource, time, mlx.core as mx, mlx_kernels as mk

def leave_free(megabytes):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    most = resource.RLIM_INFINITY if megabytes is None else used + (megabytes << 20)
    resource.setrlimit(resource.RLIMIT_AS, (most, resource.RLIM_INFINITY))
"""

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


@needs_an_address_limit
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
    lambda: mk.nn.LogMel(n_fft=2, n_mels=2**24),
]:
    try:
        call()
    except ValueError:
        print("refused")
"""
    result = python("-c", script)
    assert result.stdout.split() == ["refused"] * 10, result.stderr


@needs_an_address_limit
@pytest.mark.parametrize(
    ("values", "call", "megabytes"),
    [
        ("(1 << 24,), mx.complex64", "mk.fft.fft(x)", [20, 150]),
        ("(1 << 25,), mx.float16", "mk.hadamard_transform(x, 2.0**-25)", [100]),
        ("(1024, 1024)", "mk.matmul(x, x)", [1, 6, 14]),
        ("(64, 100_003)", "mk.fft.istft(mk.fft.stft(x, 400))", [110, 140]),
        ("(1 << 22,)", "mk.fft.fftconvolve(x, x)", [40, 100]),
    ],
    ids=["fft", "hadamard", "product", "stft", "convolution"],
)
def test_running_out_of_memory_raises_and_the_process_lives(values, call, megabytes):
    script = f"""{LIMIT}
mx.set_cache_limit(0)
mx.eval(x := mx.contiguous(mx.ones({values})))
firsts = []
for megabytes in [*{megabytes}, None]:
    leave_free(megabytes)
    try:
        mx.eval(result := {call})
    except (MemoryError, RuntimeError) as error:
        print("raised", "not enough memory" in str(error))
    else:
        firsts.append(result.flatten()[0].item())
    result = None
    mx.synchronize()
print(megabytes is None and len(set(firsts)) == 1 and abs(firsts[0]) > 0.5)
"""
    result = python("-c", script)
    assert result.returncode == 0, result.stderr
    assert set(result.stdout.splitlines()) == {"raised True", "True"}, result.stdout


@needs_an_address_limit
def test_threads_that_cannot_start_leave_the_others_working():
    script = f"""{LIMIT}
mx.eval(x := mx.contiguous(mx.ones((1 << 15, 1024))))
threads = lambda: len(os.listdir("/proc/self/task"))
before = threads()
leave_free(100)
mk.set_thread_count(1024)
try:
    assert mk.sum(x).item() == x.size
except RuntimeError as error:
    assert "not enough memory" in str(error)
mk.set_thread_count(2)
while threads() > before:
    time.sleep(0.01)
print(mk.sum(x).item() == x.size, threads() - before)
"""
    result = python("-c", f"import signal; signal.alarm(60)\n{script}")
    assert result.stdout == "True 1\n", result.stderr
