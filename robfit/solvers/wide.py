"""The penalized quadratic, for a working set with far more columns than there are rows.

Only a ridge term keeps so many columns active. Their Gram matrix would be p x p, so the problem
is solved in its dual, which has a variable for each row, by semismooth Newton steps.
"""

import numpy as np
from scipy.linalg import lapack

from robfit.arrays import Floats, Ints
from robfit.matrix.products import Matrix
from robfit.solvers.descent import FACTOR, RIDGE
from robfit.solvers.shrinkage import thresholded

_TETHER = 1e-3  # a group with no ridge term is tied to where it stood by this share of the weights
_MOST_STEPS = 30


class WideModel:
    """It keeps the n x n matrix sum(z_j z_j' / ridge_j) over the active columns between calls."""

    def __init__(self, z: Matrix, width: int) -> None:
        self._z, self._factors = z, np.zeros(width)
        self._outer = np.zeros((z.rows, z.rows))

    def minimum(
        self,
        columns: Ints,
        starts: Ints,
        scales: Floats,
        coef: Floats,
        score: Floats,
        weights: Floats,
        lam: float,
        limits: Floats | None = None,
    ) -> Floats:
        """The minimum under the weighted elastic net whose slopes and ridge terms are `scales`."""
        z, sizes, root = self._z, np.diff(starts), np.sqrt(weights)
        ridge = np.repeat(scales[:, RIDGE], sizes)
        tether = np.where(ridge > 0, 0.0, _TETHER * weights.sum())
        fitted = root * z.combine(columns, coef, np.zeros(len(root)))

        def primal(dual: Floats) -> tuple[Floats, float, Floats]:
            """Also each coefficient's state: 0 at zero, 1 if it is free, else at a limit."""
            neg_gradient = z.correlate(score - root * dual, columns) + tether * coef
            new = thresholded(neg_gradient, starts, scales[:, FACTOR])
            new /= ridge + tether
            value = float(dual @ (dual / 2 + fitted) + (ridge + tether) @ new**2 / 2)
            if limits is None:
                return new, value, new != 0
            excess = new - (new := np.clip(new, *limits))
            return (
                new,
                value - float((ridge + tether) @ excess**2) / 2,
                (new != 0) * (1 + 2 * np.sign(excess)),
            )

        dual = np.zeros(len(root))
        new, value, state = primal(dual)
        for _ in range(_MOST_STEPS):
            gradient = dual - root * z.combine(columns, new - coef, np.zeros(len(root)))
            hessian = self._curvature(columns, state == 1, ridge, tether, lam) * np.outer(
                root, root
            )
            step = lapack.dposv(hessian + np.eye(len(root)), gradient)[1]
            earlier, before = state, value
            for share in 0.5 ** np.arange(30):
                new, value, state = primal(dual - share * step)
                if value <= before + 1e-14 * abs(before):
                    break
            dual -= share * step
            if share == 1 and np.array_equal(earlier, state) and len(scales) == len(coef):
                break
            if gradient @ step <= 1e-12 * (dual @ dual):
                break
        return new

    def _curvature(
        self, columns: Ints, active: np.ndarray, ridge: Floats, tether: Floats, lam: float
    ) -> Floats:
        wanted, ridged = np.zeros(len(self._factors)), active & (ridge > 0)
        wanted[columns[ridged]] = lam / ridge[ridged]  # the same at every lambda
        changed = np.flatnonzero(np.abs(wanted - self._factors) > 1e-9 * wanted)
        self._outer += self._z.outer(changed, (wanted - self._factors)[changed])
        self._factors[changed] = wanted[changed]
        tied = tether > 0
        return self._outer / (lam or 1) + self._z.outer(
            columns[tied & active], 1 / tether[tied & active]
        )
