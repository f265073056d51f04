"""The solver for every smooth loss and family: damped Newton steps on a working set.

The data fit supplies scores and weights; each step minimizes the penalized quadratic that they
define. The weights are the loss's curvature, raised towards the safe IRLS weights only while
steps overshoot.
"""

import numpy as np

from robfit.arrays import Floats
from robfit.objective.datafit import DataFit
from robfit.solvers import descent, products
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.columns import Columns
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.solution import Solution
from robfit.solvers.working_set import WorkingSet

MAX_STEPS = 500  # at one lambda
_LEAST_DAMPING, _MOST_DAMPING = 1e-3, 1e8
_ROUNDING = 4e-16


class SmoothSolver(Solver, fits=DataFit):
    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        self._set = WorkingSet(columns, shrinkage, datafit.total)
        self._per_row = 1 / datafit.total

    def restart(self, solution: Solution) -> None:
        self._set.reset(solution.dense(len(self.columns.z)))
        self.reweigh(self.datafit)

    def reweigh(self, datafit: DataFit) -> None:
        """Stay where it stands, under another data fit with the same total weight."""
        self.datafit, work = datafit, self._set
        self.eta = products.combine(self.columns.z, work.columns, work.coef, datafit.sample.offset)
        self.score, self._curvature = datafit.derivatives(self.eta)
        self._damping = 0.0
        self._typical = np.abs(self.score).sum() * self._per_row
        self._noise = _ROUNDING * np.abs(self._curvature) @ np.abs(self.eta) * self._per_row

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        lam, work, converged = float(lam), self._set, False
        limit = tolerance * self._typical + 10 * self._noise
        work.admit_likely(0.95 * lam)
        for _ in range(MAX_STEPS):
            pull = products.correlate(self.columns.z, work.columns, self.score, self._per_row)
            breach = descent.violation(
                pull, work.coef, work.starts, self.shrinkage.pieces, work.scales, lam
            )
            if breach <= limit:
                if converged := not work.admit_violators(self.score, lam):
                    break
            elif not self._step(pull, lam, max(limit / 2, breach / 1000)):
                break
        return Solution(work.columns, work.coef, lam, converged)

    def _step(self, pull: Floats, lam: float, tolerance: float) -> bool:
        """One step down; False if none can be found."""
        work = self._set
        while self._damping < _MOST_DAMPING:
            floor = self._damping and self._damping * self.datafit.irls_weights(self.eta)
            gram, weights = work.gram(np.maximum(self._curvature, floor) * self._per_row)
            coef, pieces = work.coef.copy(), self.shrinkage.pieces
            descent.minimize(
                gram, pull.copy(), coef, work.starts, pieces, work.scales, lam, tolerance
            )
            share = self._advance(coef, weights, lam)
            if share == 1:
                self._damping = self._damping / 10 if self._damping > _LEAST_DAMPING else 0.0
            else:
                self._damping = max(self._damping * 4, 0.01 if share else 0.1)
            if share:
                return True
        self._damping = 0.0
        return False

    def _advance(self, coef: Floats, weights: Floats, lam: float) -> float:
        """Move towards `coef` as far as lowers the objective; returns the share of the way."""
        work, datafit, losses = self._set, self.datafit, None
        eta = products.combine(self.columns.z, work.columns, coef - work.coef, self.eta)
        for share in (1.0, 0.4, 0.16):
            score, curvature = datafit.derivatives(eta)
            held = share == 1 and products.model_held(
                self.score, score, self.eta, eta, weights, self._per_row
            )
            if not held:
                losses = datafit.losses(self.eta) if losses is None else losses
                rise = (datafit.losses(eta) - losses).sum() * self._per_row
                held = rise + self._penalty(coef, lam) < self._penalty(work.coef, lam)
            if held:
                work.coef, self.eta, self.score, self._curvature = coef, eta, score, curvature
                return share
            coef, eta = work.coef + 0.4 * (coef - work.coef), self.eta + 0.4 * (eta - self.eta)
        return 0.0

    def _penalty(self, coef: Floats, lam: float) -> float:
        work = self._set
        return descent.penalty(coef, work.starts, self.shrinkage.pieces, work.scales, lam)
