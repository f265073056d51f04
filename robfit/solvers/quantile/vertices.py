"""The check loss under a penalty on single columns without a ridge term: linear programs.

SCAD and MCP are replaced by their tangent, a weighted lasso, until that no longer changes. Each
turn lowers the objective and there are only so many vertices, so it ends at a stationary point.

Among many rows the vertices lie so close together that a long way takes very many pivots, but the
loss is all but smooth. So a long way is first gone by Newton steps, with the corner rounded off.
"""

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.quantile import QuantileFit
from robfit.solvers import descent
from robfit.solvers.base import ON_PATH, ROUGH, Solver
from robfit.solvers.descent import FACTOR, RIDGE
from robfit.solvers.quantile.program import Program
from robfit.solvers.quantile.rounded import RoundedFit, RoundedSolver
from robfit.solvers.quantile.tall import TallSimplex
from robfit.solvers.shrinkage import Shrinkage

_MOST_TANGENTS = 200
_ROUNDING = 1e-13
_FAR = 0.3  # a way on which this share of the simplex's rows cross the fit is a long one


class VertexSolver(Solver):
    datafit: QuantileFit

    def __init__(self, columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        sample = datafit.sample
        self._centre = float(np.median(sample.y - sample.offset)) if columns.lengths[0] else 0.0
        self._program = Program.of(columns.matrix.block(), datafit, self._centre)
        self._barred = shrinkage.barred[columns.group_of] | (columns.lengths == 0)
        self._noise = _ROUNDING * datafit.magnitudes.min() * np.sqrt(len(sample))
        self.score = np.zeros(len(sample))

    @staticmethod
    def curved(columns: Columns, shrinkage: Shrinkage) -> Bools:
        """The groups whose penalty is on a norm of several columns."""
        return (columns.ranks > 1) & (shrinkage.scales[:, FACTOR] > 0) & ~shrinkage.barred

    @classmethod
    def suits(cls, columns: Columns, shrinkage: Shrinkage) -> bool:
        return not (cls.curved(columns, shrinkage).any() or shrinkage.scales[:, RIDGE].any())

    def restart(self, solution: Solution) -> None:
        coef = np.where(self._barred, 0, solution.dense(len(self._barred)))
        self._stand(coef, self.score)
        if not self._barred[0]:
            shift = self.datafit.at_quantile(self.eta) - self.eta
            coef[0] += np.median(shift) - self._centre
        self._simplex = TallSimplex(self._program, coef)

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        lam, may_leap = float(lam), self._simplex.share < 1
        slopes = self._slopes(self._simplex.coef, lam)
        way = self._violations(slopes) if may_leap else np.zeros(0)
        for _ in range(_MOST_TANGENTS):
            if may_leap and np.linalg.norm(way) > _FAR * self._simplex.share:
                self._leap(lam)
                slopes, may_leap = self._slopes(self._simplex.coef, lam), False
            converged, coef = self._simplex.solve(slopes), self._simplex.exact()
            coef[(np.abs(coef) * self.columns.lengths < self._noise) & (slopes > 0)] = 0
            used, slopes = slopes, self._slopes(coef, lam)
            way = np.abs(slopes - used)[~self._barred]
            if not np.any(way > 1e-12):
                break
        else:
            converged = False
        coef[0] += self._centre
        return self._stand(coef, self._simplex.score * self.datafit.total, lam, converged)

    def _violations(self, slopes: Floats) -> Floats:
        """Of the first-order conditions. Their norm is about the share of rows that must cross."""
        gradient, coef = self._neg_gradient(), self._simplex.coef
        return gradient - np.where(coef, np.sign(coef) * slopes, np.clip(gradient, -slopes, slopes))

    def _leap(self, lam: float) -> None:
        """Go to the minimum with the corner rounded off over about as many rows as take part.

        Where ties put many rows on the fit, that may be no lower than where it stands.
        """
        datafit, coef = self.datafit, self._simplex.coef.copy()
        width = datafit.typical_scale * self._simplex.share
        rounded = RoundedFit(datafit, (datafit.above - datafit.below) / 2, width)
        solver = RoundedSolver(self.columns, rounded, self.shrinkage)
        coef[0] += self._centre
        solver.restart(here := Solution(np.arange(len(coef)), coef, lam))
        before, there = solver.eta, solver.solve(lam, ROUGH)
        saved = self.shrinkage.value(self.columns, here) - self.shrinkage.value(self.columns, there)
        if datafit.rise(before, solver.eta) < saved:
            coef = there.dense(len(coef))
            coef[0] -= self._centre
            self._simplex = TallSimplex(self._program, coef)

    def _slopes(self, coef: Floats, lam: float) -> Floats:
        columns, shrinkage = self.columns, self.shrinkage
        slopes = descent.slopes(coef, columns.starts, shrinkage.pieces, shrinkage.scales, lam)
        return np.where(self._barred, np.inf, slopes[columns.group_of])

    def _stand(
        self, coef: Floats, multipliers: Floats, lam: float = 0.0, converged: bool = True
    ) -> Solution:
        active = np.flatnonzero(coef)
        solution = Solution(active, coef[active], lam, converged)
        self.eta = self.columns.predict(solution, self.datafit.sample.offset)
        self.score = self.datafit.subgradient(self.eta, multipliers)
        return solution
