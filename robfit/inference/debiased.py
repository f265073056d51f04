"""Estimates, intervals and p-values that do not take the selection as given."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from robfit.arrays import Bools, Floats, Ints
from robfit.design import Design
from robfit.errors import one_of, require_number
from robfit.inference.nodewise import Nodewise
from robfit.inference.one_step import OneStep, fitted_columns, tamed
from robfit.objective.penalties import SCAD
from robfit.parallel import Progress, numerics, run_tasks
from robfit.selection import estimate as estimation
from robfit.selection.data import Data
from robfit.selection.ebic import EBIC
from robfit.selection.estimate import Estimate

_TASK_COLUMNS = 16
_WILD_ROW = 0.25  # the share of wild cells that sets a whole row aside


def debiased_table(
    design: Design,
    estimate: Estimate,
    columns: Ints,
    *,
    level: float = 0.95,
    adjust: str | None = None,
    n_jobs: int = 1,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """An estimate, interval and p-value for any coefficient, selected or not.

    Each is one step from the fit, along a robust score that a nodewise lasso has decorrelated
    from the other columns. A coefficient whose column the others span has NaN throughout.

    Parameters
    ----------
    design, estimate
        Those of the fit.
    columns : array of int
        0 is the intercept, and j + 1 the design's column j.
    level : float
        The coverage of each interval by itself.
    adjust : {None, "holm", "bh"}
        Adjust the p-values of these columns by Holm's or Benjamini and Hochberg's method.
    n_jobs, progress
        As in `robfit.fit`.

    Returns
    -------
    DataFrame
        estimate, std_error, z, p, lower, upper and, if asked for, p_adjusted.

    Examples
    --------
    >>> import robfit
    >>> model = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"))
    >>> table = debiased_table(model._design, model._estimate, [1, 3], adjust="holm")
    >>> (table["p_adjusted"] < 0.05).to_dict()
    {'Air.Flow': True, 'Acid.Conc.': False}
    """
    require_number("level", level, 0, 1)
    adjustment = None if adjust is None else _ADJUSTMENTS[one_of("adjust", adjust, _ADJUSTMENTS)]
    columns = np.asarray(columns, dtype=int)
    tasks = np.array_split(columns, len(columns) // _TASK_COLUMNS + 1)
    with numerics():
        debiaser = _Debiaser.of(_sparse_fit(estimate), with_intercept=0 in columns)
        parts = run_tasks(_Debiaser.several, debiaser, tasks, n_jobs, progress, "debiasing")
        value, error = np.concatenate(parts).T
        z, margin = value / error, -ndtri((1 - level) / 2) * error
        table = pd.DataFrame(
            {"estimate": value, "std_error": error, "z": z, "p": 2 * ndtr(-np.abs(z))}
            | {"lower": value - margin, "upper": value + margin},
            design.names.insert(0, "(Intercept)")[columns],
        )
    if adjustment is not None:
        p = table["p"].to_numpy()
        order, adjusted = np.argsort(p)[: np.isfinite(p).sum()], p.copy()
        adjusted[order] = np.minimum(adjustment(p[order]), 1)
        table["p_adjusted"] = adjusted
    return table


def _holm(rising: Floats) -> Floats:
    return np.maximum.accumulate(rising * np.arange(len(rising), 0, -1))


def _benjamini_hochberg(rising: Floats) -> Floats:
    return np.minimum.accumulate((rising * len(rising) / np.arange(1, len(rising) + 1))[::-1])[::-1]


_ADJUSTMENTS = {"holm": _holm, "bh": _benjamini_hochberg}


def _sparse_fit(estimate: Estimate) -> Estimate:
    """The fit itself if it is unshrunk and sparingly selected; else such a fit under its loss.

    Terms that were chosen to predict have soaked up noise, and with it part of every effect.
    """
    options = estimate.options
    sparing = (options.lam.rescales and options.relax) or not estimate.data.factors.any()
    if sparing and options.l1_bound is None:
        return estimate
    options = replace(options.in_worker(), l1_bound=None)
    if estimate.data.factors.any():
        options = replace(options, penalty=SCAD(), lam=EBIC(), relax=True)
    return estimation.estimate(estimate.data, options)


@dataclass(frozen=True)
class _Debiaser:
    step: OneStep
    layout: Data  # without its matrix
    coef: Floats
    fitted: Ints  # with the intercept first
    aliased: Ints
    wild: Bools  # the cells that no instrument rests on, a row for each column
    nodewise: Nodewise
    uncentred: Nodewise | None  # for the intercept

    @classmethod
    def of(cls, estimate: Estimate, with_intercept: bool) -> Self:
        data, fitted, aliased = estimate.data, fitted_columns(estimate), estimate.aliased
        step = OneStep.at(data, estimate.datafit, estimate.eta, fitted)
        n, p = data.x.shape
        exact = np.isin(np.arange(1, p + 1), fitted) | (not estimate.options.loss.robust)
        x, wild = tamed(data.x, data.intercept, exact)
        wild = np.vstack([np.zeros(n, dtype=bool), wild.T]) | (wild.sum(axis=1) > 1 + _WILD_ROW * p)
        weights = step.weights * ~wild[0]
        return cls(
            *(step, replace(data, x=np.empty((0, p))), estimate.coef.dense(p + 1)),
            *(np.append(0, fitted), aliased, wild),
            Nodewise.of(x, weights, data.intercept, aliased),
            Nodewise.of(x, weights, False, aliased) if with_intercept else None,
        )

    def several(self, columns: Ints) -> Floats:
        return np.array([self._one(number) for number in columns]).reshape(-1, 2)

    def _one(self, number: int) -> tuple[float, float]:
        """The estimate and its standard error."""
        step, nodewise = self.step, self.nodewise if number else self.uncentred
        assert nodewise is not None
        column, unit = nodewise.column(number), nodewise.columns.spread[number]
        instrument = self._instrument(nodewise, number)
        if not (slope := float(step.slope(instrument, column))) > 0:
            return np.nan, np.nan
        change = float(instrument @ step.score) / slope
        move = 0 * column if number in self.fitted else step.decorrelated(column)
        spread = step.spread(instrument, move * ~self.wild[number], change)
        return self.coef[number] + change / unit, spread / slope / unit

    def _instrument(self, nodewise: Nodewise, number: int) -> Floats:
        step, rows = self.step, ~self.wild[number]
        if number in self.aliased:
            return np.zeros(len(rows))
        own: Floats = np.zeros(len(rows))
        if number in self.fitted:
            own = step.own_instrument(int(np.searchsorted(self.fitted, number)))
            own = own * nodewise.columns.spread[number]
        if len(self.fitted) + len(self.aliased) == len(self.coef):
            return own
        term = self.layout.whole_groups(np.array([number] if number else [], dtype=int))
        residual = rows * nodewise.residual(number, np.union1d(self.fitted, term), rows)
        along = (residual * step.curvature) @ nodewise.column(number)
        return step.decorrelated(residual) + along * own
