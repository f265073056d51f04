"""Estimates, intervals and p-values that do not take the selection as given."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from robfit import pipeline
from robfit.arrays import Bools, Floats, Ints
from robfit.design import Design
from robfit.errors import one_of, require_number
from robfit.estimate.record import Estimate
from robfit.inference.clusters import ways
from robfit.inference.nodewise import Nodewise
from robfit.inference.one_step import OneStep, bounded
from robfit.inference.significance import t_tests
from robfit.objective.penalties import SCAD
from robfit.options import Options
from robfit.parallel import Progress, numerics, run_tasks
from robfit.sparsity import changed_cells
from robfit.tuning.ebic import EBIC

_TASK_CELLS, _MOST_COLUMNS = 1 << 22, 256  # enough for a matrix product to reach its full speed
_ROW_ARRAYS = 16  # about as many arrays as a column needs, with a value for each row
_OUTLYING_ROW = 0.25  # the share of outlying cells that sets a whole row aside


def debiased_table(
    design: Design,
    estimate: Estimate,
    options: Options,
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
    design, estimate, options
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
        estimate, std_error, z, p, lower and upper; df under clusters; p_adjusted if asked for.
    """
    require_number("level", level, 0, 1)
    estimate.family.refuse("debiased")
    adjustment = None if adjust is None else _ADJUSTMENTS[one_of("adjust", adjust, _ADJUSTMENTS)]
    columns = np.asarray(columns, dtype=int)
    with numerics():
        debiaser = _Debiaser.of(design, _sparse_fit(estimate, options), with_intercept=0 in columns)
        work = (_Debiaser.debiased, debiaser, debiaser.tasks(columns))
        parts = run_tasks(*work, n_jobs, progress, "debiasing", threads=True)
        found = np.vstack([np.empty((0, 3)), *parts])[np.unique_inverse(columns)[1]]
        value, error, freedom = found.T
        table = pd.DataFrame(
            {"estimate": value}
            | t_tests(value, error, 1, freedom, level)
            | ({"df": freedom} if debiaser.ways else {}),
            design.names.insert(0, "(Intercept)")[columns],
        ).rename(columns={"p_value": "p"})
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


def _sparse_fit(estimate: Estimate, options: Options) -> Estimate:
    """The fit itself if it is unshrunk and sparingly selected; else such a fit under its loss.

    Terms that were chosen to predict have soaked up noise, and with it part of every effect.
    """
    penalized = estimate.data.factors.any()
    sparing = options.rule.sparing and not estimate.settings.penalty.dense
    unlimited = estimate.data.limits is None
    if unlimited and not estimate.shrunk and (sparing or not penalized):
        return estimate
    settings, rule = (
        replace(estimate.settings.in_worker(), l1_bound=None, limits=None),
        options.rule,
    )
    if penalized:
        settings, rule = replace(settings, penalty=SCAD(), relax=True), EBIC()
    return pipeline.estimate(replace(estimate.data, limits=None), Options(settings, rule))


@dataclass(frozen=True)
class _Debiaser:
    """Columns are numbered as in a Solution."""

    step: OneStep
    coef: Floats
    fitted: Ints  # with the intercept first
    aliased: Ints
    term_of: Ints
    pulled_in: Any  # sparse, with a row for each column: the cells that no instrument rests on
    outlying: Bools  # the rows that have too many of those
    nodewise: Nodewise
    uncentred: Nodewise | None  # for the intercept
    ways: list[Ints]  # of clustering

    @classmethod
    def of(cls, design: Design, estimate: Estimate, with_intercept: bool) -> Self:
        data, aliased = estimate.data, estimate.aliased
        fitted = np.setdiff1d(estimate.selected, 0)
        step = OneStep.at(data, estimate.datafit, estimate.eta, fitted)
        n, p = data.x.shape
        exact = np.isin(np.arange(1, p + 1), fitted) | (not estimate.settings.loss.robust)
        rows, columns = changed_cells(data.x, x := bounded(data.x, data.intercept, exact))
        pulled_in = csr_array((np.ones(len(rows), dtype=bool), (columns + 1, rows)), (p + 1, n))
        outlying = np.bincount(rows, minlength=n) > 1 + _OUTLYING_ROW * p
        weights = step.weights * ~outlying
        term_of = design.term_of if estimate.settings.group_terms else np.arange(p)
        return cls(
            *(step, estimate.coef.dense(p + 1), np.append(0, fitted), aliased),
            *(np.append(-1, term_of), pulled_in, outlying),
            Nodewise.of(x, weights, data.intercept, aliased),
            Nodewise.of(x, weights, False, aliased) if with_intercept else None,
            ways(data.clusters),
        )

    def tasks(self, columns: Ints) -> list[Ints]:
        """The distinct columns in order, in batches of bounded memory; the intercept by itself."""
        width, n = self.pulled_in.shape
        size = int(np.clip(_TASK_CELLS // (width + _ROW_ARRAYS * n), 1, _MOST_COLUMNS))
        slopes = np.unique(columns[columns > 0])
        batches = [slopes[first : first + size] for first in range(0, len(slopes), size)]
        return [np.zeros(1, dtype=int)] * (0 in columns) + batches

    def debiased(self, numbers: Ints) -> Floats:
        """A row for each column: the estimate, its standard error and its degrees of freedom."""
        step, nodewise = self.step, self.nodewise if numbers[0] else self.uncentred
        assert nodewise is not None
        targets, units = nodewise.targets(numbers), nodewise.columns.spread[numbers]
        rows = ~(self.pulled_in[numbers].toarray() | self.outlying)
        instruments = self._instruments(nodewise, numbers, targets, rows)
        slopes = step.slopes(instruments, targets)
        slopes[(slopes <= 0) | np.isin(numbers, self.aliased)] = np.nan
        changes = instruments @ step.score / slopes
        joining = ~np.isin(numbers, self.fitted)[:, None] & rows
        moved = instruments, step.decorrelated(targets) * joining, changes
        if self.ways:
            spreads, freedoms = step.clustered(*moved, self.ways)
        else:
            spreads, freedoms = step.spreads(*moved), np.full(len(numbers), np.inf)
        estimates = self.coef[numbers] + changes / units
        return np.column_stack([estimates, spreads / slopes / units, freedoms])

    def _instruments(
        self, nodewise: Nodewise, numbers: Ints, targets: Floats, rows: Bools
    ) -> Floats:
        """Nodewise residuals, made orthogonal to the other fitted columns under the curvature."""
        step, own, inside = self.step, np.zeros(targets.shape), np.isin(numbers, self.fitted)
        own[inside] = step.own_instruments(np.searchsorted(self.fitted, numbers[inside]))
        own *= nodewise.columns.spread[numbers, None]
        if len(np.union1d(self.fitted, self.aliased)) == len(self.coef):
            return own
        free = self.term_of == self.term_of[numbers, None]
        free[:, self.fitted] = True
        residuals = nodewise.residuals(numbers, free, rows)
        return (
            step.decorrelated(residuals) + own * ((residuals * targets) @ step.curvature)[:, None]
        )
