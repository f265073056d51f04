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
from robfit.start.concentration import least_squares, soft_rejection
from robfit.start.refinement import MOST_ALTERNATIONS, Start, row_weights
from robfit.start.search import Search

_MOST_DRAWS, _LEAST_DRAWS, _DRAW_WORK = 500, 20, 3e8
_FIRST_ROWS = 500  # on which the drawn fits take their first steps
_BLOCK_CELLS = 1 << 20


def s_start(data: Data, settings: Settings, search: Search, rng: np.random.Generator) -> Start:
    """The S-estimate and its scale, as in lmrob."""
    sample, family, fixed = data.sample, settings.family, search.fixed
    known = search.first_round(search.null()).coef
    coefs = _candidates(search.cells.exact(fixed), search.sample, known, rng)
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


def _candidates(columns: Floats, sample: Sample, coef: Floats, rng: np.random.Generator) -> Floats:
    """The best few fits, from the given ones and from random k-row subsets, as in FAST-S."""
    (k, n), root = columns.shape, np.sqrt(sample.weights)
    columns, y = columns * root, (sample.y - sample.offset) * root
    rows = np.sort(rng.permutation(n)[: max(_FIRST_ROWS, 10 * k)])
    few = columns.take(rows, axis=1), y[rows]
    coef = _improved(*few, np.vstack([coef, _drawn(*few, rng)]), steps=2, keep=20)
    coef = _improved(columns, y, coef, steps=10, keep=5)
    return _improved(columns, y, coef, steps=30, keep=3)


def _drawn(columns: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    k, n = columns.shape
    keys = rng.random((int(np.clip(_DRAW_WORK / (n * k * k), _LEAST_DRAWS, _MOST_DRAWS)), n))
    drawn = keys <= np.partition(keys, k - 1, axis=1)[:, k - 1, None]
    # The other rows keep a trace of weight, for the columns that the drawn rows do not inform.
    extreme = np.maximum(np.abs(columns).max(axis=0), np.abs(y) / (m_scale(y) + 1e-300))
    return _fits(columns, np.where(drawn, 1, soft_rejection(1 + extreme)), y)


def _improved(columns: Floats, y: Floats, coef: Floats, steps: int, keep: int) -> Floats:
    """The fits with the least M-scales after some steps of reweighting."""
    for _ in range(steps):
        residuals = y - coef @ columns
        u = residuals / m_scale(residuals, len(columns), tolerance=0.05)[:, None]
        coef = _fits(columns, BREAKDOWN_LOSS.weight(u) + soft_rejection(1 + np.abs(u)), y)
    scales = m_scale(y - coef @ columns, len(columns), tolerance=1e-6)
    return coef[np.argsort(scales)[:keep]]


def _fits(columns: Floats, weights: Floats, y: Floats) -> Floats:
    step = max(1, _BLOCK_CELLS // columns.size)
    blocks = (weights[at : at + step] for at in range(0, len(weights), step))
    return np.vstack([least_squares(columns[None], block, y) for block in blocks])
