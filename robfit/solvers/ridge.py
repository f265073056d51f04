"""Ridge with more columns than rows, solved on as many columns as there are rows.

A ridge penalty does not change under a rotation, and the solution lies in the span of the rows.
So the penalized columns are replaced by their principal components, for any loss and solver.
"""

from dataclasses import replace

import numpy as np

from robfit.matrix.columns import Columns
from robfit.matrix.dense import Dense
from robfit.matrix.solution import Solution
from robfit.objective.datafit import DataFit
from robfit.objective.penalties import Ridge
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.descent import FACTOR, RIDGE
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.table import solver_for


class RotatedSolver(Solver):
    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        ridge, p, n = shrinkage.scales[columns.group_of, RIDGE], len(columns), columns.matrix.rows
        self._free = np.flatnonzero(shrinkage.free[columns.group_of])
        self._inverse = np.divide(1, ridge, out=np.zeros(p), where=ridge > 0)
        self._all = np.arange(p)
        sizes, axes = np.linalg.eigh(columns.matrix.outer(self._all, self._inverse))
        kept = sizes > 1e-13 * sizes[-1]
        self._axes, self._ridges = axes[:, kept].T * np.sqrt(n), n / sizes[kept]
        z = np.vstack([columns.matrix.block(self._free), self._axes])
        ones, ridges = np.ones(len(z)), np.append(np.zeros(len(self._free)), self._ridges)
        lengths = np.linalg.norm(z, axis=1)
        reduced = Columns(np.arange(len(z) + 1), 0 * ones, ones, lengths, {}, Dense(z, lengths))
        self._inner = solver_for(reduced, datafit, Shrinkage.of(Ridge(), 0 * ones, ones, ridges))

    @staticmethod
    def suits(columns: Columns, shrinkage: Shrinkage) -> bool:
        p, n = len(columns), columns.matrix.rows
        pure = np.all((shrinkage.scales[:, FACTOR] == 0) | shrinkage.barred)
        ridged = columns.ranks[shrinkage.scales[:, RIDGE] > 0].sum()
        unbounded = shrinkage.bound is None and shrinkage.limits is None
        return bool(p > n and unbounded and pure and ridged > n)

    def restart(self, solution: Solution) -> None:
        coef = solution.dense(len(self._all))
        n, ridged = self._axes.shape[1], coef * (self._inverse > 0)
        along = self._axes @ self.columns.matrix.combine(self._all, ridged, np.zeros(n)) / n
        values = np.append(coef[self._free], along)
        self._inner.restart(Solution(np.arange(len(values)), values))
        self.eta, self.score = self._inner.eta, self._inner.score

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        solution = self._inner.solve(lam, tolerance)
        self.eta, self.score = self._inner.eta, self._inner.score
        free, along = np.split(solution.dense(len(self._inner.columns)), [len(self._free)])
        dual = along * self._ridges @ self._axes / len(self.eta)
        coef = self.columns.matrix.correlate(dual) * self._inverse
        coef[self._free] = free
        return replace(solution, columns=self._all, values=coef)
