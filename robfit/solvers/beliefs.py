"""The normal model of a large sparse design, in a few passes over its entries.

The posterior mean is exact, by conjugate gradients. The variances and the determinant are those of
Gaussian belief propagation between rows and columns. That is exact if no two columns share more
than one row and they form no cycle, and close for sparse columns that are not strongly correlated.
"""

from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from robfit.arrays import Floats, Ints
from robfit.compiled import kernel
from robfit.matrix.columns import Columns
from robfit.matrix.sparse import parts
from robfit.solvers.normal import LEAST_NOISE, NormalModel, Posterior
from robfit.sparsity import with_values

_SHORTFALL = 0.05  # in deviance: about how far the mean may stay from the best
_MOST_STEPS = 100
_FIRST_SWEEPS = 4  # each later posterior sets out from the last, and takes one


class Beliefs:
    """Of a regression on the columns of a sparse z, whose rows have the given precisions."""

    def __init__(self, z: Any) -> None:
        self.squares, self._sweeps = with_values(z, np.square(z.data)), _FIRST_SWEEPS
        # What each entry adds to the variance of its row's z b, had that row been left out.
        self._parts, self._doubts = np.zeros(len(z.data)), np.zeros(z.shape[0])

    def update(self, precisions: Floats, prior: Floats) -> Self:
        """Under these prior variances of the coefficients."""
        for _ in range(self._sweeps):
            seen, volume = _sweep(
                *parts(self.squares), precisions, prior, self._parts, self._doubts
            )
        self.inflation, self._sweeps = 1 + precisions * self._doubts, 1  # of a held-out error
        self.variances = prior / (1 + prior * seen)  # of the coefficients
        self.precision = seen / (1 + prior * seen)  # as in a Posterior
        self.row_variances = self._doubts / self.inflation
        self.volume = volume + float(np.log(self.inflation).sum())  # log det V, less the noise's
        return self


class ByBeliefs(NormalModel):
    def __init__(self, columns: Columns, active: Ints, weights: Floats, target: Floats) -> None:
        super().__init__(columns, active, weights, target)
        self._beliefs = Beliefs(columns.matrix.cells[:, active])
        self._diagonal = weights @ self._beliefs.squares
        self._coef: Floats | None = None

    def posterior(self, mean: Floats, variance: Floats, noise: float) -> Posterior:
        beliefs = self._beliefs.update(self.weights / noise, variance)
        mean = np.broadcast_to(mean, (*self.target.shape[:-1], len(variance)))
        origins = zip(
            *map(np.atleast_2d, (self.target, mean, mean if self._coef is None else self._coef)),
            strict=True,
        )
        solved = [self._mean(t, m, origin, variance, noise) for t, m, origin in origins]
        coef = self._coef = np.reshape(solved, mean.shape)
        residuals, step = self.target - self.fitted(coef), coef - mean
        squares = float(np.sum(residuals**2 @ self.weights))
        deviance = squares / noise + float(np.sum(step**2 / variance)) + self.depth * beliefs.volume
        held_out = np.sum(np.square(residuals * beliefs.inflation) @ self.weights)
        least = (
            LEAST_NOISE
            * held_out
            / np.count_nonzero(self.weights)
            * (len(variance) > len(self.weights))
        )
        return Posterior(coef, step / variance, beliefs.precision, squares, deviance, float(least))

    def _mean(
        self, target: Floats, mean: Floats, origin: Floats, variance: Floats, noise: float
    ) -> Floats:
        """In units in which the equations have a diagonal of 1."""
        matrix, unit = self.columns.matrix, (self._diagonal / noise + 1 / variance) ** -0.5

        def pull(fitted: Floats, coef: Floats) -> Floats:
            return unit * (
                matrix.correlate(self.weights * fitted, self.active, 1 / noise) + coef / variance
            )

        equations = LinearOperator(
            (len(mean),) * 2, lambda v: pull(self.fitted(unit * v), unit * v), dtype=float
        )
        right = pull(target - self.fitted(origin), mean - origin)
        step = cg(equations, right, rtol=1e-9, atol=np.sqrt(_SHORTFALL), maxiter=_MOST_STEPS)[0]
        return origin + unit * step

    def row_variances(self) -> Floats:
        return self._beliefs.row_variances


@kernel
def _sweep(
    ends: Ints,
    rows: Ints,
    squares: Floats,
    precisions: Floats,
    variance: Floats,
    parts: Floats,
    doubts: Floats,
) -> tuple[Floats, float]:
    """Update `parts` and their sums by row, `doubts`, one column after another.

    Returns what the rows tell of each coefficient, as a precision; and the columns' and the
    entries' terms in Bethe's approximation to the log determinant.
    """
    seen, volume, told = np.zeros(len(variance)), 0.0, np.empty(len(doubts))
    for j in range(len(variance)):
        own = slice(ends[j], ends[j + 1])
        places, sizes, shares, total = rows[own], squares[own], parts[own], 0.0
        for at in range(len(places)):
            i = np.uintp(places[at])
            doubts[i] = max(doubts[i] - shares[at], 0.0)
            told[at] = sizes[at] * precisions[i] / (1 + precisions[i] * doubts[i])
            total += told[at]
        seen[j], prior, product = total, 1 / variance[j], 1 + variance[j] * total
        for at in range(len(places)):
            without = 1 / (prior + max(total - told[at], 0.0))
            shares[at] = sizes[at] * without
            doubts[np.uintp(places[at])] += shares[at]
            product /= 1 + told[at] * without
        volume += np.log(product)
    return seen, volume
