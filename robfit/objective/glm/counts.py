"""What the families of counts share."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.links import POSITION_LIMIT
from robfit.objective.glm.moments import huber_count_moments
from robfit.objective.glm.quadrature import ORDER, runs, sum_rule
from robfit.objective.losses import Huber, SmoothLoss

_OUTLIER_TAIL = 0.00135  # the normal tail beyond the outlier cutoff
_SURPRISING = 0.05  # an event is an outlier if the sample should hold fewer that are as rare
_UNREMARKABLE_TAIL = 0.01


@dataclass(frozen=True)
class CountFamily(GLMFamily):
    """A family whose outcome is a Poisson, binomial or negative-binomial count."""

    def per_count(self, size: Floats) -> Floats | float:
        """The change in y that one more count makes."""
        return 1.0

    def outcome_edges(self, spanning: Floats, kinks: Floats, size: Floats) -> Floats:
        # The rule is exact on ORDER counts, so shorter panels would gain nothing.
        spanning = np.ceil(spanning / ORDER) * ORDER
        spanning[:, 0] -= ORDER
        edges = super().outcome_edges(spanning, np.floor(kinks) + 1, size)
        return np.minimum(edges, self.largest(size) + 1)

    def outcome_rule(self, start: Floats, width: Floats) -> tuple[Floats, Floats]:
        return sum_rule(start, width)

    def closed_moments(
        self, loss: SmoothLoss, position: Floats, size: Floats, stretch: Floats
    ) -> Floats | None:
        if type(loss) is not Huber or self.interpolated:  # a subclass may have another psi
            return None
        return huber_count_moments(loss, self, position, size, stretch)

    def kinks(
        self, loss: SmoothLoss, low: Floats, high: Floats, size: Floats, stretch: Floats
    ) -> tuple[Ints, Floats]:
        """The positions at which a count's residual passes a knot, while single counts matter."""
        knots = loss.c * np.array(loss.knots or (1.0, 3.0))
        residual = (np.append(-knots, knots) / stretch[:, None]).ravel()
        row = np.repeat(np.arange(len(size)), 2 * len(knots))
        variance = np.minimum(_kinked_variance(loss) * np.maximum(stretch[row], 1) ** 2, 1000)
        size, ends = size[row], np.clip([low[row], high[row]], -POSITION_LIMIT, 30)
        mean = self.folded(ends, size)[0]
        counts = mean + residual * np.sqrt(self.outcome_variance(mean, size))
        first = np.ceil(np.maximum(counts[0], 0))
        last = np.minimum(np.minimum(counts[1], 2 * variance), self.largest(size))
        run, place = runs(np.maximum(np.floor(last) - first + 1, 0).astype(int))
        count = first[run] + place
        matters = (self.outcome_variance(count, size[run]) <= variance[run]) | (count < 20)
        run, count = run[matters], count[matters]
        return row[run], self.crossing(count * self.per_count(size[run]), size[run], residual[run])

    def first_kinks(self, loss: SmoothLoss, size: Floats, stretch: Floats) -> tuple[Ints, Floats]:
        """Those of the smallest counts alone, which are all that matter under overdispersion."""
        knots = loss.c * np.array(loss.knots or (1.0,))
        grid = np.meshgrid(np.arange(len(size)), np.arange(4.0), np.append(-knots, knots))
        row, count, residual = (values.ravel() for values in grid)
        y = count * self.per_count(size[row])
        return row, self.crossing(y, size[row], residual / stretch[row])

    def tails(self, y: Floats, position: Floats, size: Floats) -> tuple[Floats, Floats]:
        """As for any family, but a single event is judged by how many as rare are expected."""
        mean, sign = self.folded(position, size)
        count = np.rint(y / self.per_count(size))
        count = np.where(sign < 0, self.largest(size) - count, count)
        lower = self.cdf(count, mean, size)
        upper = np.where(count > 0, self.survival(np.maximum(count - 1, 0), mean, size), 1)
        chances = np.sort(self.survival(np.zeros(len(y)), mean, size))
        as_rare = np.append(0, np.cumsum(chances))[np.searchsorted(chances, upper * (1 + 1e-9))]
        floor = np.minimum(as_rare * _OUTLIER_TAIL / _SURPRISING, _UNREMARKABLE_TAIL)
        upper = np.maximum(upper, floor * (count == 1))
        return np.where(sign < 0, upper, lower), np.where(sign < 0, lower, upper)

    def quantile(self, probability: float, eta: Floats, weights: Floats) -> Floats:
        size = self.split(weights)[0]
        unit = self.per_count(size)
        return self.outcome_quantile(probability, self.mean(eta) / unit, size) * unit

    def outcome_quantile(self, probability: float, mean: Floats, size: Floats) -> Floats:
        reach = np.sqrt(np.abs(self.outcome_variance(mean, size)) / (1 - probability))  # Chebyshev
        low = np.full(len(mean), -1.0)
        high = np.minimum(np.ceil(mean + reach), self.largest(size))
        while np.any(high - low > np.maximum(1, 1e-15 * high)):
            middle = np.ceil((low + high) / 2)
            enough = self.cdf(middle, mean, size) >= probability
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high


@cache
def _kinked_variance(loss: SmoothLoss) -> float:
    """The variance up to which kinks are followed. Later ones move E psi by 0.01 / variance."""
    if type(loss) is Huber:  # a closed form makes them cheap
        return 1000.0
    knots = loss.c * np.array(loss.knots)
    jumps = loss.psi_prime(knots * (1 + 1e-9)) - loss.psi_prime(knots * (1 - 1e-9))
    return 100.0 if np.any(np.abs(jumps) > 1e-6) else 12.0


def fractional(values: Floats) -> Bools:
    """Which values are further from a whole number than rounding explains."""
    return np.abs(values - np.rint(values)) > 1e-7 + 1e-14 * np.abs(values)


def saturated(family: GLMFamily, y: Floats, weights: Floats) -> Floats:
    """Each row's log likelihood where its mean is its y."""
    size, copies = family.split(weights)
    outcome = np.rint(y / family.per_count(size)) if isinstance(family, CountFamily) else y
    return copies * family.log_peak(outcome, size)
