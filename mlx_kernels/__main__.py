"""Run a program on this package's ops, measure which calls should run on them, or check them.

With no command, it runs the self-check, whose output belongs in every bug report.
"""

import argparse
import importlib.util
import runpy
import sys
from importlib.metadata import entry_points
from pathlib import Path

import mlx.core as mx

from mlx_kernels import patch

_RUN = "Run a Python module or script under mk.patch(), with no change to its code."
_TUNE = "Measure which calls are faster on this package's ops, and save that for the patch."


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mlx_kernels", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    running = commands.add_parser("run", help=_RUN, description=_RUN)
    running.add_argument(
        "--rotate-kv",
        action="store_true",
        help="make mlx-lm's --kv-bits use the rotated cache, and let mlx-lm load saved ones",
    )
    running.add_argument(
        "program",
        # Takes one word and all that follows it.
        nargs=argparse.PARSER,
        metavar="MODULE_OR_SCRIPT",
        help="a Python command such as mlx_lm.generate, a module or a script; then its arguments",
    )
    tuning = commands.add_parser("tune", help=_TUNE, description=_TUNE)
    tuning.add_argument("--cpu", action="store_true", help="measure the CPU, even beside a GPU")
    tuning.add_argument(
        "--output", type=Path, metavar="FILE", help="save the table there, and not in the cache"
    )
    options = parser.parse_args()
    if options.command == "run":
        return _run(running, options.program, options.rotate_kv)

    from mlx_kernels.bench import self_check, tune

    if options.command is None:
        return self_check.main()
    if options.cpu:
        mx.set_default_device(mx.cpu)
    try:
        return tune.main(options.output)
    except OSError as error:
        tuning.error(f"the table cannot be saved: {error}")


def _run(parser: argparse.ArgumentParser, command: list[str], rotate_kv: bool) -> int:
    """As Python itself would. The patch stays, for the program's threads and exit handlers."""
    sys.argv[:] = command
    target = command[0]
    patch().start()
    if rotate_kv:
        if not _is_module("mlx_lm"):
            parser.error("--rotate-kv needs mlx-lm: pip install mlx-lm")
        from mlx_kernels.lm import rotate_kv_bits

        rotate_kv_bits()
    if Path(target).is_file():
        sys.path[0] = str(Path(target).resolve().parent)
        runpy.run_path(target, run_name="__main__")
    elif commands := tuple(entry_points(group="console_scripts", name=target)):
        sys.exit(commands[0].load()())
    elif _is_module(target):
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        parser.error(f"there is no script, command or module {target!r}")
    return 0


def _is_module(name: str) -> bool:
    parts = name.split(".")
    names = (".".join(parts[: end + 1]) for end in range(len(parts)))
    return all(map(str.isidentifier, parts)) and all(map(importlib.util.find_spec, names))


if __name__ == "__main__":
    sys.exit(main())
