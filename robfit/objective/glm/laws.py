"""The working distributions of the families that are defined by a variance function.

They give tail probabilities and the moments of psi. No response is fitted with them directly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, gammainc, gammaincc, gammaln, ndtri

from robfit.arrays import Floats, Ints
from robfit.objective.families import Response
from robfit.objective.glm.counts import CountFamily
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.special import log_ratio_term, log_ways, stirling
from robfit.objective.losses import SmoothLoss

_NORMAL_JUMPS = 1e9  # with more jumps than this, their log probabilities are lost in rounding
_REACH = 7.0  # in standard deviations of the number of jumps


@dataclass(frozen=True)
class Law(GLMFamily):
    """A distribution whose variance is `inflation` times its mean."""

    inflation: float = 1.0

    @property
    def interpolated(self) -> bool:
        return True

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        return self.numbers(response), response.weights

    def variance_terms(self, size: Floats) -> tuple[float, float]:
        return self.inflation, 0.0

    def half_deviance(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return poisson_half_deviance(outcome, mean) / self.inflation

    def log_zero(self, mean: Floats) -> Floats:
        """The log of the probability of 0."""
        return self.log_density(np.zeros(1), mean, np.ones(()))

    def log_peak(self, outcome: Floats, size: Floats) -> Floats:
        return self.log_density(outcome, outcome, size)


def poisson_half_deviance(outcome: Floats, mean: Floats) -> Floats:
    return log_ratio_term(outcome, mean, outcome - mean) - (outcome - mean)


@dataclass(frozen=True)
class InflatedCounts(Law, CountFamily):
    """The negative binomial of size mean / (inflation - 1), which is the Poisson at 1."""

    def log_density(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if not (extra := self.inflation - 1):
            return -stirling(outcome) - poisson_half_deviance(outcome, mean)
        shape = mean / extra
        return log_ways(outcome, shape) - shape * np.log1p(extra) - outcome * np.log1p(1 / extra)

    def cdf(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if not (extra := self.inflation - 1):
            return gammaincc(outcome + 1, mean)
        return betainc(mean / extra, outcome + 1, 1 / self.inflation)

    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        if not (extra := self.inflation - 1):
            return gammainc(outcome + 1, mean)
        return betainc(outcome + 1, mean / extra, extra / self.inflation)

    def outcome_edges(self, spanning: Floats, kinks: Floats, size: Floats) -> Floats:
        steps = self.inflation * 3.0 ** np.arange(-12, 2) * np.ones((len(spanning), 1))
        return super().outcome_edges(_widened(spanning, steps), kinks, size)

    def kinks(
        self, loss: SmoothLoss, low: Floats, high: Floats, size: Floats, stretch: Floats
    ) -> tuple[Ints, Floats]:
        return self.first_kinks(loss, size, stretch)


@dataclass(frozen=True)
class CompoundPoisson(Law):
    """The sum of a Poisson number of Gamma jumps, of unit scale and the shape inflation - 1."""

    @property
    def shape(self) -> float:
        return self.inflation - 1

    def log_zero(self, mean: Floats) -> Floats:
        return -mean / self.shape

    def _jumps(self, outcome: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """Numbers of jumps, on a new last axis, and the logs of their probabilities.

        They surround the likeliest number given the outcome. Where very many matter, the terms
        are so smooth that every k-th can stand for k.
        """
        outcome, mean = outcome[..., None], mean[..., None]
        rate = mean / self.shape
        likeliest = rate * (outcome / mean) ** (self.shape / self.inflation)
        likeliest = np.minimum(likeliest, _NORMAL_JUMPS)
        count = int(2 * _REACH * np.sqrt(self.inflation)) + 24
        reach = _REACH * np.sqrt(likeliest)
        stride = np.where(likeliest + reach < count, 1, np.ceil(2 * reach / count))
        first = np.maximum(np.rint(likeliest) - stride * (count // 2 - 1), 1)
        jumps = first + stride * np.arange(count)
        return jumps, np.log(stride) - rate + jumps * np.log(rate) - _log_gamma(jumps, 1, 1)

    def log_density(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        """At 0, the log of its probability."""
        positive = np.maximum(outcome, 1e-300)
        jumps, chances = self._jumps(positive, mean)
        shapes, at = jumps * self.shape, positive[..., None]
        terms = chances + (shapes - 1) * np.log(at) - at - _log_gamma(jumps, self.shape, 0)
        top = terms.max(axis=-1)
        density = top + np.log(np.exp(terms - top[..., None]).sum(axis=-1))
        return np.where(outcome > 0, density, self.log_zero(mean))

    def _both_tails(self, outcome: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """At most, and more than. The one away from the mean is summed: it may be tiny."""
        outcome, mean = np.broadcast_arrays(outcome, mean)
        rate = mean / self.shape
        low = (outcome < mean) & (rate > 1)
        jumps, chances = self._jumps(outcome, mean)
        shapes, within = jumps * self.shape, np.empty(jumps.shape)
        within[low] = gammainc(shapes[low], outcome[low, None])
        within[~low] = gammaincc(shapes[~low], outcome[~low, None])
        tail = np.minimum(np.sum(np.exp(chances) * within, axis=-1) + low * np.exp(-rate), 1)
        # With so many jumps it is the Gamma of the same mean and variance.
        many, shape, at = rate > _NORMAL_JUMPS / 2, mean / self.inflation, outcome / self.inflation
        tail[many] = np.where(low[many], *(f(shape[many], at[many]) for f in (gammainc, gammaincc)))
        return np.where(low, tail, 1 - tail), np.where(low, 1 - tail, tail)

    def cdf(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return self._both_tails(outcome, mean)[0]

    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return self._both_tails(outcome, mean)[1]

    def tails(self, y: Floats, position: Floats, size: Floats) -> tuple[Floats, Floats]:
        lower, upper = self._both_tails(y, np.exp(position))
        return lower, np.where(y > 0, upper, 1)

    def outcome_quantile(self, probability: float, mean: Floats, size: Floats) -> Floats:
        """Newton's method for the normal score in the log outcome, kept within a bracket."""
        quantile, level = np.zeros(len(mean)), np.broadcast_to(probability, mean.shape)
        rows = np.flatnonzero(np.exp(self.log_zero(mean)) < level)
        here = np.log(mean[rows] + self.shape)
        low, high = here - 600, np.log((mean[rows] + self.shape) / (1 - level[rows]))  # Markov
        for _ in range(60):
            quantile[rows] = outcome = np.exp(here)
            lower, upper = self._both_tails(outcome, mean[rows])
            score = np.sign(lower - upper) * -ndtri(np.clip(np.minimum(lower, upper), 1e-300, 1))
            excess = score - ndtri(level[rows])
            low, high = np.where(excess < 0, here, low), np.where(excess < 0, high, here)
            slope = self.log_density(outcome, mean[rows], size) + here + score**2 / 2
            here = here - excess * np.exp(-np.clip(slope, -50, 50)) / np.sqrt(2 * np.pi)
            here = np.where((low < here) & (here < high), here, (low + high) / 2)
            going = (np.abs(excess) > 1e-9) & (high - low > 1e-12)
            rows, here, low, high = rows[going], here[going], low[going], high[going]
        return quantile

    def outcome_edges(self, spanning: Floats, kinks: Floats, size: Floats) -> Floats:
        # Few jumps have a pole at 0 if their shape is small, and a peak each if it is large.
        peaks = np.arange(1, max(self.shape, 2), 0.5) * max(self.shape, 1)
        steps = np.append(4.0 ** np.arange(-8, 2), peaks[:40]) * np.ones((len(spanning), 1))
        return super().outcome_edges(_widened(spanning, steps), kinks, size)

    def kinks(
        self, loss: SmoothLoss, low: Floats, high: Floats, size: Floats, stretch: Floats
    ) -> tuple[Ints, Floats]:
        """Where the residual of 0 passes a knot."""
        residual = -loss.c * np.array(loss.knots or (1.0,)) / stretch[:, None]
        row = np.repeat(np.arange(len(size)), residual.shape[1])
        return row, self.crossing(np.zeros(1), size[row], residual.ravel())

    def landmarks(self, size: Floats) -> Floats:
        return super().landmarks(size) + np.log(self.inflation)


def _log_gamma(jumps: Floats, times: float, plus: float) -> Floats:
    """gammaln(times jumps + plus). Most rows run from 1 in steps of 1, and share their values."""
    count = jumps.shape[-1]
    values, others = np.empty(jumps.shape), jumps[..., -1] != count
    values[...] = gammaln(times * np.arange(1, count + 1) + plus)
    values[others] = gammaln(times * jumps[others] + plus)
    return values


def _widened(spanning: Floats, more: Floats) -> Floats:
    """With more edges between the first and the last."""
    return np.hstack([spanning[:, :-1], more, spanning[:, -1:]])
