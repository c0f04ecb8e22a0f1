"""Settings of the CPU kernels. They hold for the whole process, from the next evaluation on."""

from mlx_kernels import _ext
from mlx_kernels._arguments import integer, wrong_kind

MAX_THREADS = 1024


def thread_count() -> int:
    """How many threads a CPU kernel may use."""
    return _ext.thread_count()


def set_thread_count(count: int) -> None:
    """Let CPU kernels use `count` threads. Results do not depend on it."""
    count = integer("set_thread_count", "count", count)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"[set_thread_count] count must be from 1 to {MAX_THREADS}, got {count}.")
    _ext.set_thread_count(count)


def simd_variants() -> list[str]:
    """The builds of the CPU kernels that this processor can run, best first."""
    return _ext.simd_variants()


def simd() -> str:
    """The build of the CPU kernels in use."""
    return _ext.simd()


def set_simd(name: str) -> None:
    """Use another of `simd_variants()`."""
    if not isinstance(name, str):
        raise wrong_kind("set_simd", "name", name, "a str")
    _ext.set_simd(name)
