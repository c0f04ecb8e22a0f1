"""Mistakes planted in a real kernel's source or launch do not get past the simulator."""

import re
import types

import mlx.core as mx
import numpy as np
import pytest

import mlx_kernels as mk
from mlx_kernels import reference
from mlx_kernels._ext import seam
from tests.harness.call import assert_close
from tests.metal import simulator
from tests.metal.language import LanguageError
from tests.metal.simulator import SimulationError, Simulator

pytestmark = pytest.mark.skipif(not simulator.AVAILABLE, reason="needs ziglang on x86-64 Linux")


class Planted(Simulator):
    """Replaces one piece of every kernel's source, or fields of its launch."""

    def __init__(self, old="", new="", **fields):
        super().__init__()
        self.old, self.new, self.fields = old, new, fields

    def run(self, launch, extents):
        names = ("name", "groups", "threads", "params", "access")
        source, count = re.subn(self.old, self.new, launch.metal_source, count=1)
        assert count == 1
        fields = {name: getattr(launch, name) for name in names} | self.fields
        super().run(types.SimpleNamespace(metal_source=source, **fields), extents)


def check_transform(launcher, shape=(3, 16384), limits=None):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    seam.override(limits, launcher)
    try:
        # Held here, so that the result is not written over it.
        given = mx.array(x)
        y = mk.hadamard_transform(given, stream=mx.cpu)
        assert_close(y, reference.hadamard_transform(x))
    finally:
        seam.override()


def test_unchanged_kernel_passes():
    launcher = Planted()
    check_transform(launcher)
    assert len(launcher.launches) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(r"barrier\(\);(\s+second)", r"\1", id="dropped barrier before a read"),
        pytest.param(r"if \(offset > 0\) barrier\(\);", "", id="dropped barrier before a write"),
        pytest.param(
            r"second.store\(tile\);",
            "if (position.index) second.store(tile);",
            id="unwritten output",
        ),
    ],
)
def test_mistake_gives_a_wrong_value(old, new):
    with pytest.raises(AssertionError, match="relative error"):
        check_transform(Planted(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"out \+ at.out", "out + 4 + at.out", "outside a buffer"),
        (r"out \+ at.out", "out - 4 + at.out", "outside a buffer"),
        (r"in \+ at.in", "in + 4096 + at.in", "outside a buffer"),
        (r"out \+ at.out", "(device float*)in + at.out", "read-only"),
        (r"out \+ at.out", "out + (at.out | 1)", "misaligned"),
        (r"in \+ at.in", "in + (at.in | 1)", "misaligned"),
        (r"memory\[2048\]", "memory[2047]", "outside a buffer"),
        (r"barrier\(\);(\s+second)", r"if (position.index < 64) barrier();\1", "not all threads"),
        (r"first.mix_low_bits", r"if (position.index != 5) first.mix_low_bits", "not all lanes"),
        (r"mem_flags::mem_threadgroup", "mem_flags::mem_device", "does not fence"),
    ],
)
def test_mistake_is_an_error(old, new, message):
    with pytest.raises(SimulationError, match=message):
        check_transform(Planted(old, new))


def test_source_is_checked_before_it_runs():
    with pytest.raises(LanguageError, match="too much threadgroup memory"):
        check_transform(Planted(r"memory\[2048\]", "memory[2049]"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"threads": 512}, "512 threads in a threadgroup"),
        ({"groups": 1 << 24}, "threads in the grid"),
        ({"groups": 0}, "threads in the grid"),
        ({"params": bytes(4100)}, "bytes of parameters"),
    ],
)
def test_launch_past_a_limit_is_an_error(fields, message):
    with pytest.raises(SimulationError, match=message):
        check_transform(Planted(**fields))


def test_a_pipeline_with_fewer_threads_gets_a_smaller_plan():
    wide, narrow = Simulator(), Simulator(max_threads=256)
    for launcher in (wide, narrow):
        check_transform(launcher, (1, 32768), seam.GpuLimits(registers=65536))
    assert [launch.threads for launch in wide.launches] == [512]
    assert max(launch.threads for launch in narrow.launches) <= 256
