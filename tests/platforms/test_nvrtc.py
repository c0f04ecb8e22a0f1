"""A sample of kernels compiles for NVIDIA GPUs. This needs NVRTC, but no GPU."""

import ctypes
import sys

import mlx.core as mx
import pytest

from mlx_kernels._ext import seam
from tests.harness.call import Call
from tests.harness.differentiable import Differentiable
from tests.harness.planning import H100, planned
from tests.harness.table import ENTRIES
from tests.toolchain import package_path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")


@pytest.fixture(scope="module", autouse=True)
def nvrtc():
    """MLX's CPU build has not loaded it."""
    if not mx.cuda.is_available():
        folder = package_path("nvidia") / "cu13/lib"
        for path in [*folder.glob("libnvrtc-builtins.so.*"), folder / "libnvrtc.so.13"]:
            ctypes.CDLL(str(path))


@pytest.mark.parametrize(
    ("entry", "capability", "dtype"),
    [
        pytest.param(entry, capability, dtype, id=f"{entry.name}-{capability}")
        for entry in ENTRIES
        for capability, dtype in [(90, mx.bfloat16), (80, mx.float16), (120, mx.float32)]
        # Only the kernels that use the matrix units differ between GPUs.
        if entry.thorough
        and (capability == 90 or entry.name in ("block_masked_mm", "hadamard_transform"))
    ],
)
def test_forward_and_backward_kernels_compile(entry, capability, dtype):
    case = entry.typical[capability == 80]
    f = Differentiable(Call(entry, case, dtype))
    limits = (
        H100
        if capability == 90
        else seam.GpuLimits(1024, 99 << 10, registers=65536, is_tuned=True, has_pair_units=True)
    )
    launches = planned(lambda: mx.vjp(f.op, f.primals, [f.op(*f.primals)]), limits)
    assert launches
    for launch in {launch.name: launch for launch in launches}.values():
        assert launch.name.encode() in launch.cubin(capability)
