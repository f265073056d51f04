"""The likelihood of weighted rows as a data fit, whatever couples its linear predictors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.objective.datafit import DataFit
from robfit.objective.glm.surprise import WeighedFamily
from robfit.objective.losses import Loss, SmoothLoss, TailWeighted
from robfit.objective.sample import Sample
from robfit.sparsity import Stored, dense

_ORDERED = 15.0  # no real risk lies so far from the median one in half of the rows


class Local(ABC):
    """A log-likelihood to second order around one eta.

    A block z has a row for each column. Its coefficients are numbered column by column, and within
    a column by the linear predictor that they belong to.
    """

    losses: Floats  # half the deviance, shared out among the rows
    score: Floats  # shaped as eta
    diagonal: Floats  # for each row, the order of its curvature in any direction

    @abstractmethod
    def times(self, change: Floats) -> Floats:
        """The Hessian in eta, times a change in eta."""

    @abstractmethod
    def hessian(self, z: Floats) -> Floats:
        """In the coefficients of a block."""

    @abstractmethod
    def factored(self, z: Floats) -> tuple[Floats, Floats]:
        """u and masses, where that Hessian is u' diag(masses) u. u has a few rows for each row."""

    @abstractmethod
    def row_scores(self, z: Floats) -> Floats:
        """(rows, coefficients): how the summed score changes with each row's weight."""


class Likelihood(ABC):
    """Of a sample whose rows count by their `weights`."""

    saturated: float = 0.0  # its greatest possible logarithm

    def __init__(self, weights: Floats) -> None:
        self.weights = weights

    @abstractmethod
    def at(self, eta: Floats) -> Local: ...


@dataclass(frozen=True)
class CoupledFamily(WeighedFamily):
    """It has a likelihood in place of a mean and a variance for each row."""

    coupled = separable = True
    robust_deviance = "Robust deviance"
    default_loss: ClassVar[SmoothLoss] = TailWeighted()

    @abstractmethod
    def likelihood(self, sample: Sample, weights: Floats) -> Likelihood: ...

    def counted(self, sample: Sample, kept: Floats | None) -> Likelihood:
        """With the prior, the leverage and these tail weights."""
        weights = sample.weights * sample.copies * sample.leverage
        return self.likelihood(sample, weights if kept is None else weights * kept)

    def total_deviance(self, sample: Sample, eta: Floats, kept: Floats) -> float:
        return 2 * float(self.counted(sample, kept).at(eta).losses.sum())

    @abstractmethod
    def log_densities(self, sample: Sample, eta: Floats, kept: Floats) -> Floats:
        """Of each row's response, under the law of the kept rows."""

    def typical_variance(self, eta: Floats) -> float:
        return 1.0

    def _by_row(self, *_: Floats) -> Floats:
        raise NotImplementedError("A coupled family's rows have no law of their own.")

    initial_eta = variance = deviance = mean_slope = _by_row  # type: ignore[assignment]


class CoupledFit(DataFit):
    """Under the default loss the rows have the weights `sample.kept`.

    If the family has no level, the loss also holds the mean of eta at 0. The intercept takes that
    up, so it changes no slope.
    """

    family: CoupledFamily

    def __init__(self, family: CoupledFamily, loss: Loss, sample: Sample) -> None:
        super().__init__(family, loss, sample)
        self._last: tuple[Floats, Local] | None = None

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.family.counted(self.sample, self.sample.kept)

    @cached_property
    def _anchor(self) -> Floats:
        """The loss has the term (anchor' eta)^2 / 2."""
        weights = self.likelihood.weights
        return weights / np.sqrt(weights.sum()) * (not self.family.has_level)

    def at(self, eta: Floats) -> Local:
        if self._last is None or self._last[0] is not eta:
            self._last = eta, self.likelihood.at(eta)
        return self._last[1]

    def _level(self, eta: Floats) -> float:
        return 0.0 if self.family.has_level else float(self._anchor @ (eta - self.sample.offset))

    def losses(self, eta: Floats) -> Floats:
        return self.at(eta).losses + self._level(eta) ** 2 / 2 / len(self.sample)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        local = self.at(eta)
        return local.score - self._level(eta) * self._anchor, local.diagonal

    def times(self, eta: Floats, change: Floats) -> Floats:
        """The Hessian of the losses in eta, times a change in eta."""
        return self.at(eta).times(change) + np.sum(self._anchor * change) * self._anchor

    def hessian(self, eta: Floats, z: Floats) -> Floats:
        hessian = self.at(eta).hessian(z)
        return hessian if self.family.has_level else hessian + np.outer(*[z @ self._anchor] * 2)

    def irls_weights(self, eta: Floats) -> Floats:
        return self.at(eta).diagonal

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        return (self.at(eta).diagonal,) * 2

    @property
    def counted(self) -> Bools:
        return self.likelihood.weights > 0

    def robustness_weights(self, eta: Floats) -> Floats:
        return np.ones(len(self.sample)) if self.sample.kept is None else self.sample.kept

    def outlying(self, eta: Floats, scores: Floats) -> Bools:
        return (
            self.robustness_weights(eta) < 1 if self.loss.robust else super().outlying(eta, scores)
        )

    def ran_away(self, eta: Floats) -> bool:
        """Terms that put all deaths in order would need ever wider steps between the rows."""
        return not self.family.has_level and bool(
            np.mean(np.abs(eta - np.median(eta)) > _ORDERED) > 0.5
        )

    def validation_losses(self, etas: Floats) -> Iterator[Floats]:
        return (2 * self.likelihood.at(eta).losses for eta in etas)

    def loglik(self, eta: Floats) -> float:
        return self.likelihood.saturated - float(self.at(eta).losses.sum())

    def expanded(self, eta: Floats, z: Stored) -> tuple[Stored, Floats, Stored, Floats]:
        local, block, weights = self.at(eta), dense(z).T, self.likelihood.weights
        pulls = np.where(weights[:, None] > 0, local.row_scores(block), 0)
        return *local.factored(block), pulls, weights

    def new_scores(self, own: tuple[Floats, Stored], eta: Floats, z: Floats, new: Sample) -> Floats:
        """A new row is set against the fit's risk sets, in which it does not count."""
        n, z = len(self.sample), np.vstack([dense(own[1]), z]).T
        eta = np.concatenate([own[0], eta], axis=-1)
        kept = self.family.tail_weights(self.family.normal_scores(new, eta[..., n:]))
        both = replace(self.sample, kept=None).joined(new)
        likelihood = self.family.likelihood(both, np.append(self.likelihood.weights, 0 * kept))
        weights = new.weights * new.leverage * (kept if self.loss.robust else 1)
        return likelihood.at(eta).row_scores(z)[n:] * weights[:, None]
