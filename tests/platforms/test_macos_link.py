"""The extension, Metal launcher included, links against the libmlx.dylib that users will have."""

import pytest

from tests.platforms import cross, macos_link
from tests.toolchain import ZIG, run

# One process for both, since the first link builds zig's C++ library.
pytestmark = [pytest.mark.skipif(not ZIG, reason="needs ziglang"), pytest.mark.xdist_group("link")]


def foreign_symbols(module):
    return {s for s in macos_link.unbound_symbols(module) if not s.startswith(("_Py", "__Py"))}


def test_only_pythons_symbols_stay_unbound():
    module = macos_link.build_extension()
    assert b"dispatch_threadgroups" in module.read_bytes()
    assert "_PyModuleDef_Init" in macos_link.unbound_symbols(module)
    assert foreign_symbols(module) == set()


def test_a_symbol_that_mlx_declares_but_does_not_export_is_caught(tmp_path):
    mlx, source, module = cross.macos_mlx(), tmp_path / "planted.cpp", tmp_path / "planted.so"
    source.write_text("""
        #include "mlx/backend/gpu/copy.h"
        using namespace mlx::core;
        array planted(array a) { return contiguous_copy_gpu(a, default_stream(Device::gpu)); }
    """)
    flags = ["-std=c++20", "-O2", "-DNDEBUG", "-shared", "-undefined", "dynamic_lookup"]
    run(
        *macos_link.COMPILER,
        *flags,
        f"-I{mlx}/include",
        source,
        mlx / "lib/libmlx.dylib",
        "-o",
        module,
    )
    (symbol,) = foreign_symbols(module)
    assert "contiguous_copy_gpu" in symbol
