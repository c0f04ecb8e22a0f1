"""Check this installation, or measure which calls should run on it.

With no command, it runs the self-check, whose output belongs in every bug report.
"""

import argparse
import sys
from pathlib import Path

import mlx.core as mx

from mlx_kernels.bench import self_check, tune


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mlx_kernels", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    tuning = commands.add_parser("tune", help=tune.__doc__, description=tune.__doc__)
    tuning.add_argument("--cpu", action="store_true", help="measure the CPU, even beside a GPU")
    tuning.add_argument(
        "--output", type=Path, metavar="FILE", help="save the table there, and not in the cache"
    )
    options = parser.parse_args()
    if options.command is None:
        return self_check.main()
    if options.cpu:
        mx.set_default_device(mx.cpu)
    try:
        return tune.main(options.output)
    except OSError as error:
        tuning.error(f"the table cannot be saved: {error}")


if __name__ == "__main__":
    sys.exit(main())
