"""What trimming means in any family: the best h rows, and classical fits to some of the rows."""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.objective.datafit import DataFit
from robfit.objective.families import Family
from robfit.objective.losses import Classical
from robfit.objective.sample import Sample
from robfit.objective.smooth import smooth_fit
from robfit.objective.trimmed.loss import Trimmed


@dataclass(frozen=True)
class Cut:
    """The rows that are left when the others are cut off at the deviance residual `limit`.

    As the coefficients move, rows cross the limit, and the mean score changes by only the share
    `slope` of what it would on fixed rows. The curvature allows for that, or intervals would be
    too short.
    """

    rows: Bools
    limit: float
    slope: float


class TrimmedFit(DataFit):
    """Its `value` is the mean classical loss of the h best rows.

    That rewards whichever model can choose its own rows best, so it cannot compare models. What
    criteria ask of single rows is therefore answered by the family's default robust loss.
    """

    loss: Trimmed

    def __init__(self, family: Family, loss: Trimmed, sample: Sample) -> None:
        super().__init__(family, loss.as_share(len(sample)), sample)
        self.h = loss.size(len(sample))
        self.classical = smooth_fit(family, Classical(), sample)

    def subset(self, eta: Floats) -> Bools:
        """The h best rows. It broadcasts over leading axes."""
        return smallest(self.classical.losses(eta), self.h)

    def value(self, eta: Floats) -> float:
        return SubsetFit(self, self.subset(eta)).value(eta)

    def merit(self, eta: Floats) -> float:
        """What stands for `value` when local minima are ranked."""
        return self.value(eta)

    def softened(self) -> Self:
        """A close relative whose fits are finite even if no penalty holds them."""
        return self

    def final(self, raw: Floats, fitted: int) -> SubsetFit:
        """The loss of the fit to report, given a raw fit with `fitted` unshrunk coefficients."""
        return SubsetFit(self, self.cut(raw, fitted)[0])

    @abstractmethod
    def cut(self, raw: Floats, fitted: int) -> tuple[Bools, float]:
        """The rows of the fit to report, and the deviance residual at which rows are cut off."""

    @abstractmethod
    def reported(self, raw: Floats, eta: Floats, fitted: int) -> tuple[Family, Cut]:
        """The family, with its scale, and the rows of `final`, whose fit is `eta`."""

    @cached_property
    def _judge(self) -> DataFit:
        return smooth_fit(self.family, self.family.default_loss, self.sample)

    def losses(self, eta: Floats) -> Floats:
        return self._judge.losses(eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        return self._judge.derivatives(eta)

    def irls_weights(self, eta: Floats) -> Floats:
        return self._judge.irls_weights(eta)

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        return self._judge.expected(eta)

    def robustness_weights(self, eta: Floats) -> Floats:
        return self._judge.robustness_weights(eta)


def smallest(values: Floats, count: int) -> Bools:
    """Marks the `count` smallest along the last axis; of equal ones, the first."""
    values = np.fmin(values, np.inf)  # NaN is the largest
    edge = np.partition(values, count - 1)[..., count - 1, None]
    chosen = values <= edge
    if np.count_nonzero(chosen) == count * edge.size:
        return chosen
    below, tied = values < edge, values == edge
    return below | (tied & (tied.cumsum(axis=-1) <= count - below.sum(axis=-1, keepdims=True)))


class SubsetFit(DataFit):
    """The mean classical loss of m given rows: each counts n / m times, so `total` is unchanged."""

    def __init__(self, trimmed: TrimmedFit, rows: Bools) -> None:
        self.family, self.loss, self.sample = trimmed.family, trimmed.loss, trimmed.sample
        self.total, self.rows, self._classical = trimmed.total, rows, trimmed.classical
        self._multiplier = len(rows) / np.count_nonzero(rows)

    @property
    def convex(self) -> bool:
        return self._classical.convex

    def _counted(self, eta: Floats) -> Bools:
        return self.rows

    def _masked(self, values: Floats, eta: Floats) -> Floats:
        return np.where(self._counted(eta), values * self._multiplier, 0.0)

    def losses(self, eta: Floats) -> Floats:
        return self._masked(self._classical.losses(eta), eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        score, curvature = self._classical.derivatives(eta)
        return self._masked(score, eta), self._masked(curvature, eta)

    def irls_weights(self, eta: Floats) -> Floats:
        return self._masked(self._classical.irls_weights(eta), eta)

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        rows, moments = self._counted(eta), np.zeros((2, len(eta)))
        if rows.any():
            moments[:, rows] = self._classical.on(self._classical.sample.take(rows)).expected(
                eta[rows]
            )
        return moments[0] * self._multiplier, moments[1] * self._multiplier**2

    def robustness_weights(self, eta: Floats) -> Floats:
        return self._counted(eta).astype(float)


class ReportedFit(SubsetFit):
    """The classical loss of the rows within a cut, as inference needs it."""

    def __init__(self, trimmed: TrimmedFit, cut: Cut) -> None:
        super().__init__(trimmed, cut.rows)
        self._limit, self._slope, self._new = cut.limit, cut.slope, False

    def on(self, sample: Sample) -> Self:
        """Other rows count if they lie within the limit."""
        other = copy(self)
        other.sample, other.total = sample, float(sample.weights.sum())
        other._classical, other._new = self._classical.on(sample), True
        return other

    def _counted(self, eta: Floats) -> Bools:
        if self._new:
            return np.abs(self.family.deviance_residuals(self.sample, eta)) <= self._limit
        return self.rows

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        score, curvature = super().derivatives(eta)
        return score, self._slope * curvature

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        curvature, square = super().expected(eta)
        return self._slope * curvature, square
