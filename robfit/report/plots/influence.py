"""Influence curves: how one more row moves a coefficient, as that row goes wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import ndtr

from robfit.arrays import Floats, Ints
from robfit.estimate.record import Estimate
from robfit.inference.influence import Expansion
from robfit.inference.outliers import Outliers
from robfit.objective.families import Family
from robfit.objective.glm import GLMFamily
from robfit.objective.sample import Sample
from robfit.report.plots import canvas
from robfit.report.plots.coefficients import strongest_coefficients

_GRID = np.linspace(-7.5, 7.5, 120)
_TAIL_SHARE = 0.8  # of the grid, as normal quantiles: farther ones are lost to rounding
_STYLES: tuple[Any, ...] = ("-", "--")


@dataclass(frozen=True)
class Probe:
    """New rows at the centre of the data, but for a step along one column."""

    steps: Floats  # in that column's standard deviations
    y: Floats
    weights: Floats
    abscissa: Floats
    axis: str = "Standardized residual of a new row, 1 SD out in the predictor"
    name: str = ""
    scattered: bool = False


def probes(family: Family, eta: float, weight: float) -> list[Probe]:
    """Rows whose response strays from `eta`, the linear predictor after one step."""
    if family.separable:
        return _class_probes()
    if isinstance(family, GLMFamily):
        return _quantile_probes(family, eta, weight)
    ones = np.ones(len(_GRID))
    y = family.mean(eta * ones) + _GRID * family.scale / np.sqrt(weight)
    return [Probe(ones, y, weight * ones, _GRID)]


def _quantile_probes(family: GLMFamily, eta: float, weight: float) -> list[Probe]:
    ones, levels = np.ones(len(_GRID)), ndtr(_GRID * _TAIL_SHARE)
    y = np.unique(family.quantile(levels, eta * ones, weight * ones))
    ones = ones[: len(y)]
    residuals = family.pearson_residuals(Sample.plain(y, weight * ones, 0 * ones), eta * ones)
    return [Probe(ones, y, weight * ones, residuals / family.scale)]


def _class_probes() -> list[Probe]:
    """A class cannot stray, so the predictor does."""
    ones, axis = np.ones(len(_GRID)), "The predictor in a new row, in SDs from its mean"
    outcomes = {"Success": ones, "Failure": 0 * ones}
    return [Probe(_GRID, y, ones, _GRID, axis, name) for name, y in outcomes.items()]


@dataclass(frozen=True)
class InfluenceCurves:
    names: list[str]
    curves: list[list[tuple[Probe, Floats]]]  # for each name
    standardized: bool

    @classmethod
    def of(cls, names: pd.Index, estimate: Estimate, standardize: bool, most: int) -> Self:
        """`names` are by column of a Solution."""
        family, expansion = estimate.family, Expansion.of(estimate)
        every, places = family.repeated(estimate.selected), strongest_coefficients(estimate)[:most]
        numbers, shown = every[places], family.named(names[every])[places]
        standardize = standardize and bool(numbers.any())
        units = np.ones(len(numbers)) if standardize else estimate.columns.spread[numbers]
        found: Iterator[list[tuple[Probe, Floats]]] = (
            _curves(estimate, expansion, number) for number in numbers
        )
        if family.coupled or family.classes:
            found = _of_rows(estimate, expansion, places)
        curves = [
            [(probe, values / unit) for probe, values in each]
            for each, unit in zip(found, units, strict=True)
        ]
        return cls([canvas.name(name) for name in shown], curves, standardize)


def _of_rows(
    estimate: Estimate, expansion: Expansion, places: Ints
) -> Iterator[list[tuple[Probe, Floats]]]:
    """Where no one curve can show how a row strays, the fit's own rows stand in for it."""
    sample, family, basis = estimate.sample, estimate.family, expansion.basis
    axis, scores = "Standardized residual of each row", Outliers(estimate).scores
    probe = Probe(0 * scores, sample.y, sample.weights, scores, axis, scattered=True)
    values = np.zeros((len(sample), len(every := family.repeated(estimate.selected))))
    values[:, np.isin(every, basis.numbers)] = basis.to_data(expansion.at_data())
    for place in places:
        yield [(probe, values[:, place] * estimate.columns.spread[every[place]])]


def _curves(estimate: Estimate, expansion: Expansion, number: int) -> list[tuple[Probe, Floats]]:
    """Of one standardized coefficient, for rows that step along its own column."""
    datafit, basis, sample = estimate.datafit, expansion.basis, estimate.data.sample
    centre, step = estimate.columns.centre[None, 1:], np.zeros(len(estimate.columns.centre))
    step[number] = estimate.columns.spread[number]
    offset = float(np.median(sample.offset))
    origin, ahead = estimate.coef.predict(np.vstack([centre, centre + step[1:]])) + offset
    # The influence is linear in a row's place in the basis and in its weight.
    z = np.array([basis.numbers == 0, (basis.numbers == number) & (number > 0), 0 * basis.numbers])
    z = z + np.outer(
        [1, 0, 0], (estimate.columns.centre[basis.numbers] - basis.centre) / basis.spread
    )
    parts = expansion.influence(z * np.array([[1.0], [1], [0]]), np.array([0.0, 0, 1]))
    at_centre, per_step, per_weight = parts[:, np.searchsorted(basis.numbers, number)]
    curves = []
    for probe in probes(datafit.family, ahead, np.sort(sample.weights)[len(sample) // 2]):
        rows = Sample.plain(probe.y, probe.weights, np.full(len(probe.y), offset))
        if weigher := getattr(datafit.sample, "weigher", None):
            rows = weigher.applied(rows, centre + np.outer(probe.steps, step[1:]))
        score = datafit.on(rows).derivatives(origin + probe.steps * (ahead - origin))[0]
        values = score * (at_centre + probe.steps * per_step) + probe.weights * per_weight
        curves.append((probe, values))
    return curves


def draw_influence(ax: Axes, influence: InfluenceCurves) -> None:
    quantity = f"Influence on the {'standardized ' * influence.standardized}coefficient"
    if not influence.names:
        canvas.finish(ax, "Influence curves", "", quantity)
        return canvas.say(ax, "The model has no coefficients")
    handles, names = [], list(influence.names)
    for curves, colour in zip(influence.curves, cycle(canvas.COLOURS), strict=False):
        handles.append(Line2D([], [], color=colour))
        for (probe, values), style in zip(curves, _STYLES, strict=False):
            look: dict[str, Any] = {"ls": "", "marker": "."} if probe.scattered else {"ls": style}
            ax.plot(probe.abscissa, values, color=colour, linewidth=1.4, **look)
    for (probe, _), style in zip(influence.curves[0], _STYLES, strict=False):
        if probe.name:
            handles.append(Line2D([], [], color=canvas.GREY, linestyle=style))
            names.append(probe.name)
    ax.axhline(0, **canvas.ZERO)
    canvas.finish(ax, "Influence curves", probe.axis, quantity)
    return canvas.legend(ax, handles, names)
