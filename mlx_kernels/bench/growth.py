"""Shows how time and memory grow with the input, and memory with the number of calls.

python -m mlx_kernels.bench.growth
"""

import resource
import sys

import mlx.core as mx
import numpy as np

import mlx_kernels as mk
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import OURS, Job, Op, with_gradients
from mlx_kernels.bench.measure import measure, timed_call

CALLS = 100_000
LENGTHS = (48, 256, 640)

OPS: dict[str, Op] = {
    "hadamard_transform": mk.hadamard_transform,
    "block_masked_mm": lambda x: mk.block_masked_mm(x, x[:256].T, mask_lhs=True),
    "masked_gemv": lambda x: mk.masked_gemv(x, x[0], threshold=0.5),
    "softmax": lambda x: mk.softmax(x, 0),
    "rfft": lambda x: mk.fft.rfft(x, 2 * x.shape[-1] + 1),
    "istft of stft": lambda x: mk.fft.istft(mk.fft.stft(x, 32)),
    "fftconvolve": lambda x: mk.fft.fftconvolve(x, x[0]),
}


def cost(op: Op, rows: int) -> tuple[float, int]:
    """Microseconds, and the bytes at the peak of one call."""
    x = mx.random.normal((rows, 1024))
    result = measure(Job("", "", lambda: (x,), op, lambda *_: 0), rounds=3)
    return result.microseconds[OURS], round(result.memory_ratio * op(x).nbytes)


def print_sizes() -> None:
    # Already past the caches.
    rows = 16384
    print(f"| From {rows} to {10 * rows} rows of 1024 | Time | Peak memory |")
    print("| --- | ---: | ---: |")
    for name, op in OPS.items():
        (time, memory), (more_time, more_memory) = cost(op, rows), cost(op, 10 * rows)
        print(f"| {name} | {more_time / time:.1f}x | {more_memory / memory:.1f}x |")


def print_attention() -> None:
    def attend(q: mx.array, k: mx.array, v: mx.array) -> mx.array:
        result: mx.array = mk.fast.scaled_dot_product_attention(q, k, v, scale=0.1, mask="causal")
        return result

    print("| Causal attention, 16 heads of 128: tokens | Peak, MB | With the backward pass, MB |")
    print("| ---: | ---: | ---: |")
    for length in (8192, 32768, 131072) if on_gpu() else (512, 2048, 8192):
        inputs = tuple(mx.random.normal((1, 16, length, 128), mx.bfloat16) for _ in "qkv")
        mx.eval(inputs)
        ops = attend, with_gradients(attend, lambda q, *_: q)
        print(f"| {length} |", *(f"{timed_call(op, inputs)[1] / 1e6:.0f} |" for op in ops))


def print_calls() -> None:
    """There are more shapes than plans are kept."""
    rng, ops = np.random.default_rng(0), list(OPS.values())
    arrays = [mx.random.normal((600, length)) for length in LENGTHS]
    # MLX would keep freed buffers, up to most of the memory.
    limit = mx.set_cache_limit(0)
    print("| Calls of changing shapes | Peak of the process, MB | Held in MLX, MB |")
    print("| ---: | ---: | ---: |")
    for call in range(1, CALLS + 1):
        x = arrays[rng.integers(len(arrays))][: int(rng.integers(256, 600))]
        mx.eval(ops[call % len(ops)](x))
        if call % (CALLS // 4) == 0:
            mx.synchronize()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peak *= 1 if sys.platform == "darwin" else 1024
            print(f"| {call} | {peak / 1e6:.0f} | {mx.get_active_memory() / 1e6:.1f} |")
    mx.set_cache_limit(limit)


if __name__ == "__main__":
    # First, since the process's peak never falls.
    print_calls()
    print()
    print_sizes()
    print()
    print_attention()
