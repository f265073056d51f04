"""The loss part of the objective, as a function of the linear predictor."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.objective.families import Family
from robfit.objective.losses import Loss, SmoothLoss
from robfit.objective.sample import Sample
from robfit.objective.scales import OUTLIER_CUTOFF, reweighted_scale
from robfit.sparsity import Stored

_FARTHEST = 1e120  # in scales: the square of a standardized residual stays finite


class DataFit(ABC):
    """sum(losses(eta)) / total. Throughout, eta includes the offset and results are a row each."""

    costly_losses: ClassVar[bool] = False  # do they take many times as long as their derivatives?

    def __init__(self, family: Family, loss: Loss, sample: Sample) -> None:
        self.family, self.loss, self.sample = family, loss, sample
        self.total = float(np.sum(sample.weights * sample.copies))

    def on(self, sample: Sample) -> Self:
        """The same loss, at the same scale, on other rows."""
        return type(self)(self.family, self.loss, sample)

    def at_known_scale(self) -> Self:
        """The same, told that the user fixed the scale: it matters to one that finds its own."""
        return self

    @property
    def knot_scale(self) -> float:
        """The units of y that lambda lacks, in which SCAD and MCP place their knots."""
        return 1.0

    @property
    def convex(self) -> bool:
        """In the residual."""
        return self.loss.convex

    @property
    def counted(self) -> Bools:
        """False for the rows that are out of the loss wherever the fit goes."""
        return self.sample.leverage > 0

    def outlying(self, eta: Floats, scores: Floats) -> Bools:
        """The rows to flag, given their normal scores."""
        return ~(np.abs(scores) <= OUTLIER_CUTOFF)

    def ran_away(self, eta: Floats) -> bool:
        """Has the fit left the responses behind, for a place where the loss is flat?"""
        return False

    def excess_variance(self, eta: Floats) -> float:
        """The squared scores over what `expected` says of them, where that may fall short."""
        return 1.0

    def value(self, eta: Floats) -> float:
        return float(self.losses(eta).sum()) / self.total

    def scored(self, start: Floats) -> DataFit:
        """The data fit that criteria compare models by, given the start's eta."""
        return self

    def error_centre(self, eta: Floats) -> float:
        """Where a linear model's Pearson residuals are centred."""
        return 0.0

    def model_scores(self, eta: Floats, fitted: int) -> tuple[Floats, Floats]:
        """a and b, where the summed score z'u has the variance z' (diag(a) - b b') z in the model.

        A linear model's squares are sample means, which lose a degree of freedom a coefficient.
        """
        n = self.sample.count
        inflation = n / (n - fitted) if self.family.linear else 1
        return self.expected(eta)[1] * inflation, np.zeros(len(eta))

    def expanded(self, eta: Floats, z: Stored) -> tuple[Stored, Floats, Stored, Floats]:
        """u, m, v and s: in the coefficients of z the Hessian is u' diag(m) u, and row i has the
        score s[i] v[i]."""
        score, curvature = self.derivatives(eta)
        return z, curvature, z, score

    def new_scores(self, own: tuple[Floats, Stored], eta: Floats, z: Floats, new: Sample) -> Floats:
        """Those scores for new rows. `own` has the eta and the z of the fit's."""
        return z * self.on(new).derivatives(eta)[0][:, None]

    def validation_losses(self, etas: Floats) -> Iterator[Floats]:
        """For each row of `etas`, what its predictions of held-out rows cost.

        That is the deviance, capped under a robust loss at that of an outlier. The cutoff is in
        scales of the best predictions, which is more than the scale of the fitted residuals.
        """
        family, sample, cap = self.family, self.sample, np.inf
        if self.loss.robust:
            ties = sample.ties if family.linear else None
            residuals = (family.deviance_residuals(sample, eta) for eta in etas)
            scales = [reweighted_scale(r / sample.spread, 0, ties) for r in residuals]
            least = np.nanmin(scales).clip(family.scale / 10)  # that of an exact fit may be 0
            cap = OUTLIER_CUTOFF * np.clip(least, *family.scale_range()) * sample.spread
        sizes = (np.fmin(np.abs(family.deviance_residuals(sample, eta)), cap) for eta in etas)
        return (sample.copies * size**2 for size in sizes)

    @abstractmethod
    def losses(self, eta: Floats) -> Floats:
        """Half the robust deviance, with the prior and leverage weights in it."""

    @abstractmethod
    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The score -d losses / d eta, and the curvature d^2 losses / d eta^2."""

    @abstractmethod
    def irls_weights(self, eta: Floats) -> Floats:
        """A curvature that is never negative and gives safe steps, if short ones."""

    @abstractmethod
    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        """The mean curvature and the mean squared score, if the model holds."""

    @abstractmethod
    def robustness_weights(self, eta: Floats) -> Floats:
        """psi(u) / u, between 0 and 1."""


class ResidualFit(DataFit):
    """A smooth loss of the linear model's residuals: scale^2 rho(sqrt(weight) r / scale)."""

    loss: SmoothLoss

    def __init__(self, family: Family, loss: SmoothLoss, sample: Sample) -> None:
        super().__init__(family, loss, sample)
        root, scale = np.sqrt(sample.weights), family.scale * sample.spread
        self._per_residual = sample.stretch * root / scale
        self._y = np.clip(sample.y, -_FARTHEST * family.scale, _FARTHEST * family.scale)
        self._score_size = sample.copies * sample.leverage * root * scale
        self._curvature_size = self._score_size * self._per_residual

    def _argument(self, eta: Floats) -> Floats:
        return (self._y - eta) * self._per_residual

    def losses(self, eta: Floats) -> Floats:
        return self._score_size / self._per_residual * self.loss.rho(self._argument(eta))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        return self.loss.derivatives(self._y, eta, self._per_residual, self._score_size)

    def irls_weights(self, eta: Floats) -> Floats:
        return self._curvature_size * self.robustness_weights(eta)

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        # Errors are taken as alike in all rows but not as normal, so moments are sample means.
        errors = self._argument(eta) / self.sample.stretch
        stretches, position = np.unique(self.sample.stretch, return_inverse=True)
        low, high = stretches[[0, -1]]
        grid = stretches if len(stretches) <= 64 else np.geomspace(low, high, 64)
        copies, n = self.sample.copies, self.sample.count
        slopes = [np.sum(copies * self.loss.psi_prime(v * errors)) / n for v in grid]
        squares = [np.sum(copies * self.loss.psi(v * errors) ** 2) / n for v in grid]
        slope, square = (np.interp(stretches, grid, m)[position] for m in (slopes, squares))
        return self._curvature_size * slope, self._score_size**2 * square / copies

    def robustness_weights(self, eta: Floats) -> Floats:
        return self.loss.weight(self._argument(eta))
