"""Stepwise selection under many weightings of the rows at once."""

from dataclasses import dataclass

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.solvers.stepwise import PADDING, ranked
from robfit.start.cells import Cells
from robfit.start.concentration import least_squares, linear_predictors
from robfit.start.criterion import term_charges

_MOST_TERMS = 400
_POOL = 64  # columns beyond twice those in the model, among which a pass chooses
_CARRIED = 0.4  # the share of a pass's columns from which the next sets out


@dataclass(frozen=True)
class Regressions:
    """Least-squares problems on the clipped cells, a row each."""

    cells: Cells
    weights: Floats
    targets: Floats
    limits: Floats  # cells of this size or more count as 0

    def select(
        self, fixed: Ints, given: Ints, candidates: int, spare: int, passes: int = 2
    ) -> Ints:
        """The fixed columns, the best others and some `spare` ones, setting out from `given`."""
        always = np.tile(fixed, (len(given), 1))
        rows = np.count_nonzero(self.weights, axis=1)[:, None]
        most = min(candidates, (self.weights.shape[1] - len(fixed)) // 3, _MOST_TERMS)
        sizes, noise = np.arange(most + 1), 2 * np.log(max(candidates, 1))
        for carried in [_CARRIED] * (passes - 1) + [0] if most else ():
            first = np.hstack([always, given])
            columns, unexplained = ranked(
                *(self.cells.clipped, self.limits, self.weights, self.targets),
                *(np.hstack([first, self._pools(first)]), first.shape[1], len(fixed), most, noise),
            )
            criterion = rows * np.log(unexplained) + term_charges(rows, candidates, sizes)
            reached = np.isfinite(unexplained).sum(axis=1)
            count = np.maximum(carried * reached, criterion.argmin(axis=1) + spare)
            given = packed(np.where(sizes[1:] <= count[:, None], columns, PADDING))
        return np.hstack([always, given])

    def _pools(self, given: Ints) -> Ints:
        """The columns that correlate most with what the given ones leave of each target."""
        z, size = self.cells.clipped, _POOL + 2 * given.shape[1]
        if len(z) <= 2 * size:
            return np.tile(np.arange(1, len(z) - 1), (len(given), 1))
        values = self.cells.bounded(given, self.limits)
        fitted = linear_predictors(values, least_squares(values, self.weights, self.targets))
        gradients = self.weights * (self.targets - fitted)
        gradients /= np.abs(gradients).max(axis=1, keepdims=True) + 1e-300
        strength = gradients.astype(np.float32) @ z.T
        strength *= self.cells.inverse_sds
        return np.argpartition(np.abs(strength, out=strength), -size, axis=1)[:, -size:]


def packed(columns: Ints) -> Ints:
    """Lists of columns, whose padding is at the end, cut to the longest."""
    return columns[:, : (columns != PADDING).sum(axis=1).max()]
