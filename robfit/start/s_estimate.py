"""The S-estimate of a linear model that has all its columns."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.refit import Refit, Refitter
from robfit.model.settings import Settings
from robfit.objective.datafits import datafit_for
from robfit.objective.families import rounding_scale
from robfit.objective.sample import Sample
from robfit.objective.scales import BREAKDOWN_LOSS, m_scale
from robfit.solvers.base import EXACT
from robfit.start.cells import CLIP
from robfit.start.concentration import least_squares, soft_rejection
from robfit.start.refinement import MOST_ALTERNATIONS, Start, row_weights
from robfit.start.search import Search
from robfit.start.subsets import first_subsets

_MOST_DRAWS, _DRAW_WORK = 500, 3e8  # the latter in multiplications
_FOLLOWED, _LEAST_SHARE = np.array([20, 5, 3]), 0.2  # fits that each stage keeps, if they are cheap
_FIRST_ROWS = 500  # on which the drawn fits take their first steps


def s_start(data: Data, settings: Settings, search: Search, rng: np.random.Generator) -> Start:
    """The S-estimate and its scale, as in lmrob."""
    sample, family, fixed = data.sample, settings.family, search.fixed
    columns = search.cells.exact(fixed)
    coefs = _candidates(columns, search.sample, _on_subsets(search, columns), rng)
    starts = [data.feasible(search.cells.to_data(fixed, coef)) for coef in coefs]
    eta = starts[0].predict(data.x) + sample.offset
    weights = row_weights(data, settings, eta, len(fixed))
    refitter = Refitter(data, fixed[fixed > 0], weights)

    def scale_at(eta: Floats) -> float:
        residuals = family.pearson_residuals(sample, eta)
        return max(float(m_scale(residuals, refitter.rank)), rounding_scale(sample))

    def descended(coef: Solution) -> tuple[float, Refit]:
        scale = scale_at(coef.predict(data.x) + sample.offset)
        for _ in range(MOST_ALTERNATIONS):
            datafit = datafit_for(replace(family, scale=scale), BREAKDOWN_LOSS, sample)
            fit = refitter.fit(datafit, coef, np.sqrt(EXACT))
            coef, before, scale = fit.coef, scale, scale_at(fit.eta)
            if scale >= before * (1 - 1e-9):
                break
        return scale, fit

    few = starts if len(search.sample) == len(sample) else starts[:1]
    scale, fit = min(map(descended, few), key=lambda result: result[0])
    near = np.ones(len(eta), dtype=bool)
    return Start(fit, replace(family, scale=settings.scale or scale), weights, near)


def _on_subsets(search: Search, columns: Floats) -> Floats:
    """Least squares on each of the search's first subsets, less the rows with an outlying cell."""
    sample, response = search.sample, np.clip(search.null().residuals[0], -CLIP, CLIP)
    kept = first_subsets(search.cells, response, trim_response=True)
    weights = kept * sample.weights * soft_rejection(np.abs(columns).max(axis=0) / CLIP)
    return least_squares(columns[None], weights, sample.y - sample.offset)


def _candidates(columns: Floats, sample: Sample, coef: Floats, rng: np.random.Generator) -> Floats:
    """The best few fits, from the given ones and from random k-row subsets, as in FAST-S."""
    (k, n), root = columns.shape, np.sqrt(sample.weights)
    columns, y = columns * root, (sample.y - sample.offset) * root
    rows = np.sort(rng.permutation(n)[: max(_FIRST_ROWS, 10 * k)])
    few = columns.take(rows, axis=1), y[rows]
    # Many columns make a fit dear, and a random subset is then hardly ever free of outliers.
    draws = np.clip(_DRAW_WORK / (len(rows) * k * k), _LEAST_SHARE * _FOLLOWED[0], _MOST_DRAWS)
    keep = np.ceil(_FOLLOWED * min(draws / _FOLLOWED[0], 1)).astype(int)
    coef = np.vstack([coef, _drawn(*few, int(draws), rng)])
    coef = _improved(*few, coef, steps=2, keep=keep[0])
    coef = _improved(columns, y, coef, steps=10, keep=keep[1])
    return _improved(columns, y, coef, steps=30, keep=keep[2])


def _drawn(columns: Floats, y: Floats, draws: int, rng: np.random.Generator) -> Floats:
    k, n = columns.shape
    keys = rng.random((draws, n))
    drawn = keys <= np.partition(keys, k - 1, axis=1)[:, k - 1, None]
    # The other rows keep a trace of weight, for the columns that the drawn rows do not inform.
    extreme = np.maximum(np.abs(columns).max(axis=0), np.abs(y) / (m_scale(y) + 1e-300))
    return least_squares(columns[None], np.where(drawn, 1, soft_rejection(1 + extreme)), y)


def _improved(columns: Floats, y: Floats, coef: Floats, steps: int, keep: int) -> Floats:
    """The fits with the least M-scales after some steps of reweighting."""
    for _ in range(steps):
        residuals = y - coef @ columns
        u = residuals / m_scale(residuals, len(columns), tolerance=0.05)[:, None]
        coef = least_squares(
            columns[None], BREAKDOWN_LOSS.weight(u) + soft_rejection(1 + np.abs(u)), y
        )
    scales = m_scale(y - coef @ columns, len(columns), tolerance=1e-6)
    return coef[np.argsort(scales)[:keep]]
