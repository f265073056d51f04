"""The Gamma family."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammainc, gammaincc

from robfit.arrays import Floats
from robfit.objective.families import LARGEST_RESPONSE, Response
from robfit.objective.glm.dispersion import (
    DISPERSION_RANGE,
    WINDOW,
    WINDOW_SHARE,
    WINDOWED_SQUARE,
    Grid,
    centred_score,
    nearest_root,
    pearson_scale,
)
from robfit.objective.glm.family import GLMFamily, refuse
from robfit.objective.glm.moments import psi_moments
from robfit.objective.glm.shapes import AmountShape, Shape
from robfit.objective.glm.special import log_ratio_term, stirling
from robfit.objective.losses import Loss, SmoothLoss
from robfit.objective.sample import Sample
from robfit.objective.scales import median_scale

_NORMAL_SHAPE = 1e14  # beyond it the distribution is normal, and narrower than floats resolve
_COLLAPSED = 0.25  # no honest phi is this small a share of the untied rows'
_NEARLY_ZERO = 4.0**-10  # in means: how far down expectations follow the density
# With a larger phi, proposal 2 mistakes an error in the mean for one in phi and runs away.
_PROPOSAL_TWO_FADES = (2.0, 3.0)


@dataclass(frozen=True)
class Gamma(GLMFamily):
    """Positive amounts with the variance phi mean^2 / weight; `scale` is the root of phi.

    Parameters
    ----------
    link : {"log", "inverse", "identity", "sqrt"}
        R's default is "inverse".

    Examples
    --------
    >>> import robfit
    >>> robfit.Gamma().label
    'Gamma (log link)'
    """

    link: str = "log"
    has_scale = True

    @property
    def label(self) -> str:
        return f"Gamma ({self.link} link)"

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        y, smallest = self.numbers(response), 1 / LARGEST_RESPONSE
        remedy = "The Gamma family needs positive values: correct such rows, or use "
        refuse(response, y, y < 0, remedy + 'family="gaussian".')
        refuse(response, y, y == 0, remedy + 'family="tweedie" for amounts with zeros.')
        refuse(response, y, y < smallest, f"The limit is {smallest:g}: rescale it.")
        return y, response.weights

    def shape_kind(self, sample: Sample) -> type[Shape]:
        return AmountShape

    def shape_arguments(
        self, shape: Shape | type[Shape], sample: Sample, eta: Floats
    ) -> tuple[Floats, Floats]:
        return sample.y / self.mean(eta), np.log(sample.weights)

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        return weights / self.scale**2, np.ones(len(weights))

    def variance_terms(self, size: Floats) -> tuple[float, Floats]:
        return 0.0, 1 / size

    def half_deviance(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return size * (log_ratio_term(1, outcome, mean - outcome) + (outcome - mean) / mean)

    def log_peak(self, outcome: Floats, size: Floats) -> Floats:
        return np.log(size / outcome) - stirling(size)

    def cdf(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return gammainc(size, size * outcome / mean)

    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return gammaincc(size, size * outcome / mean)

    def _moments(self, loss: SmoothLoss, size: Floats, stretch: Floats) -> Floats:
        """The moments of psi, which do not depend on the mean."""
        return psi_moments(
            loss, self, np.zeros(len(size)), np.minimum(size, _NORMAL_SHAPE), stretch
        )

    def constant_gain(self, size: Floats) -> Floats:
        return np.sqrt(np.minimum(size, _NORMAL_SHAPE))

    def _phi_score(self, outcome: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        """The likelihood score of log(phi) but for a constant, and a weight that doubts tiny y."""
        half = self.half_deviance(np.maximum(outcome, _NEARLY_ZERO * mean), mean, size)
        return half, WINDOW.weight(np.sqrt(2 * np.abs(half)))

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        if loss.robust and isinstance(loss, SmoothLoss):
            phi, ties = self._robust_phi(loss, sample, eta, fitted), sample.ties
            if (
                ties is not None and ties.many
            ):  # a fit could match the tied rows, and reject the rest
                rest = self._robust_phi(loss, sample.take(ties.others), eta[ties.others], 0)
                phi = rest if phi < _COLLAPSED * rest else phi
            return replace(self, scale=float(np.sqrt(phi)))
        lowest = float(np.median(sample.weights)) * DISPERSION_RANGE[0]
        return replace(self, scale=pearson_scale(self, sample, eta, fitted, lowest))

    def _robust_phi(self, loss: SmoothLoss, sample: Sample, eta: Floats, fitted: int) -> float:
        """From a weighted likelihood equation, or for a monotone psi from Huber's proposal 2."""
        residuals, mean = self.pearson_residuals(sample, eta), self.mean(eta)
        grid, unit = Grid(np.log(sample.weights)), float(np.median(sample.weights))
        precisions, ones = np.exp(grid.points), np.ones(len(grid.points))
        lowest, highest = (unit * bound for bound in DISPERSION_RANGE)

        def windowed(phi: float) -> float:
            rows = sample.y, mean, sample.weights / phi
            at_grid = np.zeros(len(ones)), np.minimum(precisions / phi, _NORMAL_SHAPE)
            score, weight = centred_score(self, self._phi_score, rows, grid, at_grid)
            absorbed = fitted / len(eta) * WINDOWED_SQUARE / 2
            return float(sample.leverage * weight @ (score + WINDOW_SHARE * absorbed))

        def proposal_two(phi: float) -> float:
            expected = grid.spread(self._moments(loss, precisions / phi, ones)[2])
            return float(np.mean(loss.psi(residuals / np.sqrt(phi)) ** 2 - expected))

        phi = nearest_root(windowed, float(median_scale(residuals, fitted)) ** 2, lowest, highest)
        redescends = np.any(loss.psi_prime(loss.c * np.geomspace(0.1, 100, 60)) < 0)
        share = 0 if redescends else np.interp(phi / unit, _PROPOSAL_TWO_FADES, [1, 0])
        if share > 0:
            phi = phi ** (1 - share) * nearest_root(proposal_two, phi, lowest, highest) ** share
        return phi
