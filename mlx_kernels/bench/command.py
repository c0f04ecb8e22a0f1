"""What the benchmarks' command lines share."""

import argparse
import dataclasses
import importlib.util
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from mlx_kernels.bench import report
from mlx_kernels.bench.job import Result

Plot = Callable[[Sequence[Result], dict[str, str], Path], None]


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds --json and --plot, which are checked before a long run."""
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all figures to it")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw them, as .png or .svg")
    options = parser.parse_args()
    if options.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install matplotlib")
    for path in filter(None, (options.json, options.plot)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    return options


def parse_draws(parser: argparse.ArgumentParser, what: str, count: int) -> argparse.Namespace:
    """For a benchmark that draws its jobs. Adds --seed and --count too."""
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=count, help=f"{what} (default {count})")
    options = parse(parser)
    if options.seed < 0 or options.count < 1:
        parser.error("--seed must be at least 0, and --count at least 1")
    return options


def finish(results: Sequence[Result], options: argparse.Namespace, plot: Plot) -> int:
    """Returns the exit status."""
    machine = report.machine()
    print(report.machine_line(), end="\n\n")
    print(report.tables(results))
    if options.json:
        figures = {"machine": machine, "results": [dataclasses.asdict(r) for r in results]}
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    if options.plot:
        plot(results, machine, options.plot)
    return 0 if all(result.correct for result in results) else 1
