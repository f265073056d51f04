"""The Poisson family, with a negative-binomial variance if the counts are overdispersed."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import betainc, gammainc, gammaincc

from robfit.arrays import Floats
from robfit.objective.families import Response
from robfit.objective.glm.counts import CountFamily, fractional
from robfit.objective.glm.dispersion import (
    WINDOW_SHARE,
    Grid,
    centred_score,
    estimates,
    fixed_overdispersion,
    nearest_root,
)
from robfit.objective.glm.family import refuse, refuse_zeros
from robfit.objective.glm.power import QuasiPoisson
from robfit.objective.glm.shapes import CountShape, Shape
from robfit.objective.glm.special import digamma_remainder, log_ratio_term, stirling
from robfit.objective.losses import Loss
from robfit.objective.sample import Sample
from robfit.objective.scales import median_scale

_THETA_RANGE = (1e-14, 1000.0)
_LIKELY_ZERO = 0.3  # zeros whose chance is well below this hardly count towards theta
_EXACT_COUNTS = 34.0  # the log of a mean up to which floats tell neighbouring counts apart


@dataclass(frozen=True)
class Poisson(CountFamily):
    """Counts with the variance mean + theta mean^2.

    Prior weights multiply the rows' losses; give exposure as an offset.

    Parameters
    ----------
    overdispersion : "robust", "auto" or float
        The negative binomial's theta, which is 1 / size in R; 0 is the strict Poisson model.
        "robust" estimates it under a robust loss, and is 0 under the classical loss. "auto"
        estimates it under every loss.
    link : {"log", "identity", "sqrt", "inverse"}

    Attributes
    ----------
    theta : float
        The overdispersion in use.

    Examples
    --------
    >>> import robfit
    >>> robfit.Poisson(overdispersion=0.5).label
    'Poisson (log link, overdispersion 0.5)'
    """

    overdispersion: float | str = "robust"
    link: str = "log"
    theta: float = field(default=0.0, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (fixed := fixed_overdispersion(self.overdispersion, *_THETA_RANGE)) is not None:
            object.__setattr__(self, "theta", fixed)

    @property
    def label(self) -> str:
        return f"Poisson ({self.link} link, {self._dispersion_label})"

    @property
    def _dispersion_label(self) -> str:
        how = "estimated " if isinstance(self.overdispersion, str) else ""
        return f"{how}overdispersion {self.theta:.3g}" if self.theta else "no overdispersion"

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        y = self.numbers(response)
        remedy = 'Counts cannot be negative: correct such rows, or use family="gaussian".'
        refuse(response, y, y < 0, remedy)
        remedy = (
            "Counts cannot be fractional. For rates, give the counts and offset(log(exposure)), "
            'or use family="quasipoisson"; for amounts, use family="gamma", or "tweedie" if '
            "some are 0."
        )
        refuse(response, y, fractional(y), remedy)
        refuse_zeros(response, np.rint(y))
        return np.rint(y), response.weights

    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        return self.link_function.eta(np.log(y + 0.5))

    @property
    def strict(self) -> Self | None:
        estimated = isinstance(self.overdispersion, str) and self.theta
        return replace(self, overdispersion=0) if estimated else None

    @property
    def balanced(self) -> QuasiPoisson | None:
        return QuasiPoisson(self.link) if self.overdispersion == "robust" and self.theta else None

    def shape_kind(self, sample: Sample) -> type[Shape] | None:
        return CountShape if isinstance(self.overdispersion, str) else None

    def classically(self, sample: Sample, eta: Floats, fitted: int) -> Self:
        if not isinstance(self.overdispersion, str):
            return self
        return replace(self, theta=_likeliest_theta(sample, self.mean(eta)))

    def scale_range(self) -> tuple[float, float]:
        return 1.0, (1.0 if self.overdispersion == 0 else np.inf)

    def variance_terms(self, size: Floats) -> tuple[float, float]:
        return 1.0, self.theta

    def half_deviance(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        inflation = 1 + self.theta * mean
        excess, ratio = (outcome - mean) / inflation, (1 + self.theta * outcome) / inflation
        rest = (
            log_ratio_term(1, ratio, -self.theta * excess) / self.theta if self.theta else -excess
        )
        return log_ratio_term(outcome, mean * ratio, excess) + rest

    def log_peak(self, outcome: Floats, size: Floats) -> Floats:
        if not self.theta:
            return -stirling(outcome)
        shape = 1 / self.theta
        ways = stirling(shape + outcome) - stirling(shape) - stirling(outcome)
        return ways - np.log1p(self.theta * outcome)

    def cdf(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if not self.theta:
            return gammaincc(outcome + 1, mean)
        return betainc(1 / self.theta, outcome + 1, 1 / (1 + self.theta * mean))

    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if not self.theta:
            return gammainc(outcome + 1, mean)
        outcome, odds = np.broadcast_arrays(outcome, self.theta * mean)
        above = betainc(outcome + 1, 1 / self.theta, odds / (1 + odds))
        rounded = odds > 1e8  # odds / (1 + odds) has lost its distance from 1
        above[rounded] = 1 - self.cdf(outcome[rounded], odds[rounded] / self.theta, size)
        return above

    def landmarks(self, size: Floats) -> Floats:
        usual = super().landmarks(size)
        if not self.theta:
            return usual
        # The moments level off once theta mean^2 is nearly all of the variance.
        further = np.arange(usual[0, -1] + 3, min(19 - np.log(self.theta), _EXACT_COUNTS), 3)
        return np.hstack([usual, np.broadcast_to(further, (len(size), len(further)))])

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        if not isinstance(self.overdispersion, str):
            return self
        if not estimates(self.overdispersion, loss.robust):
            return replace(self, theta=0.0)
        if loss.robust:
            return replace(self, theta=_robust_theta(sample, self.position_at(eta), fitted))
        return replace(self, theta=_likeliest_theta(sample, self.mean(eta)))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with the variance mean + theta mean^2, where theta is estimated under every loss.

    Under the classical loss this is R's `glm.nb`, whose theta is `size`.

    Parameters
    ----------
    overdispersion : "auto" or float
        A number fixes theta.
    link : {"log", "identity", "sqrt", "inverse"}

    Attributes
    ----------
    theta, size : float
        The overdispersion in use, and its reciprocal.

    Examples
    --------
    >>> import robfit
    >>> robfit.NegativeBinomial(0.5).label
    'Negative binomial (log link, overdispersion 0.5, size 2)'
    """

    overdispersion: float | str = "auto"

    @property
    def size(self) -> float:
        return 1 / self.theta if self.theta else np.inf

    @property
    def label(self) -> str:
        size = f", size {self.size:.3g}" if self.theta else ""
        return f"Negative binomial ({self.link} link, {self._dispersion_label}{size})"


