"""What a solver returns."""

from dataclasses import dataclass, field

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.sparsity import Stored


@dataclass(frozen=True)
class Solution:
    """A sparse vector of coefficients. Column 0 is the intercept; j + 1 is the design's j.

    With several linear predictors, `values` and the predictions have a row for each.
    """

    columns: Ints = field(default_factory=lambda: np.zeros(0, dtype=int))
    values: Floats = field(default_factory=lambda: np.zeros(0))
    lam: float = 0.0
    converged: bool = True

    @property
    def support(self) -> Ints:
        """The columns with a coefficient other than 0, in order, without the intercept."""
        return np.sort(self.columns[self._slopes])

    @property
    def intercept(self) -> Floats:
        """Of each linear predictor; 0 if it is not among the columns."""
        return self.values[..., self.columns == 0].sum(axis=-1)

    @property
    def _slopes(self) -> Bools:
        used = self.values != 0
        return (used if used.ndim == 1 else np.logical_or.reduce(used)) & (self.columns > 0)

    def dense(self, size: int) -> Floats:
        coef = np.zeros((*self.values.shape[:-1], size))
        coef[..., self.columns] = self.values
        return coef

    def at(self, columns: Ints) -> Floats:
        """The coefficients of some columns."""
        return self.dense(max(columns.max(initial=0), self.columns.max(initial=0)) + 1)[
            ..., columns
        ]

    def predict(self, x: Stored, columns: Ints | None = None) -> Floats:
        """The linear predictor without an offset.

        If x holds only these sorted columns, it may have gaps in those that are not used.
        """
        if columns is not None:
            used = np.isin(columns + 1, self.support)
            x = x if used.all() else x[:, used]
            return (x @ self.at(columns[used] + 1).T + self.intercept).T
        slopes, intercept = self._slopes, self.intercept
        if 4 * slopes.sum() > x.shape[1]:
            return (intercept + x @ self.dense(x.shape[1] + 1)[..., 1:].T).T
        return (intercept + x[:, self.columns[slopes] - 1] @ self.values[..., slopes].T).T
