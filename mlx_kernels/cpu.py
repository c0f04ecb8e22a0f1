"""Settings of the CPU kernels. They hold for the whole process, from the next evaluation on."""

from mlx_kernels import _ext
from mlx_kernels._arguments import integer, wrong_kind

MAX_THREADS = 1024


def thread_count() -> int:
    """Tell how many threads a CPU kernel may use.

    Returns:
        The count. It starts as the number of cores, or on Linux as `OMP_NUM_THREADS` if that is
        set.

    Example:
        >>> mk.thread_count() >= 1
        True
    """
    return _ext.thread_count()


def set_thread_count(count: int) -> None:
    """Set how many threads a CPU kernel may use.

    The setting holds for the whole process, from the next evaluation on. Results do not depend on
    it.

    Args:
        count: A number from 1 to 1024.

    Returns:
        Nothing.

    Example:
        >>> before = mk.thread_count()
        >>> mk.set_thread_count(1)
        >>> mk.thread_count()
        1
        >>> mk.set_thread_count(before)
    """
    count = integer("set_thread_count", "count", count)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"[set_thread_count] count must be from 1 to {MAX_THREADS}, got {count}.")
    _ext.set_thread_count(count)


def simd_variants() -> list[str]:
    """List the builds of the CPU kernels that this processor can run.

    Returns:
        Their names, the best first. On x86 they are among "avx512", "avx2" and "baseline", and on
        Arm there is "neon". "avx512" needs the bfloat16 instructions of Zen 4, Sapphire Rapids or
        later.

    Example:
        >>> mk.simd_variants()[-1] in ("baseline", "neon")
        True
    """
    return _ext.simd_variants()


def simd() -> str:
    """Tell which build of the CPU kernels is in use.

    Returns:
        One of `simd_variants()`. It starts as the best.

    Example:
        >>> mk.simd() in mk.simd_variants()
        True
    """
    return _ext.simd()


def set_simd(name: str) -> None:
    """Choose a build of the CPU kernels.

    The setting holds for the whole process, from the next evaluation on.

    Args:
        name: One of `simd_variants()`.

    Returns:
        Nothing.

    Example:
        >>> best = mk.simd_variants()[0]
        >>> mk.set_simd(best)
        >>> mk.simd() == best
        True
    """
    if not isinstance(name, str):
        raise wrong_kind("set_simd", "name", name, "a str")
    _ext.set_simd(name)
