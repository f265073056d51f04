"""The penalized quadratic by accelerated proximal gradient steps, which need no Gram matrix.

A step is two products with the design. That suits many sparse columns, since they are nearly
orthogonal. The momentum is dropped whenever it points uphill (O'Donoghue and Candes).
"""

from collections.abc import Callable

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.products import Matrix
from robfit.solvers.descent import FACTOR, RIDGE, violation
from robfit.solvers.shrinkage import LASSO_PIECES, thresholded

_MOST_STEPS = 300
_GAIN = 30.0  # by which one quadratic lowers the violation, before the loss is asked again


class ProximalModel:
    def __init__(self, z: Matrix) -> None:
        self._z, self._stiffness = z, 1.0  # the largest curvature met, over the diagonal's
        self.stalled = False

    def minimum(
        self,
        columns: Ints,
        starts: Ints,
        scales: Floats,
        coef: Floats,
        neg_gradient: Floats,
        weights: Floats,
        tolerance: float,
        limits: Floats | None,
        bend: Callable[[Floats], Floats],
    ) -> Floats:
        """The minimum under the weighted elastic net whose slopes and ridge terms are `scales`.

        `bend` multiplies a change in eta by the Hessian, whose diagonal is about `weights`.
        """
        z, sizes, zeros = self._z, np.diff(starts), np.zeros(len(weights))
        ridge, tables = np.repeat(scales[:, RIDGE], sizes), (starts, LASSO_PIECES, scales, 1.0)
        diagonal = np.add.reduceat(z.squares(weights, columns), starts[:-1]) / sizes
        diagonal = np.repeat(np.maximum(diagonal, 1e-3 * weights.sum()), sizes)
        tolerance = max(tolerance, violation(neg_gradient, coef, *tables) / _GAIN)
        here, pull, age = coef, neg_gradient, 0
        ahead, pull_ahead, self._stiffness = here, pull, max(self._stiffness / 1.5, 1.0)
        for _ in range(_MOST_STEPS):
            target = pull_ahead + (bound := self._stiffness * diagonal) * ahead
            new = thresholded(target, starts, scales[:, FACTOR]) / (bound + ridge)
            new = new if limits is None else np.clip(new, *limits)
            step = new - ahead
            change = z.combine(columns, step, zeros)
            if (ratio := np.vdot(bent := bend(change), change) / (bound @ step**2 + 1e-300)) > 1.1:
                self._stiffness *= 1.2 * float(ratio)
                continue
            if np.abs(bound * step).max() <= tolerance / np.sqrt(sizes.max()):
                return new
            after = pull_ahead - z.correlate(bent, columns)
            if violation(after, new, *tables) <= tolerance:
                return new
            age = 0 if (bound * step) @ (new - here) < 0 else age + 1
            momentum = max(age - 1, 0) / (age + 2)
            ahead, pull_ahead = new + momentum * (new - here), after + momentum * (after - pull)
            here, pull = new, after
        self.stalled = True
        return here
