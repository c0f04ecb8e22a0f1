"""Results as text."""

import importlib.metadata
import itertools
import platform
import statistics
from collections.abc import Iterator, Sequence

import mlx.core as mx

from mlx_kernels import _ext
from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import FLOOR, OURS, Result
from mlx_kernels.cpu import simd, thread_count


def machine() -> dict[str, str]:
    gpu = "Metal" if mx.metal.is_available() else "CUDA"
    cpu = f"CPU ({simd()}, {thread_count()} threads)"
    return {
        "mlx_kernels": importlib.metadata.version("mlx_kernels"),
        "MLX": importlib.metadata.version("mlx"),
        "Python": platform.python_version(),
        "system": platform.platform(),
        "back end": f"{gpu} ({_ext.gpu_core_count()} cores)" if on_gpu() else cpu,
        "device": str(mx.device_info().get("device_name")),
    }


def machine_line() -> str:
    return ", ".join(f"{key} {value}" for key, value in machine().items())


def by_group(results: Sequence[Result]) -> list[tuple[str, list[Result]]]:
    return [(name, list(rows)) for name, rows in itertools.groupby(results, lambda r: r.group)]


def others(results: Sequence[Result]) -> list[str]:
    names = dict.fromkeys(name for result in results for name in result.microseconds)
    return sorted((name for name in names if name != OURS), key=lambda name: name == FLOOR)


def tables(results: Sequence[Result]) -> str:
    """Markdown. Beside each other time is how many times faster we are, or our gap to the floor."""
    return "\n".join(line for group in by_group(results) for line in _table(*group))


def _table(title: str, results: Sequence[Result]) -> Iterator[str]:
    names = others(results)
    rows = [[title, f"{OURS}, µs", *(f"{name}, µs" for name in names)]]
    for result in results:
        label = result.name if result.correct else f"{result.name} WRONG ({result.error:.1e})"
        rows.append([label, _time(result.microseconds[OURS]), *(_cell(result, n) for n in names)])
    if names and len(results) > 2:
        speedups = [[s for r in results if (s := r.speedup(name))] for name in names]
        for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
            cells = (_ratio(name, summary(s)) for name, s in zip(names, speedups, strict=True))
            rows.append([label, "", *cells])
    yield from markdown(rows)


def markdown(rows: list[list[str]]) -> Iterator[str]:
    """A table whose first row is its head."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for row in (rows[0], rule, *rows[1:]):
        cells = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))
        yield f"| {row[0].ljust(widths[0])} | {' | '.join(cells)} |"
    yield ""


def _time(microseconds: float) -> str:
    return f"{microseconds:.{0 if microseconds >= 100 else 1}f}"


def _ratio(name: str, speedup: float) -> str:
    return f"{1 / speedup:.2f}x over" if name == FLOOR else f"{speedup:.2f}x"


def _cell(result: Result, name: str) -> str:
    speedup = result.speedup(name)
    return f"{_time(result.microseconds[name])} ({_ratio(name, speedup)})" if speedup else "-"
