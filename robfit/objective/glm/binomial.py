"""The binomial family."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, expit, logit

from robfit.arrays import Floats, Ints
from robfit.errors import InputError, one_of
from robfit.objective.families import Response
from robfit.objective.glm.counts import CountFamily, fractional
from robfit.objective.glm.family import refuse
from robfit.objective.glm.links import ComplementaryLogLog, Link, Probit
from robfit.objective.glm.special import log_ratio_term, stirling
from robfit.objective.losses import Huber, SmoothLoss
from robfit.objective.sample import Sample

_LINKS = {"logit": Link(), "probit": Probit(), "cloglog": ComplementaryLogLog()}
_MOST_TRIALS = 1e15


@dataclass(frozen=True)
class Binomial(CountFamily):
    """Two classes, or successes out of trials.

    The response is 0/1, bool, two labels (the second is the event), `cbind(successes, failures)`,
    or proportions with the trials as weights. Whole-number weights are always trials; other
    weights, which need a 0/1 response, multiply the rows' losses.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}

    Examples
    --------
    >>> import robfit
    >>> robfit.Binomial(link="probit").label
    'Binomial (probit link)'
    """

    link: str = "logit"
    default_loss = Huber()
    separable = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", one_of("link", self.link, _LINKS))

    @property
    def label(self) -> str:
        return f"Binomial ({self.link} link)"

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        y, weights = _proportions(response)
        if not y.any() or (y == 1).all():
            raise InputError(
                f"The response {response.name!r} has one class only, so there is nothing to tell "
                "apart. Give rows of both classes."
            )
        remedy = f"The limit is {_MOST_TRIALS:g} trials a row: check the counts and the weights."
        refuse(response, y, weights > _MOST_TRIALS, remedy)
        whole = not fractional(weights).any() and weights.min() > 0.5
        remedy = (
            "A proportion needs its whole number of trials as weights, and must then be a whole "
            "number of successes. Or write cbind(successes, failures)."
        )
        # Proportions that were stored with a few decimals still name their successes.
        successes = y * weights
        uneven = np.abs(successes - np.rint(successes)) > 1e-3 + 1e-14 * weights
        refuse(response, y, (y > 0) & (y < 1) & (uneven | (not whole)), remedy)
        return (np.rint(successes) / np.rint(weights), np.rint(weights)) if whole else (y, weights)

    def strata(self, sample: Sample) -> Ints:
        """The two classes; rows with both successes and failures are a third."""
        return np.where((sample.y > 0) & (sample.y < 1), 2, sample.y).astype(int)

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        ones = np.ones(len(weights))
        return (weights, ones) if np.array_equal(weights, np.rint(weights)) else (ones, weights)

    def variance_terms(self, size: Floats) -> tuple[float, Floats]:
        return 1.0, -1 / size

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
        below = betainc(np.maximum(size - outcome, 1), outcome + 1, np.maximum(1 - mean / size, 0))
        return np.where(outcome < size, below, 1)

    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return betainc(outcome + 1, np.maximum(size - outcome, 1), mean / size) * (outcome < size)

    @property
    def link_function(self) -> Link:
        return _LINKS[self.link]

    def position_of(self, y: Floats) -> Floats:
        return logit(y)

    def standardized(self, y: Floats, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        root = np.sqrt(size / odds)
        return root * (y - (1 - y) * odds), root * odds / (1 + odds)

    def rates(self, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        rate = 1 / (1 + odds) - 0.5
        return rate, rate

    def crossing(self, y: Floats, size: Floats, residual: Floats) -> Floats:
        y = np.minimum(y, 1)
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
        halves = [
            super(Binomial, self).kinks(loss, np.minimum(a, 0), np.minimum(b, 0), size, stretch)
            for a, b in ((low, high), (-high, -low))
        ]
        return np.append(halves[0][0], halves[1][0]), np.append(halves[0][1], -halves[1][1])

    def mean(self, eta: Floats) -> Floats:
        return expit(self.position_at(eta))

    def mean_slope(self, eta: Floats) -> Floats:
        position, link = self.position_at(eta), self.link_function
        return expit(position) * expit(-position) * link.slope(link.bounded(eta))

    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        return self.link_function.eta(np.log((weights * y + 0.5) / (weights * (1 - y) + 0.5)))

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        one = np.ones(())
        mean, sign = self.folded(self.position_at(eta), one)
        return 2 * self.half_deviance(np.where(sign < 0, 1 - y, y), mean, one)


_NEAR_EVEN = np.array([-14.0, -10, -7, -5, -3, -2, -1, 0])


def _proportions(response: Response) -> tuple[Floats, Floats]:
    """The share of successes in each row, and its weight."""
    values, levels = response.values, response.levels
    if levels is not None and len(levels) > 2:
        shown = ", ".join(map(repr, levels[:5])) + (", ..." if len(levels) > 5 else "")
        raise InputError(
            f"The response {response.name!r} has {len(levels)} levels ({shown}), but the binomial "
            "family needs two. Merge levels, or compare one with the rest."
        )
    if values.ndim == 1:
        remedy = (
            "The binomial family needs 0 and 1, two labels, or proportions. Recode it, or write "
            "counts as cbind(successes, failures)."
        )
        refuse(response, values, (values < 0) | (values > 1), remedy)
        return values, response.weights
    if values.shape[1] != 2:
        raise InputError(
            f"The response {response.name!r} has {values.shape[1]} columns: "
            "give two, as in cbind(successes, failures)."
        )
    remedy = "Successes and failures cannot be negative or fractional: correct the counts."
    refuse(response, values, (values < 0) | fractional(values), remedy)
    trials = np.rint(values).sum(axis=1)
    refuse(response, trials, trials == 0, "A row with no trials says nothing: remove such rows.")
    return np.rint(values[:, 0]) / trials, trials * response.weights
