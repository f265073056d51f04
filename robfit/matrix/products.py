"""What a solver may ask of the design Z, whose column 0 is the intercept."""

from typing import Protocol

from robfit.arrays import Bools, Floats, Ints


class EntryLevels(Protocol):
    """For each group, the lambda at which it would enter the model."""

    sizes: Floats  # exact for the groups above the last update's level, and below it for the others

    def update(self, score: Floats, outside: Bools, level: float) -> None:
        """Bring the `outside` groups' sizes up to date with the rows' scores."""


class Matrix(Protocol):
    """A matrix that is known by its products. `columns` None stands for all of them."""

    @property
    def rows(self) -> int: ...

    def correlate(self, values: Floats, columns: Ints | None = None, factor: float = 1.0) -> Floats:
        """factor Z[:, columns]' values."""

    def combine(self, columns: Ints, coef: Floats, base: Floats) -> Floats:
        """base + Z[:, columns] coef."""

    def update_gram(
        self, gram: Floats, columns: Ints, known: int, used: Floats, weights: Floats, slack: float
    ) -> None:
        """Make the corner of `gram` Z[:, columns]' diag(used) Z[:, columns], in place.

        It is already that for the first `known` columns. `used` becomes `weights`, but for the rows
        in which they differ by less than the share `slack`.
        """

    def outer(self, columns: Ints, factors: Floats) -> Floats:
        """The n x n matrix Z[:, columns] diag(factors) Z[:, columns]'."""

    def block(self, columns: Ints | None = None) -> Floats:
        """Z[:, columns]' as an array. That of all the columns is no copy."""

    def entry_levels(self, starts: Ints, inverse_slopes: Floats) -> EntryLevels:
        """A tracker of |Z[:, group]' score| * inverse_slopes, for the groups with these bounds."""
