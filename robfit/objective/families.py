"""What a family must say about its response, and the Gaussian family."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError, one_of
from robfit.objective.losses import Loss, SmoothLoss, Tukey
from robfit.objective.option import Extensible
from robfit.objective.sample import Sample
from robfit.objective.scales import USUAL_RAMP, ramp, reweighted_scale

LARGEST_RESPONSE = 1e60
_MEAN_POWERS = {"identity": 1.0, "log": 0.0, "inverse": -1.0, "sqrt": 2.0}  # of eta; 0 is exp


@dataclass(frozen=True)
class Response:
    """The response as the user gave it, with what is needed to complain about it."""

    values: Floats  # (n,), or (n, 2) for cbind()
    weights: Floats
    name: str
    levels: tuple[Hashable, ...] | None  # if values are the codes of labels
    rows: np.ndarray  # the rows' labels
    strata: Ints | None = None


@dataclass(frozen=True)
class Classes:
    """Turns a term's coefficients into one for each class."""

    labels: tuple[Hashable, ...]
    effects: Floats  # (classes, dimensions); a baseline class has a row of zeros

    @property
    def shown(self) -> Ints:
        """Those that have coefficients to test."""
        return np.flatnonzero(self.effects.any(axis=1))

    def named(self, names: pd.Index) -> pd.Index:
        """The names of coefficients, each of which stands once for each class that is shown."""
        labels = cycle(self.labels[place] for place in self.shown)
        return pd.Index([f"{name}:{label}" for name, label in zip(names, labels, strict=False)])

    def of(self, values: Floats) -> Floats:
        """Coefficients or linear predictors, with a row for each class."""
        return self.effects @ np.broadcast_to(values, (self.effects.shape[1], values.shape[-1]))


