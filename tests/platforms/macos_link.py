"""Cross-compiles for arm64 macOS 14, and reads which symbols a module leaves unbound."""

import struct
from pathlib import Path

from tests.platforms import cross
from tests.toolchain import CACHE, ZIG

SDK = Path(__file__).parent / "macos"
COMPILER = [str(ZIG), "c++", "-target", "aarch64-macos.14.0", f"-isystem{SDK}", f"-L{SDK}"]

_SYMBOL_TABLE = 0x2
_DYNAMIC_LOOKUP = 0xFE


def build_extension() -> Path:
    folder = CACHE / "macos-build"
    cross.build(
        folder,
        cross.macos_mlx(),
        {
            "CMAKE_SYSTEM_NAME": "Darwin",
            "CMAKE_SYSTEM_PROCESSOR": "arm64",
            "CMAKE_CXX_COMPILER": ";".join(COMPILER),
            "CMAKE_PROJECT_INCLUDE": SDK / "zig.cmake",
        },
    )
    return next(folder.glob("_ext*.so"))


def unbound_symbols(module: Path) -> set[str]:
    """Those of a Mach-O file that no library supplied, left for the loader to look up."""
    data = module.read_bytes()
    position = 32
    while (command := struct.unpack_from("<II", data, position))[0] != _SYMBOL_TABLE:
        position += command[1]
    table, count, strings = struct.unpack_from("<III", data, position + 8)
    symbols = struct.iter_unpack("<IBBHQ", data[table : table + 16 * count])
    return {
        data[strings + name : data.index(0, strings + name)].decode()
        for name, kind, _, description, _ in symbols
        if kind == 1 and description >> 8 == _DYNAMIC_LOOKUP
    }
