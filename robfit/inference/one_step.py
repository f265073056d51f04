"""One Newton step for a single coefficient, from an unpenalized fit that need not include it.

With scores u and curvatures h at the fit, and an instrument v that is h-orthogonal to the fit's
other columns, the step for column x is sum(v u) / sum(h v x).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.inference.basis import gram, quadratic, root_of_inverse
from robfit.inference.clusters import crossed
from robfit.inference.units import Clusters, orthonormal
from robfit.matrix.standardizing import standardize
from robfit.model.clustering import cluster_sums
from robfit.model.data import Data
from robfit.objective.datafit import DataFit
from robfit.objective.losses import Tukey
from robfit.sparsity import (
    Stored,
    by_entry,
    dense,
    entry_counts,
    entry_sizes,
    selected,
    with_columns,
    with_values,
)
from robfit.start.cells import CLIP, Cells

_LEAST_CURVATURE = 0.4  # as a share of the expected one: a redescending psi can cancel it out
_PRIOR_ROWS = 4.0  # the model's variance counts as this many rows beside the sandwich's
_MOST_LEVERAGE = 0.8
_MOST_OUTLYING = 0.25  # a column with a larger share of far cells has two modes, not errors


def bounded(x: Any, intercept: bool, exact: Bools) -> Stored:
    """x with its outlying cells pulled in; the `exact` columns have none.

    A wrong cell in a fitted column shows in its row's residual. In any other it goes unseen.
    """
    if not isinstance(x, np.ndarray):  # a column that is mostly 0 has its median entry as its unit
        full = 2 * entry_counts(x) >= x.shape[0]
        reach = by_entry(x, np.where(exact, np.inf, CLIP * entry_sizes(x)))
        rare = with_values(x, np.clip(x.data, -reach, reach))
        others = bounded(dense(x[:, full]), intercept, exact[full])
        return with_columns(rare, np.flatnonzero(full), others)
    cells = Cells.of(x, intercept, clip=True)
    centre, reach = cells.centre[1:-1], CLIP * cells.spread[1:-1]
    outlying = np.abs(x - centre) > reach
    outlying[:, exact | (outlying.mean(axis=0) > _MOST_OUTLYING)] = False
    return np.where(outlying, np.clip(x, centre - reach, centre + reach), x)


@dataclass(frozen=True)
class OneStep:
    """The fit's columns, scores and curvatures. Vectors have a value a row, on their last axis."""

    datafit: DataFit
    eta: Floats
    score: Floats
    curvature: Floats
    weights: Floats  # the expected curvature; 0 in outlying rows
    z: Any  # the intercept and the fitted columns, dense or sparse
    mixing: Floats  # z times this is orthonormal under the weights
    inverse: Floats  # of the curvature in those orthonormal columns
    to_data: Floats  # turns their coefficients into the data's units
    leverage: Floats
    score_variance: Floats  # if the model holds

    @classmethod
    def at(cls, data: Data, datafit: DataFit, eta: Floats, fitted: Ints) -> Self:
        """`eta` is the fit on the `fitted` columns, among which the intercept is not listed."""
        score, curvature = datafit.derivatives(eta)
        expected, variance = datafit.expected(eta)
        far = np.abs(datafit.family.normal_scores(datafit.sample, eta)) > Tukey().c
        kept = ~(far & datafit.loss.robust)
        weights = expected * kept
        starts = np.unique([0, len(fitted)])
        columns = standardize(selected(data.x, fitted - 1), weights, data.intercept, starts)
        to_data = np.diag(1 / columns.spread)
        for _, back in columns.rotations.values():
            to_data[1:, 1:] = back / columns.spread[1:, None]
        to_data[0] -= columns.centre @ to_data
        z, mixing = columns.matrix.factors()
        inverse = np.linalg.pinv(columns.gram(np.arange(len(columns)), curvature), hermitian=True)
        leverage = weights / weights.sum() * quadratic(z, mixing @ mixing.T)
        parts = (score, curvature, weights, z, mixing, inverse, to_data, leverage, variance * kept)
        return cls(datafit, eta, *parts)

    def decorrelated(self, values: Floats) -> Floats:
        """What is left of the values after a curvature-weighted regression on the fit's columns."""
        return values - self._dual((values * self.curvature) @ self.z @ self.mixing)

    def own_instruments(self, positions: Ints) -> Floats:
        """For the intercept (0) or fitted columns: each is orthogonal to all the others."""
        return self._dual(self.to_data[positions])

    def _dual(self, products: Floats) -> Floats:
        """Vectors in the fit's span that have these curvature-weighted products with its basis."""
        return products @ self.inverse @ self.mixing.T @ self.z.T

    @cached_property
    def _orthonormal(self) -> tuple[Any, Floats]:
        products = self.mixing.T @ gram(self.z, self.weights) @ self.mixing
        return orthonormal(self.z, self.mixing @ root_of_inverse(products), self.weights)

    def slopes(self, instruments: Floats, columns: Floats) -> Floats:
        """How fast each instrument's score falls as its column's coefficient rises."""
        products = instruments * columns
        return np.maximum(products @ self.curvature, _LEAST_CURVATURE * products @ self.weights)

    def spreads(self, instruments: Floats, moves: Floats, steps: Floats) -> Floats:
        """The standard deviation of each score, once eta has gone its step along its move.

        This is the HC3 sandwich. Where few rows carry the instrument, as for a rare level, it is
        drawn towards the model's variance.
        """
        scores = self._scores(moves, steps)
        leverage = np.minimum(self.leverage + _shares(self.weights * moves**2), _MOST_LEVERAGE)
        copies = self.datafit.sample.copies
        squares = np.square(instruments * scores / (1 - leverage / np.maximum(copies, 1)))
        sandwich = np.sum(squares / copies, axis=1)
        model = instruments**2 * self.score_variance
        prior = _PRIOR_ROWS * np.square(_shares(model)).sum(axis=1)
        return np.sqrt((sandwich + prior * model.sum(axis=1)) / (1 + prior))

    def clustered(
        self, instruments: Floats, moves: Floats, steps: Floats, ways: list[Ints]
    ) -> tuple[Floats, Floats]:
        """`spreads` for clustered rows, corrected for their bias, with their degrees of freedom."""
        parts, root = (instruments * self._scores(moves, steps)).T, np.sqrt(self.weights)
        variances, freedoms = list[Floats](), list[Floats]()
        for codes in [*ways, *([crossed(*ways)] if len(ways) > 1 else [])]:
            units = Clusters.of(*self._orthonormal, codes, 1.0, self.score, self.weights)
            bias, freedom = np.transpose([units.along(each * root) for each in instruments])
            variances.append(np.square(cluster_sums(codes, parts)).sum(axis=0) / bias)
            freedoms.append(freedom)
        if len(ways) > 1:  # the sum less that of the cells, but no less than either way alone
            variances[2] = variances[0] + variances[1] - variances[2]
        return np.sqrt(np.max(variances, axis=0)), np.min(freedoms[: len(ways)], axis=0)

    def _scores(self, moves: Floats, steps: Floats) -> Floats:
        etas = self.eta + np.nan_to_num(steps)[:, None] * moves
        return np.array([self.datafit.derivatives(eta)[0] for eta in etas])


def _shares(values: Floats) -> Floats:
    return np.nan_to_num(values / values.sum(axis=1, keepdims=True))
