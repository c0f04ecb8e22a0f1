"""Prompt, decoding and training speed of mlx-lm's models under mk.patch(), beside their peers."""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import mlx.core as mx

from mlx_kernels._arguments import on_gpu as has_gpu
from mlx_kernels.bench import command, plots, report
from mlx_kernels.bench.job import OURS
from mlx_kernels.bench.language_model import on_cpu, on_gpu
from mlx_kernels.bench.language_model.measure import Row


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m mlx_kernels.bench.language_model", description=__doc__
    )
    parser.add_argument(
        "model", nargs="?", help="a folder or a name on the hub, to time in place of ours"
    )
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    parser.add_argument("--only", default="", metavar="TEXT", help="only models whose name has it")
    parser.add_argument(
        "--llama-cpp", type=Path, metavar="FOLDER", help="where llama-bench and llama-quantize are"
    )
    options = command.parse(parser)
    if options.llama_cpp and not shutil.which("llama-bench", path=options.llama_cpp):
        parser.error(f"there is no llama-bench in {options.llama_cpp}")
    if options.cpu:
        mx.set_default_device(mx.cpu)
    if has_gpu() and not options.model:
        measured = on_gpu.rows(options.only)
    else:
        names = (
            [options.model] if options.model else [n for n in on_cpu.MODELS if options.only in n]
        )
        measured = on_cpu.rows(names, options.llama_cpp)

    rows = []
    for row in measured:
        print(*row, file=sys.stderr, flush=True)
        rows.append(row)
    if not rows:
        parser.error(f"no model's name contains {options.only!r}")
    print(report.machine_line(), "", *_tables(rows), sep="\n")
    if options.json:
        figures = {"machine": report.machine(), "results": [row._asdict() for row in rows]}
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    if options.plot:
        plots.model_speedups(rows, report.machine(), options.plot)


def _tables(rows: Sequence[Row]) -> Iterator[str]:
    """Beside each other figure is ours divided by it."""

    def cell(figures: dict[str, float], name: str) -> str:
        if not (figure := figures.get(name)):
            return "-"
        text = f"{figure:.4g}" if figure < 1000 else f"{figure:.0f}"
        return text if name == OURS else f"{text} ({figures[OURS] / figure:.3g}x)"

    for table in dict.fromkeys(row.table for row in rows):
        own = [row for row in rows if row.table == table]
        names = list(dict.fromkeys(name for row in own for name in row.figures))
        lines = [[row.name, *(cell(row.figures, name) for name in names)] for row in own]
        yield from report.markdown([[table, *names], *lines])


if __name__ == "__main__":
    main()
