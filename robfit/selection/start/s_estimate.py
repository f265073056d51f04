"""Candidates for the S-estimate of a model that has all its columns."""

import numpy as np

from robfit.arrays import Floats
from robfit.objective.datafit import Sample
from robfit.objective.scales import BREAKDOWN_LOSS, m_scale
from robfit.selection.start.concentration import least_squares, soft_rejection

_MOST_DRAWS, _LEAST_DRAWS, _DRAW_WORK = 500, 20, 1e9
_STAGES = ((2, 20), (10, 5), (30, 3))  # steps to take, candidates to keep
_BLOCK_CELLS = 1 << 20


def s_candidates(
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
