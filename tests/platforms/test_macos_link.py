"""The extension, Metal launcher included, links against the libmlx.dylib that users will have."""

import pytest

from tests.platforms import cross, macos_link
from tests.toolchain import ZIG, ToolError, run

# One process for both, since the first link builds zig's C++ library.
pytestmark = [
    pytest.mark.skipif(not ZIG, reason="needs ziglang"),
    pytest.mark.xdist_group("link"),
    pytest.mark.network("macos-wheel"),
]


def test_only_pythons_symbols_stay_unbound():
    module = macos_link.build_extension().read_bytes()
    assert b"dispatch_threadgroups" in module and b"@rpath/libmlx.dylib" in module


def test_a_symbol_that_mlx_declares_but_does_not_export_is_caught(tmp_path):
    mlx, source, module = cross.macos_mlx(), tmp_path / "planted.cpp", tmp_path / "planted.so"
    source.write_text("""
        #include "mlx/backend/gpu/copy.h"
        using namespace mlx::core;
        array planted(array a) { return contiguous_copy_gpu(a, default_stream(Device::gpu)); }
    """)
    flags = ["-std=c++20", "-O3", "-DNDEBUG", "-shared", f"-I{mlx}/include", "-o", module]
    with pytest.raises(ToolError, match=r"undefined symbol: \w+contiguous_copy_gpu"):
        run(*macos_link.COMPILER, *flags, source, mlx / "lib/libmlx.dylib")
