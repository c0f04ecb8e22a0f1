"""Builds the extension for another platform, with the project's own CMakeLists.txt."""

import sys
import sysconfig
import zipfile
from pathlib import Path

from mlx_kernels._mlx_version import MLX_VERSION
from tests.toolchain import ROOT, cached, run

_SCRIPTS = Path(sysconfig.get_path("scripts"))


def unpacked_wheels(platforms: list[str], *requirements: str) -> Path:
    def fetch(folder: Path) -> None:
        tags = [f"--platform={platform}" for platform in platforms]
        options = ["--no-deps", "--only-binary=:all:", "--retries=1", *tags]
        run(sys.executable, "-m", "pip", "download", *options, "-d", folder, *requirements)
        for wheel in folder.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder)
            wheel.unlink()

    return cached("wheels", repr((platforms, sys.version, requirements)), fetch)


def macos_mlx() -> Path:
    """The `mlx` folder of the pinned macOS wheel, with its headers and libmlx.dylib."""
    return unpacked_wheels(["macosx_14_0_arm64"], f"mlx-metal=={MLX_VERSION}") / "mlx"


def build(folder: Path, mlx: Path, settings: dict[str, object]) -> None:
    """Only what changed since the last call with this folder is compiled again."""
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_MAKE_PROGRAM": _SCRIPTS / "ninja",
        "MLX_DIR": mlx / "share/cmake/MLX",
        "Python_EXECUTABLE": sys.executable,
    } | settings
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run(_SCRIPTS / "cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *definitions)
    run(_SCRIPTS / "cmake", "--build", folder, "--parallel", "2")
