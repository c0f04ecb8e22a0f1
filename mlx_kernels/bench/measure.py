"""Times all contenders for a job in turn, in one process."""

import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_kernels._arguments import on_gpu
from mlx_kernels.bench.job import FLOOR, OURS, Inputs, Job, Op, Result
from mlx_kernels.cpu import set_simd, simd, thread_count
from mlx_kernels.reference import TOLERANCE

# Starting an evaluation costs tens of microseconds, so each has many calls.
CALLS_PER_EVAL = 100
CHAINED_CALLS_PER_EVAL, MOST_CHAINED_CALLS = 10, 1000
SECONDS_PER_TURN = 0.03
# A shorter turn would mostly show what the contender before it left in the caches.
LEAST_SECONDS_PER_TURN = 0.01
# Inputs take turns until this much has passed through the caches.
ROTATION_BYTES = 128 << 20
MAX_INPUT_SETS = 32
QUICK_SECONDS_PER_TURN, QUICK_ROUNDS = 0.005, 5

# Makes that many calls, and returns when they are done.
Runner = Callable[[int], object]


def measure(job: Job, rounds: int) -> Result:
    mx.clear_cache()
    inputs = job.make_inputs()
    mx.eval(inputs)
    first_call, memory, result = timed_call(job.ours, inputs)
    error = job.error(result, *inputs)
    correct = error <= job.slack * TOLERANCE.get(result.dtype, 0)
    # A GPU holds the temporaries of all the calls in its queue.
    peaks = [timed_call(op, inputs)[1] for op in job.rivals.values()] if on_gpu() else []
    most_calls = _calls_that_fit(max(result.nbytes, job.floor_bytes // 2, memory, *peaks))
    memory_ratio = memory / result.nbytes
    # Large CPU calls are evaluated one by one, so that they reuse memory as NumPy's do.
    one_by_one = not on_gpu() and max(result.nbytes, sum(a.nbytes for a in inputs)) > 1 << 20
    del result

    copies = -(-ROTATION_BYTES // sum(a.nbytes for a in inputs)) if job.floor_bytes else 1
    sets = [inputs] + [job.make_inputs() for _ in range(min(copies, MAX_INPUT_SETS) - 1 + on_gpu())]
    mx.eval(sets)
    runners = {
        name: _chained(op, sets) if job.chain else _queued(op, sets, one_by_one)
        for name, op in {OURS: job.ours, **job.rivals}.items()
    }
    runners |= {f"{OURS}, {name}": _with_simd(name, runners[OURS]) for name in job.variants}
    for name, peer in job.peers.items():
        runners[name] = _direct([peer(*arrays) for arrays in sets])
    if job.floor_bytes:
        runners[FLOOR] = _plain_pass(job.floor_bytes, len(sets))

    turns = {
        name: _warm_up(
            runner, len(sets), MOST_CHAINED_CALLS if job.chain and name != FLOOR else most_calls
        )
        for name, runner in runners.items()
    }
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for _, (name, runner) in itertools.product(range(rounds), runners.items()):
        if not on_gpu():
            _wait_for_idle_threads()
        seconds[name].append(_time(runner, *turns[name]))
    medians = {
        name: statistics.median(times) * 1e6 / (job.chain or 1) for name, times in seconds.items()
    }
    return Result(job.group, job.name, medians, error, correct, first_call, memory_ratio)


def quick_times(ops: Sequence[Op], arguments: Sequence[Any]) -> list[float]:
    """The seconds of a call of each op, from a few short turns."""
    large = max(value.nbytes for value in arguments if isinstance(value, mx.array))
    one_by_one = not on_gpu() and large > 1 << 20
    runners = [_queued(op, [tuple(arguments)], one_by_one) for op in ops]
    counts = []
    for runner in runners:
        runner(1)
        fitting = int(QUICK_SECONDS_PER_TURN / _time(runner, 1))
        counts.append(max(1, min(fitting, _calls_that_fit(8 * large))))
        runner(counts[-1])
    turns = [list(map(_time, runners, counts)) for _ in range(QUICK_ROUNDS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def gap_to_stock(result: mx.array, expected: mx.array) -> float:
    """The relative error against stock MLX in single precision, past what may be its own."""
    if result.shape != expected.shape:
        return math.inf
    # Gradients in float16 can be so small that they have few digits, or none.
    unit = 2.0**-24 if result.dtype == mx.float16 else 0
    expected = expected.astype(mx.result_type(expected, mx.float32))
    gap, size = (
        float(mx.linalg.norm(a.reshape(-1)))
        for a in (mx.maximum(mx.abs(result - expected) - unit, 0), mx.abs(expected))
    )
    return max(gap / (size or 1) - 2e-3, 0)


def timed_call(op: Op, inputs: Inputs) -> tuple[float, int, mx.array]:
    """The seconds of one call, its peak memory beyond what was held before, and its result."""
    mx.synchronize()
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    start = time.perf_counter()
    result = op(*inputs)
    mx.eval(result)
    return time.perf_counter() - start, mx.get_peak_memory() - before, result


def _calls_that_fit(output_bytes: int) -> int:
    """All outputs of an evaluation are alive at once."""
    info = mx.device_info()
    memory = int(info.get("total_memory", info.get("memory_size", 0))) if on_gpu() else 1 << 30
    return max(1, min(CALLS_PER_EVAL, memory // 4 // output_bytes))


def _wait_for_idle_threads() -> None:
    """A library's threads spin for a while after its call, and would slow the next one down."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def _time(runner: Runner, calls: int, repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        runner(calls)
    return (time.perf_counter() - start) / (calls * repeats)


def _warm_up(runner: Runner, sets: int, most_calls: int) -> tuple[int, int]:
    """Returns how many calls go together, and how often in a turn."""
    # On CUDA, an input that the host has read moves back at its next use.
    runner(sets if on_gpu() else 1)
    calls = max(1, min(most_calls, int(SECONDS_PER_TURN / _time(runner, 1))))
    return calls, math.ceil(LEAST_SECONDS_PER_TURN / (calls * _time(runner, calls)))


def _queued(op: Op, sets: Sequence[Inputs], one_by_one: bool = False) -> Runner:
    turns = itertools.cycle(sets)

    def run(calls: int) -> None:
        for count in [1] * calls if one_by_one else [calls]:
            mx.eval([op(*next(turns)) for _ in range(count)])

    return run


def _chained(op: Op, sets: Sequence[Inputs]) -> Runner:
    turns = itertools.cycle(sets)

    def run(calls: int) -> None:
        x = sets[0][0]
        for number, (_, *others) in enumerate(itertools.islice(turns, calls), 1):
            x = op(x, *others)
            # As in mlx-lm, the device works while the next part of the graph is built.
            if number % CHAINED_CALLS_PER_EVAL == 0:
                mx.async_eval(x)  # type: ignore[no-untyped-call]
        mx.eval(x)

    return run


def _with_simd(variant: str, runner: Runner) -> Runner:
    def run(calls: int) -> None:
        before = simd()
        set_simd(variant)
        runner(calls)
        set_simd(before)

    return run


def _direct(calls: Sequence[Callable[[], object]]) -> Runner:
    turns = itertools.cycle(calls)

    def run(count: int) -> None:
        for call in itertools.islice(turns, count):
            call()
        if on_gpu():
            # The only peer on a GPU.
            import torch

            torch.cuda.synchronize()

    return run


def _plain_pass(traffic: int, count: int) -> Runner:
    """Reads half of `traffic` bytes and writes the other half, on the whole device."""
    values = mx.random.uniform(shape=(traffic // 8,))
    sources = [values + number for number in range(count)]
    mx.eval(sources)
    if on_gpu():
        return _queued(mx.negative, [(source,) for source in sources])
    # Stock MLX would use one thread.
    threads = thread_count()
    targets = np.array_split(np.empty(traffic // 8, np.float32), threads)

    def copy(parts: Sequence[object]) -> None:
        list(_pool(threads).map(np.copyto, targets, parts))

    return _direct(
        [functools.partial(copy, np.array_split(np.asarray(s), threads)) for s in sources]
    )


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
