"""The self-check: python -m mlx_kernels. Paste its output into a bug report."""

import argparse
import sys

import mlx.core as mx

from mlx_kernels.bench import report, suite
from mlx_kernels.bench.job import Result, on_gpu

ROUNDS = 3


def _check_default_device() -> list[Result]:
    results = suite.run([j for f in suite.FAMILIES.values() for j in f.quick_jobs()], ROUNDS)
    print("\n{back end}: {device}\n".format_map(report.machine()))
    print(report.tables(results))
    return results


def main() -> int:
    argparse.ArgumentParser(prog="python -m mlx_kernels", description=__doc__).parse_args()
    for key, value in report.machine().items():
        print(f"{key}: {value}", flush=True)
    results = _check_default_device()
    if on_gpu():
        mx.set_default_device(mx.cpu)
        results += _check_default_device()

    wrong = [f"{result.group} {result.name}" for result in results if not result.correct]
    if wrong:
        print("WRONG against float64:", "; ".join(wrong))
    else:
        print(f"All {len(results)} results match their float64 references.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
