"""The self-check: python -m mlx_kernels. Paste its output into a bug report."""

import argparse
import dataclasses
import sys

import mlx.core as mx

from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench import report, suite
from mlx_kernels.bench.job import Result

ROUNDS = 3


def _check_default_device(compare: bool = True) -> list[Result]:
    jobs = [job for family in suite.FAMILIES.values() for job in family.quick_jobs()]
    if not compare:
        jobs = [dataclasses.replace(job, rivals={}, floor_bytes=0) for job in jobs]
    results = suite.run(jobs, ROUNDS if compare else 1)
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
        # Only the values: timing stock MLX on a CPU would take as long again.
        results += _check_default_device(compare=False)

    wrong = [f"{result.group} {result.name}" for result in results if not result.correct]
    if wrong:
        print("WRONG against float64:", "; ".join(wrong))
    else:
        print(f"All {len(results)} results match their float64 references.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
