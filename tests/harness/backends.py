"""Every place where this machine can run an op."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import mlx.core as mx

import mlx_kernels as mk
from mlx_kernels._ext import seam
from tests.harness.planning import H100
from tests.metal import simulator


@dataclass(frozen=True)
class Backend:
    device: mx.DeviceType
    simd: str | None = None
    limits: object = None
    # The most threads that the simulator's pipelines allow, if this is the simulator.
    simulated_threads: int | None = None
    simulated_bytes: int = 32 << 10

    @property
    def runs_gpu_kernels(self) -> bool:
        return self.device == mx.gpu or self.simulated_threads is not None

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        threads = self.simulated_threads
        seam.override(
            self.limits, threads and simulator.Simulator(threads, most_bytes=self.simulated_bytes)
        )
        mk.set_simd(self.simd or mk.simd_variants()[0])
        try:
            with mx.stream(self.device):
                yield
        finally:
            mx.synchronize(mx.default_stream(self.device))
            mk.set_simd(mk.simd_variants()[0])
            seam.override()


@functools.cache
def available() -> dict[str, Backend]:
    found = {name: Backend(mx.cpu, simd=name) for name in mk.simd_variants()}
    if mx.is_available(mx.gpu):
        found["gpu"] = Backend(mx.gpu)
    if mx.cuda.is_available():
        found["gpu-apple-limits"] = Backend(mx.gpu, limits=seam.GpuLimits())
    if simulator.AVAILABLE:
        found["simulator"] = Backend(mx.cpu, simulated_threads=1024)
        # With little work to a launch, so that plans split theirs, and Apple's most cores.
        small = seam.GpuLimits(cores=80, max_launch_work=1 << 20)
        found["simulator-256"] = Backend(mx.cpu, limits=small, simulated_threads=256)
        # The kernels that only NVIDIA's GPUs are given.
        paired = seam.GpuLimits(has_pair_units=True)
        found["simulator-pairs"] = Backend(mx.cpu, limits=paired, simulated_threads=1024)
        found["simulator-hopper"] = Backend(
            mx.cpu, limits=H100, simulated_threads=1024, simulated_bytes=227 << 10
        )
    return found
