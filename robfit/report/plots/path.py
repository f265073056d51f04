"""The coefficients and the criterion against lambda."""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from robfit.arrays import Floats, Ints
from robfit.report.plots import canvas
from robfit.report.plots.labels import label_ends
from robfit.report.plots.scales import falling_log
from robfit.tuning.rules import Trace

_MOST_LINES = 300
_SIZE_TICKS = 10
_SIZE_AXIS_HEIGHT = 2.3  # in font sizes


@dataclass(frozen=True)
class Curves:
    """A path's coefficients, those of the chosen model and then the largest first."""

    lams: Floats
    sizes: Ints
    chosen: int | None
    names: list[str]
    values: Floats  # (names, lams)
    selected: int  # how many of them the chosen model has; all, if none is chosen
    total: int  # how many are ever non-zero
    standardized: bool
    criterion: Floats | None
    criterion_se: Floats | None
    rule: str

    @classmethod
    def of(cls, names: pd.Index, trace: Trace, standardize: bool) -> Self:
        coefs = trace.coefs
        family, columns = trace.family, np.unique(np.concatenate([c.support for c in coefs]))
        values = np.array([family.reported(coef.at(columns)) for coef in coefs]).T
        numbers = family.repeated(columns)
        scaled = values * trace.columns.spread[numbers, None]
        peaks = np.abs(scaled).max(axis=1)
        current = peaks if trace.chosen is None else np.abs(scaled[:, trace.chosen])
        shown = np.lexsort((-peaks, -current))[:_MOST_LINES]
        return cls(
            lams=np.array([coef.lam for coef in coefs]),
            sizes=np.count_nonzero(values, axis=0),
            chosen=trace.chosen,
            names=[canvas.name(name) for name in family.named(names[numbers])[shown]],
            values=(scaled if standardize else values)[shown],
            selected=int(np.count_nonzero(current[shown])),
            total=len(numbers),
            standardized=standardize,
            criterion=trace.criterion,
            criterion_se=trace.criterion_se,
            rule=trace.rule,
        )


def draw_path(ax: Axes, curves: Curves, labels: int) -> None:
    named = min(labels, curves.selected or len(curves.names))
    colours = list(islice(cycle(canvas.COLOURS), named))
    rest = [np.column_stack([curves.lams, line]) for line in curves.values[named:]]
    ax.add_collection(LineCollection(rest, colors=canvas.FAINT, linewidths=0.7))
    for place in reversed(range(named)):
        ax.plot(curves.lams, curves.values[place], color=colours[place], linewidth=1.4)
    ax.axhline(0, **canvas.ZERO)
    some = f": {len(curves.names)} of {curves.total:,} lines" * (curves.total > len(curves.names))
    quantity = "Standardized coefficient" if curves.standardized else "Coefficient"
    _finish(ax, curves, f"Coefficient path{some}", quantity)
    if named:
        label_ends(ax, curves.lams[-1], curves.values[:named, -1], curves.names, colours)


def draw_criterion(ax: Axes, curves: Curves) -> None:
    assert curves.criterion is not None
    values = np.where(np.isfinite(curves.criterion), curves.criterion, np.nan)
    quantity, line = "Criterion", "-"
    if curves.criterion_se is not None:
        quantity, line = "Held-out loss \N{PLUS-MINUS SIGN} 1 standard error", ""
        ax.errorbar(curves.lams, values, curves.criterion_se, fmt="none", color=canvas.FAINT, lw=1)
    ax.plot(curves.lams, values, f"o{line}", color=canvas.BLUE, ms=2.5, lw=1, clip_on=False)
    best = curves.lams[curves.chosen], values[curves.chosen]
    ax.plot(*best, "o", color=canvas.RED, ms=6, clip_on=False, zorder=3)
    title = curves.rule.removeprefix("by ")
    _finish(ax, curves, title[:1].upper() + title[1:], quantity)


def _finish(ax: Axes, curves: Curves, title: str, quantity: str) -> None:
    """Lambda falls to the right, so that the model grows; its size is along the top."""
    falling_log(ax, curves.lams)
    label, grows = r"$\lambda$", bool(np.ptp(curves.sizes))
    if curves.chosen is not None:
        ax.axvline(curves.lams[curves.chosen], **canvas.guide(color=canvas.ink(), clip_on=False))
        label += f" (chosen: {curves.lams[curves.chosen]:.3g})"
    if grows:
        _size_axis(ax, curves)
    canvas.finish(ax, title, label, quantity, above=_SIZE_AXIS_HEIGHT * grows)


def _size_axis(ax: Axes, curves: Curves) -> None:
    places = _size_ticks(ax, curves)
    ax.xaxis.remove_overlapping_locs = False
    ax.set_xticks(curves.lams[places], [f"{size:,}" for size in curves.sizes[places]], minor=True)
    sides = {"top": True, "labeltop": True, "bottom": False, "labelbottom": False}
    ax.tick_params("x", which="minor", labelsize="small", colors=canvas.GREY, pad=1, **sides)
    caption = ax.annotate(
        "Non-zero coefficients", (0.5, 1), (0, 1.9), "axes fraction", "offset fontsize"
    )
    caption.set(ha="center", color=canvas.GREY, fontsize="small")


def _size_ticks(ax: Axes, curves: Curves) -> Ints:
    """The chosen place, the ends, and where the size changes, as far as they are well apart."""
    positions = ax.xaxis.get_transform().transform(curves.lams)
    gap, places = np.ptp(positions) / _SIZE_TICKS, [curves.chosen or 0]
    for place in (0, len(positions) - 1, *np.flatnonzero(np.diff(curves.sizes)) + 1):
        if np.abs(positions[places] - positions[place]).min() >= gap:
            places.append(place)
    return np.sort(places)
