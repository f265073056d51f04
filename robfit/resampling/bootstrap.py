"""Bootstrap intervals, with the selection repeated in each resample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from robfit import pipeline
from robfit.arrays import Floats, Ints
from robfit.design import Design
from robfit.errors import InputError, require, require_number, warn
from robfit.estimate.record import Estimate
from robfit.inference.clusters import ways_to_resample
from robfit.inference.one_step import OneStep, bounded
from robfit.inference.significance import critical_value
from robfit.model.data import Data
from robfit.model.frequencies import repeated
from robfit.model.refit import Refitter
from robfit.options import Options
from robfit.parallel import Progress, numerics, run_tasks, task_seeds
from robfit.sparsity import dense
from robfit.tuning.automatic import Automatic
from robfit.tuning.ebic import EBIC

_SPANNED = 1e-10  # share of a column's variance below which nothing of it is left
_MOST_DRAWS = 20  # for one resample that can be fitted


def bootstrap_intervals(
    design: Design,
    estimate: Estimate,
    options: Options,
    columns: Ints,
    *,
    level: float = 0.95,
    resamples: int = 400,
    seed: int = 0,
    n_jobs: int = 1,
    progress: Progress = "auto",
) -> pd.DataFrame:
    """Percentile intervals over resamples of the rows, each with a selection of its own.

    Copies of a row would pass for an exact fit, so the start, scale and selection use each drawn
    row once; the unpenalized refit then counts it as often as it was drawn. Where a resample
    leaves a term out, the lower limit takes the lesser of 0 and the estimate that the term would
    get if it were added, and the upper limit the greater.

    Clusters are drawn whole, and under two ways a row counts by the product of its clusters' draws.
    The limits are then moved out from the median, by the ratio of a t interval to a normal one.

    Parameters
    ----------
    design, estimate, options
        Those of the fit.
    columns : array of int
        0 is the intercept, and j + 1 the design's column j.
    level : float
    resamples : int
        Each costs about one fit. The default of 400 puts ten beyond each limit at 95%.
    seed, n_jobs, progress
        As in `robfit.fit`.

    Returns
    -------
    DataFrame
        lower, upper.
    """
    require_number("level", level, 0, 1)
    require_number("resamples", resamples, whole=True)
    least = int(np.ceil(2 / (1 - level) - 1 - 1e-9))
    require(resamples >= least, "resamples", resamples, f"at least {least} for level={level:g}")
    columns = np.asarray(columns, dtype=int)
    settings = replace(options.settings, loss=estimate.settings.loss)  # trimming by a share of rows
    data = repeated(estimate.data)[0]
    ways = ways_to_resample(data.clusters, "The bootstrap")
    rule = EBIC() if isinstance(options.rule, Automatic) else options.rule  # it must be refitted
    job = _Bootstrap(data, Options(settings, rule), columns, ways)
    with numerics():
        if not isinstance(options.rule, Automatic):
            _check_refit(estimate)
        seeds = task_seeds(seed, resamples)
        draws = np.array(run_tasks(_Bootstrap.draw, job, seeds, n_jobs, progress, "bootstrap"))
        lower = _quantile(draws[:, 0], (1 - level) / 2)
        upper = _quantile(draws[:, 1], (1 + level) / 2)
        if ways:
            centre, factor = _quantile(draws.mean(axis=1), 0.5), _widening(ways, level)
            lower, upper = (centre + factor * (limit - centre) for limit in (lower, upper))
    family = estimate.family
    names = family.named(design.names.insert(0, "(Intercept)")[family.repeated(columns)])
    _warn_if_rare(names, np.isnan(draws[:, 0]).mean(axis=0))
    return pd.DataFrame({"lower": lower, "upper": upper}, names)


def _check_refit(estimate: Estimate) -> None:
    terms, rows = len(estimate.coef.support), len(estimate.sample)
    if terms + estimate.data.intercept >= 0.6 * rows:
        raise InputError(
            f"The bootstrap cannot refit {terms} terms, since a resample holds only about "
            f'{0.63 * rows:.0f} of the {rows} rows. Use method="debiased", or a sparser fit.'
        )


def _widening(ways: list[Ints], level: float) -> float:
    """By the effective number of clusters, which is the smaller the more their sizes differ."""
    count = max(2, min(len(codes) ** 2 / np.square(np.bincount(codes)).sum() for codes in ways))
    return np.sqrt(count / (count - 1)) * critical_value(level, count - 1) / critical_value(level)


def _quantile(draws: Floats, share: float) -> Floats:
    """Of each column, passing over NaN; the k-th of m draws stands at k / (m + 1)."""
    missing, result = np.isnan(draws), np.quantile(draws, share, axis=0, method="weibull")
    if (gaps := missing.any(axis=0) & ~missing.all(axis=0)).any():  # NumPy takes these one by one
        result[gaps] = np.nanquantile(draws[:, gaps], share, axis=0, method="weibull")
    return result


def _warn_if_rare(names: pd.Index, missing: Floats) -> None:
    if len(rare := names[(missing > 0.1) & (missing < 1)]):
        warn(
            f"Over a tenth of the resamples could not estimate {rare[0]!r}"
            + (f" and {len(rare) - 1} more" if len(rare) > 1 else "")
            + ': so few rows inform it that its interval is too short. Use method="debiased".'
        )


@dataclass(frozen=True)
class _Bootstrap:
    data: Data
    options: Options
    columns: Ints
    ways: list[Ints]

    def _rows(self, rng: np.random.Generator) -> Ints:
        n = len(self.data.sample)
        if not self.ways:
            return rng.integers(n, size=n)
        times = np.ones(n, dtype=int)
        for codes in self.ways:
            count = codes.max() + 1
            times *= np.bincount(rng.integers(count, size=count), minlength=count)[codes]
        return np.repeat(np.arange(n), times)

    def draw(self, seed: int) -> Floats:
        """One resample's values for the lower and for the upper limits."""
        rng = np.random.default_rng(seed)
        strata, reason = (
            self.options.settings.family.strata(self.data.sample),
            "A class is too rare.",
        )
        for _ in range(_MOST_DRAWS):
            rows, copies = np.unique(self._rows(rng), return_inverse=True)
            if len(np.unique(strata[rows])) < min(2, len(np.unique(strata))):
                continue
            options = self.options.in_worker(seed)
            try:
                return self._values(pipeline.estimate(self.data.take(rows), options), copies)
            except InputError as error:
                reason = str(error)
        raise InputError(f"The bootstrap's resamples cannot be fitted. {reason}")

    def _values(self, selection: Estimate, copies: Ints) -> Floats:
        fitted, columns = np.setdiff1d(selection.selected, 0), self.columns
        if len(fitted) + selection.data.intercept >= len(selection.sample):
            raise InputError('They select as many terms as they have rows: use method="debiased".')
        data = selection.data.take(copies)
        datafit = selection.datafit.on(selection.datafit.sample.take(copies))
        refitter = Refitter(data, fitted, selection.weights[copies])
        refit = refitter.finite(datafit, refitter.fit(datafit, selection.coef))
        values = np.tile(datafit.family.reported(refit.coef.at(columns)), (2, 1))
        fitted = np.setdiff1d(fitted, refitter.aliased)
        steps = (
            "debiased" not in datafit.family.refusals
        )  # else a term that is left out counts as 0
        if steps and (out := ~np.isin(columns, np.append(0, fitted))).any():
            step = OneStep.at(data, datafit, refit.eta, fitted)
            added = _added(step, data, columns[out])
            values[:, out] = np.minimum(added, 0), np.maximum(added, 0)
        return values


def _added(step: OneStep, data: Data, columns: Ints) -> Floats:
    """Each column's one-step estimate if it alone joined the fit; NaN if the fit spans it."""
    exact = np.full(len(columns), not step.datafit.loss.robust)
    given = dense(data.x[:, columns - 1])
    outlying = given != (x := dense(bounded(given, data.intercept, exact)))
    x = (x - np.median(x, axis=0) * data.intercept).T
    unit = np.abs(x).max(axis=1, keepdims=True)
    x = np.where(outlying.T, 0, x / unit)
    instruments = step.decorrelated(x)
    slopes = step.slopes(instruments, instruments)
    known = slopes > _SPANNED * (x**2 @ step.weights)
    return np.where(known, instruments @ step.score / slopes / unit[:, 0], np.nan)
