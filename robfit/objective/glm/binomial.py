"""The binomial family."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import betainc, expit, logit

from robfit.arrays import Floats, Ints
from robfit.errors import InputError
from robfit.objective.families import Response
from robfit.objective.glm import beta_binomial
from robfit.objective.glm.counts import CountFamily, fractional
from robfit.objective.glm.dispersion import (
    estimates,
    fixed_overdispersion,
    nearest_root,
    windowed_excess,
)
from robfit.objective.glm.family import refuse
from robfit.objective.glm.links import PROBABILITY_LINKS
from robfit.objective.glm.special import log_ratio_term, stirling
from robfit.objective.losses import Classical, Huber, Loss, SmoothLoss
from robfit.objective.sample import Sample
from robfit.objective.scales import median_scale

_MOST_TRIALS = 1e15
_RHO_RANGE = (1e-9, 0.99)
_EVIDENT = 2.0  # in standard errors: less overdispersion than this is taken for chance


@dataclass(frozen=True)
class Proportions(CountFamily):
    """What the binomial and the quasi-binomial share."""

    link: str = "logit"
    # Can the rows have more than one trial, and so vary more than the binomial allows?
    grouped: bool = field(default=False, kw_only=True, repr=False, compare=False)
    links = PROBABILITY_LINKS
    default_loss = Huber()
    separable = True

    def for_response(self, y: Floats, weights: Floats) -> Self:
        mixed = np.all(y > 0, axis=1) if y.ndim > 1 else (y > 0) & (y < 1)
        return replace(self, grouped=bool(mixed.any()))

    def strata(self, sample: Sample) -> Ints:
        """The two classes; rows with both successes and failures are a third.

        A lone row joins several of the third kind, which hold its class too.
        """
        strata = np.where((sample.y > 0) & (sample.y < 1), 2, sample.y).astype(int)
        sizes = np.bincount(strata, minlength=3)
        return np.where((sizes[strata] == 1) & (sizes[2] > 1), 2, strata)

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        ones = np.ones(len(weights))
        return (weights, ones) if np.array_equal(weights, np.rint(weights)) else (ones, weights)

    def variance_terms(self, size: Floats) -> tuple[float, Floats]:
        return 1.0, -1 / size

    def inflation(self, size: Floats) -> Floats | float:
        """The variance over the binomial's. Unless it is 1, the law is the beta-binomial."""
        return 1.0

    def precision(self, size: Floats) -> Floats:
        return size / self.inflation(size)

    def outcome_variance(self, mean: Floats, size: Floats) -> Floats:
        return super().outcome_variance(mean, size) * self.inflation(size)

    def log_density(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if self.interpolated:
            return beta_binomial.log_density(outcome, mean, size, size / self.precision(size))
        return super().log_density(outcome, mean, size)

    def outcome_edges(self, spanning: Floats, kinks: Floats, size: Floats) -> Floats:
        edges = super().outcome_edges(spanning, kinks, size)
        if not self.interpolated:
            return edges
        steps = beta_binomial.steps(size)
        ends = np.hstack([steps + 0 * size, size + 1 - steps])
        span = edges.min(axis=1, keepdims=True), edges.max(axis=1, keepdims=True)
        return np.hstack([edges, np.clip(ends, *span)])

    def excess(
        self, sample: Sample, position: Floats, size: Floats, fitted: int
    ) -> tuple[float, float]:
        """`windowed_excess` of the rows that have several trials."""
        rows = size > 1
        y, position, size = sample.y[rows], position[rows], size[rows]

        def deviance(outcome: Floats, mean: Floats, size: Floats) -> Floats:
            return 2 * self.half_deviance(outcome, mean, size) / self.inflation(size)

        mean, sign = self.folded(position, size)
        observed = deviance(size * np.where(sign < 0, 1 - y, y), mean, size)
        squares = np.square(self.standardized(y, np.exp(position), size)[0])
        rarer, prior = -np.minimum(np.abs(position), 30), sample.leverage[rows]
        share = int(fitted * rows.mean())
        return windowed_excess(self, deviance, squares, observed, rarer, size, prior, share)

    def largest(self, size: Floats) -> Floats:
        return size

    def per_count(self, size: Floats) -> Floats:
        return 1 / size

    def folded(self, position: Floats, size: Floats) -> tuple[Floats, Floats]:
        return size * expit(-np.abs(position)), np.where(position > 0, -1.0, 1.0)

    def half_deviance(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        failures = log_ratio_term(size - outcome, size - mean, mean - outcome)
        return log_ratio_term(outcome, mean, outcome - mean) + failures

    def log_peak(self, outcome: Floats, size: Floats) -> Floats:
        return stirling(size) - stirling(outcome) - stirling(size - outcome)

    def cdf(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if self.interpolated:
            return beta_binomial.between(
                np.zeros(1), outcome, mean, size, size / self.precision(size)
            )
        below = betainc(np.maximum(size - outcome, 1), outcome + 1, np.maximum(1 - mean / size, 0))
        return np.where(outcome < size, below, 1)

    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if self.interpolated:
            return beta_binomial.between(outcome + 1, size, mean, size, size / self.precision(size))
        return betainc(outcome + 1, np.maximum(size - outcome, 1), mean / size) * (outcome < size)

    def position_of(self, y: Floats) -> Floats:
        return logit(y)

    def standardized(self, y: Floats, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        root = np.sqrt(self.precision(size) / odds)
        return root * (y - (1 - y) * odds), root * odds / (1 + odds)

    def rates(self, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        rate = 1 / (1 + odds) - 0.5
        return rate, rate

    def crossing(self, y: Floats, size: Floats, residual: Floats) -> Floats:
        y, size = np.minimum(y, 1), self.precision(size)
        total = np.abs(residual) + np.sqrt(residual**2 + 4 * size * y * (1 - y))
        root = 2 * np.sqrt(size) * np.where(residual > 0, y, 1 - y) / total
        return 2 * np.sign(residual) * super().position_of(root)

    def landmarks(self, size: Floats) -> Floats:
        rarer = super().landmarks(size) - np.log(size)[:, None]
        rarer = np.minimum(np.hstack([rarer, np.outer(np.ones(len(size)), _NEAR_EVEN)]), 0)
        return np.hstack([rarer, -rarer])

    def kinks(
        self, loss: SmoothLoss, low: Floats, high: Floats, size: Floats, stretch: Floats
    ) -> tuple[Ints, Floats]:
        if self.interpolated:
            row, kinks = self.first_kinks(loss, size, stretch)
            return np.tile(row, 2), np.append(kinks, -kinks)
        halves = [
            super(Proportions, self).kinks(loss, np.minimum(a, 0), np.minimum(b, 0), size, stretch)
            for a, b in ((low, high), (-high, -low))
        ]
        return np.append(halves[0][0], halves[1][0]), np.append(halves[0][1], -halves[1][1])

    def mean(self, eta: Floats) -> Floats:
        return expit(self.position_at(eta))

    def mean_slope(self, eta: Floats) -> Floats:
        position, link = self.position_at(eta), self.link_function
        slope = expit(position) * expit(-position) * link.slope(link.bounded(eta))
        # Outside the link's domain, a row's working weight stays small.
        return np.where(
            eta == np.clip(eta, *link.domain), slope, np.sqrt(slope * expit(-np.abs(position)))
        )

    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        return self.link_function.eta(np.log((weights * y + 0.5) / (weights * (1 - y) + 0.5)))

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        one = np.ones(())
        mean, sign = self.folded(self.position_at(eta), one)
        return 2 * self.half_deviance(np.where(sign < 0, 1 - y, y), mean, one)


@dataclass(frozen=True)
class Binomial(Proportions):
    """Two classes, or successes out of m trials with the variance inflated by 1 + (m - 1) rho.

    The response is 0/1, bool, two labels (the second is the event), `cbind(successes, failures)`,
    or proportions with the trials as weights. Weights on two classes multiply the rows' losses,
    and their overall size does not matter.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "cauchit", "log", "identity"}
    overdispersion : "robust", "auto" or float
        The beta-binomial's rho, the correlation of two trials in a row; 0 is the strict binomial.
        "robust" estimates it under a robust loss, if the rows vary evidently more than the
        binomial allows. "auto" also estimates it under the classical loss, by Williams' method.

    Attributes
    ----------
    rho : float
        The overdispersion in use.

    Examples
    --------
    >>> import robfit
    >>> robfit.Binomial(link="probit").label
    'Binomial (probit link)'
    """

    overdispersion: float | str = "robust"
    rho: float = field(default=0.0, kw_only=True, repr=False)
    unit: float = field(default=1.0, kw_only=True, repr=False, compare=False)  # of the weights

    def __post_init__(self) -> None:
        super().__post_init__()
        if (fixed := fixed_overdispersion(self.overdispersion, *_RHO_RANGE)) is not None:
            object.__setattr__(self, "rho", fixed)

    @property
    def label(self) -> str:
        how = "estimated " if isinstance(self.overdispersion, str) else ""
        dispersion = f", {how}overdispersion {self.rho:.3g}" if self.rho else ""
        return f"Binomial ({self.link} link{dispersion})"

    def for_response(self, y: Floats, weights: Floats) -> Self:
        return replace(super().for_response(y, weights), unit=weight_unit(y, weights))

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        response = replace(response, weights=response.weights / self.unit)
        y, weights = proportions(response, counted=True)
        whole = not fractional(weights).any() and weights.min() > 0.5
        remedy = (
            "A proportion needs its whole number of trials as weights, and must then be a whole "
            "number of successes. Or write cbind(successes, failures). For proportions without "
            'trials, use family="quasibinomial".'
        )
        # Proportions that were stored with a few decimals still name their successes.
        successes = y * weights
        uneven = np.abs(successes - np.rint(successes)) > 1e-3 + 1e-14 * weights
        refuse(response, y, (y > 0) & (y < 1) & (uneven | (not whole)), remedy)
        return (np.rint(successes) / np.rint(weights), np.rint(weights)) if whole else (y, weights)

    def inflation(self, size: Floats) -> Floats | float:
        return 1 + (size - 1) * self.rho if self.rho else 1.0

    @property
    def interpolated(self) -> bool:
        return self.rho > 0

    def scale_range(self) -> tuple[float, float]:
        return 1.0, (np.inf if self.grouped and self.overdispersion != 0 else 1.0)

    def pearson_residuals(self, sample: Sample, eta: Floats) -> Floats:
        inflation = self.inflation(self.split(sample.weights)[0])
        return super().pearson_residuals(sample, eta) / np.sqrt(inflation)

    def deviance_residuals(self, sample: Sample, eta: Floats) -> Floats:
        inflation = self.inflation(self.split(sample.weights)[0])
        return super().deviance_residuals(sample, eta) / np.sqrt(inflation)

    @property
    def strict(self) -> Self | None:
        return replace(self, overdispersion=0) if self.dispersed else None

    @property
    def dispersed(self) -> bool:
        return isinstance(self.overdispersion, str) and self.rho > 0

    def classically(self, sample: Sample, eta: Floats, fitted: int) -> Self:
        if not (isinstance(self.overdispersion, str) and self.grouped):
            return self
        strict, freedom = replace(self, rho=0.0), max(sample.count - fitted, 1)
        pearson = np.sum(sample.copies * strict.pearson_residuals(sample, eta) ** 2)
        if self.overdispersion == "robust" and pearson <= freedom + _EVIDENT * np.sqrt(2 * freedom):
            return strict
        williams = replace(self, overdispersion="auto").estimated(Classical(), sample, eta, fitted)
        return replace(self, rho=williams.rho)

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        if not isinstance(self.overdispersion, str):
            return self
        strict, trials = replace(self, rho=0.0), self.split(sample.weights)[0]
        mixed = np.any((sample.y > 0) & (sample.y < 1)) and len(eta) > fitted
        if not (mixed and estimates(self.overdispersion, loss.robust)):
            return strict
        position, residuals = self.position_at(eta), strict.pearson_residuals(sample, eta)

        def excess(rho: float) -> float:
            family = replace(self, rho=rho)
            if loss.robust:
                return family.excess(sample, position, trials, fitted)[0]
            squares = sample.copies * residuals**2 / family.inflation(trials)
            return float(squares.sum()) - (sample.count - fitted)

        spread = float(median_scale(residuals[trials > 1], fitted))
        if loss.robust and not self.rho and spread < 2:  # once evident, it stays so
            surplus, error = strict.excess(sample, position, trials, fitted)
            if surplus <= _EVIDENT * error:
                return strict
        start = max(spread**2 - 1, 0.1) / float(np.median(trials[trials > 1] - 1))
        lowest = max(_RHO_RANGE[0], 1e-3 / trials.max())
        rho = nearest_root(excess, min(start, 0.5), lowest, _RHO_RANGE[1])
        return replace(self, rho=rho if rho > lowest else 0.0)


_NEAR_EVEN = np.array([-14.0, -10, -7, -5, -3, -2, -1, 0])


def kish_unit(weights: Floats) -> float:
    """What the weights are divided by to sum to Kish's effective sample size."""
    return float(np.average(weights, weights=weights / weights.max()))


def weight_unit(y: Floats, weights: Floats) -> float:
    """That for two classes; 1 for proportions, whose weights are their trials."""
    return kish_unit(weights) if y.ndim == 1 and np.isin(y, (0, 1)).all() else 1.0


def _shares(response: Response, counted: bool) -> tuple[Floats, Floats]:
    """The share of successes in each row, and its weight."""
    values, levels = response.values, response.levels
    if levels is not None and len(levels) > 2:
        shown = ", ".join(map(repr, levels[:5])) + (", ..." if len(levels) > 5 else "")
        raise InputError(
            f"The response {response.name!r} has {len(levels)} levels ({shown}), but the binomial "
            'family needs two. Merge levels, or use family="multinomial".'
        )
    if values.ndim == 1:
        remedy = (
            "The binomial family needs 0 and 1, two labels, or proportions. Recode it, divide "
            "percentages by 100, or write cbind(successes, failures); for counts without trials "
            'use family="poisson", and for other numbers "gaussian".'
        )
        refuse(response, values, (values < 0) | (values > 1), remedy)
        return values, response.weights
    if values.shape[1] != 2:
        raise InputError(
            f"The response {response.name!r} has {values.shape[1]} columns: "
            "give two, as in cbind(successes, failures)."
        )
    refuse(response, values, values < 0, "Successes and failures cannot be negative: correct them.")
    if counted:
        remedy = 'Counts cannot be fractional: correct them, or use family="quasibinomial".'
        refuse(response, values, fractional(values), remedy)
        values = np.rint(values)
    trials = values.sum(axis=1)
    refuse(response, trials, trials == 0, "A row with no trials says nothing: remove such rows.")
    return values[:, 0] / trials, trials * response.weights


def proportions(response: Response, counted: bool) -> tuple[Floats, Floats]:
    """The shares and weights, if they can be fitted; `counted` successes are whole numbers."""
    y, weights = _shares(response, counted)
    if not y.any() or (y == 1).all():
        raise InputError(
            f"The response {response.name!r} has one class only, so there is nothing to tell "
            "apart. Give rows of both classes."
        )
    remedy = f"The limit is {_MOST_TRIALS:g} trials a row: check the counts and the weights."
    refuse(response, y, weights > _MOST_TRIALS, remedy)
    return y, weights
