"""The weighted lasso of one column on all the others."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.objective.datafit import Sample
from robfit.objective.families import Gaussian
from robfit.objective.losses import Classical
from robfit.objective.penalties import Lasso
from robfit.solvers.base import ON_PATH, solver_for
from robfit.solvers.columns import Columns, standardize
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.solution import Solution

_SPANNED = 1e-5  # a residual SD, as a share of the column's, that counts as none
_SETTLED = 0.01  # relative change in the residual SD
_MOST_RESCALINGS = 100


@dataclass(frozen=True)
class Nodewise:
    """Scaled lassos: lambda is sqrt(2 log(p) / n) times the SD of the lasso's own residuals."""

    columns: Columns
    weights: Floats

    @classmethod
    def of(cls, x: Floats, weights: Floats, intercept: bool, excluded: Ints) -> Self:
        weights = weights / weights.mean()
        return cls(standardize(x, weights, intercept, excluded=excluded), weights)

    def column(self, number: int) -> Floats:
        """A standardized column. The intercept's is 1, also where the others are not centred."""
        return np.asarray(self.columns.z[number]) if number else np.ones(len(self.weights))

    def residual(self, number: int, free: Ints, rows: Floats) -> Floats:
        """What the others leave of a standardized column; 0 if they span it.

        The `free` columns are not penalized, and `rows` multiplies the weights.
        """
        target, weights = self.column(number), self.weights * rows
        ones, factors = np.ones(len(target)), np.ones(len(self.columns.z))
        factors[0] = factors[free] = 0
        factors[number] = np.inf
        sample = replace(Sample.plain(target, ones, 0 * ones), leverage=weights)
        shrinkage = Shrinkage.of(Lasso(), factors, np.ones(len(factors)), np.zeros(len(factors)))
        solver = solver_for(self.columns, Gaussian().datafit(Classical(), sample), shrinkage)
        solver.restart(Solution())
        candidates = int(np.count_nonzero(self.columns.lengths[factors == 1]))
        level, spread = np.sqrt(2 * np.log(max(candidates, 1)) / len(target)), 1.0
        for _ in range(_MOST_RESCALINGS):
            solver.solve(level * spread, ON_PATH)
            residual = target - solver.eta
            spread, before = np.sqrt(np.mean(weights * residual**2)), spread
            if not spread > _SPANNED:
                return 0 * ones
            if spread > (1 - _SETTLED) * before:
                break
        return residual
