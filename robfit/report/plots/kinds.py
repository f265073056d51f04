"""From a result and a kind of plot to a record, and from the record to the axes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from robfit.absorb.rows import refuse_with_effects
from robfit.design import Design
from robfit.design.source import Source
from robfit.errors import InputError, one_of, require, require_number, suggestion
from robfit.estimate.record import Estimate
from robfit.inference.covariance import Wald
from robfit.inference.outliers import Outliers
from robfit.inference.predictors import Predictors
from robfit.report.plots import canvas, coefficients, effects, rows
from robfit.report.plots.cells import draw_cells
from robfit.report.plots.influence import InfluenceCurves, draw_influence
from robfit.report.plots.path import Curves, draw_criterion, draw_path
from robfit.report.plots.survival import draw_survival, survival_curves
from robfit.resampling.stability import Frequencies
from robfit.tuning.rules import Trace

_PATH_KINDS = ("path", "criterion")
_ROW_PLOTS = {"outliers": rows.draw_outliers, "residuals": rows.draw_residuals, "qq": rows.draw_qq}
_KINDS = (
    "overview",
    *_PATH_KINDS,
    *_ROW_PLOTS,
    "coef",
    "influence",
    "effects",
    "cells",
    "survival",
)
_LINES, _ROWS, _TERMS, _CURVES, _EFFECTS = 8, 10, 20, 4, 9  # how many are named by default


@dataclass(frozen=True)
class Style:
    labels: int | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        flag = isinstance(self.standardize, bool | np.bool_)
        require(flag, "standardize", self.standardize, "True or False")
        if self.labels is not None:
            require_number("labels", self.labels, ends="[)", whole=True)

    def named(self, usual: int) -> int:
        return usual if self.labels is None else int(self.labels)

    def shown(self, usual: int) -> int:
        """For a plot that shows only what it names."""
        require(self.labels != 0, "labels", 0, "1 or more: this plot shows the terms that it names")
        return self.named(usual)


def plot_path(names: pd.Index, path: Trace, kind: Any, ax: Any, style: Style) -> Axes:
    """`names` are by column of a Solution."""
    kind = one_of("kind", kind, _PATH_KINDS)
    if len(path.solutions) < 2:
        raise InputError(
            "There is only one lambda, so there is no path to plot. Let a rule such as "
            'lam="ebic" choose lambda, or give robfit.path a grid.'
        )
    if kind == "criterion" and path.criterion is None:
        raise InputError("robfit.path chooses no lambda, so has no criterion: use robfit.fit.")
    curves, ax = Curves.of(names, path, style.standardize), canvas.axes(ax)
    if kind == "path":
        draw_path(ax, curves, style.named(_LINES))
    else:
        draw_criterion(ax, curves)
    return ax


def plot_stability(found: Frequencies, ax: Any, style: Style) -> Axes:
    usual = min(max(_TERMS // 2, len(found.selected) + 5), 3 * _TERMS)
    count = min(style.shown(usual), len(found.frequencies))
    ax = canvas.axes(ax, coefficients.height_for(count + 1))
    coefficients.draw_frequencies(ax, found, count)
    return ax


@dataclass(frozen=True)
class FitPlots:
    names: pd.Index  # by column of a Solution
    design: Design
    source: Source | None
    estimate: Estimate
    wald: Callable[[], Wald]
    cells: pd.DataFrame
    style: Style

    def plot(self, kind: Any, ax: Any, variables: Any = None) -> Axes | Figure:
        kind = one_of("kind", "overview" if kind is None else kind, _KINDS)
        if kind == "effects":
            refuse_with_effects(self.design, "margins")
            return self._effects(ax, variables)
        require(variables is None, "variables", variables, 'it only with kind="effects"')
        if kind == "overview":
            return self._overview(ax)
        ax = self._panel(kind, ax)
        if kind in _ROW_PLOTS:
            rows.draw_key(ax)
        return ax

    @property
    def _penalized(self) -> bool:
        return bool(self.estimate.data.factors.any())

    @cached_property
    def _rows(self) -> rows.Rows:
        return rows.Rows.of(self.design.index, self.estimate)

    def _panel(self, kind: str, ax: Any) -> Axes:
        """Each record is made before its axes, so that an error leaves no empty figure behind."""
        style, fit = self.style, (self.names, self.estimate, self.style.standardize)
        if kind in _PATH_KINDS:
            if not self._penalized:
                raise InputError('No term is penalized, so there is no path: plot kind="coef".')
            return plot_path(self.names, self.estimate.path, kind, ax, style)
        if kind in _ROW_PLOTS:
            points, ax = self._rows, canvas.axes(ax)
            _ROW_PLOTS[kind](
                ax, points, style.named(_ROWS if self.estimate.nobs <= rows.MANY else 3)
            )
        elif kind == "cells":
            count = min(style.shown(2 * _TERMS), self.cells["column"].nunique())
            ax = canvas.axes(ax, coefficients.height_for(count + 3))
            draw_cells(ax, self.cells, self.design.index, count)
        elif kind == "survival":
            groups, ax = survival_curves(self.design, self.estimate), canvas.axes(ax)
            draw_survival(ax, groups)
        elif kind == "coef":
            intervals = coefficients.Intervals.of(*fit, style.shown(_TERMS), self.wald())
            ax = canvas.axes(ax, coefficients.height_for(len(intervals.names) + intervals.shrunk))
            coefficients.draw_intervals(ax, intervals)
        else:
            curves, ax = InfluenceCurves.of(*fit, style.shown(_CURVES)), canvas.axes(ax)
            draw_influence(ax, curves)
        return ax

    def _effects(self, ax: Any, variables: Any) -> Axes | Figure:
        estimate = self.estimate
        assert self.source is not None
        predictors = Predictors.of(self.design, self.source, estimate.slopes)
        if variables is None:
            names = effects.strongest_variables(predictors, estimate, self.style.shown(_EFFECTS))
        else:
            names = list(variables) if isinstance(variables, list | tuple) else [variables]
        for name in (name for name in names if name not in predictors.names):
            hint = suggestion(name, predictors.names)
            raise InputError(f"variables names {name!r}, which is in no selected term.{hint}")
        if ax is not None and len(names) > 1:
            raise InputError("One Axes holds one effect: drop ax, or name one in variables=.")
        fit = predictors, estimate, self.wald(), Outliers(estimate).flagged
        found = [effects.Effect.of(name, *fit) for name in names]
        quantity = canvas.name(self.design.response) + " (link scale)" * (
            not estimate.family.linear
        )
        title = "Effects with 95% bands and partial residuals (outliers crossed)"
        if estimate.family.classes:
            quantity, title = (
                "Probability",
                "Effects, with each class's rows above (outliers crossed)",
            )
        across = max(1, len(found)) if len(found) < 4 else 2 if len(found) == 4 else 3
        down = max(1, -(-len(found) // across))
        if ax is None:
            size = (max(4.2 * across, 6), 3.4 * down + 0.4)
            figure = pyplot.figure(figsize=size, layout="constrained")
            panels = [figure.add_subplot(down, across, i + 1) for i in range(max(1, len(found)))]
            total = len(predictors.names)
            some = f": {len(found)} of {total:,} variables" * (len(found) < total)
            figure.suptitle(
                title + some,
                x=0.01,
                ha="left",
                fontsize="medium",
                fontweight="bold",
            )
        else:
            panels = [canvas.axes(ax)]
        if not found:
            canvas.say(panels[0], "No term is selected")
        for panel, effect in zip(panels, found, strict=False):
            effects.draw_effect(panel, effect, quantity)
        return figure if ax is None else ax

    def _overview(self, ax: Any) -> Figure:
        if ax is not None:
            raise InputError(
                'The overview makes its own figure: drop ax, or give a kind like "qq".'
            )
        self.style.shown(_TERMS)
        layout: list[Any] = [["coef", "outliers"], ["residuals", "qq"]]
        if self._penalized and len(self.estimate.path.solutions) > 1:
            layout = [list(_PATH_KINDS), *layout]
        size = (11, 3.6 * len(layout) + 0.3)
        figure = pyplot.figure(figsize=size, layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08))
        panels = figure.subplot_mosaic(layout)
        for kind in sorted(panels, key=_ROW_PLOTS.__contains__):
            if kind == "outliers":  # rows are named last, once the panels have their sizes
                figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            self._panel(kind, panels[kind])
        marks, kinds = panels["qq"].get_legend_handles_labels()
        key = {"ncols": 4, "frameon": False, "markerscale": canvas.mark_scale(marks)}
        figure.legend(marks, kinds, loc="outside lower center", **key)
        return figure
