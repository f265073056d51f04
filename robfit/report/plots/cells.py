"""A map of the cells that the screen replaced."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from robfit.inference.cells import REASONS
from robfit.report.plots import canvas

_MARKS = ((canvas.BLUE, "|"), (canvas.ORANGE, "s"), (canvas.RED, "x"))


def draw_cells(ax: Axes, cells: pd.DataFrame, index: pd.Index, most: int) -> None:
    """A line for each of the columns with the most such cells, along the rows of the fit."""
    counts = cells["column"].value_counts()
    names = counts.index[:most]
    shown = f", in {len(names)} of {len(counts):,} columns" if len(names) < len(counts) else ""
    canvas.finish(ax, f"Replaced cells{shown}", "Row", "")
    if cells.empty:
        canvas.say(ax, "No cell was filled or replaced.")
        return
    lines, marks = names.get_indexer(cells["column"]), {}
    for reason, (colour, marker) in zip(REASONS, _MARKS, strict=True):
        if (own := (cells["reason"] == reason).to_numpy() & (lines >= 0)).any():
            style: dict[str, Any] = {
                "color": colour,
                "marker": marker,
                "markersize": 5,
                "linestyle": "",
            }
            (marks[reason],) = ax.plot(cells["row"].to_numpy()[own], lines[own], **style)
    ax.set_yticks(np.arange(len(names)), list(map(canvas.name, names)), **canvas.LITERAL)
    ax.set(xlim=(-0.02 * len(index), 1.02 * len(index)), ylim=(len(names) - 0.5, -0.5))
    places = np.unique(np.linspace(0, len(index) - 1, 3).astype(int))
    ax.set_xticks(places, list(map(canvas.name, index[places])), **canvas.LITERAL)
    canvas.legend(ax, list(marks.values()), list(marks))
