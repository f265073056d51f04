"""Plots with a line for each term: coefficients with intervals, and selection frequencies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from robfit.arrays import Floats, Ints
from robfit.estimate.record import Estimate
from robfit.inference.covariance import Wald
from robfit.inference.significance import coefficient_tests
from robfit.report.plots import canvas
from robfit.resampling.stability import Frequencies

_LEVEL = 0.95


def strongest_coefficients(estimate: Estimate) -> Ints:
    """Places among those of the selected columns, by falling standardized size.

    The intercept is left out, unless there is no slope.
    """
    family, columns = estimate.family, estimate.selected
    sizes = np.abs(family.reported(estimate.coef.at(columns) * estimate.columns.spread[columns]))
    order = np.argsort(-sizes, kind="stable")
    return order[(family.repeated(columns)[order] > 0) | (not columns.any())]


@dataclass(frozen=True)
class Intervals:
    names: list[str]
    estimates: Floats
    refits: Floats  # on which the intervals are centred; NaN if there are none
    lower: Floats
    upper: Floats
    shrunk: bool
    total: int
    standardized: bool

    @classmethod
    def of(
        cls, names: pd.Index, estimate: Estimate, standardize: bool, most: int, wald: Wald
    ) -> Self:
        """`names` are by column of a Solution."""
        family, ranked = estimate.family, strongest_coefficients(estimate)
        places, tests = ranked[:most], coefficient_tests(wald, _LEVEL)
        numbers = wald.numbers[places]
        standardize = standardize and bool(numbers.any())
        units = estimate.columns.spread[numbers] if standardize else 1
        refit, lower, upper = (
            v[places] * units for v in (wald.coef, tests["lower"], tests["upper"])
        )
        shown = list(map(canvas.name, family.named(names[wald.numbers])[places]))
        values = family.reported(estimate.coef.at(wald.columns))[places] * units
        return cls(shown, values, refit, lower, upper, estimate.shrunk, len(ranked), standardize)


def height_for(lines: int) -> float:
    """Of a figure, in inches."""
    return max(2.4, 1.4 + 0.22 * lines)


def draw_intervals(ax: Axes, intervals: Intervals) -> None:
    count, places = len(intervals.names), np.arange(len(intervals.names))
    some = f": the {count} largest of {intervals.total:,}" * (count < intervals.total)
    quantity = "Standardized coefficient" if intervals.standardized else "Coefficient"
    known = np.isfinite(intervals.lower).any()
    quantity += f", with {_LEVEL:.0%} interval" if known else " (no Wald intervals)"
    canvas.finish(ax, f"Coefficients{some}", quantity, "")
    if not count:
        return canvas.say(ax, "The model has no coefficients")
    ax.axvline(0, **canvas.ZERO)
    ax.hlines(places, intervals.lower, intervals.upper, color=canvas.BLUE, linewidth=1.4)
    apart = intervals.shrunk and known
    dots = ax.plot(intervals.refits if apart else intervals.estimates, places, "o", ms=5)
    dots[0].set_color(canvas.BLUE)
    if apart:
        dots += ax.plot(intervals.estimates, places, "D", color=canvas.RED, ms=5, mfc="none")
        canvas.legend(ax, dots, ["Unpenalized refit", "Penalized estimate"])
    return _name_lines(ax, intervals.names)


def draw_frequencies(ax: Axes, found: Frequencies, most: int) -> None:
    shown = found._ranked().iloc[:most]
    places = np.arange(len(shown))
    colours = [canvas.BLUE if place < len(found.selected) else canvas.GREY for place in places]
    ax.hlines(places, 0, shown.to_numpy(), colors=colours, linewidth=1.4)
    ax.scatter(shown.to_numpy(), places, s=28, c=colours, zorder=3, clip_on=False)
    line = ax.axvline(found.threshold, **canvas.guide(color=canvas.RED, linewidth=1.2))
    bound = f"expected false selections at most {found.bound:.3g}"
    canvas.legend(ax, [line], [f"Threshold {found.threshold:.3g}: {bound}"])
    ax.set_xlim(0, 1.02)
    title = f"Stability selection: {len(found.selected):,} of {len(found.frequencies):,} terms"
    canvas.finish(ax, title, f"Share of {found.subsamples:,} half-samples that select the term", "")
    _name_lines(ax, [canvas.name(name) for name in shown.index])


def _name_lines(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names, fontsize="small", **canvas.LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=6)
    ax.grid(axis="y", color=canvas.FAINT, linewidth=0.3)
    ax.set_axisbelow(True)
