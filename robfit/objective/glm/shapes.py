"""Laws with the data's own spread, skew and zeros. They judge rows, and never define the mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import betainc, expit, gammainc, gammaincc, log_ndtr, ndtr, ndtri

from robfit.arrays import Floats
from robfit.objective.glm.special import log_ways, stirling

_MANY_ZEROS = 0.15  # of the rows, beyond a Poisson law's: fewer may be errors
_EVIDENT = 2.0  # in log likelihood: what a law must gain over the usual one
_NARROWEST = 1e-20  # a squared coefficient of variation that is rounding error
_NORMAL = 1e-6  # and one below which a Gamma law is a log-normal one
_TRIMMED, _UNTRIMMED = 0.01, 0.95  # shares of the rows: worth allowing for; safely below the cut
_SMALLEST_TAIL = 1e-300


def tail_scores(lower: Floats, upper: Floats, far: Floats) -> Floats:
    """The signed normal quantile of the smaller tail. Where that underflows, `far` ranks rows."""
    tail = np.clip(np.minimum(lower, upper), _SMALLEST_TAIL, 0.5)
    return np.sign(lower - upper) * np.maximum(-ndtri(tail), far * (tail == _SMALLEST_TAIL))


@dataclass(frozen=True)
class Trend:
    """A line in a row's position, which is flat outside the positions that it was fitted to."""

    level: float
    slope: float
    low: float
    high: float

    @classmethod
    def of(cls, position: Floats, values: Floats, weights: Floats, link: str) -> Self:
        """Of the values' mean under the link "identity", "log" or "logit".

        A standard normal prior on the slope keeps it finite.
        """
        z = np.array([np.ones(len(position)), position - (position.min() + position.max()) / 2])
        mean = float(np.average(values, weights=weights))
        if link == "log":
            values = values / (mean := max(mean, _NARROWEST))
        coef, prior = np.zeros(2), np.array([1e-9, 1.0])
        for _ in range(25):
            fitted = {"identity": np.asarray, "log": np.exp, "logit": expit}[link](coef @ z)
            gain = {"identity": 1.0, "log": fitted, "logit": fitted * (1 - fitted)}[link]
            score = z @ (weights * (values - fitted)) - prior * coef
            step = np.linalg.solve((z * weights * gain) @ z.T + np.diag(prior), score)
            size = np.abs(step @ z).max()
            coef += step / (1 if link == "identity" else max(1, size / 2))
            if size < 1e-2 or link == "identity":
                break
        level = float(coef[0] + (np.log(mean) if link == "log" else 0))
        return cls(level, float(coef[1]), float(position.min()), float(position.max()))

    def __call__(self, position: Floats) -> Floats:
        centred = np.clip(position, self.low, self.high) - (self.low + self.high) / 2
        return self.level + self.slope * centred

    def beyond(self, position: Floats) -> Floats:
        """How far outside its positions these are."""
        return position - np.clip(position, self.low, self.high)


