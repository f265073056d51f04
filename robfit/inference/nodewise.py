"""The weighted lasso of a column on all the others.

Each lasso is solved on a short list of predictors. Only the check that no other should join reads
the whole design, about twice a lasso: many lassos share one matrix product for it, in single
precision. That product only draws up the lists, so the solutions have full precision.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import issparse

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.standardizing import standardize
from robfit.solvers import descent
from robfit.solvers.descent import FACTOR, UNIT
from robfit.solvers.shrinkage import LASSO_PIECES
from robfit.sparsity import Stored

_NEWCOMERS = 32  # predictors that may join a lasso's list in one round
_NEAR = 0.6  # of lambda: a smaller gradient is unlikely to reach it as the fit moves
_SPANNED = 1e-5  # a residual SD, as a share of the column's, that counts as none
_SETTLED = 0.01  # relative change in the residual SD
_TOLERANCE = 1e-7  # on the first-order conditions, relative to the residual SD
_SINGLE = 1e-4  # bounds the rounding of a gradient in single precision, in the same unit
_MOST_ROUNDS = 100


@dataclass(frozen=True)
class Nodewise:
    """Scaled lassos: lambda is sqrt(2 log(p) / n) times the SD of the lasso's own residuals.

    Columns are numbered as in a Solution. Arrays have a row for each lasso.
    """

    columns: Columns
    weights: Floats  # they sum to 1
    coarse: Floats | None  # dense columns times the weights, in single precision

    @classmethod
    def of(cls, x: Stored, weights: Floats, intercept: bool, excluded: Ints) -> Self:
        columns = standardize(x, weights, intercept, excluded=excluded)
        z, weights = columns.matrix.cells.T, weights / weights.sum()
        if issparse(z):
            return cls(columns, weights, None)
        return cls(columns, weights, np.multiply(z, weights, out=np.empty(z.shape, np.float32)))

    def _gradients(self, residuals: list[Floats]) -> Floats:
        if self.coarse is None:
            return self.columns.matrix.correlate(np.array(residuals) * self.weights)
        return np.array(residuals, np.float32) @ self.coarse.T

    def targets(self, numbers: Ints) -> Floats:
        """Standardized columns. The intercept's is 1, also where the others are not centred."""
        return np.where(numbers[:, None] > 0, self.columns.matrix.block(numbers), 1.0)

    def residuals(self, numbers: Ints, free: Bools, rows: Bools) -> Floats:
        """What the other columns leave of each target; 0 if they span it.

        Each lasso uses its own `rows`, and does not penalize its `free` columns.
        """
        free = free & (self.columns.lengths > 0)
        shared = np.flatnonzero(free.all(axis=0))
        free[:, shared] = False
        common = _Common(self, shared, self.columns.gram(shared, self.weights))
        parts = zip(numbers.tolist(), self.targets(numbers), free, rows, strict=True)
        unsolved = lassos = [_Lasso(common, *each) for each in parts]
        for _ in range(_MOST_ROUNDS):
            residuals = [lasso.residuals for lasso in unsolved]
            gradients = zip(unsolved, self._gradients(residuals), strict=True)
            if not (unsolved := [lasso for lasso, row in gradients if lasso.improved(row)]):
                break
        return np.array([lasso.residuals * (lasso.spread > _SPANNED) for lasso in lassos])


class _Common:
    """The columns that are free in every lasso of a batch, and their Gram matrix on all rows."""

    def __init__(self, nodewise: Nodewise, shared: Ints, gram: Floats) -> None:
        self.matrix, self.weights = nodewise.columns.matrix, nodewise.weights
        self.usable = nodewise.columns.lengths > 0
        self.count, self.shared, self.gram = np.count_nonzero(self.usable), shared, gram


class _Lasso:
    """Its list has the shared free columns, its own free ones, and then the penalized ones."""

    def __init__(
        self, common: _Common, number: int, target: Floats, free: Bools, rows: Bools
    ) -> None:
        self._common, self._number, self._rows = common, number, rows
        self._others = common.shared != number
        own = free.nonzero()[0]
        self._list = np.concatenate((common.shared[self._others], own[own != number]))
        self._free, self._coef = len(self._list), np.zeros(len(self._list))
        candidates = max(common.count - self._free - common.usable[number], 1)
        self._level = float(np.sqrt(2 * np.log(candidates) / len(rows)))
        self.residuals, self.spread = target * rows, 1.0
        self._used = np.inf  # the spread that lambda was last set by

    def improved(self, gradient: Floats) -> bool:
        """Solve again, unless the rough gradient in all the columns shows that there is no need."""
        sizes = np.abs(gradient, out=gradient)
        sizes[self._list] = sizes[self._number] = 0
        limit = (self._level - _SINGLE) * self._used
        if self.spread <= _SPANNED or (self._settled and not self._violated(sizes, limit)):
            return False
        near = (sizes > _NEAR * self._level * self.spread).nonzero()[0]
        near = near[np.argsort(-sizes[near], kind="stable")[:_NEWCOMERS]]
        self._list = np.concatenate((self._list, near))
        self._solve(np.concatenate((self._coef, np.zeros(len(near)))))
        return True

    @property
    def _settled(self) -> bool:
        return abs(self.spread / self._used - 1) <= _SETTLED

    def _violated(self, sizes: Floats, limit: float) -> bool:
        if not len(suspects := (sizes > limit).nonzero()[0]):
            return False
        exact = self._common.matrix.correlate(self._common.weights * self.residuals, suspects)
        return bool(np.abs(exact).max() > (self._level + 10 * _TOLERANCE) * self._used)

    def _solve(self, before: Floats) -> None:
        """Alternate between the lasso on the list and its spread; then shed the columns at 0."""
        common, k = self._common, len(before)
        gram, weighted = self._gram(), common.weights * self.residuals
        first, square = common.matrix.correlate(weighted, self._list), weighted @ self.residuals
        scales, starts = np.zeros((k, 3)), np.arange(k + 1)
        scales[self._free :, FACTOR], scales[:, UNIT] = self._level, 1
        coef, gradient = before.copy(), first.copy()
        for _ in range(_MOST_ROUNDS):
            self._used = unit = self.spread
            tables = (starts, LASSO_PIECES, scales, unit)
            descent.minimize(gram, gradient, coef, *tables, _TOLERANCE * unit)
            self.spread = max(float(square - (coef - before) @ (first + gradient)), 0) ** 0.5
            if self._settled or self.spread <= _SPANNED:
                break
        moved = common.matrix.combine(self._list, before - coef, self.residuals)
        self.residuals = moved * self._rows
        self.spread = float(common.weights @ self.residuals**2) ** 0.5
        kept = coef != 0
        kept[: self._free] = True
        self._list, self._coef = self._list[kept], coef[kept]

    def _gram(self) -> Floats:
        """The shared part needs only the rows that this lasso leaves out."""
        common, k = self._common, len(self._list)
        gram, known = np.empty((k, k)), int(np.count_nonzero(self._others))
        gram[:known, :known] = common.gram[self._others][:, self._others]
        weights = common.weights.copy(), common.weights * self._rows
        common.matrix.update_gram(gram, self._list, known, *weights, 0.0)
        return gram
