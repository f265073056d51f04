"""The families whose variance is phi mean^power / weight, with zeros: quasi-Poisson and Tweedie."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Self

import numpy as np
from scipy.optimize import minimize

from robfit.arrays import Floats
from robfit.errors import require
from robfit.objective.families import Response, typical_size
from robfit.objective.glm.counts import fractional
from robfit.objective.glm.dispersion import (
    DISPERSION_RANGE,
    Deviance,
    nearest_root,
    pearson_scale,
    scale_of_zeros,
    windowed_excess,
)
from robfit.objective.glm.family import GLMFamily, refuse, refuse_zeros
from robfit.objective.glm.laws import CompoundPoisson, InflatedCounts, Law, poisson_half_deviance
from robfit.objective.glm.links import POSITION_LIMIT
from robfit.objective.glm.shapes import AmountShape, CountShape, Shape
from robfit.objective.losses import Loss
from robfit.objective.sample import Sample
from robfit.objective.scales import median_scale

_POWER_RANGE = (1.01, 1.99)
_ESTIMATED_POWERS = (1.05, 1.95)  # nearer to 1, the likelihood of rounded amounts has no maximum
_POWER_DIGITS = 2  # fits at one power share their table of moments
_POWER_ROWS = 3000  # enough for a standard error near the last digit
_CREDIBLE = 4.0  # in normal scores: rows beyond it do not count towards a robust power
_CREDIBLE_DEVIANCE = (16.0, 30.0)  # over which a row's say in a robust phi fades
_LAW_POSITIONS = (-30.0, 20.0)  # beyond them the law of the residual no longer changes


@dataclass(frozen=True)
class PowerFamily(GLMFamily):
    """A row's size is weight / phi. Its y, in a unit that depends on the row, follows `law`."""

    least_scale: float = field(default=0.0, kw_only=True, repr=False, compare=False)
    has_scale = True

    @property
    @abstractmethod
    def variance_power(self) -> float: ...

    @property
    @abstractmethod
    def law(self) -> Law: ...

    @property
    def boundary_power(self) -> float:
        return 2 - self.variance_power

    def reduced(self, size: Floats) -> tuple[Law, Floats, Floats]:
        return self.law, np.ones(np.shape(size)), np.log(size * self.law.inflation)

    def _law_mean(self, mean: Floats, size: Floats) -> Floats:
        return size * self.law.inflation * mean**self.boundary_power

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        y = self.numbers(response)
        remedy = 'This family needs values of 0 or more: correct them, or use family="gaussian".'
        refuse(response, y, y < 0, remedy)
        refuse_zeros(response, y)
        return y, response.weights

    def for_response(self, y: Floats, weights: Floats) -> Self:
        return replace(self, least_scale=scale_of_zeros(y, weights, self.variance_power))

    def scale_range(self) -> tuple[float, float]:
        return self.least_scale, np.inf

    def shape_kind(self, sample: Sample) -> type[Shape]:
        counted = self.variance_power == 1 and not fractional(sample.y * sample.weights).any()
        return CountShape if counted else AmountShape

    def shape_arguments(
        self, shape: Shape | type[Shape], sample: Sample, eta: Floats
    ) -> tuple[Floats, Floats]:
        mean = self.mean(eta)
        if shape is CountShape or isinstance(shape, CountShape):
            return np.rint(sample.y * sample.weights), mean * sample.weights
        power = 1.0 if self.variance_power == 1 else 0.5  # not the estimate, which may yet change
        return sample.y / mean, np.log(sample.weights) + power * np.log(mean)

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        return weights / self.scale**2, np.ones(len(weights))

    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        return self.link_function.eta(np.log(y + typical_size(y) / 4))

    def information_unit(self, sample: Sample) -> float:
        return super().information_unit(sample) * typical_size(sample.y) ** self.boundary_power

    def variance_terms(self, size: Floats) -> tuple[float, float]:
        """Those of the law; the family's own variance is `outcome_variance`."""
        return self.law.variance_terms(size)

    def outcome_variance(self, mean: Floats, size: Floats) -> Floats:
        return mean**self.variance_power / size

    def standardized(self, y: Floats, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        odds = np.maximum(odds, np.exp(-POSITION_LIMIT - 50))
        gain = np.sqrt(size * odds**self.boundary_power)
        return (y - odds) / odds * gain, gain

    def rates(self, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        rate = np.full(np.shape(odds), self.variance_power / 2)
        return rate, 1 - rate

    def crossing(self, y: Floats, size: Floats, residual: Floats) -> Floats:
        """Newton's method, which is monotone on the logs of y = mean + k mean^(power / 2)."""
        half, log_k = self.variance_power / 2, np.log(np.abs(residual) / np.sqrt(size))
        log_y, below = np.log(np.maximum(y, 1e-300)), residual > 0
        position = np.where(below, log_y, np.maximum(log_y, log_k / (1 - half)))
        for _ in range(5):
            spread = log_k + half * position
            total = np.logaddexp(np.where(below, position, log_y), spread)
            share = np.exp(spread - total)
            excess = np.where(below, total - log_y, position - total)
            position = position - excess / (1 - share * np.where(below, 1 - half, half))
        return np.where(below & (y == 0), -np.inf, position)

    def log_density(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        unit = mean / self._law_mean(mean, size)
        density = self.law.log_density(outcome / unit, mean / unit, np.ones(()))
        return density - np.log(unit) * (outcome > 0)

    def log_peak(self, outcome: Floats, size: Floats) -> Floats:
        return self.log_density(outcome, np.maximum(outcome, 1e-300), size)

    def cdf(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        expected = self._law_mean(mean, size)
        return self.law.cdf(outcome / mean * expected, expected, np.ones(()))

    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        expected = self._law_mean(mean, size)
        return self.law.survival(outcome / mean * expected, expected, np.ones(()))

    def tails(self, y: Floats, position: Floats, size: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(position)
        expected = self._law_mean(mean, size)
        return self.law.tails(y / mean * expected, np.log(expected), np.ones(len(y)))

    def outcome_quantile(self, probability: float, mean: Floats, size: Floats) -> Floats:
        expected = self._law_mean(mean, size)
        return self.law.outcome_quantile(probability, expected, np.ones(())) * (mean / expected)

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        unit = np.median(sample.weights) * typical_size(sample.y) ** self.boundary_power
        lowest, highest = unit * DISPERSION_RANGE[0], unit * 1e6
        if not loss.robust:
            return replace(self, scale=pearson_scale(self, sample, eta, fitted, lowest))
        return replace(
            self, scale=float(np.sqrt(self._robust_phi(sample, eta, fitted, lowest, highest)))
        )

    def _robust_phi(
        self, sample: Sample, eta: Floats, fitted: int, lowest: float, highest: float
    ) -> float:
        """Solves the sum of two unbiased equations, each weighted by the rows' chances of a 0.

        One is for the deviance within a window. A row that is mostly 0 has little in that window,
        so the other is for the mean of a positive y, which is the mean over the chance of one.
        """
        y, mean = sample.y, self.mean(eta)

        def excess(phi: float) -> float:
            family, size = replace(self, scale=np.sqrt(phi)), sample.weights / phi
            level, law = family._levelled(sample, mean), family.law
            expected, deviance = (
                family._law_mean(level, size),
                2 * self.half_deviance(y, level, size),
            )
            zero = np.exp(law.log_zero(expected))
            weight = sample.leverage * zero * _credibility(deviance) * (y > 0)
            positive = float(weight @ (y / level * (1 - zero) - 1))
            squares, prior = (
                self.standardized(y, level, size)[0] ** 2,
                sample.leverage * (1 - zero) ** 2,
            )
            places = np.clip(np.log(expected), *_LAW_POSITIONS)
            rows = squares, deviance, places, np.ones(len(y)), prior
            return positive + windowed_excess(law, self._law_deviance(law), *rows, fitted)[0]

        start = float(median_scale(self.deviance_residuals(sample, eta), fitted))
        start = max(start, scale_of_zeros(y, sample.weights, self.variance_power))
        return nearest_root(excess, start**2, lowest, highest)

    def _levelled(self, sample: Sample, mean: Floats) -> Floats:
        """The means, times the factor that the credible rows ask for, as far as they are mostly 0.

        The level of a robust fit to such rows depends on phi. If phi depended on that level in
        turn, the two would chase each other.
        """
        size = self.split(sample.weights)[0]
        expected = self._law_mean(mean, size)
        weight = expected * _credibility(2 * self.half_deviance(sample.y, mean, size)) + 1e-300
        zero = np.exp(self.law.log_zero(expected))
        surplus = np.average(zero * (sample.y / mean - 1), weights=weight)
        return mean * np.clip(1 + surplus, 0.01, 100)

    def _law_deviance(self, law: Law) -> Deviance:
        def deviance(outcome: Floats, mean: Floats, size: Floats) -> Floats:
            return 2 * self.half_deviance(outcome / mean, np.ones(()), mean / law.inflation)

        return deviance


def _credibility(deviance: Floats) -> Floats:
    return np.interp(deviance, _CREDIBLE_DEVIANCE, [1, 0])


@dataclass(frozen=True)
class QuasiPoisson(PowerFamily):
    """Counts or rates with the variance phi mean / weight; `scale` is the root of phi.

    Tail probabilities and a robust loss's correction take y times its weight for a negative
    binomial count with that variance, or for phi times a Poisson count if phi is below 1.

    Parameters
    ----------
    link : {"log", "identity", "sqrt", "inverse"}

    Examples
    --------
    >>> import robfit
    >>> robfit.QuasiPoisson().label
    'Quasi-Poisson (log link)'
    """

    has_likelihood = False
    link: str = "log"

    @property
    def label(self) -> str:
        return f"Quasi-Poisson ({self.link} link)"

    @property
    def variance_power(self) -> float:
        return 1.0

    @property
    def law(self) -> Law:
        return InflatedCounts(self.scale**2 if self.scale**2 > 1 + 1e-6 else 1.0)

    def half_deviance(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return size * poisson_half_deviance(outcome, mean)


@dataclass(frozen=True)
class Tweedie(PowerFamily):
    """Amounts with zeros, with the variance phi mean^power / weight; `scale` is the root of phi.

    Parameters
    ----------
    power : "auto" or float
        From 1.01 to 1.99. "auto" estimates it by maximum likelihood, to two decimals and between
        1.05 and 1.95; a robust loss first sets aside the rows that are too improbable.
    link : {"log", "identity", "sqrt", "inverse"}

    Attributes
    ----------
    variance_power : float
        The power in use.

    Examples
    --------
    >>> import robfit
    >>> robfit.Tweedie(power=1.6).label
    'Tweedie (log link, power 1.6)'
    """

    power: float | str = "auto"
    link: str = "log"
    estimated_power: float = field(default=1.5, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        given, (lowest, highest) = self.power, _POWER_RANGE
        valid = lowest <= float(given) <= highest if isinstance(given, Real) else given == "auto"
        wanted = (
            f'"auto" or a number from {lowest} to {highest}; for 1 use family="quasipoisson", '
            'and for 2 family="gamma"'
        )
        require(valid is True, "power", given, wanted)

    @property
    def label(self) -> str:
        how = "estimated " if self.power == "auto" else ""
        return f"Tweedie ({self.link} link, {how}power {self.variance_power:g})"

    @property
    def variance_power(self) -> float:
        return self.estimated_power if self.power == "auto" else float(self.power)

    @property
    def law(self) -> Law:
        return CompoundPoisson(1 / (self.variance_power - 1))

    def half_deviance(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        ratio, low, high = outcome / mean, 1 - self.variance_power, self.boundary_power
        log = np.log(np.maximum(ratio, 1e-300))
        # ratio (ratio^low - 1) / low - (ratio^high - 1) / high, without cancelling near 1
        near = ratio * np.expm1(low * log) / low - np.expm1(high * log) / high
        return size * mean**high * np.where(outcome > 0, near, 1 / high)

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        family = super().estimated(loss, sample, eta, fitted)
        if self.power != "auto":
            return family
        rows = np.random.default_rng(0).permutation(len(eta))[:_POWER_ROWS]
        if loss.robust:
            rows = rows[np.abs(family.normal_scores(sample.take(rows), eta[rows])) < _CREDIBLE]
        mean = family._levelled(sample, self.mean(eta)) if loss.robust else self.mean(eta)
        power = family._likeliest_power(sample.take(rows), mean[rows])
        # Rounding must not make a fit and its power chase each other.
        if abs(power - self.estimated_power) < 0.8 * 10.0**-_POWER_DIGITS:
            return family
        moved = replace(self, estimated_power=round(power, _POWER_DIGITS))
        return PowerFamily.estimated(moved, loss, sample, eta, fitted)

    def _likeliest_power(self, sample: Sample, mean: Floats) -> float:
        """By maximum likelihood jointly with phi, around these means."""
        if not sample.y.any():
            return self.estimated_power
        unit = typical_size(sample.y)
        y, mean = sample.y / unit, mean / unit
        size = sample.weights * unit**self.boundary_power / self.scale**2

        def cost(at: Floats) -> float:
            density = Tweedie(float(at[0])).log_density(y, mean, size * np.exp(-at[1]))
            return -float(np.sum(density * sample.copies)) / sample.count

        start, bounds = [self.estimated_power, 0.0], [_ESTIMATED_POWERS, (-10, 10)]
        options = {"ftol": 1e-7, "gtol": 1e-4, "eps": 1e-6}
        return float(minimize(cost, start, method="L-BFGS-B", bounds=bounds, options=options).x[0])
