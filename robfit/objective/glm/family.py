"""What the GLM families share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtri

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError, one_of
from robfit.objective.families import LARGEST_RESPONSE, Response, typical_size
from robfit.objective.glm.links import MEAN_LINKS, POSITION_LIMIT, Link
from robfit.objective.glm.quadrature import integral_rule
from robfit.objective.glm.shapes import AmountShape, Shape, tail_scores
from robfit.objective.glm.surprise import Surprise, WeighedFamily
from robfit.objective.losses import Classical, SmoothLoss
from robfit.objective.sample import Sample

_LAW_ROWS = 3000  # enough to tell the shape of a law
_UNDERFLOW = 1e-290
_LOG_MEANS = np.r_[-36:-16:4, -16:-6:2, -6:6, 6:18:2].astype(float)


@dataclass(frozen=True)
class GLMFamily(WeighedFamily):
    """A family whose outcome has the variance a mean + b mean^2, by default with the log link.

    A new one needs `names`, `checked`, `variance_terms`, `half_deviance`, `log_peak`, `cdf` and
    `survival`. A row's *size* is the part of its prior weight that shapes its distribution, such
    as the number of trials. Its *position* is the log of its *odds*, which are the mean itself
    unless that is a probability.

    Examples
    --------
    >>> import numpy as np, robfit
    >>> class Exponential(robfit.GLMFamily):
    ...     def checked(self, response):
    ...         return self.numbers(response), response.weights
    ...     def variance_terms(self, size):
    ...         return 0.0, 1.0
    ...     def half_deviance(self, outcome, mean, size):
    ...         return outcome / mean - 1 - np.log(outcome / mean)
    ...     def log_peak(self, outcome, size):
    ...         return -1 - np.log(outcome)
    ...     def cdf(self, outcome, mean, size):
    ...         return -np.expm1(-outcome / mean)
    ...     def survival(self, outcome, mean, size):
    ...         return np.exp(-outcome / mean)
    >>> Exponential().quantile(0.5, np.zeros(1), np.ones(1)).round(4)
    array([0.6931])
    """

    links: ClassVar[dict[str, Link]] = MEAN_LINKS  # for a family that has the field `link`

    def __post_init__(self) -> None:
        if hasattr(self, "link"):
            object.__setattr__(self, "link", one_of("link", self.link, self.links))

    @abstractmethod
    def variance_terms(self, size: Floats) -> tuple[float, Floats | float]:
        """a and b."""

    @abstractmethod
    def half_deviance(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        """How far the log density falls as the mean moves away from the outcome."""

    @abstractmethod
    def log_peak(self, outcome: Floats, size: Floats) -> Floats:
        """The log density of an outcome that equals the mean; smooth also between counts."""

    @abstractmethod
    def cdf(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        """The probability of at most this outcome."""

    @abstractmethod
    def survival(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        """The probability of more than this outcome."""

    def numbers(self, response: Response) -> Floats:
        """The response's values, if they are one column of numbers that can be fitted."""
        labelled = response.levels is not None and set(response.levels) - {False, True}
        if labelled or response.values.ndim > 1:
            raise InputError(
                f"The response {response.name!r} holds "
                f"{'text or categories' if labelled else 'two columns'}, but the "
                f"{type(self).__name__} family needs one column of numbers. Convert it, or use "
                'family="binomial" for two classes.'
            )
        y = response.values
        refuse(response, y, y > LARGEST_RESPONSE, f"The limit is {LARGEST_RESPONSE:g}: rescale it.")
        return y

    # The distribution of a row.

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        """The rows' sizes, and the multipliers of their losses."""
        return np.ones(len(weights)), weights

    def precision(self, size: Floats) -> Floats:
        """What `deviance` is multiplied by to be in units of the row's own variance."""
        return size

    def reduced(self, size: Floats) -> tuple[GLMFamily, Floats, Floats] | None:
        """A law with the same Pearson residuals, its sizes, and a shift; None for the family's own.

        Its position is `boundary_power` times the family's, plus the shift.
        """
        return None

    @property
    def boundary_power(self) -> float:
        """The power of the odds with which the squared residual of a y of 0 vanishes."""
        return 1.0

    @property
    def interpolated(self) -> bool:
        """Are the moments of psi so costly that rows should share a few tables of them?"""
        return False

    def largest(self, size: Floats) -> Floats | float:
        """The largest possible outcome."""
        return np.inf

    def folded(self, position: Floats, size: Floats) -> tuple[Floats, Floats | float]:
        """The outcome's mean, and -1 where the outcome is counted down from y's upper bound."""
        return np.exp(position), 1.0

    def outcome_variance(self, mean: Floats, size: Floats) -> Floats:
        linear, quadratic = self.variance_terms(size)
        return mean * (linear + quadratic * mean)

    def log_density(self, outcome: Floats, mean: Floats, size: Floats) -> Floats:
        return self.log_peak(outcome, size) - self.half_deviance(outcome, mean, size)

    def outcome_edges(self, spanning: Floats, kinks: Floats, size: Floats) -> Floats:
        """The edges of the panels over which to take expectations."""
        return np.clip(
            np.hstack([spanning, kinks]), np.maximum(spanning[:, :1], 0), spanning[:, -1:]
        )

    def outcome_rule(self, start: Floats, width: Floats) -> tuple[Floats, Floats]:
        return integral_rule(start, width)

    # The Pearson residual as a function of the position.

    @property
    def link_function(self) -> Link:
        return self.links[getattr(self, "link", "log")]

    def position_at(self, eta: Floats) -> Floats:
        link = self.link_function
        return link.position(link.bounded(eta))

    def position_of(self, y: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(y)

    def standardized(self, y: Floats, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        """The Pearson residual, and its gain (d mean / d position) / sd."""
        sd = np.sqrt(self.outcome_variance(odds, size))
        return (y - odds) / sd, odds / sd

    def rates(self, odds: Floats, size: Floats) -> tuple[Floats, Floats]:
        """The derivatives of log(sd) and log(gain) in the position."""
        linear, quadratic = self.variance_terms(size)
        gain_rate = linear / 2 / (linear + quadratic * odds)
        return 1 - gain_rate, gain_rate

    def crossing(self, y: Floats, size: Floats, residual: Floats) -> Floats:
        """The position at which y has this residual; infinite if it never does."""
        a, b = self.variance_terms(size)
        square = residual**2
        total = 2 * y + a * square + np.sqrt(square * (a * a * square + 4 * y * (a + b * y)))
        with np.errstate(divide="ignore"):
            above = total / np.maximum(2 - 2 * b * square, 0)
        return self.position_of(np.where(residual > 0, 2 * y * y / total, above))

    # The moments of psi as functions of the position.

    def closed_moments(
        self, loss: SmoothLoss, position: Floats, size: Floats, stretch: Floats
    ) -> Floats | None:
        """What `moments.psi_moments` returns, if the family has a closed form for this loss."""
        return None

    def constant_gain(self, size: Floats) -> Floats | None:
        """The gain, if the distribution of the Pearson residual does not depend on the mean."""
        return None

    def landmarks(self, size: Floats) -> Floats:
        """For each row, positions between which the moments are smooth and beyond which flat."""
        return np.broadcast_to(_LOG_MEANS, (len(size), len(_LOG_MEANS)))

    def kinks(
        self, loss: SmoothLoss, low: Floats, high: Floats, size: Floats, stretch: Floats
    ) -> tuple[Ints, Floats]:
        """The row and position of each kink that the moments have between low and high."""
        return np.zeros(0, dtype=int), np.zeros(0)

    # What every family provides.

    def mean(self, eta: Floats) -> Floats:
        return np.exp(self.position_at(eta))

    def mean_slope(self, eta: Floats) -> Floats:
        link = self.link_function
        # Outside its domain the link is mirrored, so that such a row's working weight stays small.
        mirrored = link.bounded(2 * np.clip(eta, *link.domain) - eta)
        return self.mean(eta) * link.slope(mirrored)

    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        return self.link_function.eta(self.position_of(y))

    def has_mean(self, eta: Floats) -> Bools:
        return np.isfinite(eta) & ((eta > 0) | (self.link_function is not MEAN_LINKS["inverse"]))

    def link_unit(self, sample: Sample) -> float:
        link = self.link_function
        return link.unit(typical_size(sample.y)) if np.isfinite(link.domain[0]) else 1.0

    def raised(self, eta: Floats, by: float) -> Floats:
        return self.link_function.eta(self.position_at(eta) + by)

    def variance(self, mean: Floats) -> Floats:
        return np.maximum(self.outcome_variance(mean, np.ones(())), np.exp(-2 * POSITION_LIMIT))

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * self.half_deviance(y, self.mean(eta), np.ones(()))

    def pearson_residuals(self, sample: Sample, eta: Floats) -> Floats:
        odds = np.exp(self.position_at(eta))
        return np.sqrt(sample.weights) * self.standardized(sample.y, odds, np.ones(()))[0]

    def tails(self, y: Floats, position: Floats, size: Floats) -> tuple[Floats, Floats]:
        """The probabilities of at most y and of at least y."""
        mean = np.exp(position)
        return self.cdf(y, mean, size), self.survival(y, mean, size)

    def normal_scores(self, sample: Sample, eta: Floats) -> Floats:
        size, surprise = self.split(sample.weights)[0], self.surprise or Surprise()
        if surprise.shape is None:
            lower, upper = self.tails(sample.y, self.position_at(eta), size)
        else:
            lower, upper = surprise.shape.tails(*self.shape_arguments(surprise.shape, sample, eta))
        far = np.sqrt(self.precision(size) * np.abs(self.deviance(sample.y, eta)))
        return surprise.studentized(tail_scores(lower, upper, far))

    # What the default loss needs.

    def shape_kind(self, sample: Sample) -> type[Shape] | None:
        """The kind of law that adapts to such data; None to judge rows by the family's own."""
        return None

    def shape_arguments(
        self, shape: Shape | type[Shape], sample: Sample, eta: Floats
    ) -> tuple[Floats, Floats]:
        """The rows as that law takes them."""
        return sample.y, self.mean(eta)

    def with_law(
        self, sample: Sample, eta: Floats, kept: Floats, eligible: Bools, fitted: int
    ) -> Self:
        family, shape, kind = self, None, self.shape_kind(sample)
        count = float(np.sum(kept * sample.copies))
        if kind is None:
            family = self.fitted_to(sample, eta, kept, fitted)
        else:
            rows = np.sort(np.random.default_rng(0).permutation(len(eta))[:_LAW_ROWS])
            rows = rows if kept[rows].any() else np.arange(len(eta))
            if kind is AmountShape and (ties := sample.ties) is not None and ties.many:
                # Tied amounts say nothing of the spread, but could shrink it to 0.
                kept = np.where(ties.others, kept, 1e-9 * kept)
                eligible = eligible & (ties.others | (sample.y == 0))
            copies = np.broadcast_to(sample.copies / np.mean(sample.copies), len(eta))[rows]
            arguments = self.shape_arguments(kind, sample.take(rows), eta[rows])
            shape = kind.of(*arguments, copies * kept[rows], copies * eligible[rows])
        if self.scale_range()[1] == 1 or (kind is None and not family.dispersed):
            return replace(family, surprise=Surprise())
        freedom = max(count - fitted, 1.0)
        return replace(family, surprise=Surprise(shape, freedom, freedom / max(count, freedom)))

    @property
    def dispersed(self) -> bool:
        """Does the family's own law rest on an estimated dispersion?"""
        return self.has_scale

    @property
    def balanced(self) -> GLMFamily | None:
        """The family to fall back on if an estimated variance costs the fit its total."""
        return None

    def fitted_to(self, sample: Sample, eta: Floats, kept: Floats, fitted: int) -> Self:
        rows = kept > 0
        counted = replace(sample, copies=sample.copies * kept).take(rows)
        return self.classically(counted, eta[rows], fitted)

    def classically(self, sample: Sample, eta: Floats, fitted: int) -> Self:
        """`estimated` under the classical loss, with any overdispersion that a robust one has."""
        return self.estimated(Classical(), sample, eta, fitted)

    def randomized(self, sample: Sample, eta: Floats, scores: Floats) -> Floats:
        """Dunn and Smyth's residuals: a count's tail takes a random share of its own mass."""
        size = self.split(sample.weights)[0]
        lower, upper = self.tails(sample.y, self.position_at(eta), size)
        own = np.clip(lower + upper - 1, 0, np.minimum(lower, upper))
        if own.max() < 1e-6:
            return scores
        share = even_shares(len(eta))
        lower, upper = lower - share * own, upper - (1 - share) * own
        spread = np.where(lower < upper, ndtri(lower), -ndtri(upper))
        return np.where(np.minimum(lower, upper) > _UNDERFLOW, spread, scores)

    def quantile(self, probability: float, eta: Floats, weights: Floats) -> Floats:
        """The least y, on the scale of the mean, whose cdf reaches the probability."""
        return self.outcome_quantile(probability, self.mean(eta), self.split(weights)[0])

    def outcome_quantile(self, probability: float, mean: Floats, size: Floats) -> Floats:
        low, high = np.log(mean) - 500, np.log(mean) + 50
        for _ in range(56):
            middle = (low + high) / 2
            enough = self.cdf(np.exp(middle), mean, size) >= probability
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.exp(high)


def refuse(response: Response, values: Floats, wrong: Bools, remedy: str) -> None:
    """Raise if any of the response's values is wrong, naming the first."""
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0])
        others = f" and {wrong.sum() - 1} more like it" if wrong.sum() > 1 else ""
        raise InputError(
            f"The response {response.name!r} has the value {values[first]:.10g} in row "
            f"{response.rows[first[0]]}{others}. {remedy}"
        )


def refuse_zeros(response: Response, values: Floats) -> None:
    if not values.any():
        raise InputError(
            f"The response {response.name!r} is 0 in every row, so its log mean has no "
            "estimate. Give rows with positive values too."
        )


def even_shares(count: int) -> Floats:
    """Uniform numbers for randomized residuals: evenly spaced, and in the same order each time."""
    return (np.random.default_rng(0).permutation(count) + 0.5) / count
