"""The linear program of the check loss, made safe against ties."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.matrix.kernels import combine
from robfit.objective.quantile import QuantileFit

_RESPONSE_JITTER, _COST_JITTER = 1e-10, 1e-8


@dataclass(frozen=True)
class Program:
    """Minimize the rows' costs at the residuals y - coef @ z, plus a weighted lasso.

    Ties in y put more rows on a vertex than it has coefficients, where the simplex method can
    cycle. So the vertex is sought for `jittered`, and then worked out for y itself. The costs are
    jittered too, so that of several optimal vertices the same one is reached from any start.
    """

    z: Floats
    y: Floats
    jittered: Floats
    slopes: Floats  # two rows: the cost of a unit of residual above 0, and below

    @classmethod
    def of(cls, z: Floats, datafit: QuantileFit, centre: float) -> Self:
        y = datafit.sample.y - datafit.sample.offset - centre
        first, second = np.random.default_rng(0).uniform(-1, 1, (2, len(y)))
        first *= np.copysign(1, first @ np.sign(y))  # so that -y gives the mirror image
        sizes = np.maximum(datafit.magnitudes, np.abs(y))
        slopes = np.array([datafit.above, datafit.below]) * (1 + _COST_JITTER * second)
        return cls(z, y, y + _RESPONSE_JITTER * sizes * first, slopes / datafit.total)

    def residuals(self, coef: Floats) -> Floats:
        """Of the jittered response. Only the columns with a coefficient are read."""
        return combine(self.z, np.arange(len(coef)), -coef, self.jittered)

    def score(self, residuals: Floats) -> Floats:
        return (residuals > 0) * self.slopes[0] - (residuals <= 0) * self.slopes[1]

    def merged(self, kept: Bools, positive: Bools) -> Self:
        """The kept rows, then the mean of the other positive ones and that of the rest.

        It costs the same wherever no other row changes sign, and less elsewhere.
        """
        shares = np.array([positive & ~kept, ~positive & ~kept]) * self.slopes[0]
        totals = self.slopes @ (shares > 0).T
        shares /= np.where(totals[0] > 0, totals[0], 1)[:, None]
        rows = np.flatnonzero(kept)
        z, y, jittered = (
            np.concatenate((values.take(rows, axis=-1), values @ shares.T), axis=-1)
            for values in (self.z, self.y, self.jittered)
        )
        return type(self)(z, y, jittered, np.hstack((self.slopes.take(rows, axis=1), totals)))
