"""Time and peak memory of chains, in which each call needs the result of the one before.

Run it as python -m mlx_kernels.bench.chains.
"""

import argparse
import statistics
from collections.abc import Iterator

import mlx.core as mx

import mlx_kernels as mk
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench import report
from mlx_kernels.bench.job import Op, dtype_name
from mlx_kernels.bench.measure import timed_call

CALLS = 50


def _chains() -> Iterator[tuple[str, Op, Op, int, mx.Dtype]]:
    """A name, our op, stock MLX's, the length of a row, and the dtype."""
    for length, dtype in [(4096, mx.float32), (4096, mx.bfloat16), (1 << 18, mx.bfloat16)]:
        yield "hadamard_transform", mk.hadamard_transform, mx.hadamard_transform, length, dtype
    for length, dtype in [(4096, mx.float32), (1 << 17, mx.bfloat16)]:
        yield "softmax", lambda x: mk.softmax(x, -1), lambda x: mx.softmax(x, -1), length, dtype
    for length in (1024, 1 << 17):
        yield (
            "fft",
            lambda x: mk.fft.fft(x, norm="ortho"),
            lambda x: mx.fft.fft(x, norm="ortho"),
            length,
            mx.complex64,
        )


def measure_chain(op: Op, x: mx.array, rounds: int) -> tuple[float, int]:
    """The microseconds of one call, and the chain's peak memory in bytes beyond its input."""

    def chain(y: mx.array) -> mx.array:
        for _ in range(CALLS):
            y = op(y)
        return y

    seconds, peaks = zip(*(timed_call(chain, (x,))[:2] for _ in range(rounds + 1)), strict=True)
    return statistics.median(seconds[1:]) / CALLS * 1e6, peaks[-1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m mlx_kernels.bench.chains", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="chains to time (default 5)")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    size = 1 << (27 if on_gpu() else 22)
    rows = [
        [
            f"Chain of {CALLS} calls on {size / 1e6:.0f} MB",
            "ours, µs",
            "stock MLX, µs",
            "our peak, MB",
            "stock MLX's peak, MB",
        ]
    ]
    for name, ours, stock, length, dtype in _chains():
        mx.eval(x := mx.random.normal((size // dtype.size // length, length)).astype(dtype))
        (our_time, our_peak), (their_time, their_peak) = (
            measure_chain(op, x, rounds) for op in (ours, stock)
        )
        rows.append(
            [
                f"{name}, {dtype_name(dtype)} {x.shape[0]} x {length}",
                f"{our_time:.0f}",
                f"{their_time:.0f} ({their_time / our_time:.2f}x)",
                f"{our_peak / 1e6:.0f}",
                f"{their_peak / 1e6:.0f}",
            ]
        )
    print(report.machine_line(), end="\n\n")
    print("\n".join(report.markdown(rows)))


if __name__ == "__main__":
    main()
