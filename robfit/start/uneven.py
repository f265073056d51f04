"""Under loss="auto", the start of a linear model whose noise is larger in some places."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.model.spread import Spread
from robfit.objective.families import fits_exactly
from robfit.start.refinement import Start, refine, with_spread

_SPREAD_ROUNDS = 2
_LEAST_LEVEL = 5  # rejected rows


def uneven(data: Data, settings: Settings, start: Start) -> Start:
    """The start with a spread for each row, if the data show that it varies."""
    if not _adapts(data, settings, start):
        return start
    for _ in range(_SPREAD_ROUNDS):
        coef = _centred_levels(data, start)
        eta = coef.predict(data.x) + data.sample.offset
        if (spread := spread_of(data, settings, start, coef, eta)) is None:
            break
        spreading = with_spread(data, replace(start, spread=spread))
        start = replace(refine(spreading, settings, coef, start.family), spread=spread)
    return start


def spread_of(
    data: Data, settings: Settings, start: Start, coef: Solution, eta: Floats
) -> Spread | None:
    """Under loss="auto", how the errors of `eta` vary along the fit `coef` and the terms."""
    family, (n, p) = start.family, data.x.shape
    if not _adapts(data, settings, start):
        return None
    terms = np.arange(1, p + 1) if 5 * p < n else data.whole_groups(start.fit.coef.support)
    return Spread.of(data, coef, family.pearson_residuals(data.sample, eta), start.weights, terms)


def _adapts(data: Data, settings: Settings, start: Start) -> bool:
    free = settings.adaptive_loss and start.family.linear and settings.scale is None
    return free and not fits_exactly(start.family, data.sample)


def _centred_levels(data: Data, start: Start) -> Solution:
    """The start's coefficients, with each level whose rows it mostly rejects moved to their median.

    In a noisy group the start follows whichever few rows happen to agree.
    """
    coef, rejected = start.fit.coef, start.weights < 0.1 * data.sample.weights
    values, residuals = coef.dense(data.x.shape[1] + 1), data.sample.y - start.fit.eta
    groups = np.unique(np.searchsorted(data.starts, coef.support - 1, side="right"))
    for group in groups if data.intercept and rejected.sum() >= _LEAST_LEVEL else ():
        own = slice(data.starts[group - 1], data.starts[group])
        keys = data.x[:, own] @ np.cos(np.arange(own.stop - own.start))
        if len(np.unique(keys[:1000])) > own.stop - own.start + 1:  # it is no factor
            continue
        _, firsts, level = np.unique(keys, return_index=True, return_inverse=True)
        shifts = np.zeros(len(firsts))
        for lost in np.flatnonzero(2 * np.bincount(level, rejected) > np.bincount(level)):
            shifts[lost] = np.median(residuals[level == lost])
        step = np.linalg.lstsq(np.c_[np.ones(len(firsts)), data.x[firsts, own]], shifts)[0]
        values[0], values[1:][own] = values[0] + step[0], values[1:][own] + step[1:]
        residuals = residuals - shifts[level]
    return Solution(np.flatnonzero(values), values[values != 0])
