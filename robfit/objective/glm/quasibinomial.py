"""The quasi-binomial family."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from robfit.arrays import Floats
from robfit.objective.families import Response, typical_size
from robfit.objective.glm.binomial import Proportions, proportions, weight_unit
from robfit.objective.glm.dispersion import (
    DISPERSION_RANGE,
    nearest_root,
    pearson_scale,
    scale_of_zeros,
)
from robfit.objective.losses import Loss
from robfit.objective.sample import Sample
from robfit.objective.scales import median_scale

_FINE = 1024.0  # the steps in which a typical row's proportion is counted, if it has no trials
_STEPS_PER_PRECISION = 16.0  # or this many times weight / phi, if that is more


@dataclass(frozen=True)
class _InflatedBinomial(Proportions):
    """The beta-binomial whose variance is a constant multiple of the binomial's."""

    factor: float = 1.0

    def inflation(self, size: Floats) -> Floats:
        return np.full(np.shape(size), self.factor)

    @property
    def interpolated(self) -> bool:
        return True

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        return proportions(response, counted=True)


@dataclass(frozen=True)
class QuasiBinomial(Proportions):
    """Proportions with the variance phi mean (1 - mean) / weight; `scale` is the root of phi.

    The response is any that `Binomial` takes, or proportions without trials. Tail probabilities
    and a robust loss's correction come from the beta-binomial with that variance, which without
    trials is nearly the Beta distribution. Under a robust loss, phi is 1 for two classes and at
    least 1 for successes out of trials.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "cauchit", "log", "identity"}

    Examples
    --------
    >>> import robfit
    >>> robfit.QuasiBinomial().label
    'Quasi-binomial (logit link)'
    """

    has_likelihood = False
    # The law's trials for each unit of weight; 0 if weights only multiply the losses of classes.
    grain: float = field(default=1.0, kw_only=True, repr=False)
    least_scale: float = field(default=0.0, kw_only=True, repr=False, compare=False)
    has_scale = True

    @property
    def label(self) -> str:
        return f"Quasi-binomial ({self.link} link)"

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        return proportions(response, counted=False)

    def for_response(self, y: Floats, weights: Floats) -> Self:
        family = super().for_response(y, weights)
        if y.ndim > 1:
            trials = np.maximum(y.sum(axis=1), 1e-300)
            y, weights = y[:, 0] / trials, weights * trials
        least = max(scale_of_zeros(shares, weights, 1.0) for shares in (y, 1 - y))
        return replace(family, least_scale=least)

    def scale_range(self) -> tuple[float, float]:
        return (self.least_scale, np.inf) if self.grouped else (1.0, 1.0)

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        ones = np.ones(len(weights))
        return (weights / self.scale**2, ones) if self.grain else (ones / self.scale**2, weights)

    def reduced(self, size: Floats) -> tuple[Proportions, Floats, Floats]:
        factor = self.scale**2 * (self.grain or 1)
        trials = np.maximum(np.rint(size * factor), 1)
        return _InflatedBinomial(factor=factor), trials, np.zeros(len(size))

    def tails(self, y: Floats, position: Floats, size: Floats) -> tuple[Floats, Floats]:
        law, trials, _ = self.reduced(size)
        return law.tails(y, position, trials)

    def quantile(self, probability: float, eta: Floats, weights: Floats) -> Floats:
        law, trials, _ = self.reduced(self.split(weights)[0])
        return law.outcome_quantile(probability, self.mean(eta) * trials, trials) / trials

    def classically(self, sample: Sample, eta: Floats, fitted: int) -> Self:
        family = super().classically(sample, eta, fitted)
        if not self.grouped:
            return replace(family, scale=float(np.sqrt(weight_unit(sample.y, sample.weights))))
        return replace(family, scale=max(family.scale, 1.0)) if family.grain == 1 else family

    def estimated(self, loss: Loss, sample: Sample, eta: Floats, fitted: int) -> Self:
        y, weights = sample.y, sample.weights
        unit, classes = typical_size(weights), not np.any((y > 0) & (y < 1))
        counts = np.append(weights, y * weights)
        counted = bool(np.all(np.abs(counts - np.rint(counts)) < 1e-3) and weights.min() > 0.5)

        def grain(phi: float) -> float:
            steps = max(_FINE, 2 ** np.ceil(np.log2(_STEPS_PER_PRECISION * unit / phi)))
            return 0.0 if classes else 1.0 if counted else float(steps / unit)

        def excess(phi: float) -> float:
            family = replace(self, scale=float(np.sqrt(phi)), grain=grain(phi))
            law, trials, _ = family.reduced(weights / phi)
            return law.excess(sample, self.position_at(eta), trials, fitted)[0]

        if not loss.robust:
            phi = pearson_scale(self, sample, eta, fitted, unit * DISPERSION_RANGE[0]) ** 2
        elif classes:
            phi = 1.0
        else:
            start = float(median_scale(self.deviance_residuals(sample, eta), fitted)) ** 2
            phi = nearest_root(excess, start, 1.0 if counted else 1e-9 * unit, weights.max())
        return replace(self, scale=float(np.sqrt(phi)), grain=grain(phi))
