"""The smooth solvers under a likelihood whose Hessian in eta is not diagonal."""

from dataclasses import replace
from typing import Any

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.matrix.stacked import Stacked
from robfit.objective.coupled import CoupledFit
from robfit.sizes import MAX_JOINT
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.bounded import BoundedSolver
from robfit.solvers.irls import SmoothSolver
from robfit.solvers.limited import LimitedSolver
from robfit.solvers.shrinkage import Shrinkage

_MANY = 250  # coefficients, beyond which products with the Hessian cost less than forming it
_SHORT = 0.1  # a change in eta over which the Hessian changes too little for a step to rise


class CoupledSolver(SmoothSolver):
    """Newton steps with the exact Hessian. Damping adds a multiple of its diagonal bound."""

    datafit: CoupledFit
    _dares = _is_wide = False

    @property
    def _by_products(self) -> bool:
        k = len(self._set.columns)
        return k > _MANY and (not self._proximal.stalled or k > MAX_JOINT / 5)

    def _advance(self, coef: Floats, eta: Floats, weights: Floats, lam: float) -> float:
        if self.datafit.ran_away(eta) and self.datafit.ran_away(self.eta):
            self._damping = np.inf  # which ends the search for a step
            return 0.0
        return super()._advance(coef, eta, weights, lam)

    def _weights(self) -> Floats:
        return self._curvature * self._per_row

    def _gram(self, weights: Floats) -> tuple[Floats, Floats]:
        z = self.columns.matrix.block(self._set.columns)
        gram = self.datafit.hessian(self.eta, z) * self._per_row
        depth = len(gram) // max(len(z), 1)
        diagonal = np.repeat(np.square(z) @ (weights + self._damping * self._per_row), depth)
        gram[np.diag_indices(len(gram))] += (self._damping + 1e-12) * diagonal
        return gram, weights

    def _bend(self, weights: Floats, change: Floats) -> Floats:
        damping = self._damping * (weights + self._damping * self._per_row)
        return self.datafit.times(self.eta, change) * self._per_row + damping * change

    def _surely_descends(self, score: Floats, moved: Floats, weights: Floats) -> bool:
        """By the trapezoid rule too, since rows that carry no curvature may move a long way."""
        step = moved - self.eta
        foretold = np.vdot(step, self._bend(weights, step))
        found = np.vdot(step, self.score - score) * self._per_row
        return bool(np.abs(step).max() <= _SHORT or abs(found - foretold) <= _SHORT * foretold)


class _Limited(CoupledSolver, LimitedSolver):
    pass


class _Bounded(CoupledSolver, BoundedSolver):
    pass


class StackedSolver(Solver):
    """For several linear predictors: each group has all of its columns' coefficients."""

    def __init__(self, columns: Columns, datafit: CoupledFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        depth = self._depth = datafit.family.dimensions
        lengths, matrix = np.repeat(columns.lengths, depth), Stacked(columns.matrix, depth)
        stacked: Any = (
            columns.starts * depth,
            0 * lengths,
            np.ones(len(lengths)),
            lengths,
            {},
            matrix,
        )
        self._inner = CoupledSolver(Columns(*stacked), datafit, shrinkage)

    def _flat(self, solution: Solution) -> Solution:
        columns = solution.columns[:, None] * self._depth + np.arange(self._depth)
        values = np.broadcast_to(solution.values, columns.shape[::-1])
        return replace(solution, columns=columns.ravel(), values=values.T.ravel())

    def restart(self, solution: Solution) -> None:
        self._inner.restart(self._flat(solution))
        self.eta, self.score = self._inner.eta, self._inner.score

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        flat, depth = self._inner.solve(lam, tolerance), self._depth
        self.eta, self.score = self._inner.eta, self._inner.score
        values = flat.values.reshape(-1, depth).T
        return replace(flat, columns=flat.columns[::depth] // depth, values=values)


def coupled_solver(columns: Columns, datafit: CoupledFit, shrinkage: Shrinkage) -> Solver:
    if datafit.family.dimensions > 1:
        return StackedSolver(columns, datafit, shrinkage)
    kind = CoupledSolver if shrinkage.bound is None else _Bounded
    return (kind if shrinkage.limits is None else _Limited)(columns, datafit, shrinkage)
