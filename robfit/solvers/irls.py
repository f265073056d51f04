"""The solver for every smooth loss and family: damped Newton steps on a working set.

The data fit supplies scores and weights; each step minimizes the penalized quadratic that they
define. The weights are the loss's curvature while steps go well. Otherwise its negative part is
dropped, and then it is raised towards the safe IRLS weights.
"""

from functools import cached_property, partial

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.datafit import DataFit
from robfit.sizes import MAX_JOINT
from robfit.solvers import descent
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.proximal import ProximalModel
from robfit.solvers.shrinkage import Shrinkage, tangent_scales
from robfit.solvers.wide import WideModel
from robfit.solvers.working_set import WorkingSet

MAX_STEPS = 500  # at one lambda
_LEAST_DAMPING, _MOST_DAMPING = 1e-3, 1e8
_ROUNDING = 4e-16
_LONGEST_LEAP = 20.0  # on a link's scale or in residual scales, beyond doubling

Tables = tuple[Ints, Floats, Floats, float]


class SmoothSolver(Solver):
    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        self._set = WorkingSet(columns, shrinkage, datafit.total)
        self._per_row = 1 / datafit.total

    def restart(self, solution: Solution) -> None:
        self._set.reset(solution.dense(len(self.columns)))
        self.reweigh(self.datafit)

    def reweigh(self, datafit: DataFit) -> None:
        """Stay where it stands, under another data fit with the same total weight."""
        self.datafit, work = datafit, self._set
        self.eta = self.columns.matrix.combine(work.columns, work.coef, datafit.sample.offset)
        self.score, self._curvature = datafit.derivatives(self.eta)
        self._counted = datafit.counted
        self._all_count = self._counted.all()
        self._damping = self._daring = 0.0
        self._longest = np.inf  # under a convex loss
        if not datafit.convex or (datafit.loss.robust and not datafit.family.linear):
            self._longest = datafit.family.scale / np.sqrt(np.abs(self._curvature).max() + 1e-300)
        self._typical = np.abs(self.score).sum() * self._per_row
        sizes = np.abs(self.eta)
        if not datafit.family.linear:  # under separation the scores vanish, and would ask too much
            unit = datafit.family.information_unit(datafit.sample)
            self._typical = max(self._typical, 1e-3 * datafit.family.scale * np.sqrt(unit))
            sizes += datafit.family.link_unit(datafit.sample)  # the mean is rounded at eta = 0 too
        self._noise = _ROUNDING * np.sum(sizes @ np.abs(self._curvature)) * self._per_row

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        lam, work, converged = float(lam), self._set, False
        limit = tolerance * self._typical + 10 * self._noise
        work.admit_likely(0.95 * lam)
        for _ in range(MAX_STEPS):
            neg_gradient = self.columns.matrix.correlate(self.score, work.columns, self._per_row)
            violation = self._violation(neg_gradient, self._tables(lam))
            if violation <= limit:
                if converged := not self._admit(lam):
                    break
            elif not self._step(neg_gradient, lam, max(limit / 2, violation / 1000)):
                break
        return Solution(work.columns, work.coef, lam, converged)

    def _tables(self, lam: float) -> Tables:
        """The working set's penalty, as the kernels take it."""
        return self._set.starts, self.shrinkage.pieces, self._set.scales, lam

    def _violation(self, neg_gradient: Floats, tables: Tables) -> float:
        return descent.violation(neg_gradient, self._set.coef, *tables)

    def _admit(self, lam: float) -> bool:
        return self._set.admit_violators(self.score, lam)

    def _step(self, neg_gradient: Floats, lam: float, tolerance: float) -> bool:
        """One step down; False if none can be found."""
        while self._damping < _MOST_DAMPING:
            coef, weights = self._model_minimum(neg_gradient, self._weights(), lam, tolerance)
            eta = self.columns.matrix.combine(self._set.columns, coef - self._set.coef, self.eta)
            share = self._advance(coef, eta, weights, lam)
            if share == 1:
                self._daring = 0.0 if self._damping else min(1.0, self._daring + 0.5)
                self._damping = self._damping / 10 if self._damping > _LEAST_DAMPING else 0.0
            elif self._daring > 0:
                self._daring = -0.5
            else:
                self._damping = max(self._damping * 4, 0.01 if share else 0.1)
            if share:
                return True
        self._damping = 0.0
        return False

    def _weights(self) -> Floats:
        floor: Floats | float = 0.0
        if self._damping:
            floor = self._damping * self.datafit.irls_weights(self.eta)
        elif self._dares and not (self._is_wide or self._by_products):
            floor = self._daring * self._curvature
        return self._curvature.clip(floor, np.inf) * self._per_row

    @property
    def _dares(self) -> bool:
        """Do the weights take in some of the negative curvature?"""
        return self._daring > 0 and self._longest < np.inf and not self._damping

    @property
    def _by_products(self) -> bool:
        """Correlated columns make such steps stall, and then get their Gram matrix after all."""
        k, matrix = len(self._set.columns), self.columns.matrix
        return matrix.favours_products(k) and (
            not self._proximal.stalled or min(k, matrix.rows) > MAX_JOINT / 2
        )

    @property
    def _is_wide(self) -> bool:
        return len(self._set.columns) > 2.5 * len(self.eta) + 100

    def _model_minimum(
        self, neg_gradient: Floats, weights: Floats, lam: float, tolerance: float
    ) -> tuple[Floats, Floats]:
        """The minimum of the penalized quadratic, and the weights that the quadratic had."""
        work, tables = self._set, self._tables(lam)
        if self._by_products or self._is_wide:
            model = work.columns, work.starts, tangent_scales(work.coef, *tables), work.coef
            if self._by_products:
                rest = neg_gradient, weights, tolerance, self._own_limits
                return self._proximal.minimum(*model, *rest, partial(self._bend, weights)), weights
            score = self.score * self._per_row
            return self._wide.minimum(*model, score, weights, lam, self._own_limits), weights
        (gram, weights), coef = self._gram(weights), work.coef.copy()
        if not self._descend(gram, neg_gradient.copy(), coef, tables, tolerance) and self._dares:
            self._daring = self._daring / 2 - 0.5
            return self._model_minimum(neg_gradient, self._weights(), lam, tolerance)
        return coef, weights

    def _gram(self, weights: Floats) -> tuple[Floats, Floats]:
        return self._set.gram(weights)

    def _bend(self, weights: Floats, change: Floats) -> Floats:
        return weights * change

    def _surely_descends(self, score: Floats, moved: Floats, weights: Floats) -> bool:
        return descent.step_descends(
            self.score, score, self.eta, moved, weights, self._per_row, self._longest
        )

    @property
    def _own_limits(self) -> Floats | None:
        """Those of the working set."""
        limits = self.shrinkage.limits
        return None if limits is None else limits.take(self._set.columns, axis=1)

    def _descend(
        self, gram: Floats, neg_gradient: Floats, coef: Floats, tables: Tables, tolerance: float
    ) -> bool:
        return descent.minimize(gram, neg_gradient, coef, *tables, tolerance)

    @cached_property
    def _wide(self) -> WideModel:
        return WideModel(self.columns.matrix, len(self.columns))

    @cached_property
    def _proximal(self) -> ProximalModel:
        return ProximalModel(self.columns.matrix)

    def _safe_part(self, coef: Floats, eta: Floats) -> float:
        """A bounded loss or a GLM's is flat far out, and a step that leaps there never returns."""
        datafit, work = self.datafit, self._set
        if not datafit.family.linear:
            leaps = np.abs(eta - self.eta) / (_LONGEST_LEAP + np.abs(self.eta))
            return float(1 / leaps.max(where=self._counted, initial=1))
        if datafit.convex:
            return 1.0
        slopes = np.abs(work.coef).max(where=work.columns > 0, initial=0)
        limit = _LONGEST_LEAP * datafit.family.scale + slopes
        return float(limit / np.abs(coef - work.coef).max(initial=limit))

    def _advance(self, coef: Floats, eta: Floats, weights: Floats, lam: float) -> float:
        """Move towards `coef` and its `eta` while the objective falls; returns the share."""
        work, tables = self._set, self._tables(lam)
        if (part := self._safe_part(coef, eta)) < 1:
            coef, eta = work.coef + part * (coef - work.coef), self.eta + part * (eta - self.eta)
        moved = eta if self._all_count else np.where(self._counted, eta, self.eta)
        for share in (1.0, 0.4, 0.16):
            score, curvature = self.datafit.derivatives(eta)
            descends = share == 1 and self._surely_descends(score, moved, weights)
            if not descends:
                saved = descent.penalty(work.coef, *tables) - descent.penalty(coef, *tables)
                descends = self._rises_less(eta, score, curvature, saved / self._per_row)
            if descends:
                work.coef, self.eta, self.score, self._curvature = coef, eta, score, curvature
                return share
            coef, eta = work.coef + 0.4 * (coef - work.coef), self.eta + 0.4 * (eta - self.eta)
        return 0.0

    def _rises_less(self, eta: Floats, score: Floats, curvature: Floats, limit: float) -> bool:
        """Do the losses rise by less than the limit on the way to this eta?

        Where they are costly, two quadratures of the score that agree well enough can tell.
        """
        datafit, step = self.datafit, eta - self.eta
        if datafit.costly_losses:
            ends = self.score + score
            simpson = -step * (ends + 4 * datafit.derivatives(self.eta + step / 2)[0]) / 6
            hermite = step * (step * (self._curvature - curvature) / 12 - ends / 2)
            if abs(excess := simpson.sum() - limit) > np.abs(simpson - hermite).sum():
                return bool(excess < 0)
        return bool((datafit.losses(eta) - datafit.losses(self.eta)).sum() < limit)
