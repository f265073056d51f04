"""Ridge with more columns than rows, solved on as many columns as there are rows.

A ridge penalty does not change under a rotation, and the solution lies in the span of the rows.
So the penalized columns are replaced by their principal components, for any loss and solver.
"""

from dataclasses import replace

import numpy as np

from robfit.objective.datafit import DataFit
from robfit.objective.penalties import Ridge
from robfit.solvers.base import ON_PATH, Solver, solver_for
from robfit.solvers.columns import Columns
from robfit.solvers.descent import FACTOR, RIDGE
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.solution import Solution
from robfit.solvers.wide import outer_sum


class RotatedSolver(Solver):
    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        ridge, (p, n) = shrinkage.scales[columns.group_of, RIDGE], columns.z.shape
        self._free = np.flatnonzero(shrinkage.free[columns.group_of])
        self._inverse = np.divide(1, ridge, out=np.zeros(p), where=ridge > 0)
        self._all = np.arange(p)
        sizes, axes = np.linalg.eigh(outer_sum(columns.z, self._all, self._inverse))
        kept = sizes > 1e-13 * sizes[-1]
        self._axes, self._ridges = axes[:, kept].T * np.sqrt(n), n / sizes[kept]
        z = np.vstack([columns.z[self._free], self._axes])
        ones, ridges = np.ones(len(z)), np.append(np.zeros(len(self._free)), self._ridges)
        reduced = Columns(z, np.arange(len(z) + 1), 0 * ones, ones, np.linalg.norm(z, axis=1), {})
        self._inner = solver_for(reduced, datafit, Shrinkage.of(Ridge(), 0 * ones, ones, ridges))

    @staticmethod
    def suits(columns: Columns, shrinkage: Shrinkage) -> bool:
        p, n = columns.z.shape
        pure = np.all((shrinkage.scales[:, FACTOR] == 0) | shrinkage.barred)
        ridged = columns.ranks[shrinkage.scales[:, RIDGE] > 0].sum()
        return bool(p > n and shrinkage.bound is None and pure and ridged > n)

    def restart(self, solution: Solution) -> None:
        coef = solution.dense(len(self._all))
        along = self._axes @ ((coef * (self._inverse > 0)) @ self.columns.z) / self._axes.shape[1]
        values = np.append(coef[self._free], along)
        self._inner.restart(Solution(np.arange(len(values)), values))
        self.eta, self.score = self._inner.eta, self._inner.score

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        solution = self._inner.solve(lam, tolerance)
        self.eta, self.score = self._inner.eta, self._inner.score
        free, along = np.split(solution.dense(len(self._inner.columns.z)), [len(self._free)])
        coef = self.columns.z @ (along * self._ridges @ self._axes / len(self.eta)) * self._inverse
        coef[self._free] = free
        return replace(solution, columns=self._all, values=coef)
