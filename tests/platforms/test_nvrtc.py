"""A sample of kernels compiles for NVIDIA GPUs. This needs NVRTC, but no GPU."""

import ctypes
import sys

import mlx.core as mx
import pytest

from mlx_kernels._ext import seam
from tests.harness.call import Call
from tests.harness.differentiable import Differentiable
from tests.harness.planning import H100, planned
from tests.harness.table import each_thorough_case
from tests.toolchain import package_path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")


@pytest.fixture(scope="module", autouse=True)
def nvrtc():
    """MLX's CPU build has not loaded it."""
    if not mx.cuda.is_available():
        folder = package_path("nvidia") / "cu13/lib"
        for path in [*folder.glob("libnvrtc-builtins.so.*"), folder / "libnvrtc.so.13"]:
            ctypes.CDLL(str(path))


@each_thorough_case
@pytest.mark.parametrize(
    ("capability", "dtype"), [(90, mx.bfloat16), (80, mx.float16), (120, mx.float32)], ids=str
)
def test_forward_and_backward_kernels_compile(entry, case, capability, dtype):
    f = Differentiable(Call(entry, case, dtype))
    limits = H100 if capability == 90 else seam.GpuLimits(1024, 99 << 10)
    launches = planned(lambda: mx.vjp(f.op, f.primals, [f.op(*f.primals)]), limits)
    assert launches
    for launch in {launch.name: launch for launch in launches}.values():
        assert launch.name.encode() in launch.cubin(capability)
