"""The side constraint sum |beta_j| <= R, on coefficients in the data's units.

Its multiplier adds to every slope of the penalty, and each step finds the one at which the
model's minimum just fits the bound. For a group it acts on the norm, so the group stays whole.
"""

import numpy as np
from scipy.optimize import brentq

from robfit.arrays import Floats
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.datafit import DataFit
from robfit.solvers.descent import FACTOR
from robfit.solvers.irls import SmoothSolver, Tables
from robfit.solvers.limited import LimitedSolver
from robfit.solvers.shrinkage import LASSO_PIECES, Shrinkage, tangent_scales


class BoundedSolver(SmoothSolver):
    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        assert shrinkage.bound is not None
        self._radius, counted = shrinkage.bound.radius, shrinkage.bound.groups
        self._bounded = counted[columns.group_of]
        self._rates = shrinkage.bound.rates(columns)
        self._multiplier = 0.0

    def _size(self, solution: Solution) -> float:
        coef = self.columns.to_data(solution)
        return float(np.abs(coef.values[self._bounded[coef.columns]]).sum())

    def restart(self, solution: Solution) -> None:
        share = self._radius / max(self._size(solution), self._radius)
        values = np.where(self._bounded[solution.columns], share, 1) * solution.values
        super().restart(Solution(solution.columns, values))
        self._multiplier = 0.0

    def _tables(self, lam: float) -> Tables:
        work = self._set
        scales = tangent_scales(work.coef, *super()._tables(lam))
        scales[:, FACTOR] += self._multiplier * self._rates[work.groups]
        return work.starts, LASSO_PIECES, scales, 1.0

    def _model_minimum(
        self, neg_gradient: Floats, weights: Floats, lam: float, tolerance: float
    ) -> tuple[Floats, Floats]:
        minimum = super()._model_minimum

        def excess(multiplier: float) -> float:
            self._multiplier = multiplier
            coef = minimum(neg_gradient, weights, lam, 0.0)[0]
            return min(self._size(Solution(self._set.columns, coef)) / self._radius, 1e6) - 1

        high = 2 * self._multiplier or self._typical / self._rates.max() + 1e-300
        if excess(0.0) > 0:
            while excess(high) > 0:
                high *= 4
            self._multiplier = brentq(excess, 0, high, xtol=1e-300, rtol=1e-14, disp=False)
        return minimum(neg_gradient, weights, lam, 0.0)

    def _admit(self, lam: float) -> bool:
        levels = lam * self.shrinkage.entry_slopes + self._multiplier * self._rates
        return self._set.admit_above(self.gradient_norms() / levels, 1.0)

    def violation(self, solution: Solution) -> float:
        work, tables = self._set, self._tables(solution.lam)
        return self._violation(self._neg_gradient()[work.columns], tables)


def smooth_solver(columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> SmoothSolver:
    if shrinkage.limits is not None:
        return LimitedSolver(columns, datafit, shrinkage)
    kind = SmoothSolver if shrinkage.bound is None else BoundedSolver
    return kind(columns, datafit, shrinkage)