@dataclass(frozen=True)
class Family(Extensible, ABC):
    """The response's distribution and link. Its formulas broadcast over leading axes."""

    scale: float = field(default=1.0, kw_only=True, repr=False)  # the dispersion's square root
    custom: ClassVar[dict[str, type]] = {}
    default_loss: ClassVar[SmoothLoss] = Tukey()
    has_likelihood: ClassVar[bool] = True  # False if it gives only a mean and a variance
    has_scale: ClassVar[bool] = False  # is `scale` a parameter?
    separable: ClassVar[bool] = False  # can a few terms fit every row exactly, at infinity?
    # Does a row's score depend on more than one number of its own: on other rows, or on an eta for
    # each class? The loss's Hessian is then not diagonal, and its data fit is a `CoupledFit`.
    coupled: ClassVar[bool] = False
    has_level: ClassVar[bool] = True  # False if a constant added to eta changes nothing
    ratio: ClassVar[str] = ""  # what exp(coefficient) is called, unless the link tells
    robust_deviance: ClassVar[str] = "Robust quasi-deviance"  # its name
    refusals: ClassVar[dict[str, str]] = {}  # an option or method that cannot apply -> why

    @property
    def linear(self) -> bool:
        """Is the link the identity and the variance constant, so that eta is in y's units?"""
        return False

    @property
    def name(self) -> str:
        """That of the class which the user chose."""
        return type(self).__name__

    @property
    def dimensions(self) -> int:
        """How many linear predictors a row has. Several stand on the axis before the rows'."""
        return 1

    @property
    def classes(self) -> Classes | None:
        """If the coefficients are reported class by class."""
        return None

    def repeated(self, by_column: Any) -> Any:
        """Each entry once for each coefficient that its column has in a table."""
        return by_column if self.classes is None else by_column.repeat(len(self.classes.shown))

    def reported(self, values: Floats) -> Floats:
        """Those coefficients, from the ones in a Solution."""
        classes = self.classes
        return values if classes is None else classes.of(values)[classes.shown].T.ravel()

    def named(self, repeated: pd.Index) -> pd.Index:
        """Their names."""
        return repeated if self.classes is None else self.classes.named(repeated)

    def refuse(self, what: str) -> None:
        if what in self.refusals:
            raise InputError(f"The {self.name} family takes no {self.refusals[what]}.")

    def sample(self, response: Response, offset: Floats) -> Sample:
        return Sample.plain(*self.checked(response), offset)

    def surrogates(self, sample: Sample) -> list[tuple[Family, Sample]]:
        """Problems with one independent eta a row, whose terms and outliers are this one's."""
        return [(self, sample)]

    def working(self, sample: Sample, eta: Floats) -> tuple[Floats, Floats]:
        """The weights and residuals of a Fisher scoring step."""
        if self.linear:
            return np.broadcast_to(sample.weights, eta.shape), sample.y - eta
        mean, slope = self.mean(eta), self.mean_slope(eta)
        variance = np.maximum(self.variance(mean), 1e-16 * mean * mean)  # a chance may round to 1
        weights = np.nan_to_num(sample.weights * slope / variance * slope, posinf=0)
        reach = 20 * self.link_unit(sample)
        return weights, np.clip(np.nan_to_num((sample.y - mean) / slope), -reach, reach)

    def matched(
        self, sample: Sample, eta: Floats, variance: Floats
    ) -> tuple[Floats, Floats, Floats] | None:
        """For rows whose eta has a normal prior: the weights and residuals of a regression that has
        their posterior mean and variance, and their marginal deviances. None if `working` will do.
        """
        return None

    def total_deviance(self, sample: Sample, eta: Floats, kept: Floats) -> float:
        """The classical one at unit scale, of rows that count by `kept`."""
        counts = kept * sample.copies * sample.weights
        return float(counts @ np.nan_to_num(self.deviance(sample.y, eta)))

    def fits_all(self, sample: Sample, eta: Floats) -> bool:
        """Is every row given its own class?"""
        right = np.abs(sample.y - self.mean(eta)) < 0.5
        return self.separable and bool(np.all(right & (sample.y % 1 == 0)))

    def are_labels(self, y: Floats) -> bool:
        """Is each of these responses, as the user gave them, one row's class?"""
        return self.separable and y.ndim == 1 and bool(np.isin(y, (0, 1)).all())

    def remarks(self, sample: Sample, eta: Floats) -> str:
        """What the summary says beside the deviance."""
        return f"Dispersion: {self.scale**2:.4g}" if self.has_scale else ""

    def completed(self, sample: Sample, eta: Floats) -> Self:
        """With what follows from the final fit, and the estimation did not need."""
        return self

    def observations(self, sample: Sample) -> float:
        """The n of the BIC."""
        return sample.count

    def reasons(self, sample: Sample, eta: Floats, scores: Floats) -> dict[str, Any]:
        """More columns for a table of outliers."""
        if (classes := self.classes) is None:
            return {}
        labels = pd.Index(classes.labels)
        return {
            "given": labels[sample.y.astype(int)],
            "likeliest": labels[classes.of(eta).argmax(axis=0)],
        }

    def fitted(self, sample: Sample, eta: Floats) -> tuple[Floats, Floats]:
        """The rows' expected responses, and the observed ones on the same scale."""
        return self.mean(eta), sample.y

    def for_labels(self, response: Response) -> Family:
        """The family, told which classes there are, if it takes any number of them."""
        return self

    def for_response(self, y: Floats, weights: Floats) -> Self:
        """The family, told what form the user's response has, before that is checked."""
        return self

    @abstractmethod
    def checked(self, response: Response) -> tuple[Floats, Floats]:
        """y on the scale of the mean, and the prior weights; an error if y is impossible."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The inverse link. It is finite for every finite eta."""

    @abstractmethod
    def mean_slope(self, eta: Floats) -> Floats:
        """d mean / d eta."""

    @abstractmethod
    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        """The link of a mean near y, finite also where y is on the boundary."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """The variance of y at unit prior weight, over scale^2."""

    @abstractmethod
    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """The classical deviance at unit prior weight and scale."""

    @abstractmethod
    def normal_scores(self, sample: Sample, eta: Floats) -> Floats:
        """The signed normal quantile of each y's tail probability: outliers go by this."""

    def has_mean(self, eta: Floats) -> Bools:
        """False where the link gives no mean, not even one at the end of y's range."""
        return np.isfinite(eta)

    def link_unit(self, sample: Sample) -> float:
        """A large change in a typical row's eta: 1, unless eta has the units of a power of y."""
        return 1.0

    def information_unit(self, sample: Sample) -> float:
        """The order of a typical row's curvature, as far as it depends on the units of y."""
        return self.link_unit(sample) ** -2

    def raised(self, eta: Floats, by: float) -> Floats:
        """The eta at which the log of the mean, or of its odds, is greater by this much."""
        return eta + by

    def randomized(self, sample: Sample, eta: Floats, scores: Floats) -> Floats:
        """The normal scores, made standard normal under the model even if y is discrete."""
        return scores

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        """The family with its dispersion estimated around a fit of `fitted` coefficients."""
        return self

    @property
    def auto_loss(self) -> SmoothLoss:
        """What loss="auto" means. `default_loss` is the M-estimator that suits the family."""
        return self.default_loss

    @property
    def strict(self) -> Self | None:
        """The family without the overdispersion that has been estimated for it, if any has."""
        return None

    def tail_weights(self, scores: Floats) -> Floats:
        """How much rows with these normal scores count, unless the model is linear."""
        return ramp(scores, USUAL_RAMP[0])

    def typical_variance(self, eta: Floats) -> float:
        """The variance of y in a typical row."""
        return float(self.scale**2 * self.variance(self.mean(np.asarray(np.median(eta)))))

    def scale_range(self) -> tuple[float, float]:
        """The scales that deviance residuals may have while the dispersion is unknown."""
        return (0.0, np.inf) if self.has_scale else (1.0, 1.0)

    def strata(self, sample: Sample) -> Ints:
        """Classes of rows that folds and subsets must keep in proportion."""
        return np.zeros(len(sample), dtype=int)

    def pearson_residuals(self, sample: Sample, eta: Floats) -> Floats:
        mean = self.mean(eta)
        return (sample.y - mean) * np.sqrt(sample.weights / self.variance(mean))

    def deviance_residuals(self, sample: Sample, eta: Floats) -> Floats:
        size = np.sqrt(sample.weights * np.maximum(self.deviance(sample.y, eta), 0))
        return np.copysign(size, sample.y - self.mean(eta))


