"""Plots with a point for each row: the outlier map, the residuals and their normal quantiles."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from robfit.arrays import Bools, Floats, Ints
from robfit.estimate.record import Estimate
from robfit.inference.outliers import KINDS, Outliers
from robfit.objective.scales import OUTLIER_CUTOFF
from robfit.report.plots import canvas
from robfit.report.plots.labels import label_points
from robfit.report.plots.scales import make_room

MANY = 2000  # more points than this are small, and a bitmap even in a PDF
_BULK = 4.0  # residuals up to this many scales always have a linear axis
_MARKS: dict[str, dict[str, Any]] = {
    "regular": {"marker": "o", "color": canvas.GREY, "alpha": 0.6},
    "vertical": {"marker": "^", "color": canvas.ORANGE},
    "good leverage": {"marker": "s", "color": canvas.BLUE},
    "bad leverage": {"marker": "D", "color": canvas.RED},
}


@dataclass(frozen=True)
class Rows:
    index: pd.Index
    scores: Floats  # the residuals of `Fit.outliers`
    spread_scores: Floats  # the same, but standard normal under the model even for counts
    flagged: Bools
    distances: Floats
    cutoff: float
    kinds: Ints
    eta: Floats
    linear: bool

    @classmethod
    def of(cls, index: pd.Index, estimate: Estimate) -> Self:
        outliers, family = Outliers(estimate), estimate.datafit.family
        distances, kinds = outliers.placed(np.arange(len(index)))
        spread = family.randomized(estimate.data.sample, estimate.eta, outliers.scores)
        placed = (outliers.flagged, distances, outliers.distance.cutoff, kinds)
        eta = (
            estimate.eta if family.classes is None else family.classes.of(estimate.eta).max(axis=0)
        )
        return cls(index, outliers.scores, spread, *placed, eta, family.linear)

    @property
    def randomized(self) -> bool:
        return self.spread_scores is not self.scores


def draw_outliers(ax: Axes, rows: Rows, labels: int) -> None:
    _points(ax, rows, rows.distances, rows.scores)
    _cutoffs(ax)
    across = make_room(ax, "x", rows.distances, 1.5 * rows.cutoff)
    up = make_room(ax, "y", rows.scores, _BULK)
    if rows.distances.any():
        ax.axvline(rows.cutoff, **canvas.guide())
        ax.update_datalim([(0, 0), (rows.cutoff, 0)])
    else:
        ax.set_xticks([0])
        across = " (no predictor is selected)"
    canvas.finish(ax, "Outlier map", f"Robust distance{across}", f"Standardized residual{up}")
    far = np.flatnonzero(~rows.flagged & (rows.distances > rows.cutoff))
    far = far[np.argsort(-rows.distances[far], kind="stable")][: labels // 2]
    _name(ax, rows, rows.distances, rows.scores, np.append(_worst(rows), far)[:labels])


def draw_residuals(ax: Axes, rows: Rows, labels: int) -> None:
    _points(ax, rows, rows.eta, rows.spread_scores)
    ax.axhline(0, **canvas.ZERO)
    if not rows.randomized:
        _cutoffs(ax)
    across = make_room(ax, "x", rows.eta, 2 * np.quantile(np.abs(rows.eta), 0.7))
    fitted = "Fitted value" if rows.linear else "Linear predictor"
    canvas.finish(ax, "Residuals", fitted + across, _residual_axis(ax, rows))
    _name(ax, rows, rows.eta, rows.spread_scores, _worst(rows)[:labels])


def draw_qq(ax: Axes, rows: Rows, labels: int) -> None:
    n = len(rows.scores)
    normal = np.empty(n)
    normal[np.argsort(rows.spread_scores)] = ndtri((np.arange(n) + 0.5) / n)
    _points(ax, rows, normal, rows.spread_scores)
    line = np.linspace(normal.min(), normal.max(), 50)
    ax.plot(line, line, **canvas.guide(color=canvas.ink(), zorder=3))
    canvas.finish(ax, "Normal Q-Q", "Normal quantile", _residual_axis(ax, rows))
    _name(ax, rows, normal, rows.spread_scores, _worst(rows)[:labels])


def draw_key(ax: Axes) -> None:
    """The kinds of row that the axes show, with their numbers."""
    canvas.legend(ax, *ax.get_legend_handles_labels())


def _residual_axis(ax: Axes, rows: Rows) -> str:
    quantity = "Randomized quantile residual" if rows.randomized else "Standardized residual"
    return quantity + make_room(ax, "y", rows.spread_scores, _BULK)


def _points(ax: Axes, rows: Rows, x: Floats, y: Floats) -> None:
    many = len(x) > MANY
    style: dict[str, Any] = {"markersize": 2 if many else 4.5, "markeredgewidth": 0}
    for place, kind in enumerate(KINDS):
        if (own := rows.kinds == place).any():
            label = f"{kind.capitalize()} ({own.sum():,})"
            marks = _MARKS[kind] | style
            ax.plot(x[own], y[own], linestyle="none", label=label, rasterized=many, **marks)


def _cutoffs(ax: Axes) -> None:
    for level in (-OUTLIER_CUTOFF, OUTLIER_CUTOFF):
        ax.axhline(level, **canvas.guide())


def _worst(rows: Rows) -> Ints:
    flagged = np.flatnonzero(rows.flagged & np.isfinite(rows.scores))
    return flagged[np.argsort(-np.abs(rows.scores[flagged]), kind="stable")]


def _name(ax: Axes, rows: Rows, x: Floats, y: Floats, named: Ints) -> None:
    index = rows.index[named]
    levels = (index.get_level_values(level).astype(str) for level in range(index.nlevels))
    names = (canvas.name(", ".join(map(str, parts))) for parts in zip(*levels, strict=True))
    label_points(ax, x, y, dict(zip(named.tolist(), names, strict=True)))
