"""Times each family on random shapes that nobody tuned, beside the fastest other library.

python -m mlx_kernels.bench.headlines [--seed N]
"""

import argparse
import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence

import mlx.core as mx
import numpy as np
from numpy.random import Generator

from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench import (
    attention,
    command,
    fft,
    gemm,
    gemv,
    hadamard,
    plots,
    quantized,
    reduce,
    report,
    select,
    signal,
    suite,
)
from mlx_kernels.bench.job import FLOOR, OURS, Job, Peer, Result
from mlx_kernels.bench.random_calls import between

HALF = mx.bfloat16


def _size(rng: Generator) -> int:
    """Of an input. It is large enough that the cost of a call does not decide."""
    return between(rng, *((1 << 23, 1 << 25) if on_gpu() else (1 << 20, 1 << 22)))


def _layer(rng: Generator) -> tuple[int, int]:
    least, most = (3000, 20000) if on_gpu() else (1000, 6000)
    return between(rng, least, most) // 64 * 64, between(rng, least, most // 2) // 64 * 64


def _rows(rng: Generator, length: int) -> tuple[int, int]:
    return max(_size(rng) // length, 1), length


def _many_rows(rng: Generator) -> Job:
    rows = between(rng, 2, 2048 if on_gpu() else 256)
    return quantized.make_job("", _layer(rng), rows, stock=on_gpu())


def _masked_product(rng: Generator) -> Job:
    rows = between(rng, 200, 4000 if on_gpu() else 600)
    return gemm.make_job("", (rows, *_layer(rng)), HALF, 64, "rhs", 0.25)


def _attention(rng: Generator) -> Job:
    length = between(rng, 3000, 12000) if on_gpu() else between(rng, 1000, 3000)
    size, heads = int(rng.choice([64, 128])), int(rng.integers(6, 25))
    pattern = str(rng.choice(attention.PATTERNS[1:]))
    return attention.make_job("", attention.Problem(length, size, pattern, False, heads, heads))


def _hadamard(rng: Generator) -> Job:
    # The CPU's peer has only powers of two.
    order = int(rng.choice([4, 12, 20, 28])) if on_gpu() else 4
    dtype = (mx.float32, HALF)[rng.integers(2)]
    return hadamard.make_job("", order << int(rng.integers(4, 11)), dtype, _size(rng))


def _reduction(rng: Generator) -> Job:
    name, dtype = str(rng.choice(reduce.OPS)), (mx.float32, HALF)[rng.integers(2)]
    return reduce.make_job("", name, dtype, _rows(rng, between(rng, 8, 200_000)))


def _signal(rng: Generator) -> Job:
    shape, kind = _rows(rng, between(rng, 30_000, 500_000)), int(rng.integers(4))
    if kind == 3:
        taps = between(rng, 16, 8000)
        return signal.convolution_job(f"{shape[0]} x {shape[1]}, {taps} taps", shape, taps)
    n = int(rng.choice([320, 512, 640, 800, 1024, 1200, 4096]))
    hop = between(rng, n / 5, n / 2)
    return signal.short_time_jobs(f"{shape[0]} x {shape[1]}, {n} / {hop}", shape, n, hop, 64)[kind]


HEADLINES: dict[str, Callable[[Generator], Job]] = {
    "4-bit product, one row": lambda rng: quantized.make_job("", _layer(rng), 1),
    "4-bit product, several rows": _many_rows,
    "Sparse attention": _attention,
    "Top-k": lambda rng: select.topk_job(
        "topk", _rows(rng, between(rng, 600, 200_000)), between(rng, 2, 200)
    ),
    "Hadamard transform": _hadamard,
    "Masked GEMM": _masked_product,
    "Masked GEMV": lambda rng: gemv.chain_job("", _layer(rng), str(rng.choice(gemv.ORDERS))),
    "Reductions": _reduction,
    "FFT": lambda rng: fft.make_job(
        "", str(rng.choice(["fft", "rfft", "irfft"])), (between(rng, 100, 60_000),), _size(rng)
    ),
    "Signal ops": _signal,
}


def draw(seed: int, count: int) -> Iterator[Job]:
    for (row, (name, make)), number in itertools.product(
        enumerate(HEADLINES.items()), range(count)
    ):
        job = make(np.random.default_rng([seed, row, number]))
        # Without bfloat16 instructions, PyTorch's products are far faster in float32.
        widened = {
            f"{who}, float32": _in_float32(peer)
            for who, peer in job.peers.items()
            if not on_gpu()
            and "PyTorch" in who
            and make in (_many_rows, _masked_product, _attention)
        }
        yield dataclasses.replace(job, group=name, peers=job.peers | widened)


def _in_float32(peer: Peer) -> Peer:
    return lambda *inputs: peer(*(a.astype(mx.float32) if a.dtype == HALF else a for a in inputs))


def summary(results: Sequence[Result]) -> list[list[str]]:
    rows = [["Against the fastest other library", "geometric mean", "worst", "best"]]
    for name, group in report.by_group(results):
        others = (
            [t for who, t in r.microseconds.items() if who not in (OURS, FLOOR)] for r in group
        )
        speedups = [min(t) / r.microseconds[OURS] for r, t in zip(group, others, strict=True) if t]
        if speedups:
            rows.append(
                [name, *(f"{f(speedups):.2f}x" for f in (statistics.geometric_mean, min, max))]
            )
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m mlx_kernels.bench.headlines", description=__doc__
    )
    options = command.parse_draws(parser, "shapes of each family", 8)
    results = suite.run(list(draw(options.seed, options.count)), rounds=3)
    status = command.finish(results, options, plots.times)
    print(*report.markdown(summary(results)), sep="\n")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
