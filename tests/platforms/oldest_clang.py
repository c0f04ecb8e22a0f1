"""Compiles the macOS sources with clang 16, as in Xcode 15: python -m tests.platforms.oldest_clang.

It prints the compiler's errors, if there are any.
"""

import sys
import sysconfig
import tempfile
from pathlib import Path

import nanobind

from tests.platforms import cross
from tests.platforms.macos_link import SDK
from tests.toolchain import ROOT, ToolError, run

ZIG_WITH_CLANG_16 = "ziglang==0.11.0"
NOT_ON_A_MAC = {"cuda_launcher.cpp", "nvrtc.cpp"}


def main() -> int:
    zig = cross.unpacked_wheels(["manylinux2010_x86_64"], ZIG_WITH_CLANG_16) / "ziglang/zig"
    zig.chmod(0o755)
    mlx = cross.macos_mlx() / "include"
    folders = [mlx, mlx / "metal_cpp", SDK, nanobind.include_dir(), sysconfig.get_path("include")]
    flags = ["-target", "aarch64-macos.13.0", "-std=c++20", "-DNDEBUG", "-DMK_ISA=baseline", "-g0"]
    flags += [f"-I{ROOT}", f"-I{ROOT}/mlx_kernels", *(f"-isystem{path}" for path in folders)]
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for source in sorted((ROOT / "mlx_kernels/csrc").rglob("*.cpp")):
            if source.name in NOT_ON_A_MAC:
                continue
            try:
                run(zig, "c++", *flags, "-O0", "-c", source, "-o", Path(folder, "out.o"))
            except ToolError as error:
                print(error, flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
