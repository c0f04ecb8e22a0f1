"""Cross-compiles for arm64 macOS 14. The link fails on any symbol that nothing supplies."""

from pathlib import Path

from tests.platforms import cross
from tests.toolchain import CACHE, ZIG

SDK = Path(__file__).parent / "macos"
COMPILER = [str(ZIG), "c++", "-target", "aarch64-macos.14.0", f"-isystem{SDK}", f"-L{SDK}"]


def build_extension() -> Path:
    folder = CACHE / "macos-build"
    cross.build(
        folder,
        cross.macos_mlx(),
        {
            # Optimising would take most of the time, and changes no symbol that MLX must supply.
            "CMAKE_BUILD_TYPE": "None",
            "CMAKE_CXX_FLAGS": "-g0 -fno-sanitize=undefined",
            "CMAKE_SYSTEM_NAME": "Darwin",
            "CMAKE_SYSTEM_PROCESSOR": "arm64",
            "CMAKE_CXX_COMPILER": ";".join(COMPILER),
            "CMAKE_PROJECT_INCLUDE": SDK / "zig.cmake",
        },
    )
    return next(folder.glob("_ext*.so"))
