"""The check loss under the side constraint sum |beta_j| <= R.

The constraint's multiplier adds to every slope of the penalty. The size of the solution falls in
jumps as the multiplier rises, so the answer lies between the two solutions on either side of a
jump. They are found by cutting planes: the next multiplier is that at which the two cost the same.
"""

from dataclasses import dataclass, replace

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.quantile import QuantileFit
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.descent import FACTOR
from robfit.solvers.quantile.solver import method_for
from robfit.solvers.quantile.vertices import VertexSolver
from robfit.solvers.shrinkage import LASSO_PIECES, Shrinkage, tangent_scales

_MOST_TURNS = 100
_FINEST = 1e-9  # near a jump the objective is all but flat


@dataclass(frozen=True)
class _Point:
    """The solution at one multiplier."""

    multiplier: float
    coef: Floats
    eta: Floats
    score: Floats
    converged: bool


class BoundedQuantileSolver(Solver):
    datafit: QuantileFit

    def __init__(self, columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        assert shrinkage.bound is not None
        self._bound = shrinkage.bound
        self._rates = self._bound.rates(columns)
        self._multiplier, self.score = 0.0, np.zeros(len(datafit.sample))
        self._last: Solver | None = None

    def restart(self, solution: Solution) -> None:
        self._coef = solution.dense(len(self.columns))
        self.eta = self.columns.predict(solution, self.datafit.sample.offset)
        self.score = self.datafit.subgradient(self.eta, self.score)

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        """SCAD and MCP are replaced by their tangent until that no longer changes."""
        tangent, self._tolerance = self._tangent(lam), max(tolerance, _FINEST)
        for _ in range(_MOST_TURNS):
            point = self._minimum(tangent)
            self._multiplier, self.score = point.multiplier, point.score
            self.restart(_sparse(point.coef))
            used, tangent = tangent, self._tangent(lam)
            if settled := np.allclose(used.scales, tangent.scales, 0, self._tolerance):
                break
        return replace(_sparse(self._coef), lam=float(lam), converged=settled and point.converged)

    def violation(self, solution: Solution) -> float:
        shrinkage = self._raised(self._tangent(solution.lam), self._multiplier)
        method = method_for(self.columns, self.datafit, shrinkage)
        method.score = self.score
        return method.violation(replace(solution, lam=1.0))

    def _tangent(self, lam: float) -> Shrinkage:
        """The elastic net, at lambda 1, that touches the penalty where the solver stands."""
        shrinkage, starts = self.shrinkage, self.columns.starts
        scales = tangent_scales(self._coef, starts, shrinkage.pieces, shrinkage.scales, float(lam))
        scales[shrinkage.barred, FACTOR] = np.inf
        return Shrinkage(LASSO_PIECES, scales)

    def _raised(self, tangent: Shrinkage, multiplier: float) -> Shrinkage:
        scales = tangent.scales.copy()
        scales[:, FACTOR] += multiplier * self._rates
        return replace(tangent, scales=scales)

    def _at(self, tangent: Shrinkage, multiplier: float, start: Floats) -> _Point:
        """A simplex goes on from its last vertex; the other method sets out from `start`."""
        shrinkage, method = self._raised(tangent, multiplier), self._last
        if isinstance(method, VertexSolver) and method.suits(self.columns, shrinkage):
            method.shrinkage = shrinkage
        else:
            method = self._last = method_for(self.columns, self.datafit, shrinkage)
            method.score = self.score
            method.restart(_sparse(start))
        solution = method.solve(1.0, self._tolerance)
        coef = solution.dense(len(start))
        return _Point(multiplier, coef, method.eta, method.score, solution.converged)

    def _excess(self, coef: Floats) -> float:
        solution = self.columns.to_data(_sparse(coef))
        counted = self._bound.groups[self.columns.group_of[solution.columns]]
        return float(np.abs(solution.values[counted]).sum() / self._bound.radius - 1)

    def _bracket(self, tangent: Shrinkage) -> tuple[_Point | None, _Point]:
        """A solution beyond the bound, if there is one, and a solution within it."""
        outer, inner = None, None
        multiplier, start = self._multiplier, self._coef
        for turn in range(_MOST_TURNS):
            point = self._at(tangent, multiplier, start)
            if self._excess(start := point.coef) > 0:
                outer, multiplier = point, multiplier * 2 ** (turn + 1) or 0.1 / self._rates.max()
            else:
                inner, multiplier = point, multiplier / 2 * (turn < 3)
            if inner and (outer or not inner.multiplier):
                break
        return outer, inner or point

    def _minimum(self, tangent: Shrinkage) -> _Point:
        outer, inner = self._bracket(tangent)
        if outer is None:
            return inner
        for _ in range(_MOST_TURNS):
            low, high = outer.multiplier, inner.multiplier
            multiplier = float(np.clip(self._break_even(tangent, outer, inner), low, high))
            point = self._at(tangent, multiplier, inner.coef)
            if min(multiplier - low, high - multiplier) <= 100 * self._tolerance * high:
                break
            outer, inner = (point, inner) if self._excess(point.coef) > 0 else (outer, point)
        beyond, within = self._excess(outer.coef), self._excess(inner.coef)
        share = within / (within - beyond)
        return replace(point, coef=inner.coef + share * (outer.coef - inner.coef))

    def _break_even(self, tangent: Shrinkage, outer: _Point, inner: _Point) -> float:
        """The multiplier at which the two solutions cost the same."""
        columns, costs, sizes = self.columns, [], []
        for point in (outer, inner):
            costs.append(tangent.value(columns, replace(_sparse(point.coef), lam=1.0)))
            sizes.append(self._rates @ np.sqrt(columns.group_sums(point.coef**2)))
        rise = self.datafit.rise(outer.eta, inner.eta) + costs[1] - costs[0]
        return float(np.nan_to_num(rise / (sizes[0] - sizes[1])))


def _sparse(coef: Floats) -> Solution:
    return Solution(np.flatnonzero(coef), coef[coef != 0])


def quantile_solver(columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> Solver:
    make = method_for if shrinkage.bound is None else BoundedQuantileSolver
    return make(columns, datafit, shrinkage)
