"""The check loss of quantile regression, and the density of the errors that is its curvature."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.errors import require_number
from robfit.objective.datafit import DataFit
from robfit.objective.density import density_at_zero, normal_density
from robfit.objective.families import Family, fits_exactly, rounding_scale
from robfit.objective.losses import Loss
from robfit.objective.sample import Sample
from robfit.objective.scales import OUTLIER_CUTOFF, median_scale

_CRITERION_REACH = 5.0  # in scales, on either side of the start
_FEW = 0.25  # so small a share of rows off an exact fit are outliers, and have no density


@dataclass(frozen=True)
class Quantile(Loss):
    """The check loss 2 r (tau - [r < 0]), which fits the tau-th quantile of the response.

    `loss="lad"` is `Quantile(0.5)`: least absolute deviations. The loss resists outliers in the
    response, but not bad leverage.

    Parameters
    ----------
    tau : float
        Between 0 and 1.

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> model = robfit.fit("stack.loss ~ .", stackloss, loss=robfit.Quantile(0.25), penalty="none")
    >>> model.coef.round(3).tolist()[:3]
    [-36.0, 0.5, 1.0]
    """

    convex = True
    remark = "Standard errors use an estimate of the errors' density at the quantile."
    tau: float = 0.5

    def __post_init__(self) -> None:
        require_number("tau", self.tau, 0, 1)
        object.__setattr__(self, "tau", float(self.tau))

    def rho(self, residuals: Floats) -> Floats:
        """The loss."""
        return 2 * residuals * (self.tau - (residuals < 0))

    @property
    def label(self) -> str:
        return "least absolute deviations" if self.tau == 0.5 else f"quantile (tau = {self.tau:g})"


class QuantileFit(DataFit):
    """A row costs its prior weight times its leverage weight times the check loss, as in `rq`.

    The loss has no curvature of its own. That of its expectation is twice the errors' density at
    the quantile, which is estimated with the errors' variance taken as 1 / weight, as in `lm`.
    """

    loss: Quantile

    def __init__(self, family: Family, loss: Quantile, sample: Sample) -> None:
        super().__init__(family, loss, sample)
        self.costs = sample.weights * sample.copies * sample.leverage  # a stretch cancels
        self.above = 2 * loss.tau * self.costs  # the loss's slope at a positive residual
        self.below = 2 * (1 - loss.tau) * self.costs
        self._root = np.sqrt(sample.weights)

    @cached_property
    def magnitudes(self) -> Floats:
        """The size of the numbers that each residual is a difference of, if y is centred."""
        y = self.sample.y - self.sample.offset
        sizes = np.abs(y - np.median(y))
        varied = sizes[sizes > 1e-14 * np.abs(y)]
        return sizes + (np.median(varied) if len(varied) else np.abs(y).max() or 1.0)

    @property
    def typical_scale(self) -> float:
        """The residual scale of a row of average weight; that of y if ties have made it 0."""
        if self.family.scale <= 1e3 * rounding_scale(self.sample):
            return float(self.magnitudes.min())
        return float(self.family.scale / np.sqrt(self.total / self.sample.count))

    @property
    def knot_scale(self) -> float:
        return self.typical_scale

    def scored(self, start: Floats) -> DataFit:
        return ClippedFit(self, start)

    def error_centre(self, eta: Floats) -> float:
        """A quantile other than the median leaves most residuals on one side."""
        return float(np.median(self._errors(eta)))

    def on_fit(self, eta: Floats) -> Bools:
        """The rows that the fit passes through."""
        y = self.sample.y
        return np.abs(y - eta) <= 1e-9 * self.magnitudes + 1e-14 * np.abs(y)

    def subgradient(self, eta: Floats, multipliers: Floats) -> Floats:
        """The score nearest to the multipliers: on the fit, any between the two slopes is valid."""
        sloped = np.where(self.sample.y > eta, self.above, -self.below)
        return np.where(self.on_fit(eta), np.clip(multipliers, -self.below, self.above), sloped)

    def losses(self, eta: Floats) -> Floats:
        return self.costs * self.loss.rho(self.sample.y - eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        density, parts = self._density(eta)
        score = self.subgradient(eta, (self.above - self.below) / 2)
        return score, 2 * density * parts * self.costs * self._root

    def irls_weights(self, eta: Floats) -> Floats:
        return 2 * self._density(eta)[0] * self.costs * self._root

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        return self.irls_weights(eta), self.above * self.below / self.sample.copies

    def robustness_weights(self, eta: Floats) -> Floats:
        """1 / |u|, the weight that turns least squares into this loss, and 1 within a scale."""
        errors = self._errors(eta)
        return 1 / np.maximum(np.abs(errors - np.median(errors)) / self.family.scale, 1)

    def validation_losses(self, etas: Floats) -> Iterator[Floats]:
        best = etas[np.nanargmin([np.median(np.abs(self._errors(eta))) for eta in etas])]
        window = self.window(best)
        weights = self.sample.weights * self.sample.copies
        return (weights * self.clipped_rho(eta, window) for eta in etas)

    def window(self, eta: Floats, scales: float = OUTLIER_CUTOFF) -> tuple[Floats, Floats]:
        """For each row, the ends of an interval around the quantile that these predictions give."""
        centre = self.at_quantile(eta)
        reach = scales * self.spread(centre) / self._root
        return centre - reach, centre + reach

    def clipped_rho(self, eta: Floats, window: tuple[Floats, Floats]) -> Floats:
        """The check loss with both the response and the prediction clipped to the window.

        It is bounded, and since clipping keeps the order its mean is still least at the true
        quantile. Capping the loss itself would cut more off one tail than off the other.
        """
        return self.loss.rho(np.clip(self.sample.y, *window) - np.clip(eta, *window))

    def rise(self, before: Floats, after: Floats) -> float:
        """The change in `value`, which the size of far outliers does not round away."""
        between = np.minimum(before, after), np.maximum(before, after)
        change = self.clipped_rho(after, between) - self.clipped_rho(before, between)
        return float(self.costs @ change / self.total)

    def spread(self, eta: Floats) -> float:
        """The median scale of the errors off the fit, which ties in y do not bring to 0."""
        errors = self._errors(eta)[~self.on_fit(eta)]
        return float(median_scale(errors)) if len(errors) else rounding_scale(self.sample)

    def at_quantile(self, eta: Floats) -> Floats:
        """The predictions, moved so that a share tau of the rows lies below them."""
        errors, tau, weights = self._errors(eta), self.loss.tau, self.costs
        order = np.argsort(errors)
        shares = np.cumsum(weights[order]) / weights.sum()
        ends = np.minimum(np.searchsorted(shares, [tau - 1e-10, tau + 1e-10]), len(eta) - 1)
        return eta + errors[order[ends]].mean() / self._root

    def _errors(self, eta: Floats) -> Floats:
        return self.family.pearson_residuals(self.sample, eta)

    def _density(self, eta: Floats) -> tuple[float, Floats]:
        """The errors' density at the quantile, and each row's part in it, which averages 1.

        The rows on the fit say nothing of it, since fitting has put them there.
        """
        eta = self.at_quantile(eta)
        errors, off = self._errors(eta), ~self.on_fit(eta)
        parts = np.ones(len(eta))
        if not off.any() or (off.mean() < _FEW and fits_exactly(self.family, self.sample)):
            return 1 / rounding_scale(self.sample), parts
        density, width = density_at_zero(errors[off], self.loss.tau, len(eta))
        kernel = normal_density(errors[off] / width)
        parts[off] = kernel / kernel.mean()
        return density, parts


class ClippedFit(QuantileFit):
    """The check loss within a window around the start, times the scale.

    Unclipped, one outlier would pay for any number of terms that chase it. The factor gives
    the loss the units of y squared, which the criteria expect.
    """

    def __init__(self, datafit: QuantileFit, start: Floats) -> None:
        super().__init__(datafit.family, datafit.loss, datafit.sample)
        self._window, self._unit = self.window(start, _CRITERION_REACH), datafit.typical_scale

    def losses(self, eta: Floats) -> Floats:
        return self._unit * self.costs * self.clipped_rho(eta, self._window)

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        curvature, square = super().expected(eta)
        return self._unit * curvature, self._unit**2 * square