def _with_zeros(
    zeros: Trend | None, position: Floats, y: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """The tails of y from those of a positive y.

    Above the positions that were seen, zeros die out as a Poisson count's do. A low positive y is
    compared with the other positive ones, or the zeros would excuse any excess of its mean.
    """
    if zeros is None:
        return lower, upper
    chance = expit(zeros(position)) ** np.exp(np.clip(zeros.beyond(position), 0, 100))
    return np.where(y > 0, lower, chance), np.where(y > 0, upper * np.maximum(1 - chance, 0.5), 1)


@dataclass(frozen=True)
class CountShape:
    """A negative binomial of the variance mean + theta mean^power.

    Where zeros abound they have a chance of their own, and the law is that of a positive y less 1.
    """

    theta: float
    power: float
    zeros: Trend | None = None  # the log odds of a 0
    positive: Trend | None = None  # the log mean of a positive y less 1

    @classmethod
    def of(cls, y: Floats, mean: Floats, kept: Floats, eligible: Floats) -> Self:
        """By maximum likelihood on the kept rows; the zeros are counted among the eligible."""
        law, position = cls(0.0, 2.0), np.log(mean)
        rows = (kept > 0) & (y > 0)
        if np.average((y == 0) - np.exp(-mean), weights=eligible) > _MANY_ZEROS and rows.any():
            seen = eligible > 0
            zeros = Trend.of(position[seen], 1.0 * (y[seen] == 0), eligible[seen], "logit")
            positive = Trend.of(position[rows], y[rows] - 1 + 0.5 / rows.sum(), kept[rows], "log")
            law = replace(law, zeros=zeros, positive=positive)
        else:
            rows = kept > 0
        (y, mean), kept = law._counted(y[rows], mean[rows]), kept[rows]
        if kept @ ((np.square(y - mean) - y) / (1 + mean)) <= 0:
            return law

        def likeliest(power: float) -> tuple[float, float]:
            unit = mean ** (2 - power)

            def cost(log_theta: float) -> float:
                size = unit * np.exp(-log_theta)
                ways = log_ways(y, size) - y * np.log1p(size / mean)
                return -float(kept @ (ways - size * np.log1p(mean / size)))

            typical = np.log(np.average(mean, weights=kept)) * (power - 1)
            bounds, options = (-6 - max(typical, 0), 14 - 4 * power), {"xatol": 0.02}
            found = minimize_scalar(cost, bounds=bounds, method="bounded", options=options)
            return float(found.fun), float(np.exp(found.x))

        (quadratic, theta), (linear, other) = likeliest(2.0), likeliest(1.0)
        if linear < quadratic - _EVIDENT:
            return replace(law, theta=other, power=1.0)
        return replace(law, theta=theta)

    def _counted(self, y: Floats, mean: Floats) -> tuple[Floats, Floats]:
        if self.positive is None:
            return y, mean
        position = np.log(mean)
        above = np.maximum(self.positive.beyond(position), 0)
        return np.maximum(y - 1, 0), np.exp(self.positive(position) + above)

    def tails(self, y: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """The probabilities of at most y and of at least y."""
        count, expected = self._counted(y, mean)
        if self.theta:
            size = expected ** (2 - self.power) / self.theta
            lower = betainc(size, count + 1, size / (size + expected))
            upper = betainc(np.maximum(count, 1), size, expected / (size + expected))
        else:
            lower, upper = gammaincc(count + 1, expected), gammainc(np.maximum(count, 1), expected)
        return _with_zeros(self.zeros, np.log(mean), y, lower, np.where(count > 0, upper, 1))


@dataclass(frozen=True)
class AmountShape:
    """The law of y over its mean: 0 by some chance, and otherwise Gamma or log-normal.

    Each parameter follows the position, the log of the precision that the family gives the row.
    """

    lognormal: bool
    centre: Trend  # the mean of the log, or the log of the mean
    spread: Trend  # the log of the log's variance, or of the squared coefficient of variation
    zeros: Trend | None = None  # the log odds of a 0

    @classmethod
    def of(cls, ratio: Floats, position: Floats, kept: Floats, eligible: Floats) -> Self:
        """The likelier law of the kept rows; the zeros are counted among the eligible."""
        seen, rows, zeros = eligible > 0, (kept > 0) & (ratio > 0), None
        if not ratio.all():
            zeros = Trend.of(position[seen], 1.0 * (ratio[seen] == 0), eligible[seen], "logit")
        if not rows.any():
            flat = Trend(0.0, 0.0, 0.0, 0.0)
            return cls(True, flat, flat, zeros)
        trimmed = kept[rows].sum() < (1 - _TRIMMED) * eligible[ratio > 0].sum()
        ratio, position, kept = ratio[rows], position[rows], kept[rows]
        centre = Trend.of(position, np.log(ratio), kept, "identity")
        log = np.log(ratio) - centre(position)
        if (
            kept @ log**2 < _NORMAL * kept.sum()
            or _lognormal_lead(log, kept, bool(trimmed)) > _EVIDENT
        ):
            return cls(True, centre, Trend.of(position, log**2 + _NARROWEST, kept, "log"), zeros)
        centre = Trend.of(position, ratio, kept, "log")
        log = np.log(ratio) - centre(position)
        spread = Trend.of(position, 2 * (np.expm1(log) - log) + _NARROWEST, kept, "log")
        level = float(np.log(_gamma_dispersion(np.exp(spread.level))))
        return cls(False, centre, replace(spread, level=level), zeros)

    def tails(self, ratio: Floats, position: Floats) -> tuple[Floats, Floats]:
        """The probabilities of at most this ratio and of at least it."""
        log = np.log(np.maximum(ratio, _SMALLEST_TAIL)) - self.centre(position)
        if self.lognormal:
            score = log * np.exp(-self.spread(position) / 2)
            lower, upper = ndtr(score), ndtr(-score)
        else:
            shape = np.exp(-self.spread(position))
            lower, upper = (tail(shape, shape * np.exp(log)) for tail in (gammainc, gammaincc))
        return _with_zeros(self.zeros, position, ratio, lower, upper)


def _gamma_dispersion(deviance: float) -> float:
    """Nearly the maximum likelihood estimate, from the mean deviance."""
    return deviance * (6 + deviance) / (6 + 2 * deviance)


def _lognormal_lead(log: Floats, weights: Floats, trimmed: bool) -> float:
    """By how much these logs are likelier under a log-normal than under a Gamma law.

    Any `trimmed` sample looks short-tailed. So both laws are then truncated, well below the cut.
    """
    top = float(np.quantile(log, _UNTRIMMED)) if trimmed else np.inf
    log, weights = log[log <= top], weights[log <= top]
    mean, square, ratio = np.average([log, log**2, np.exp(log)], axis=1, weights=weights)
    variance = max(square - mean**2, _NORMAL)

    def lognormal(at: Floats) -> float:
        centre, log_sd = mean + at[0] * np.sqrt(variance), np.log(variance) / 2 + at[1]
        cost = (variance + (mean - centre) ** 2) * np.exp(-2 * log_sd) + np.log(2 * np.pi)
        return float(cost / 2 + log_sd + log_ndtr((top - centre) * np.exp(-log_sd)))

    def gamma(at: Floats) -> float:
        centre = np.log(ratio) + at[0] * np.sqrt(variance)
        shape = np.exp(-2 * at[1]) / _gamma_dispersion(max(2 * (np.log(ratio) - mean), _NORMAL))
        half = ratio * np.exp(-centre) - 1 - (mean - centre)
        below = max(gammainc(shape, shape * np.exp(top - centre)), _SMALLEST_TAIL)
        return float(shape * half + stirling(shape) - np.log(shape) + np.log(below))

    costs = [
        minimize(cost, np.zeros(2), bounds=[(-1, 3), (-1, 2)]).fun if trimmed else cost(np.zeros(2))
        for cost in (gamma, lognormal)
    ]
    return float(weights.sum() * (costs[0] - costs[1]))


Shape = CountShape | AmountShape
