"""Links, as maps from eta to the position: the log of the mean, or of a probability's odds."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import log_expit, log_ndtr, ndtri_exp

from robfit.arrays import Floats

POSITION_LIMIT = 150.0  # within it, squared residuals cannot overflow


class Link:
    """The log or logit link, under which eta is the position itself."""

    limits: ClassVar[tuple[float, float]] = (-POSITION_LIMIT, POSITION_LIMIT)

    def bounded(self, eta: Floats) -> Floats:
        """The nearest eta whose position is within the limit."""
        return np.minimum(np.maximum(eta, self.limits[0]), self.limits[1])

    def position(self, eta: Floats) -> Floats:
        return eta

    def eta(self, position: Floats) -> Floats:
        return position

    def slope(self, eta: Floats) -> Floats | float:
        """d position / d eta."""
        return 1.0

    def chained(self, eta: Floats, score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        """The score and curvature in eta, from those in the position."""
        return score, curvature


class CurvedLink(Link, ABC):
    """A link given by the hazards of a distribution function F, where the mean is F(eta)."""

    @abstractmethod
    def hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """F' / F, F' / (1 - F) and F'' / F'."""

    def slope(self, eta: Floats) -> Floats:
        lower, upper, _ = self.hazards(eta)
        return lower + upper

    def chained(self, eta: Floats, score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        lower, upper, tilt = self.hazards(eta)
        slope = lower + upper
        return score * slope, slope * (curvature * slope - score * (tilt + upper - lower))


class Probit(CurvedLink):
    limits = (-17.0, 17.0)

    def position(self, eta: Floats) -> Floats:
        return log_ndtr(eta) - log_ndtr(-eta)

    def eta(self, position: Floats) -> Floats:
        return np.copysign(ndtri_exp(log_expit(-np.abs(position))), position)

    def hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        log_density = -(eta**2 + np.log(2 * np.pi)) / 2
        return np.exp(log_density - log_ndtr(eta)), np.exp(log_density - log_ndtr(-eta)), -eta


class ComplementaryLogLog(CurvedLink):
    limits = (-POSITION_LIMIT, 5.0)

    def position(self, eta: Floats) -> Floats:
        return np.log(np.expm1(np.exp(eta)))

    def eta(self, position: Floats) -> Floats:
        return np.log(np.logaddexp(0, position))

    def hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        rate = np.exp(eta)
        return rate / np.expm1(rate), rate, 1 - rate
