"""The S-estimate of a linear model that has all its columns."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.objective.datafit import Sample
from robfit.objective.families import rounding_scale
from robfit.objective.scales import BREAKDOWN_LOSS, m_scale
from robfit.selection.data import Data
from robfit.selection.options import Options
from robfit.selection.refit import Refit, Refitter
from robfit.selection.start.concentration import least_squares, soft_rejection
from robfit.selection.start.search import Search
from robfit.selection.start.settling import MOST_ALTERNATIONS, Start, row_weights
from robfit.solvers.base import EXACT
from robfit.solvers.solution import Solution

_MOST_DRAWS, _LEAST_DRAWS, _DRAW_WORK = 500, 20, 1e9
_STAGES = ((2, 20), (10, 5), (30, 3))  # steps to take, candidates to keep
_BLOCK_CELLS = 1 << 20


def s_start(data: Data, options: Options, search: Search, rng: np.random.Generator) -> Start:
    """The S-estimate and its scale, as in lmrob."""
    sample, family, fixed = data.sample, options.family, search.fixed
    known = search.first_round(search.null()).coef
    coefs, _ = _candidates(search.cells.exact(fixed), search.sample, known, rng)
    starts = [search.cells.to_data(fixed, coef) for coef in coefs]
    eta = starts[0].predict(data.x) + sample.offset
    weights = row_weights(data, options, eta, len(fixed))
    refitter = Refitter(data, fixed[fixed > 0], weights)

    def scale_at(eta: Floats) -> float:
        residuals = family.pearson_residuals(sample, eta)
        return max(float(m_scale(residuals, refitter.rank)), rounding_scale(sample))

    def descended(coef: Solution) -> tuple[float, Refit]:
        scale = scale_at(coef.predict(data.x) + sample.offset)
        for _ in range(MOST_ALTERNATIONS):
            datafit = replace(family, scale=scale).datafit(BREAKDOWN_LOSS, sample)
            fit = refitter.fit(datafit, coef, np.sqrt(EXACT))
            coef, before, scale = fit.coef, scale, scale_at(fit.eta)
            if scale >= before * (1 - 1e-9):
                break
        return scale, fit

    few = starts if len(search.sample) == len(sample) else starts[:1]
    scale, fit = min(map(descended, few), key=lambda result: result[0])
    near = np.ones(len(eta), dtype=bool)
    return Start(fit, replace(family, scale=options.scale or scale), weights, near)


def _candidates(
    columns: Floats, sample: Sample, coef: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The best few fits, and their M-scales, from the given ones and from random k-row subsets."""
    k, n = columns.shape
    root = np.sqrt(sample.weights)
    columns, y = columns * root, (sample.y - sample.offset) * root
    draws = int(np.clip(_DRAW_WORK / (n * k * k), _LEAST_DRAWS, _MOST_DRAWS))
    keys = rng.random((draws, n))
    drawn = keys <= np.partition(keys, k - 1, axis=1)[:, k - 1, None]
    # The other rows keep a trace of weight, for the columns that the drawn rows do not inform.
    extreme = np.maximum(np.abs(columns).max(axis=0), np.abs(y) / (m_scale(y) + 1e-300))
    coef = np.vstack([coef, _fits(columns, np.where(drawn, 1, soft_rejection(1 + extreme)), y)])
    for steps, keep in _STAGES:
        for _ in range(steps):
            residuals = y - coef @ columns
            u = residuals / m_scale(residuals, k, tolerance=0.05)[:, None]
            weights = BREAKDOWN_LOSS.weight(u) + soft_rejection(1 + np.abs(u))
            coef = _fits(columns, weights, y)
        scales = np.nan_to_num(m_scale(y - coef @ columns, k, tolerance=1e-6), nan=np.inf)
        best = np.argsort(scales)[:keep]
        coef, scales = coef[best], scales[best]
    return coef, scales


def _fits(columns: Floats, weights: Floats, y: Floats) -> Floats:
    step = max(1, _BLOCK_CELLS // columns.size)
    blocks = (weights[at : at + step] for at in range(0, len(weights), step))
    return np.vstack([least_squares(columns[None], block, y) for block in blocks])
