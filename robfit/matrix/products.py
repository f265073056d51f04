"""What a solver may ask of the design Z, whose column 0 is the intercept."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.sparsity import Stored

_BLOCK_CELLS = 1 << 20


class EntryLevels(Protocol):
    """For each group, the lambda at which it would enter the model."""

    sizes: Floats  # exact for the groups above the last update's level, and below it for the others

    def update(self, score: Floats, outside: Bools, level: float) -> None:
        """Bring the `outside` groups' sizes up to date with the rows' scores."""


class Matrix(ABC):
    """A matrix that is known by its products. `columns` None stands for all of them."""

    @property
    @abstractmethod
    def cells(self) -> Stored:
        """(rows, columns) as they are stored, so perhaps not centred or rotated. No copy."""

    @property
    def rows(self) -> int:
        return int(self.cells.shape[0])

    def favours_products(self, columns: int) -> bool:
        """Do many products with so many columns cost less than factorizing their Gram matrix?"""
        return False

    def correlate(self, values: Floats, columns: Ints | None = None, factor: float = 1.0) -> Floats:
        """factor Z[:, columns]' values, for one vector of values or for each of several."""
        if values.ndim == 1:
            return self._correlate(values, columns, factor)
        return np.array([self._correlate(v, columns, factor) for v in np.ascontiguousarray(values)])

    def combine(self, columns: Ints, coef: Floats, base: Floats) -> Floats:
        """base + Z[:, columns] coef, likewise."""
        if coef.ndim == 1:
            return self._combine(columns, coef, base)
        zeros = np.zeros(self.rows)
        return base + [self._combine(columns, each, zeros) for each in np.ascontiguousarray(coef)]

    def squares(self, weights: Floats, columns: Ints) -> Floats:
        """About the diagonal of Z[:, columns]' diag(weights) Z[:, columns]."""
        return np.full(len(columns), weights.sum())

    @abstractmethod
    def _correlate(self, values: Floats, columns: Ints | None, factor: float) -> Floats: ...

    @abstractmethod
    def _combine(self, columns: Ints, coef: Floats, base: Floats) -> Floats: ...

    @abstractmethod
    def update_gram(
        self, gram: Floats, columns: Ints, known: int, used: Floats, weights: Floats, slack: float
    ) -> None:
        """Make the corner of `gram` Z[:, columns]' diag(used) Z[:, columns], in place.

        It is already that for the first `known` columns. `used` becomes `weights`, but for the rows
        in which they differ by less than the share `slack`.
        """

    @abstractmethod
    def block(self, columns: Ints | None = None, rows: Ints | None = None) -> Floats:
        """Z[rows, columns]' as an array. That of a whole dense matrix is no copy."""

    @abstractmethod
    def factors(self) -> tuple[Stored, Floats]:
        """Columns as they are stored, and the square or tall array that turns them into Z."""

    @abstractmethod
    def row_squares(self, columns: Ints, root: Floats) -> Floats:
        """The squared length of each row of Z[:, columns] root'."""

    @abstractmethod
    def clear(self, single: Ints) -> None:
        """Set some ungrouped columns to 0."""

    @abstractmethod
    def entry_levels(self, starts: Ints, inverse_slopes: Floats) -> EntryLevels:
        """A tracker of |Z[:, group]' score| * inverse_slopes, for the groups with these bounds."""

    def outer(self, columns: Ints, factors: Floats) -> Floats:
        """The n x n matrix Z[:, columns] diag(factors) Z[:, columns]'."""
        total, step = np.zeros((self.rows, self.rows)), max(1, _BLOCK_CELLS // self.rows)
        for at in range(0, len(columns), step):
            block = self.block(columns[at : at + step])
            part = factors[at : at + step]
            if part.min() < 0:
                total += (block.T * part) @ block
            else:  # NumPy halves the work of a symmetric product
                block *= np.sqrt(part)[:, None]
                total += block.T @ block
        return total