def _likeliest_theta(sample: Sample, mean: Floats) -> float:
    """The maximum of the likelihood, around these means."""

    weights = sample.weights * sample.copies

    def slope(theta: float) -> float:
        return float(weights @ _theta_score(theta, sample.y, mean, np.ones(()))[0])

    lowest = float(np.clip(1e-5 / mean.max(), _THETA_RANGE[0], 1e-5))
    moments = np.average(np.square(sample.y / mean - 1) - 1 / mean, weights=weights)
    theta = nearest_root(slope, float(np.clip(moments, 1e-3, 10)), lowest, _THETA_RANGE[1])
    return theta if theta > lowest else 0.0


def _robust_theta(sample: Sample, position: Floats, fitted: int) -> float:
    """The theta that solves a weighted likelihood equation, nearest to a median-based one."""
    mean, grid = np.exp(position), Grid(np.clip(position, -20, _EXACT_COUNTS))
    typical, large = np.quantile(mean, [0.5, 0.9])
    prior = sample.weights / sample.weights.mean() * sample.leverage
    rows, at_grid = (sample.y, mean, np.ones(())), (grid.points, np.ones(len(grid.points)))

    def excess(theta: float) -> float:
        slope = partial(_theta_score, theta + 1e-3 / max(large, 1))  # which needs theta > 0
        score, weight = centred_score(Poisson(theta=theta), slope, rows, grid, at_grid)
        # The score grows with a row's information; capping that bounds the largest means' say.
        information, most = mean / (1 + theta * mean), large / (1 + theta * large)
        weight *= prior * np.minimum(1, most / information)
        absorbed = fitted / len(mean) * np.square((sample.y - mean) / (1 + theta * mean)) / 2
        # Rare counts say next to nothing of theta: one row's worth of prior then keeps it near 0.
        return float(weight @ (score + WINDOW_SHARE * absorbed)) - theta / (1 + theta) ** 2

    pearson = float(median_scale((sample.y - mean) / np.sqrt(mean)))
    if pearson < 2 and excess(0.0) <= 0:
        return 0.0
    start = min(max(pearson**2 - 1, 0.1) / typical, 1.0)
    lowest = float(np.clip(1e-4 / large, _THETA_RANGE[0], 1e-4))
    theta = nearest_root(excess, start, lowest, _THETA_RANGE[1])
    return theta if theta > lowest else 0.0


def _theta_score(theta: float, count: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
    """The slope of the log density in theta, and a weight that doubts unlikely zeros.

    A count zeroed by mistake is often too near its mean for any window to reject it.
    """
    change = theta * (count - mean) / (1 + theta * mean)
    discrete = digamma_remainder(count + 1 / theta) - digamma_remainder(1 / theta)
    score = (change - log_ratio_term(1, np.ones(()), change) - discrete) / theta**2
    chance = np.exp(-np.log1p(theta * mean) / theta)
    return score, np.where(count < 0.5, np.square(chance / (chance + _LIKELY_ZERO)), 1)
