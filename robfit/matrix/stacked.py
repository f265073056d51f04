"""A design that serves several linear predictors, as one with a column for each pair."""

from dataclasses import dataclass

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.products import EntryLevels, Matrix
from robfit.matrix.sparse import ExactLevels


@dataclass(frozen=True)
class Stacked:
    """Column j * depth + a is the design's j in linear predictor a. They come in whole sets.

    It has those products of a `Matrix` that a solver needs if the data fit gives it the Hessian.
    """

    design: Matrix
    depth: int

    @property
    def rows(self) -> int:
        return self.design.rows

    def _own(self, columns: Ints) -> Ints:
        return columns[:: self.depth] // self.depth

    def correlate(self, values: Floats, columns: Ints | None = None, factor: float = 1.0) -> Floats:
        own = None if columns is None else self._own(columns)
        return self.design.correlate(values, own, factor).T.ravel()

    def combine(self, columns: Ints, coef: Floats, base: Floats) -> Floats:
        return self.design.combine(self._own(columns), coef.reshape(-1, self.depth).T, base)

    def squares(self, weights: Floats, columns: Ints) -> Floats:
        return np.repeat(self.design.squares(weights, self._own(columns)), self.depth)

    def block(self, columns: Ints) -> Floats:
        """The design's own columns."""
        return self.design.block(self._own(columns))

    def entry_levels(self, starts: Ints, inverse_slopes: Floats) -> EntryLevels:
        return ExactLevels(self.correlate, starts, inverse_slopes, np.zeros(len(inverse_slopes)))
