"""A launcher that checks each launch's Metal source, and runs it on the CPU."""

import ctypes
import functools
import platform
import random
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mlx_kernels._ext import seam
from tests.metal import entry_points, language
from tests.metal.guarded import GuardedBuffer
from tests.metal.syntax_tree import Node
from tests.metal.translate import INCLUDE, clang
from tests.toolchain import ZIG, cached, run

AVAILABLE = ZIG is not None and sys.platform == "linux" and platform.machine() == "x86_64"
MAX_PARAMS_BYTES = 4096
READ = seam.Access.read

_HERE = Path(__file__).parent
_TRAPS = "alignment,array-bounds,shift-exponent,signed-integer-overflow,integer-divide-by-zero"
# Code that is neither optimised nor inlined builds fastest. The runtime walks its frames.
_BUILD = [
    "-O0",
    "-Dalways_inline=",
    "-fno-omit-frame-pointer",
    "-fPIC",
    "-mf16c",
    "-mfma",
    f"-fsanitize={_TRAPS}",
    f"-fsanitize-trap={_TRAPS}",
]
_IDS = {
    "threadgroup_position_in_grid": "group",
    "thread_index_in_threadgroup": "index",
    "simdgroup_index_in_threadgroup": "index / 32",
    "thread_index_in_simdgroup": "index % 32",
}


class Extent(NamedTuple):
    """The bytes that an array covers. Its first element lies `first` bytes into them, and
    `offset` bytes into its buffer."""

    address: int
    size: int
    first: int
    offset: int


class Launch(Protocol):
    metal_source: str
    name: str
    groups: int
    threads: int
    params: bytes
    access: list[Any]


class SimulationError(Exception):
    """The launch would fail, or be undefined, on an Apple GPU."""


class Simulator:
    def __init__(
        self,
        max_threads: int = entry_points.MAX_THREADS,
        seed: int = 0,
        most_bytes: int = entry_points.MAX_THREADGROUP_BYTES,
    ) -> None:
        self.most_bytes = most_bytes
        self.max_threads = max_threads
        self.launches: list[Launch] = []
        self._random = random.Random(seed)

    def compile(self, launch: Launch) -> int:
        return min(self.max_threads, _load(launch.metal_source, launch.name, self.most_bytes)[1])

    def run(self, launch: Launch, arrays: Sequence[tuple[int, ...]]) -> None:
        self.launches.append(launch)
        self._check_limits(launch)
        extents = [Extent(*array) for array in arrays]
        copies = [
            GuardedBuffer(e.offset - e.first, e.size, self._random.random() < 0.75) for e in extents
        ]
        buffers = list(zip(copies, extents, launch.access, strict=True))
        for copy, extent, access in buffers:
            if access != seam.Access.create:
                ctypes.memmove(copy.address, extent.address, extent.size)
            if access == READ:
                copy.make_read_only()
            elif extents.count(extent) > 1:
                raise SimulationError(f"{launch.name}: a buffer that is written has two slots")
        params = GuardedBuffer(0, len(launch.params), against_end=True)
        ctypes.memmove(params.address, launch.params, params.size)
        params.make_read_only()

        slots = [copy.address + extent.first for copy, extent, _ in buffers]
        failure = _runtime().msl_launch(
            _load(launch.metal_source, launch.name, self.most_bytes)[0],
            (ctypes.c_void_p * (len(slots) + 1))(*slots, params.address),
            launch.groups,
            launch.threads,
            self._random.getrandbits(31),
        )
        if failure:
            raise SimulationError(f"{launch.name}: {failure.decode()}")
        for copy, extent, access in buffers:
            if not copy.margins_intact():
                raise SimulationError(f"{launch.name}: write outside a buffer")
            if access != READ:
                ctypes.memmove(extent.address, copy.address, extent.size)

    def _check_limits(self, launch: Launch) -> None:
        limits = {
            "threads in a threadgroup": (launch.threads, self.compile(launch)),
            "threads in the grid": (launch.groups * launch.threads, 2**32 - 1),
            "buffers": (len(launch.access) + 1, entry_points.MAX_BUFFERS),
            "bytes of parameters": (len(launch.params), MAX_PARAMS_BYTES),
        }
        for what, (count, limit) in limits.items():
            if not 0 < count <= limit:
                raise SimulationError(f"{launch.name}: {count} {what}, but Metal allows {limit}")
        if launch.threads % 32:
            raise SimulationError(f"{launch.name}: {launch.threads} threads split a simdgroup")


@functools.cache
def _runtime() -> ctypes.CDLL:
    source = _HERE / "runtime.cpp"
    path = cached(
        "runtime.so",
        source.read_text(),
        lambda out: run(
            "c++",
            "-std=c++20",
            "-O2",
            "-fno-omit-frame-pointer",
            "-shared",
            "-fPIC",
            source,
            "-o",
            out,
        ),
    )
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    library.msl_launch.restype = ctypes.c_char_p
    return library


@functools.cache
def _tooling() -> str:
    """What a cached kernel depends on, beside its source."""
    files = [*_HERE.glob("[!t]*.py"), _HERE / "translate.py", INCLUDE / "metal_stdlib"]
    return run(ZIG, "version") + "".join(path.read_text() for path in sorted(files))


@functools.cache
def _load(source: str, name: str, most_bytes: int) -> tuple[Any, int]:
    """The kernel's function, and the most threads that its entry point allows."""
    _runtime()
    path = cached(
        "kernel.so", _tooling() + source, lambda out: _build(source, name, most_bytes, out)
    )
    library = ctypes.CDLL(str(path))
    return library.msl_entry, library.msl_max_threads()


def _build(source: str, name: str, most_bytes: int, out: Path) -> None:
    text, tree = language.check(source, most_bytes=most_bytes)
    kernel = next(node for node in entry_points.kernels(tree) if node.name == name)
    values = ", ".join(_argument_value(argument) for argument in entry_points.arguments(kernel))
    threads = entry_points.attribute_number(kernel, "max_total_threads_per_threadgroup")
    text += f"""
extern "C" void msl_entry(__global ulong* slots, uint group, uint index) {{ {name}({values}); }}
extern "C" int msl_max_threads() {{ return {threads or entry_points.MAX_THREADS}; }}
"""
    clang(text, *_BUILD, "-w", "-c", "-o", out.with_suffix(".o"))
    run(ZIG, "ld.lld", "-shared", "-Bsymbolic", out.with_suffix(".o"), "-o", out)


def _argument_value(argument: Node) -> str:
    slot = entry_points.attribute_number(argument, "buffer")
    if slot is None:
        return _IDS[argument.annotations[0]]
    pointee, kind = re.findall(r"(.*)([*&])", argument.written_type)[0]
    return f"{'*' if kind == '&' else ''}({pointee}*)slots[{slot}]"
