"""Results as pictures."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from mlx_kernels.bench.job import FLOOR, OURS, STOCK, Result
from mlx_kernels.bench.report import by_group, others


def times(results: Sequence[Result], machine: dict[str, str], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = by_group(results)
    heights = [len(rows) + 3 for _, rows in groups]
    figure = Figure(figsize=(8, 0.22 * sum(heights) + 1), layout="constrained")
    figure.suptitle("{device}, {back end}: µs per call, less is better".format_map(machine))
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    colours = {name: f"C{i}" for i, name in enumerate([OURS, *others(results)])} | {FLOOR: "black"}
    for panel, (title, rows) in zip(panels, groups, strict=True):
        for name in [OURS, *others(rows)]:
            times = [row.microseconds.get(name, float("nan")) for row in rows]
            marker = "|" if name == FLOOR else "o"
            panel.plot(times, range(len(rows)), marker, color=colours[name], label=name)
        panel.set_yticks(range(len(rows)), [row.name for row in rows], fontsize=8)
        panel.set(title=title, xscale="log", ylim=(len(rows), -1))
        panel.grid(alpha=0.3, which="both")
        panel.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    figure.savefig(path, dpi=110)


def speedups(results: Sequence[Result], machine: dict[str, str], path: Path) -> None:
    """A dot for each call."""
    from matplotlib.figure import Figure

    stock = [result.microseconds[STOCK] for result in results]
    ratios = [result.microseconds[STOCK] / result.microseconds[OURS] for result in results]
    mean = statistics.geometric_mean(ratios)
    figure = Figure(figsize=(4.4, 3.2), layout="constrained")
    panel = figure.subplots()
    panel.loglog(stock, ratios, ".")
    panel.axhline(mean, color="C1", label=f"geometric mean, {mean:.1f}x")
    panel.axhline(1, color="black", linewidth=0.8)
    panel.set(xlabel="µs in stock MLX", ylabel="times faster than stock MLX")
    panel.set_title("{device}, {back end}".format_map(machine), fontsize=10)
    panel.yaxis.set_major_formatter("{x:g}")
    panel.legend(fontsize=8, loc="lower right")
    panel.grid(alpha=0.3)
    figure.savefig(path, dpi=100)


def model_speedups(
    rows: Sequence[tuple[str, str, dict[str, float]]], machine: dict[str, str], path: Path
) -> None:
    """Two bars for each model, against its best peer."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.2, 3.2), layout="constrained")
    panel = figure.subplots()
    for shift, kind in ((-0.2, "Prompt"), (0.2, "Decoding")):
        ratios = {
            name: figures[OURS] / max(value for who, value in figures.items() if who != OURS)
            for table, name, figures in rows
            if table.startswith(kind) and len(figures) > 1
        }
        bars = panel.barh(
            [i + shift for i in range(len(ratios))], list(ratios.values()), 0.4, label=kind
        )
        panel.bar_label(bars, fmt="{:.2f}x", fontsize=7, padding=2)
    panel.set_yticks(range(len(ratios)), list(ratios), fontsize=8)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set(xlabel="times as fast as the best peer", ylim=(len(ratios) - 0.4, -0.6))
    panel.margins(x=0.15)
    figure.suptitle("{device}, {back end}".format_map(machine), fontsize=10)
    figure.legend(fontsize=8, ncols=2, loc="outside lower right")
    figure.savefig(path, dpi=90)
