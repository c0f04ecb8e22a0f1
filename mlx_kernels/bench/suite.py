"""The kernel families that have benchmarks, and the loop that runs their jobs."""

import sys
from collections.abc import Iterator, Sequence

import mlx.core as mx

from mlx_kernels.bench import (
    attention,
    fft,
    gemm,
    gemv,
    hadamard,
    kv_cache,
    layer_parts,
    layers,
    ported,
    quantized,
    reduce,
    select,
    signal,
)
from mlx_kernels.bench.job import Job, Result
from mlx_kernels.bench.measure import measure

# Each has jobs(), the full benchmark, and quick_jobs(), a few seconds' worth for the self-check.
FAMILIES = {
    "hadamard": hadamard,
    "gemm": gemm,
    "gemv": gemv,
    "quantized": quantized,
    "attention": attention,
    "kv_cache": kv_cache,
    "layer_parts": layer_parts,
    "reduce": reduce,
    "select": select,
    "fft": fft,
    "signal": signal,
    "ported": ported,
    "layers": layers,
}


def run(jobs: Sequence[Job], rounds: int) -> list[Result]:
    return [measure(job, rounds) for job in each_started(jobs)]


def each_started(jobs: Sequence[Job]) -> Iterator[Job]:
    """Announces each job, and seeds its inputs."""
    for number, job in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}] {job.group}: {job.name}", file=sys.stderr, flush=True)
        mx.random.seed(number)
        yield job
