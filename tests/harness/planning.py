"""Shows the launches that a computation would take, with no GPU and without running them."""

import ctypes
from collections.abc import Callable
from typing import Any

import mlx.core as mx

from mlx_kernels._ext import seam

APPLE = seam.GpuLimits()
H100 = seam.GpuLimits(
    max_threads=1024,
    threadgroup_bytes=227 << 10,
    cores=132,
    max_launch_work=2**62,
    has_wgmma=True,
    registers=65536,
    is_tuned=True,
    has_pair_units=True,
)


class Recorder:
    def __init__(self, max_threads: int = 1024) -> None:
        self.max_threads = max_threads
        self.launches: list[Any] = []
        self.allocated_bytes = 0
        # The address and size of each buffer that a launch only reads.
        self.read: list[tuple[int, int]] = []

    def compile(self, launch: Any) -> int:
        return self.max_threads

    def run(self, launch: Any, extents: Any) -> None:
        self.launches.append(launch)
        for (address, size, *_), access in zip(extents, launch.access, strict=True):
            self.allocated_bytes += size if access == seam.Access.create else 0
            # A small result may be the indices of one of MLX's ops, which does run.
            if access == seam.Access.create and size < 1 << 16:
                ctypes.memset(address, 0, size)
            if access == seam.Access.read:
                self.read.append((address, size))

    def record(self, compute: Callable[[], object], limits: object) -> None:
        seam.override(limits, self)
        try:
            with mx.stream(mx.cpu):
                mx.eval(compute())
        finally:
            seam.override()


def planned(
    compute: Callable[[], object], limits: object, pipeline_threads: int = 1024
) -> list[Any]:
    recorder = Recorder(pipeline_threads)
    recorder.record(compute, limits)
    return recorder.launches


def allocated_bytes(compute: Callable[[], object], limits: object) -> int:
    """All that our launches allocate, results and scratch."""
    recorder = Recorder()
    recorder.record(compute, limits)
    return recorder.allocated_bytes
