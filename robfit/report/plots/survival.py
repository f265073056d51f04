"""A Cox model's survival curves for groups of its rows, beside Kaplan and Meier's estimates."""

from dataclasses import dataclass
from itertools import cycle
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from robfit.arrays import Floats
from robfit.design import Design
from robfit.errors import InputError
from robfit.estimate.record import Estimate
from robfit.objective.coupled import Cox
from robfit.objective.sample import Sample
from robfit.report.plots import canvas

_MOST_TIMES, _MOST_ROWS = 300, 2000
_RISKS = ("Low risk", "Middle risk", "High risk")


@dataclass(frozen=True)
class Curve:
    name: str
    times: Floats
    fitted: Floats  # the mean of the rows' own curves
    observed: Floats

    @classmethod
    def of(cls, name: str, family: Cox, sample: Sample, eta: Floats) -> Self:
        assert family.baseline is not None and sample.times is not None
        times, places = np.unique(sample.times, return_inverse=True)
        weights = sample.weights * sample.copies
        at_risk = np.bincount(places, weights)[::-1].cumsum()[::-1]
        observed = np.cumprod(1 - np.bincount(places, weights * sample.y) / at_risk)
        shown = np.unique(np.linspace(0, len(times) - 1, _MOST_TIMES).astype(int))
        some = np.argsort(eta)[:: len(eta) // _MOST_ROWS + 1]
        strata = None if sample.strata is None else sample.strata[some, None]
        hazards = family.baseline.cumulative(strata, times[shown], eta[some, None])
        fitted = np.average(np.exp(-hazards), axis=0, weights=weights[some])
        return cls(
            name, np.append(0, times[shown]), np.append(1, fitted), np.append(1, observed[shown])
        )


def survival_curves(design: Design, estimate: Estimate) -> list[Curve]:
    """For the largest strata; or without strata, for the thirds of the rows by their risk."""
    family, sample, eta = estimate.family, estimate.sample, estimate.eta
    if not isinstance(family, Cox):
        raise InputError('Only a fit with family="cox" has survival curves: plot another kind.')
    if design.strata is not None:
        codes, size = design.strata.codes[0], design.strata.codes.max() + 1
        (levels,) = design.strata.labelled([np.zeros(size)]).values()
        names = [f"{design.strata.names[0]} = {level}" for level in levels.index]
    else:
        ranks = pd.Series(eta).rank().to_numpy() - 0.5
        codes, names = (3 * ranks / len(eta)).astype(int), list(_RISKS)
        names = names if np.ptp(codes) else ["All rows"] * 3
    sizes = np.bincount(codes)
    largest = np.sort(
        np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), len(canvas.COLOURS))]
    )
    return [
        Curve.of(canvas.name(names[k]), family, sample.take(codes == k), eta[codes == k])
        for k in largest
    ]


def draw_survival(ax: Axes, curves: list[Curve]) -> None:
    handles = []
    for curve, colour in zip(curves, cycle(canvas.COLOURS), strict=False):
        handles += ax.step(curve.times, curve.fitted, where="post", color=colour, linewidth=1.8)
        ax.step(curve.times, curve.observed, where="post", color=colour, linewidth=0.9, ls=":")
    handles.append(Line2D([], [], color=canvas.GREY, linewidth=0.9, linestyle=":"))
    ax.set(ylim=(0, 1.02), xlim=(0, None))
    canvas.finish(ax, "Survival", "Time", "Share without an event")
    canvas.legend(ax, handles, [*(curve.name for curve in curves), "Kaplan-Meier"])
