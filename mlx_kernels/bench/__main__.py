"""The full benchmark: python -m mlx_kernels.bench [family]."""

import argparse
import sys

import mlx.core as mx

from mlx_kernels.bench import command, plots, suite


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mlx_kernels.bench", description=__doc__)
    parser.add_argument("family", nargs="?", choices=list(suite.FAMILIES), help="default: all")
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    parser.add_argument("--only", default="", metavar="TEXT", help="only jobs whose title has it")
    parser.add_argument("--rounds", type=int, default=7, help="turns of each contender (default 7)")
    options = command.parse(parser)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.cpu:
        mx.set_default_device(mx.cpu)

    families = [suite.FAMILIES[options.family]] if options.family else suite.FAMILIES.values()
    jobs = [j for f in families for j in f.jobs() if options.only in f"{j.group}: {j.name}"]
    if not jobs:
        parser.error(f"no job's title contains {options.only!r}")
    return command.finish(suite.run(jobs, options.rounds), options, plots.times)


if __name__ == "__main__":
    sys.exit(main())
