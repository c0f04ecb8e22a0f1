"""Runs the op tests on the NEON kernels, under qemu-user: python -m tests.platforms.neon.

For Debian on x86-64, with micromamba, after: apt-get install g++-aarch64-linux-gnu qemu-user
Further arguments go to pytest.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from mlx_kernels._mlx_version import MLX_VERSION
from tests.platforms import cross
from tests.toolchain import CACHE, ROOT, cached, run

PYTHON = (ROOT / ".python-version").read_text().strip()
WHEELS = [
    f"mlx=={MLX_VERSION}",
    f"mlx-cpu=={MLX_VERSION}",
    *("numpy", "scipy", "platformdirs", "tqdm", "wrapt", "pytest", "pytest-xdist"),
    *("pluggy", "iniconfig", "packaging", "pygments", "execnet"),
]
# On QEMU's default processor, NumPy's matrix products come out wrong.
QEMU = ("qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu")
FAMILIES = ("harness", "attention", "fft", "hadamard", "layer_parts", "matmul", "reduce", "select")


def install_python(folder: Path) -> None:
    options = ["--yes", "--no-pyc", "--platform=linux-aarch64", "--channel=conda-forge"]
    run("micromamba", "create", *options, "--prefix", folder, f"python={PYTHON}")


def main() -> int:
    system = cached("arm64", PYTHON, install_python)
    platforms = [f"manylinux_2_{minor}_aarch64" for minor in (35, 28, 27, 17)]
    site = cross.unpacked_wheels(platforms, *WHEELS)
    folder = CACHE / "neon-build"
    cross.build(
        folder,
        site / "mlx",
        {
            "CMAKE_SYSTEM_NAME": "Linux",
            "CMAKE_SYSTEM_PROCESSOR": "aarch64",
            "CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++",
            "Python_INCLUDE_DIR": system / f"include/python{PYTHON}",
        },
    )
    package = folder / "site/mlx_kernels"
    shutil.copytree(
        ROOT / "mlx_kernels",
        package,
        ignore=shutil.ignore_patterns("*.so", "csrc"),
        dirs_exist_ok=True,
    )
    shutil.copy(next(folder.glob("_ext*.so")), package / "_ext.so")

    # -P keeps the checkout's own mlx_kernels, built for this machine, from coming first.
    python = [*QEMU, system / "bin/python", "-P"]
    tests = [
        *(f"tests/{name}" for name in FAMILIES),
        "--backend=neon",
        "--import-mode=append",
        *sys.argv[1:],
    ]
    path = os.pathsep.join(map(str, [package.parent, site]))
    # mx.compile runs g++, and keeps what it builds under TMPDIR.
    tools = folder / "tools"
    if not tools.exists():
        tools.mkdir()
        (tools / "g++").write_text('#!/bin/sh\nexec aarch64-linux-gnu-g++ "$@"\n')
        (tools / "g++").chmod(0o755)
    search = f"{tools}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PYTHONPATH": path, "PATH": search, "TMPDIR": str(tools)}
    return subprocess.run([*python, "-m", "pytest", *tests], cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
