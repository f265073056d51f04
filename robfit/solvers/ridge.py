"""Ridge on the principal components of the penalized columns.

A ridge penalty does not change under a rotation, and the solution lies in the span of the rows.
So there are no more components than rows, for any loss and solver. Their Gram matrix is diagonal
under the start's weights, and nearly so under the fit's: one decomposition serves every lambda.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from robfit.arrays import Floats
from robfit.matrix.columns import Columns
from robfit.matrix.dense import Dense
from robfit.matrix.solution import Solution
from robfit.objective.datafit import DataFit
from robfit.objective.penalties import Ridge
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.descent import FACTOR, RIDGE
from robfit.solvers.irls import MAX_STEPS, SmoothSolver
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.table import solver_for

_MANY_COLUMNS = 100  # with fewer, a factorization costs less than the calls of an iteration
_LEAST_CURVATURE = 0.2  # along a step, as a share of what the rows with a positive one give
_LEAST_WEIGHT = 1e-3  # of the mean: the components must span the rejected rows too


class RotatedSolver(Solver):
    """`weights` are the rows' weights in the rotation. They affect the speed alone."""

    def __init__(
        self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage, weights: Floats
    ) -> None:
        super().__init__(columns, datafit, shrinkage)
        ridge = shrinkage.scales[columns.group_of, RIDGE]
        self._free = np.flatnonzero(shrinkage.free[columns.group_of])
        self._all, self._ridged = np.arange(len(columns)), np.flatnonzero(ridge > 0)
        self._inverse = np.divide(1, ridge, out=np.zeros(len(ridge)), where=ridge > 0)
        self._weights = np.maximum(weights / weights.mean(), _LEAST_WEIGHT)
        self._axes, self._ridges = self._components()
        z = np.vstack([columns.matrix.block(self._free), self._axes])
        self._axes = z[len(self._free) :]
        ones, ridges = np.ones(len(z)), np.append(np.zeros(len(self._free)), self._ridges)
        lengths = np.sqrt(np.einsum("ji,ji->j", z, z))
        reduced = Columns(np.arange(len(z) + 1), 0 * ones, ones, lengths, {}, Dense(z, lengths))
        penalty = Shrinkage.of(Ridge(), 0 * ones, ones, ridges)
        self._inner = solver_for(reduced, datafit, penalty)
        if type(self._inner) is SmoothSolver and len(z) > _MANY_COLUMNS:
            squares = np.einsum("ji,ji,i->j", z, z, self._weights) / len(weights)
            self._inner = ConjugateSolver(reduced, datafit, penalty, squares)

    @staticmethod
    def suits(columns: Columns, shrinkage: Shrinkage, path: bool) -> bool:
        """With fewer columns than rows, the rotation pays only over a `path` of lambdas."""
        n = columns.matrix.rows
        pure = np.all((shrinkage.scales[:, FACTOR] == 0) | shrinkage.barred)
        ridged = int(columns.ranks[shrinkage.scales[:, RIDGE] > 0].sum())
        unbounded = shrinkage.bound is None and shrinkage.limits is None
        if columns.matrix.favours_products(min(n, ridged) // 10):
            return False
        return bool(unbounded and pure and ridged > (min(n, _MANY_COLUMNS) if path else n))

    def _components(self) -> tuple[Floats, Floats]:
        """The components as rows, each of weighted mean square 1, and their ridge factors."""
        matrix, ridged, n = self.columns.matrix, self._ridged, len(self._weights)
        if wide := len(ridged) > n:
            root = np.sqrt(self._weights)
            products = matrix.outer(ridged, self._inverse[ridged])
        else:
            root = np.sqrt(self._inverse[ridged])
            products = self.columns.gram(ridged, self._weights)
        sizes, axes = eigh(products * root * root[:, None], driver="evd", check_finite=False)
        kept = sizes > 1e-13 * sizes[-1]
        axes, ridges = axes.T[kept], n / sizes[kept]
        if wide:
            return axes * (np.sqrt(n) / root), ridges
        return axes * root * np.sqrt(ridges)[:, None] @ matrix.block(ridged), ridges

    @cached_property
    def _products(self) -> tuple[Floats, Floats, Floats]:
        """The free columns, their weighted products with the components, and the latter squared."""
        free = self.columns.matrix.block(self._free)
        return free, free * self._weights @ self._axes.T, np.square(self._axes)

    def reach(self, curvature: Floats, lam: float) -> tuple[Floats, Floats]:
        """The rotation's weights at the size of this curvature, and under those z' H^-1 z.

        H is diagonal but for the free columns, whose part comes from its Schur complement.
        """
        (free, cross, squares), size = self._products, curvature.sum() / self._weights.sum()
        inverse = 1 / (size * len(curvature) + lam * self.datafit.total * self._ridges)
        left = free - size * cross * inverse @ self._axes
        own = np.linalg.pinv(left * (weights := size * self._weights) @ free.T) @ left
        return weights, inverse @ squares + np.einsum("ji,ji->i", left, own)

    def restart(self, solution: Solution) -> None:
        coef, n = solution.dense(len(self._all)), len(self._weights)
        fitted = self.columns.matrix.combine(self._ridged, coef[..., self._ridged], np.zeros(n))
        along = self._weights * fitted @ self._axes.T / n
        values = np.concatenate([coef[..., self._free], along], axis=-1)
        self._inner.restart(Solution(np.arange(values.shape[-1]), values))
        self.eta, self.score = self._inner.eta, self._inner.score

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        solution = self._inner.solve(lam, tolerance)
        self.eta, self.score = self._inner.eta, self._inner.score
        free, along = np.split(solution.dense(len(self._inner.columns)), [len(self._free)], axis=-1)
        dual = along * self._ridges @ self._axes * self._weights / len(self._weights)
        coef = self.columns.matrix.correlate(dual) * self._inverse
        coef[..., self._free] = free
        return replace(solution, columns=self._all, values=coef)


class ConjugateSolver(SmoothSolver):
    """Ridge on nearly orthogonal columns, whose weighted mean squares are `squares`.

    A step is one of nonlinear conjugate gradients (Polak and Ribiere), with the diagonal as the
    preconditioner: two products with the design. If those are slow, Newton steps take over.
    """

    def __init__(
        self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage, squares: Floats
    ) -> None:
        super().__init__(columns, datafit, shrinkage)
        self._squares, self._zeros = squares, np.zeros(columns.matrix.rows)

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        work = self._set
        self._ridge = lam * work.scales[:, RIDGE]
        safe = self.datafit.irls_weights(self.eta).sum()
        steepness = max(self._curvature.sum(), _LEAST_CURVATURE * safe) * self._per_row
        self._diagonal = steepness * self._squares[work.columns] + self._ridge
        self._steps_left = min(len(work.coef) // 2, MAX_STEPS // 2)  # a few Newton steps' worth
        self._last: tuple[Floats, Floats, float] | None = None
        return super().solve(lam, tolerance)

    def _step(self, neg_gradient: Floats, lam: float, tolerance: float) -> bool:
        self._steps_left -= 1
        if self._steps_left >= 0 and self._conjugate_step(neg_gradient, lam):
            return True
        self._steps_left = 0
        return super()._step(neg_gradient, lam, tolerance)

    def _conjugate_step(self, neg_gradient: Floats, lam: float) -> bool:
        work, weights = self._set, self._curvature * self._per_row
        pull = neg_gradient - self._ridge * work.coef
        direction = pull / self._diagonal
        size = float(pull @ direction)
        if self._last is not None:
            earlier, last_pull, last_size = self._last
            bent = direction + max(size - float(last_pull @ direction), 0) / last_size * earlier
            direction = bent if pull @ bent > 0 else direction
        change = self.columns.matrix.combine(work.columns, direction, self._zeros)
        bends, ridge = weights * change**2, self._ridge @ direction**2
        convex = np.maximum(bends, 0).sum() + ridge
        length = pull @ direction / max(bends.sum() + ridge, _LEAST_CURVATURE * convex)
        self._last = direction, pull, size
        coef, eta = work.coef + length * direction, self.eta + length * change
        return self._advance(coef, eta, weights, lam) > 0
