"""The full benchmark: python -m mlx_kernels.bench [family]."""

import argparse
import dataclasses
import importlib.util
import json
import sys
from pathlib import Path

import mlx.core as mx

from mlx_kernels.bench import report, suite


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mlx_kernels.bench", description=__doc__)
    parser.add_argument("family", nargs="?", choices=list(suite.FAMILIES), help="default: all")
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    parser.add_argument("--only", default="", metavar="TEXT", help="only jobs whose title has it")
    parser.add_argument("--rounds", type=int, default=7, help="turns of each contender (default 7)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all figures to it")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw them, as .png or .svg")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install matplotlib")
    for path in filter(None, (options.json, options.plot)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if options.cpu:
        mx.set_default_device(mx.cpu)

    families = [suite.FAMILIES[options.family]] if options.family else suite.FAMILIES.values()
    jobs = [j for f in families for j in f.jobs() if options.only in f"{j.group}: {j.name}"]
    if not jobs:
        parser.error(f"no job's title contains {options.only!r}")
    results = suite.run(jobs, options.rounds)

    machine = report.machine()
    print(", ".join(f"{key} {value}" for key, value in machine.items()), end="\n\n")
    print(report.tables(results))
    if options.json:
        figures = {"machine": machine, "results": [dataclasses.asdict(r) for r in results]}
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    if options.plot:
        report.plot(results, options.plot)
    return 0 if all(result.correct for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
