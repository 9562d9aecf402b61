"""Maps of where tensors differ: each one whole, and close up."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.cli import plots
from foothill.golden import report
from foothill.golden.comparison import OUTSIDE, Comparison

_MOST_TENSORS = 6

# Fewer than the map has pixels, so that one wrong element of millions is still seen.
_MOST_CELLS = 96, 160

_COLOURS = {"equal": plots.GREY, "within tolerance": plots.ORANGE, "wrong": plots.RED}


def _draw(axes: Any, grades: NDArray[Any], rows: range, columns: range, title: str) -> None:
    """Each cell shows the worst of the elements under it."""
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator

    cells = grades[rows.start : rows.stop, columns.start : columns.stop]
    edges = []
    for axis, (span, most) in enumerate(zip((rows, columns), _MOST_CELLS, strict=True)):
        bounds = np.linspace(0, len(span), min(len(span), most) + 1).astype(int)
        cells = np.maximum.reduceat(cells, bounds[:-1], axis)
        edges.append(bounds + span.start - 0.5)
    colours = ListedColormap(list(_COLOURS.values()))
    axes.pcolormesh(edges[1], edges[0], cells, cmap=colours, vmin=0, vmax=OUTSIDE)
    axes.set(xlabel="column", ylabel="row")
    axes.set_title(title, fontsize=10)
    axes.invert_yaxis()
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.spines[:].set_position(("outward", 4))  # or they would hide the last row and column
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _around(is_marked: NDArray[Any]) -> range:
    low, high = np.flatnonzero(is_marked)[[0, -1]]
    margin = max((high - low) // 2, 4)
    return range(max(low - margin, 0), min(high + margin + 1, is_marked.size))


def _draw_tensor(panel: Any, label: str, result: Comparison) -> None:
    lines = [label + report.headline(result), "; ".join(result.patterns + result.clues)]
    text = "\n".join(textwrap.fill(plots.drawable(line), 130) for line in lines if line)
    panel.suptitle(text, fontsize=10, parse_math=False)
    if not result.grades.size:
        return
    shown = result.grades if result.matches else np.where(result.faults, OUTSIDE, result.grades)
    grades = shown.reshape(-1, shown.shape[-1] if shown.ndim else 1)
    whole = range(grades.shape[0]), range(grades.shape[1])
    worst = grades == grades.max()
    near = _around(worst.any(1)), _around(worst.any(0))
    is_closer = any(len(part) <= len(span) / 2 for part, span in zip(near, whole, strict=True))
    views = {"whole": whole, "close up": near} if is_closer else {"whole": whole}
    for axes, title in zip(panel.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        _draw(axes, grades, *views[title], title)


def save(results: Sequence[tuple[str, Comparison]], path: Path) -> None:
    """Shows those that differ, or, if none does, those that match. Each comes with a label."""
    from matplotlib.patches import Patch

    chosen = ([labelled for labelled in results if not labelled[1].matches] or results)[
        :_MOST_TENSORS
    ]
    figure = plots.figure(11, 0.4 + 3.8 * max(len(chosen), 1))
    panels = figure.subfigures(max(len(chosen), 1), squeeze=False)[:, 0]
    for panel, (label, result) in zip(panels, chosen, strict=False):
        _draw_tensor(panel, label, result)
    keys = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    plots.save(figure, path)
