"""Measure which calls are faster on this package's ops, and save that for the patch."""

import collections
import functools
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mlx.core as mx
from tqdm import tqdm

from mlx_kernels import _routing
from mlx_kernels._routing import table
from mlx_kernels._routing.entry import HALVES, BackEnd, Entry, Sample, back_end
from mlx_kernels.bench import report
from mlx_kernels.bench.measure import gap_to_stock, quick_times
from mlx_kernels.reference import TOLERANCE

# We take a class where we are this many times as fast.
MARGIN = 1.15
# A class is measured at its least size, where our higher cost for each call weighs the most.
CPU_SIZES = (1 << 6, 1 << 9, 1 << 12, 1 << 15, 1 << 18, 1 << 20)
GPU_SIZES = (1 << 12, 1 << 18, 1 << 20, 1 << 22, 1 << 23, 1 << 25)
# Stock MLX is so slow at some ops that their larger classes would take minutes, and say the same.
CLEAR_SPEEDUP, SLOW_SECONDS = 3, 2e-3


def main(path: Path | None = None) -> int:
    """Returns the exit status."""
    kind = back_end()
    path = path or table.saved_path(kind)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Fails now, and not after the measurements.
    tempfile.TemporaryFile(dir=path.parent).close()
    print(report.machine_line(), flush=True)

    rows: table.Rows = {entry.name: collections.defaultdict(dict) for entry in _routing.ENTRIES}
    speedups: dict[tuple[str, str], list[tuple[float, float]]] = collections.defaultdict(list)
    failures = []
    steps = itertools.product(_routing.ENTRIES, CPU_SIZES if kind == "cpu" else GPU_SIZES)
    for entry, size in (bar := tqdm(list(steps), unit="class", leave=False)):
        bar.set_description(entry.name)
        for row, is_contested, sample in _samples(entry, kind, size):
            classes, earlier = rows[entry.name][row], speedups[entry.name, row]
            if earlier and earlier[-1][0] > CLEAR_SPEEDUP and earlier[-1][1] > SLOW_SECONDS:
                continue
            if fault := _fault(entry, sample):
                failures.append(f"{entry.name}, {row}, {size} elements: {fault}")
                classes[size] = "failed"
            elif is_contested:
                ops = entry.ops[entry.name], _routing.STOCK[entry.name]
                ours, stock = quick_times(
                    [functools.partial(op, **sample.options) for op in ops], sample.arguments
                )
                earlier.append((stock / ours, stock))
                # If we are slower here, we already were in part of the class before.
                if ours > stock and classes and classes[max(classes)] == "ours":
                    classes[max(classes)] = "stock"
                classes[size] = "ours" if stock >= MARGIN * ours else "stock"
            else:
                classes[size] = "ours"

    rows = {name: {row: _merged(by[row]) for row in sorted(by)} for name, by in rows.items()}
    table.save(rows, kind, path)
    _routing.forget_choices()
    lines = [["Op", "Calls", "Who runs them, by elements", "Our speed over stock's"]]
    for name, by_row in rows.items():
        for row, classes in by_row.items():
            ratios = [ratio for ratio, _ in speedups[name, row]]
            span = f"{min(ratios):.2f}x to {max(ratios):.2f}x" if ratios else "-"
            lines.append([name, row, _in_words(classes), span])
    print("", *report.markdown(lines), sep="\n")
    if failures:
        print("These calls failed, and go to stock MLX. Please report them.", *failures, sep="\n\n")
    print(f"Saved in {path}")
    return int(bool(failures))


def _samples(entry: Entry, kind: BackEnd, size: int) -> Iterator[tuple[str, bool, Sample]]:
    """One call for each row: its row, whether speed decides, and the call."""
    mx.random.seed(size)
    seen = set()
    for sample in entry.samples(size):
        facts = entry.facts(kind, *sample.arguments, **sample.options)
        if facts.row not in seen:
            seen.add(facts.row)
            mx.eval(sample.arguments, sample.options)
            yield facts.row, facts.is_contested, sample


def _fault(entry: Entry, sample: Sample) -> str:
    """What is wrong with our result, if anything."""
    widened = [
        value.astype(mx.float32) if getattr(value, "dtype", mx.bool_) in HALVES else value
        for value in sample.arguments
    ]
    try:
        mx.eval(result := entry.ops[entry.name](*sample.arguments, **sample.options))
    except Exception as error:
        # If a kernel did not compile, the error holds the compiler's message.
        return f"{type(error).__name__}: {error}"
    expected = (entry.check_with or _routing.STOCK[entry.name])(*widened, **sample.options)
    result, expected = (entry.comparable(r, *sample.arguments) for r in (result, expected))
    gap = gap_to_stock(result, expected)
    return "" if gap <= 4 * TOLERANCE.get(result.dtype, 0) else f"The relative error is {gap:.1e}."


def _merged(classes: table.Classes) -> table.Classes:
    runs = itertools.groupby(sorted(classes.items()), lambda item: item[1])
    return dict(next(run) for _, run in runs)


def _in_words(classes: table.Classes) -> str:
    (_, first), *later = classes.items()
    return ", ".join([first, *(f"{side} from {least}" for least, side in later)])
