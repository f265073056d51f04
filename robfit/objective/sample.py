"""The rows of a fit, apart from their predictors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Sample:
    """Everything about the rows but their predictors.

    A row with standardized residual u adds (leverage / stretch) rho(stretch u) to the loss.
    """

    y: Floats  # on the scale of the mean: a proportion for the binomial
    weights: Floats  # prior weights; the number of trials for the binomial
    offset: Floats
    leverage: Floats
    stretch: Floats

    @classmethod
    def plain(cls, y: Floats, weights: Floats, offset: Floats) -> Self:
        """A sample without leverage weights."""
        ones = np.ones(len(y))
        return cls(y, weights, offset, ones, ones)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))
