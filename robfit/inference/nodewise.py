"""The weighted lasso of a column on all the others.

Many columns are fitted side by side. One matrix product checks all their first-order conditions,
and the solver's descent works on each one's few predictors. Next to no time is spent in Python,
so threads share the work well.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.standardizing import standardize
from robfit.solvers import descent
from robfit.solvers.shrinkage import LASSO_PIECES

NEWCOMERS = 16  # predictors that may join a lasso in one round
_SPANNED = 1e-5  # a residual SD, as a share of the column's, that counts as none
_SETTLED = 0.01  # relative change in the residual SD
_TOLERANCE = 1e-7  # on the first-order conditions, relative to the residual SD
_MOST_ROUNDS = 100


@dataclass(frozen=True)
class Nodewise:
    """Scaled lassos: lambda is sqrt(2 log(p) / n) times the SD of the lasso's own residuals.

    Columns are numbered as in a Solution. Arrays have a row for each lasso.
    """

    columns: Columns
    weights: Floats  # they sum to 1

    @classmethod
    def of(cls, x: Floats, weights: Floats, intercept: bool, excluded: Ints) -> Self:
        return cls(standardize(x, weights, intercept, excluded=excluded), weights / weights.sum())

    def targets(self, numbers: Ints) -> Floats:
        """Standardized columns. The intercept's is 1, also where the others are not centred."""
        return np.where(numbers[:, None] > 0, self.columns.matrix.block(numbers), 1.0)

    def residuals(self, numbers: Ints, free: Bools, rows: Bools) -> Floats:
        """What the other columns leave of each target; 0 if they span it.

        Each lasso uses its own `rows`, and does not penalize its `free` columns.
        """
        z, weights, targets = (
            self.columns.matrix.block(),
            self.weights * rows,
            self.targets(numbers),
        )
        usable = (self.columns.lengths > 0) & (np.arange(len(z)) != numbers[:, None])
        free = free & usable
        candidates = np.maximum(np.count_nonzero(usable & ~free, axis=1), 1)
        level = np.sqrt(2 * np.log(candidates) / z.shape[1])
        coef, residuals = np.zeros(free.shape), targets.copy()
        spread, used = np.ones(len(numbers)), np.full(len(numbers), np.inf)
        at = np.arange(len(numbers))  # the lassos that are not yet solved
        for _ in range(_MOST_ROUNDS):
            gradients = np.abs((weights[at] * residuals[at]) @ z.T) * usable[at]
            active = free[at] | (coef[at] != 0)
            np.putmask(gradients, active, 0.0)
            violated = gradients.max(axis=1) > (level[at] + 10 * _TOLERANCE) * used[at]
            going = violated | (np.abs(spread[at] / used[at] - 1) > _SETTLED)
            going &= spread[at] > _SPANNED
            if not len(at := at[going]):
                break
            used[at], lams = spread[at], level[at] * spread[at]
            chosen, sizes = _working_sets(gradients[going], active[going], lams)
            cells, values = (at[:, None], chosen), z[chosen]
            slopes = ~free[cells] * level[at, None]
            step = _steps(values, weights[at], residuals[at], coef[cells], slopes, sizes, used[at])
            coef[cells] += step
            residuals[at] -= (step[:, None] @ values)[:, 0]
            spread[at] = np.sqrt(np.sum(weights[at] * residuals[at] ** 2, axis=1))
        return residuals * rows * (spread > _SPANNED)[:, None]


def _working_sets(gradients: Floats, active: Bools, lams: Floats) -> tuple[Ints, Ints]:
    """The active columns, then those with the largest gradients; and how many of each row count."""
    counts = np.count_nonzero(active, axis=1)
    width = min(counts.max() + NEWCOMERS, active.shape[1])
    np.putmask(gradients, active, np.inf)
    chosen = np.argpartition(gradients, -width, axis=1)[:, -width:]
    strongest = np.take_along_axis(gradients, chosen, axis=1)
    sizes = np.minimum(np.count_nonzero(strongest > lams[:, None], axis=1), counts + NEWCOMERS)
    order = np.lexsort((chosen, -strongest))[:, : sizes.max()]
    return np.take_along_axis(chosen, order, axis=1), sizes


def _steps(
    values: Floats,
    weights: Floats,
    residuals: Floats,
    coef: Floats,
    slopes: Floats,
    sizes: Ints,
    spread: Floats,
) -> Floats:
    """The way from `coef` to each lasso's minimum on its working set, whose columns are `values`.

    A column's lambda is its slope times the spread.
    """
    weighted = values * weights[:, None]
    grams, gradients = (
        weighted @ values.transpose(0, 2, 1),
        (weighted @ residuals[..., None])[..., 0],
    )
    scales = np.stack([slopes, np.ones(slopes.shape), np.zeros(slopes.shape)], axis=-1)
    starts, new = np.arange(coef.shape[1] + 1), coef.copy()
    for i, (k, unit) in enumerate(zip(sizes.tolist(), spread.tolist(), strict=True)):
        tables = (starts[: k + 1], LASSO_PIECES, scales[i, :k], unit)
        descent.minimize(grams[i], gradients[i, :k], new[i, :k], *tables, _TOLERANCE * unit)
    return new - coef
