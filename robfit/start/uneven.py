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


def uneven(data: Data, settings: Settings, start: Start) -> Start:
    """The start with a spread for each row, if the data show that it varies."""
    if not _adapts(data, settings, start):
        return start
    for _ in range(_SPREAD_ROUNDS):
        coef, eta = start.fit.coef, start.fit.eta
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
