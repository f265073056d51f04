"""The check loss under groups or a ridge term: the method of multipliers.

Each turn minimizes the augmented Lagrangian, in which the loss's corner is rounded off and moved
by the row's multiplier. The score there is the next multiplier. At the fixed point the rounding
has no effect, so the solution is that of the check loss itself.
"""

import numpy as np

from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.quantile import QuantileFit
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.quantile.rounded import RoundedFit, RoundedSolver
from robfit.solvers.shrinkage import Shrinkage

_MOST_TURNS, _MOST_FAILURES = 200, 3
_FIRST_WIDTH, _LEAST_WIDTH = 0.03, 1e-6  # of the rounded corner, in residual scales
_NARROWING = 0.25
_FINEST = 1e-10


class MultiplierSolver(Solver):
    datafit: QuantileFit

    def __init__(self, columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        self.score = np.zeros(len(datafit.sample))
        self._unit = datafit.typical_scale

    def restart(self, solution: Solution) -> None:
        datafit = self.datafit
        self.eta = self.columns.predict(solution, datafit.sample.offset)
        self.score = datafit.subgradient(self.eta, self.score)
        rounded = RoundedFit(datafit, self.score, self._unit)
        self._smooth = RoundedSolver(self.columns, rounded, self.shrinkage)
        self._smooth.restart(solution)

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        smooth, datafit, unit = self._smooth, self.datafit, self._unit
        rounding = np.spacing(np.median(np.abs(self.eta)))
        limit = max(tolerance, _FINEST) * unit + 8 * rounding
        narrowest = max(_LEAST_WIDTH * unit, 1e6 * rounding)  # or the multipliers would be noise
        width, gap, failures = max(_FIRST_WIDTH * unit, narrowest), np.inf, 0
        for _ in range(_MOST_TURNS):
            smooth.reweigh(RoundedFit(datafit, self.score, width))
            solution = smooth.solve(lam, tolerance)
            # How far from the fit those rows still are that belong on it.
            before, gap = gap, width * np.nanmax(np.abs(smooth.score - self.score) / datafit.costs)
            self.eta, self.score = smooth.eta, smooth.score
            failures += not solution.converged
            if gap <= limit or failures > _MOST_FAILURES:
                break
            if gap > 0.1 * before:
                width = max(width * _NARROWING, narrowest)
        return self._cleaned(solution, 10 * limit, bool(gap <= limit))

    def _cleaned(self, solution: Solution, noise: float, settled: bool) -> Solution:
        """Without the penalized groups that ties have left on their way to 0."""
        columns = self.columns
        sizes = np.sqrt(columns.group_sums(solution.dense(len(columns)) ** 2))
        sizes *= np.sqrt(columns.group_sums(columns.lengths**2) / len(self.eta))
        vanishing = (sizes < noise) & (self.shrinkage.entry_slopes > 0)
        values = np.where(vanishing[columns.group_of[solution.columns]], 0, solution.values)
        return Solution(solution.columns, values, solution.lam, solution.converged and settled)
