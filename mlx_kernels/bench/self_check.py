"""The self-check: python -m mlx_kernels. Paste its output into a bug report."""

import dataclasses

import mlx.core as mx

from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench import report, suite
from mlx_kernels.bench.job import Result
from mlx_kernels.bench.measure import measure

ROUNDS = 3


def _check_default_device(compare: bool = True) -> tuple[list[Result], list[str]]:
    """The results of the jobs that ran, and a report of each job that went wrong."""
    device = "{back end}: {device}".format_map(report.machine())
    jobs = [job for family in suite.FAMILIES.values() for job in family.quick_jobs()]
    if not compare:
        jobs = [dataclasses.replace(job, rivals={}, floor_bytes=0) for job in jobs]
    results, failures = [], []
    for job in suite.each_started(jobs):
        case = f"{job.group}, {job.name}, on {device}"
        try:
            results.append(result := measure(job, ROUNDS if compare else 1))
        except Exception as error:
            # If a kernel did not compile, the error holds the compiler's message.
            failures.append(f"RAISED: {case}\n{type(error).__name__}: {error}")
        else:
            if not result.correct:
                failures.append(f"WRONG: {case}\nIts error against float64 is {result.error:.1e}.")
    print(f"\n{device}\n\n{report.tables(results)}")
    return results, failures


def main() -> int:
    for key, value in report.machine().items():
        print(f"{key}: {value}", flush=True)
    results, failures = _check_default_device()
    if on_gpu():
        mx.set_default_device(mx.cpu)
        # Only the values: timing stock MLX on a CPU would take as long again.
        cpu_results, cpu_failures = _check_default_device(compare=False)
        results, failures = results + cpu_results, failures + cpu_failures

    if failures:
        print(*failures, f"Failed cases: {len(failures)}.", sep="\n\n")
        return 1
    print(f"All {len(results)} results match their float64 references.")
    return 0
