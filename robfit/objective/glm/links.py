"""Links, as maps from eta to the position: the log of the mean, or of a probability's odds."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, logit, ndtri_exp

from robfit.arrays import Floats

POSITION_LIMIT = 150.0  # within it, squared residuals cannot overflow


class Link:
    """The log or logit link, under which eta is the position itself."""

    limits = (-POSITION_LIMIT, POSITION_LIMIT)
    domain = (-np.inf, np.inf)  # of the etas that have a mean

    def bounded(self, eta: Floats) -> Floats:
        """The nearest eta whose position is within the limit."""
        return np.minimum(np.maximum(eta, self.limits[0]), self.limits[1])

    def unit(self, mean: float) -> float:
        """A large change in eta near this mean: 1, unless eta has the units of a power of y."""
        return 1.0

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


class Cauchit(CurvedLink):
    limits = (-1e60, 1e60)

    def position(self, eta: Floats) -> Floats:
        return np.log(np.arctan2(1, -eta) / np.arctan2(1, eta))

    def eta(self, position: Floats) -> Floats:
        return np.sign(position) / np.tan(np.pi * expit(-np.abs(position)))

    def hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        density = 1 / (1 + eta**2)
        return density / np.arctan2(1, -eta), density / np.arctan2(1, eta), -2 * eta * density


class LogProbability(CurvedLink):
    limits, domain = (-POSITION_LIMIT, -1e-12), (-np.inf, 0.0)

    def position(self, eta: Floats) -> Floats:
        return eta - np.log(-np.expm1(eta))

    def eta(self, position: Floats) -> Floats:
        return log_expit(position)

    def hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        ones = np.ones(np.shape(eta))
        return ones, 1 / np.expm1(-eta), ones


class Probability(CurvedLink):
    limits, domain = (1e-12, 1 - 1e-12), (0.0, 1.0)

    def position(self, eta: Floats) -> Floats:
        return logit(eta)

    def eta(self, position: Floats) -> Floats:
        return expit(position)

    def hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        return 1 / eta, 1 / (1 - eta), np.zeros(np.shape(eta))


class Power(Link):
    """eta is this power of a positive mean."""

    domain = (0.0, np.inf)

    def __init__(self, power: float) -> None:
        self.power, reach = power, float(np.exp(POSITION_LIMIT * abs(power)))
        self.limits = (1 / reach, reach)

    def unit(self, mean: float) -> float:
        return float(mean**self.power * abs(self.power))

    def position(self, eta: Floats) -> Floats:
        return np.log(eta) / self.power

    def eta(self, position: Floats) -> Floats:
        return np.exp(self.power * position)

    def slope(self, eta: Floats) -> Floats:
        return 1 / (self.power * eta)

    def chained(self, eta: Floats, score: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        slope = self.slope(eta)
        return score * slope, slope * slope * (curvature + self.power * score)


MEAN_LINKS = {"log": Link(), "identity": Power(1.0), "sqrt": Power(0.5), "inverse": Power(-1.0)}
PROBABILITY_LINKS = {
    "logit": Link(),
    "probit": Probit(),
    "cloglog": ComplementaryLogLog(),
    "cauchit": Cauchit(),
    "log": LogProbability(),
    "identity": Probability(),
}
