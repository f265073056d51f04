"""What a family must say about its response, and the Gaussian family."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.errors import InputError
from robfit.objective.losses import Loss, SmoothLoss, Tukey
from robfit.objective.option import Extensible
from robfit.objective.sample import Sample
from robfit.objective.scales import reweighted_scale

LARGEST_RESPONSE = 1e60


@dataclass(frozen=True)
class Response:
    """The response as the user gave it, with what is needed to complain about it."""

    values: Floats  # (n,), or (n, 2) for cbind()
    weights: Floats
    name: str
    levels: tuple[Hashable, ...] | None  # if values are the codes of labels
    rows: np.ndarray  # the rows' labels


@dataclass(frozen=True)
class Family(Extensible, ABC):
    """The response's distribution and link. Its formulas broadcast over leading axes."""

    scale: float = field(default=1.0, kw_only=True, repr=False)  # the dispersion's square root
    custom: ClassVar[dict[str, type]] = {}
    default_loss: ClassVar[SmoothLoss] = Tukey()
    has_scale: ClassVar[bool] = False  # is `scale` a parameter?
    linear: ClassVar[bool] = False  # identity link and constant variance: eta is in y's units
    separable: ClassVar[bool] = False  # can a few terms fit every row exactly, at infinity?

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

    def randomized(self, sample: Sample, eta: Floats, scores: Floats) -> Floats:
        """The normal scores, made standard normal under the model even if y is discrete."""
        return scores

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        """The family with its dispersion estimated around a fit of `fitted` coefficients."""
        return self

    def loss_for(self, y: Floats) -> Loss:
        """The default loss for this response."""
        return self.default_loss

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
    """The linear model.

    Examples
    --------
    >>> import robfit
    >>> robfit.Gaussian().label
    'Gaussian'
    """

    has_scale = True
    linear = True

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        labelled = response.levels is not None and set(response.levels) - {False, True}
        if labelled or response.values.ndim > 1:
            held = "text or categories" if labelled else "two columns"
            raise InputError(
                f"The response {response.name!r} holds {held}, but the Gaussian family needs one "
                'column of numbers. Convert it, or use family="binomial" for two classes.'
            )
        sizes = np.abs(response.values[response.values != 0])
        if len(sizes) and not 1 / LARGEST_RESPONSE <= np.median(sizes) <= LARGEST_RESPONSE:
            raise InputError(
                f"The response {response.name!r} is of order {np.median(sizes):.0e}, but the "
                f"limits are {1 / LARGEST_RESPONSE:g} and {LARGEST_RESPONSE:g}: rescale it."
            )
        return response.values, response.weights

    def mean(self, eta: Floats) -> Floats:
        return eta

    def mean_slope(self, eta: Floats) -> Floats:
        return np.ones(np.shape(eta))

    def initial_eta(self, y: Floats, weights: Floats) -> Floats:
        return y

    def variance(self, mean: Floats) -> Floats:
        return np.ones(np.shape(mean))

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return np.square(y - eta)

    def pearson_residuals(self, sample: Sample, eta: Floats) -> Floats:
        return (sample.y - eta) * np.sqrt(sample.weights)

    deviance_residuals = pearson_residuals

    def normal_scores(self, sample: Sample, eta: Floats) -> Floats:
        return self.pearson_residuals(sample, eta) / sample.spread / self.scale

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        residuals = self.pearson_residuals(sample, eta) / sample.spread
        if loss.robust:
            scale = float(reweighted_scale(residuals, fitted, sample.ties))
        else:
            scale = float(np.hypot.reduce(residuals) / np.sqrt(max(len(eta) - fitted, 1)))
        return replace(self, scale=max(scale, rounding_scale(sample)))

    @property
    def label(self) -> str:
        return "Gaussian"


def fits_exactly(family: Family, sample: Sample) -> bool:
    """Is this a linear model whose scale is no more than rounding error?"""
    return family.linear and family.scale <= 10 * rounding_scale(sample)


def rounding_scale(sample: Sample) -> float:
    """A scale safely above the rounding error in y: residuals below it mean an exact fit."""
    sizes = np.sort(np.abs(sample.y) * np.sqrt(sample.weights))
    sizes = sizes[sizes > 0]
    return 1e-13 * (float(sizes[len(sizes) // 2]) if len(sizes) else 1.0)
