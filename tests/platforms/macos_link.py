"""Cross-compiles for arm64 macOS 14. The link fails on any symbol that nothing supplies."""

import re
from pathlib import Path

from tests.platforms import cross
from tests.toolchain import CACHE, ZIG, ToolError

SDK = Path(__file__).parent / "macos"
COMPILER = [str(ZIG), "c++", "-target", "aarch64-macos.14.0", f"-isystem{SDK}", f"-L{SDK}"]

# Mangled names: namespace std, the C++ ABI, new and delete, and the RTTI of built-in types.
FROM_LIBCXX = re.compile(
    r"undefined symbol: (__Z(?:T[ISTV])?N?K?(?:St|10__cxxabi)\w+|__Z(?:d[al]|n[aw])\w+|__ZTI[a-z]\b"
    r"|___cxa_\w+|___dynamic_cast|___gxx_personality_v0)"
)


def build_extension() -> Path:
    """A Mac supplies libc++, which zig would take a minute to build. So a first link finds what
    the extension needs from it, and the second gets a stub that lists those symbols."""
    folder = CACHE / "macos-build"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _build(folder, libcxx_symbols=["___cxa_throw"])
    except ToolError as error:
        _build(folder, libcxx_symbols=["___cxa_throw", *FROM_LIBCXX.findall(str(error))])
    return next(folder.glob("_ext*.so"))


def _build(folder: Path, libcxx_symbols: list[str]) -> None:
    stub = folder / "libcxx.tbd"
    stub.write_text(f"""--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: '/usr/lib/libc++.1.dylib'
exports:
  - targets: [ arm64-macos ]
    symbols: [ {", ".join(libcxx_symbols)} ]
...
""")
    cross.build(
        folder,
        cross.macos_mlx(),
        {
            # Optimising would take most of the time, and changes no symbol that MLX must supply.
            "CMAKE_BUILD_TYPE": "None",
            # CMake's own probes must not link. zig.cmake sets the real flags after them.
            "CMAKE_CXX_FLAGS": "-c",
            "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
            "CMAKE_MODULE_LINKER_FLAGS": f"-F{SDK} -nostdlib++ {stub}",
            "CMAKE_SYSTEM_NAME": "Darwin",
            "CMAKE_SYSTEM_PROCESSOR": "arm64",
            "CMAKE_CXX_COMPILER": ";".join(COMPILER),
            "CMAKE_PROJECT_INCLUDE": SDK / "zig.cmake",
        },
    )