@dataclass(frozen=True)
class Gaussian(Family):
    """Errors of constant variance; with the identity link, the linear model.

    Parameters
    ----------
    link : {"identity", "log", "inverse", "sqrt"}
        The others model the mean of y itself, so y may be 0 or negative in some rows.

    Examples
    --------
    >>> import robfit
    >>> robfit.Gaussian().label
    'Gaussian'
    """

    link: str = "identity"
    has_scale = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", one_of("link", self.link, _MEAN_POWERS))

    @property
    def linear(self) -> bool:
        return self.link == "identity"

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        labelled = response.levels is not None and set(response.levels) - {False, True}
        if labelled or response.values.ndim > 1:
            held = "text or categories" if labelled else "two columns"
            raise InputError(
                f"The response {response.name!r} holds {held}, but the Gaussian family needs one "
                'column of numbers. Convert it, or for classes use family="binomial" or '
                '"multinomial".'
            )
        sizes = np.abs(response.values[response.values != 0])
        if len(sizes) and not 1 / LARGEST_RESPONSE <= np.median(sizes) <= LARGEST_RESPONSE:
            raise InputError(
                f"The response {response.name!r} is of order {np.median(sizes):.0e}, but the "
                f"limits are {1 / LARGEST_RESPONSE:g} and {LARGEST_RESPONSE:g}: rescale it."
            )
        if self.link in ("log", "sqrt") and not np.any(response.values > 0):
            raise InputError(
                f"The response {response.name!r} has no positive value, but the {self.link} link "
                'needs a positive mean. Change its sign, or use family="gaussian".'
            )
        return response.values, response.weights

    def _derivative(self, eta: Floats, order: int) -> Floats:
        """Of the mean in eta, which is held where the mean's square stays finite."""
        if not (power := _MEAN_POWERS[self.link]):
            return np.exp(np.clip(eta, -150, 150))
        eta = np.copysign(np.clip(np.abs(eta), 1e-35, 1e35), eta)
        return np.prod(power - np.arange(order)) * eta ** (power - order)

    def mean(self, eta: Floats) -> Floats:
        return eta if self.linear else self._derivative(eta, 0)

    def mean_slope(self, eta: Floats) -> Floats:
        return np.ones(np.shape(eta)) if self.linear else self._derivative(eta, 1)

    def mean_bend(self, eta: Floats) -> Floats:
        """d^2 mean / d eta^2."""
        return self._derivative(eta, 2)

    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        if self.linear:
            return y
        sign = -1 if self.link == "inverse" and np.median(y) < 0 else 1
        mean, power = np.maximum(sign * y, typical_size(y) / 100), _MEAN_POWERS[self.link]
        return sign * mean ** (1 / power) if power else np.log(mean)

    def link_unit(self, sample: Sample) -> float:
        power = _MEAN_POWERS[self.link]
        return typical_size(sample.y) ** (1 / power) if power and not self.linear else 1.0

    def information_unit(self, sample: Sample) -> float:
        return 1.0 if self.linear else (typical_size(sample.y) / self.link_unit(sample)) ** 2

    def raised(self, eta: Floats, by: float) -> Floats:
        return eta * np.exp(by / power) if (power := _MEAN_POWERS[self.link]) else eta + by

    def variance(self, mean: Floats) -> Floats:
        return np.ones(np.shape(mean))

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return np.square(y - self.mean(eta))

    def pearson_residuals(self, sample: Sample, eta: Floats) -> Floats:
        return (sample.y - self.mean(eta)) * np.sqrt(sample.weights)

    deviance_residuals = pearson_residuals

    def normal_scores(self, sample: Sample, eta: Floats) -> Floats:
        return self.pearson_residuals(sample, eta) / sample.spread / self.scale

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        residuals = self.pearson_residuals(sample, eta) / sample.spread
        if loss.robust:
            scale = float(reweighted_scale(residuals, fitted, sample.ties))
        else:
            scale = root_mean_square(residuals, sample, fitted)
        return replace(self, scale=max(scale, rounding_scale(sample)))

    @property
    def label(self) -> str:
        return "Gaussian" if self.linear else f"Gaussian ({self.link} link)"


def fits_exactly(family: Family, sample: Sample) -> bool:
    """Is this a linear model whose scale is no more than rounding error?"""
    return family.linear and family.scale <= 10 * rounding_scale(sample)


def rounding_scale(sample: Sample) -> float:
    """A scale safely above the rounding error in y: residuals below it mean an exact fit."""
    sizes = np.abs(sample.y) * np.sqrt(sample.weights)
    middle = len(sizes := sizes[sizes > 0]) // 2
    return 1e-13 * (float(np.partition(sizes, middle)[middle]) if len(sizes) else 1.0)


def root_mean_square(residuals: Floats, sample: Sample, fitted: int) -> float:
    """On the degrees of freedom that `fitted` coefficients leave."""
    total = np.hypot.reduce(residuals * np.sqrt(sample.copies))
    return float(total / np.sqrt(max(sample.count - fitted, 1)))


def typical_size(values: Floats) -> float:
    """The median size of those that are not 0; 1 if all are."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0
