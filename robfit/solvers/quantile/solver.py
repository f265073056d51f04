"""The solver of the check loss: the method that suits the penalty."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.quantile import QuantileFit
from robfit.solvers import descent
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.descent import FACTOR, RIDGE
from robfit.solvers.quantile.multipliers import MultiplierSolver
from robfit.solvers.quantile.vertices import VertexSolver
from robfit.solvers.shrinkage import Shrinkage

_MOST_GROUPED = 300  # columns: with more, the simplex's dense pivots cost more than they save


def method_for(columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> Solver:
    if VertexSolver.suits(columns, shrinkage):
        return VertexSolver(columns, datafit, shrinkage)
    large = columns.ranks[VertexSolver.curved(columns, shrinkage)].sum() > _MOST_GROUPED
    method = MultiplierSolver if large or shrinkage.scales[:, RIDGE].any() else GroupSolver
    return method(columns, datafit, shrinkage)


class GroupSolver(Solver):
    """For groups without a ridge term.

    While each group is either at 0 or so large that SCAD or MCP no longer shrinks it, the problem
    is a linear program in which the groups are barred or free. So it is along most of a path.
    Only in between is the method of multipliers needed.
    """

    datafit: QuantileFit

    def __init__(self, columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        self._groups = np.flatnonzero(VertexSolver.curved(columns, shrinkage))
        self._factors: Floats | None = None
        self.score = np.zeros(len(datafit.sample))

    def restart(self, solution: Solution) -> None:
        self._at = solution
        self._method: Solver | None = None
        self.eta = self.columns.predict(solution, self.datafit.sample.offset)
        self.score = self.datafit.subgradient(self.eta, self.score)

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        if (factors := self._linear_factors(lam)) is not None:
            solution = self._solved(factors, lam, tolerance)
            if _same(self._linear_factors(lam), factors) and self._stay_out(factors, lam):
                return solution
        return self._solved(None, lam, tolerance)

    def _linear_factors(self, lam: float) -> Floats | None:
        """For each group, 0 if it is free and inf if it is at 0; None if one is being shrunk."""
        columns, shrinkage, coef = self.columns, self.shrinkage, self._at.dense(len(self.columns))
        tables = (columns.starts, shrinkage.pieces, shrinkage.scales, float(lam))
        free = descent.slopes(coef, *tables)[self._groups] == 0
        out = columns.group_sums(coef**2)[self._groups] == 0
        return np.where(free, 0, np.inf) if np.all(free | out) else None

    def _stay_out(self, factors: Floats, lam: float) -> bool:
        out = self._groups[np.isinf(factors)]
        limits = lam * self.shrinkage.entry_slopes[out]
        return not len(out) or bool(np.all(self.gradient_norms()[out] <= limits))

    def _solved(self, factors: Floats | None, lam: float, tolerance: float) -> Solution:
        """By the simplex under these factors; without any, by the method of multipliers."""
        if self._method is None or not _same(factors, self._factors):
            shrinkage = replace(self.shrinkage, scales=self.shrinkage.scales.copy())
            if factors is not None:
                shrinkage.scales[self._groups, FACTOR] = factors
            kind = MultiplierSolver if factors is None else VertexSolver
            self._method, self._factors = kind(self.columns, self.datafit, shrinkage), factors
            self._method.score = self.score
            self._method.restart(self._at)
        self._at = self._method.solve(lam, tolerance)
        self.eta, self.score = self._method.eta, self._method.score
        return self._at


def _same(one: Floats | None, other: Floats | None) -> bool:
    return one is other if one is None or other is None else np.array_equal(one, other)
