"""The extension, Metal launcher included, links against the libmlx.dylib that users will have."""

import pytest

from tests.platforms import cross, macos_link
from tests.toolchain import ZIG, ToolError, run

pytestmark = [
    pytest.mark.skipif(not ZIG, reason="needs ziglang"),
    pytest.mark.network("macos-wheel"),
]


def test_mlx_supplies_every_symbol_that_we_need_from_it():
    module = macos_link.build_extension().read_bytes()
    assert b"dispatch_threadgroups" in module and b"@rpath/libmlx.dylib" in module


def test_a_symbol_that_mlx_declares_but_does_not_export_is_caught(tmp_path):
    mlx, source, code = cross.macos_mlx(), tmp_path / "planted.cpp", tmp_path / "planted.o"
    source.write_text("""
        #include "mlx/backend/gpu/copy.h"
        using namespace mlx::core;
        array planted(array a) { return contiguous_copy_gpu(a, default_stream(Device::gpu)); }
    """)
    run(
        *macos_link.COMPILER, "-std=c++20", "-DNDEBUG", f"-I{mlx}/include", "-c", source, "-o", code
    )
    with pytest.raises(ToolError, match=r"undefined symbol: \w+contiguous_copy_gpu") as caught:
        flags = ["-shared", "-nostdlib++", "-o", tmp_path / "planted.so"]
        run(*macos_link.COMPILER, *flags, code, mlx / "lib/libmlx.dylib")
    assert "contiguous_copy_gpu" not in "".join(macos_link.FROM_LIBCXX.findall(str(caught.value)))
