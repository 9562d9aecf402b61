"""The benchmark's figures as bars: beside the fastest peer, and beside the roofline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from foothill.cli import plots


def save(machine: str, rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """`rows` are the workloads as --json gives them."""
    figure = plots.figure(11, 1.2 + 0.19 * (len(rows) + len({row["suite"] for row in rows})))
    figure.suptitle(plots.drawable(f"foothill bench: {machine}"), parse_math=False)
    ratios, shares = figure.subplots(1, 2, sharey=True)
    labels: list[str] = []
    headings = {}
    for row in rows:
        if row["suite"] not in headings:
            headings[row["suite"]] = len(labels)
            labels.append(row["suite"])
        if ratio := row["ratio"]:
            bars = ratios.barh(len(labels), ratio, color=plots.BLUE)
            ratios.bar_label(bars, [f"{ratio:.1f}\N{MULTIPLICATION SIGN}"], padding=2, fontsize=8)
        bars = shares.barh(len(labels), 100 * row["share_of_floor"], color=plots.ORANGE)
        shares.bar_label(bars, [f"{row['share_of_floor']:.0%}"], padding=2, fontsize=8)
        labels.append(row["label"])
    ratios.set_yticks(range(len(labels)), labels, fontsize=8)
    for place in headings.values():
        ratios.get_yticklabels()[place].set_fontweight("bold")
    ratios.set(ylim=(len(labels) - 0.3, -0.7), title="Times as fast as the fastest peer")
    shares.set(title="Share of the memory roofline's speed, %")
    for axes, mark in [(ratios, 1), (shares, 100)]:
        axes.axvline(mark, color="black", linewidth=0.8, linestyle=":")
        axes.margins(x=0.1)
        axes.tick_params(left=False)
        axes.spines[["top", "right"]].set_visible(False)
    plots.save(figure, path)
