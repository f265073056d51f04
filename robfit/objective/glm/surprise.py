"""The one measure of how surprising a GLM's row is, and the weight that follows from it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from robfit.arrays import Bools, Floats
from robfit.objective.families import Family
from robfit.objective.glm.shapes import Shape
from robfit.objective.losses import SmoothLoss, TailWeighted
from robfit.objective.sample import Sample
from robfit.objective.scales import TIGHT_RAMP, USUAL_RAMP, ramp

_FALSE_ALARMS = 0.1  # of the rows beyond a lowered cutoff, the share that the law may account for
_LEAST_EXCESS = 0.02  # of the rows: fewer are a tail that is a little longer than the law's
_BULK = 0.6  # of the rows, so many always count
_MANY_TIES = 0.25


@dataclass(frozen=True)
class Surprise:
    """What turns a family's residuals into normal scores, and those into weights."""

    shape: Shape | None = None  # None for the family's own law
    freedom: float = np.inf  # of the law's spread
    deflation: float = 1.0  # the residuals that gave that spread, over a new row's errors
    cutoffs: tuple[float, float] = (USUAL_RAMP[0], USUAL_RAMP[0])  # below the mean, and above

    def studentized(self, scores: Floats) -> Floats:
        """The normal scores of t variables, by Wallace's approximation."""
        if np.isinf(self.freedom):
            return scores
        squares = np.square(self.deflation * scores) / self.freedom
        return np.sign(scores) * np.sqrt(self.freedom * np.log1p(squares))

    def weights(self, scores: Floats) -> Floats:
        return ramp(scores, np.where(scores < 0, *self.cutoffs))

    def calibrated(self, scores: Floats) -> Self:
        """With the cutoff lowered on a side that has far more extreme rows than the law allows."""
        cutoffs = _cutoff(-scores), _cutoff(scores)
        return type(self)(self.shape, self.freedom, self.deflation, cutoffs)


@dataclass(frozen=True)
class WeighedFamily(Family):
    """A family whose default loss weighs each row by its tail probability."""

    surprise: Surprise | None = field(default=None, kw_only=True, repr=False, compare=False)

    @property
    def auto_loss(self) -> SmoothLoss:
        return TailWeighted()

    def with_law(
        self, sample: Sample, eta: Floats, kept: Floats, eligible: Bools, fitted: int
    ) -> Self:
        """The family with the law of the kept rows, which gives its normal scores from now on."""
        return replace(self, surprise=Surprise())

    def fitted_to(self, sample: Sample, eta: Floats, kept: Floats, fitted: int) -> Self:
        """The family with the classical estimate of its dispersion, on rows with these weights."""
        return self

    def tail_weights(self, scores: Floats) -> Floats:
        return (self.surprise or Surprise()).weights(scores)


def _cutoff(scores: Floats) -> float:
    """Benjamini and Hochberg's, between the two ramps' starts."""
    n, grid = len(scores), np.linspace(TIGHT_RAMP[0], USUAL_RAMP[0], 31)
    beyond = np.count_nonzero(scores[scores > grid[0], None] > grid, axis=0)
    excess = (n * ndtr(-grid) <= _FALSE_ALARMS * beyond) & (beyond >= max(_LEAST_EXCESS * n, 3))
    return float(grid[excess][0] if excess.any() else grid[-1])


def bulk(sample: Sample, sizes: Floats, eligible: Bools) -> Bools:
    """The majority of rows with the least sizes.

    Where many responses are 0 or otherwise tied, a fit could match those and reject all else. So
    it is then a majority of the tied rows, and one of the others.
    """
    others = np.ones(len(sizes), dtype=bool) if sample.ties is None else sample.ties.others
    groups = [others, ~others] if others.mean() < 1 - _MANY_TIES else [eligible]
    chosen, sizes = np.zeros(len(sizes), dtype=bool), np.nan_to_num(sizes, nan=np.inf)
    for rows in (group & eligible for group in groups):
        if rows.any():
            chosen |= rows & (sizes <= np.quantile(sizes[rows], _BULK, method="lower"))
    return chosen
