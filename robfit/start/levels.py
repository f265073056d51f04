"""A level of a factor whose rows are mostly rejected has an effect that the start has missed."""

import numpy as np
from scipy.linalg import lstsq
from scipy.sparse import issparse

from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.sparsity import dense, entry_counts
from robfit.start.refinement import Start, refine

_LEAST_ROWS = 5  # fewer can all be wrong
_GLANCE = 200  # rows that tell a factor from a continuous term


def with_lost_levels(data: Data, settings: Settings, start: Start) -> Start:
    if not (settings.loss.robust and start.family.linear):
        return start
    coef = _centred_levels(data, start)
    return start if coef is start.fit.coef else refine(data, settings, coef, start.family)


def _centred_levels(data: Data, start: Start) -> Solution:
    """A linear start's coefficients, with each such level moved to the median of its rows."""
    coef, rejected = start.fit.coef, start.weights < 0.1 * data.sample.weights
    if not data.intercept or rejected.sum() < _LEAST_ROWS:
        return coef
    (n, p), residuals = data.x.shape, data.sample.y - start.fit.eta
    values, terms = coef.dense(p + 1), np.arange(1, p + 1) if 2 * p < n else coef.support
    if issparse(data.x):  # too many columns to look at each
        mostly = 2 * (1.0 * rejected @ (data.x != 0)) > entry_counts(data.x)
        terms = terms[mostly[terms - 1]]
    for group in np.unique(np.searchsorted(data.starts, terms - 1, side="right")):
        own = slice(data.starts[group - 1], data.starts[group])
        x, mixer = data.x[:, own], np.cos(np.arange(own.stop - own.start))
        if len(np.unique(x[:_GLANCE] @ mixer)) > len(mixer) + 1:
            continue
        _, firsts, level = np.unique(x @ mixer, return_index=True, return_inverse=True)
        counts, shifts = np.bincount(level), np.zeros(len(firsts))
        lost = np.flatnonzero((2 * np.bincount(level, rejected) > counts) & (counts >= _LEAST_ROWS))
        if not len(lost) or len(firsts) > len(mixer) + 1:
            continue
        shifts[lost] = [np.median(residuals[level == each]) for each in lost]
        levels = np.c_[np.ones(len(firsts)), dense(x[firsts])]
        step = lstsq(levels, shifts, lapack_driver="gelsy")[0]
        values[0], values[1:][own] = values[0] + step[0], values[1:][own] + step[1:]
        residuals, rejected = residuals - shifts[level], rejected & (shifts[level] == 0)
        coef = Solution(np.flatnonzero(values), values[values != 0])
    return coef
