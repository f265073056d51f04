"""The rows of a fit, apart from their predictors."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.objective.scales import Ties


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
    spread: Floats | float = field(default=1.0, kw_only=True)  # a row's own scale over the fit's
    copies: Floats | float = field(default=1.0, kw_only=True)  # how many rows each stands for
    kept: Floats | None = field(default=None, kw_only=True)  # tail weights, once they are fixed
    times: Floats | None = field(default=None, kw_only=True)  # at which y, an event, is seen
    strata: Ints | None = field(default=None, kw_only=True)  # each with a baseline of its own

    @classmethod
    def plain(cls, y: Floats, weights: Floats, offset: Floats) -> Self:
        """A sample without leverage weights."""
        ones = np.ones(len(y))
        return cls(y, weights, offset, ones, ones)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def count(self) -> float:
        """The number of observations."""
        return float(self.copies.sum()) if isinstance(self.copies, np.ndarray) else len(self.y)

    def take(self, rows: Ints | Bools) -> Self:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return replace(self, **{k: v[rows] for k, v in parts.items() if isinstance(v, np.ndarray)})

    def joined(self, other: Sample) -> Sample:
        """With the other's rows below its own."""
        parts: dict[str, Any] = {}
        for name in (part.name for part in fields(Sample) if getattr(self, part.name) is not None):
            each = (np.broadcast_to(getattr(rows, name), len(rows)) for rows in (self, other))
            parts[name] = np.concatenate(list(each))
        return Sample(**parts)

    @cached_property
    def ties(self) -> Ties | None:
        return Ties.of(self.y, self.weights)
