"""The multinomial family.

K classes have K - 1 linear predictors, which are the coordinates of the classes' log-probabilities
in an orthonormal basis of contrasts. Penalties and priors see only the length of a term's
coefficients, so no class is a baseline.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import ndtri, ndtri_exp

from robfit.arrays import Floats, Ints
from robfit.errors import InputError, require
from robfit.objective.coupled.base import CoupledFamily, Likelihood, Local
from robfit.objective.families import Classes, Family, Response
from robfit.objective.glm.binomial import Binomial, kish_unit
from robfit.objective.glm.family import even_shares
from robfit.objective.sample import Sample

_MOST_CLASSES = 50
_FARTHEST = 1e100
_CLASSWISE = {
    "offset": "offset, as one number cannot move several classes. Make it a predictor",
    "limits": "limits, as a term has a coefficient for each class. Drop them",
    "l1_bound": 'l1_bound, as a term has a coefficient for each class. Use penalty="lasso"',
    "debiased": 'method="debiased", which steps along one coefficient. Use "bootstrap"',
    "interval": "interval or se of a prediction. Use confint() for the coefficients",
    "terms": 'type="terms", as a term has a part for each class. Use type="link"',
    "margins": 'margins(), as a prediction has a column for each class. Use plot("effects")',
    "nested": "test of one fit against another. Use anova() by itself, or test()",
}


@dataclass(frozen=True)
class Multinomial(CoupledFamily):
    """Any number of classes without an order, under the logit link.

    The response has labels or whole numbers. A term enters for all classes or for none. With two
    classes the fit is the binomial one.

    Parameters
    ----------
    baseline : label, optional
        Report each coefficient as a log odds ratio against this class, as `nnet::multinom` does
        against the first. By default a term's coefficients sum to 0 over the classes, as in
        glmnet. The fit is the same either way.

    Examples
    --------
    >>> import robfit
    >>> carrots = robfit.datasets.load("carrots")
    >>> m = robfit.fit("block ~ success", carrots, family="multinomial", penalty="none")
    >>> m.coef.columns.tolist()
    ['B1', 'B2', 'B3']
    """

    baseline: Any = None
    labels: tuple[Hashable, ...] = field(default=(), kw_only=True, repr=False, compare=False)
    unit: float = field(default=1.0, kw_only=True, repr=False, compare=False)  # of the weights

    ratio = "Odds ratio"
    refusals: ClassVar[dict[str, str]] = _CLASSWISE

    @property
    def label(self) -> str:
        return _label(self.labels, self.baseline)

    @property
    def dimensions(self) -> int:
        return len(self.labels) - 1

    @cached_property
    def contrasts(self) -> Floats:
        """(classes, dimensions)."""
        return helmert(len(self.labels)).T

    @property
    def classes(self) -> Classes:
        return _classes(self.labels, self.contrasts, self.baseline)

    def for_labels(self, response: Response) -> Family:
        values, labels = response.values, response.levels
        if labels is None:
            if values.ndim > 1 or np.any(values % 1):
                raise InputError(
                    f"The response {response.name!r} must be one column of labels or whole "
                    "numbers for the multinomial family. For a table of counts, give a row for "
                    "each class, with its count in frequencies=."
                )
            labels = tuple(np.unique(values).astype(int).tolist())
        if not 2 <= len(labels) <= _MOST_CLASSES:
            raise InputError(
                f"The response {response.name!r} has {len(labels):,} different values, but the "
                f"multinomial family takes 2 to {_MOST_CLASSES} classes. Merge rare ones, or "
                "check that it is a class."
            )
        known = self.baseline is None or self.baseline in labels
        require(known, "baseline", self.baseline, f"one of the classes {list(labels)}")
        unit = kish_unit(response.weights)
        if len(labels) == 2:
            return TwoClasses(baseline=self.baseline, labels=labels, unit=unit)
        return replace(self, labels=labels, unit=unit)

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        return _codes(response, self.labels), response.weights / self.unit

    def likelihood(self, sample: Sample, weights: Floats) -> Likelihood:
        return _Labels(self, sample.y.astype(int), weights)

    def surrogates(self, sample: Sample) -> list[tuple[Family, Sample]]:
        """Each class against the others."""
        each = range(len(self.labels))
        return [
            (Binomial(overdispersion=0), replace(sample, y=1.0 * (sample.y == k))) for k in each
        ]

    def log_densities(self, sample: Sample, eta: Floats, kept: Floats) -> Floats:
        return self._own(sample, self.logs(eta))

    def are_labels(self, y: Floats) -> bool:
        return y.ndim == 1

    def strata(self, sample: Sample) -> Ints:
        return sample.y.astype(int)

    def logs(self, eta: Floats) -> Floats:
        """The log-probabilities, with the classes on the axis before the rows'."""
        eta = np.broadcast_to(eta, (*eta.shape[:-2], self.dimensions, eta.shape[-1]))
        logits = self.contrasts @ np.clip(eta, -_FARTHEST, _FARTHEST)
        logits -= logits.max(axis=-2, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=-2, keepdims=True))

    def mean(self, eta: Floats) -> Floats:
        return np.exp(self.logs(eta))

    def _own(self, sample: Sample, logs: Floats) -> Floats:
        return logs[..., sample.y.astype(int), np.arange(len(sample))]

    def fitted(self, sample: Sample, eta: Floats) -> tuple[Floats, Floats]:
        return self.mean(eta), np.eye(len(self.labels))[:, sample.y.astype(int)]

    def fits_all(self, sample: Sample, eta: Floats) -> bool:
        return bool(np.all(self.logs(eta).argmax(axis=0) == sample.y))

    def remarks(self, sample: Sample, eta: Floats) -> str:
        right = self.logs(eta).argmax(axis=0) == sample.y
        return f"Classed rightly: {np.average(right, weights=sample.weights * sample.copies):.1%}"

    def working(self, sample: Sample, eta: Floats) -> tuple[Floats, Floats]:
        return self.matched(sample, eta, np.zeros(len(sample)))[:2]

    def matched(
        self, sample: Sample, eta: Floats, variance: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """One weight serves all of a row's linear predictors.

        The doubt in eta moderates the probabilities, as it does a probit's (MacKay, 1992).
        """
        moderation = np.sqrt(1 + np.pi * variance / 4)
        local = _Labels(self, sample.y.astype(int), np.ones(len(sample))).at(eta / moderation)
        curvature = np.maximum(local.mean_curvature / moderation**2, 1e-300)
        residuals = local.score / moderation / curvature
        residuals /= np.maximum(np.hypot.reduce(residuals, axis=0) / (20 * moderation), 1)
        weights = curvature / np.maximum(1 - variance * curvature, 0.1)
        return sample.weights * weights, residuals, 2 * sample.weights * local.losses

    def deviance_residuals(self, sample: Sample, eta: Floats) -> Floats:
        return np.sqrt(-2 * sample.weights * self._own(sample, self.logs(eta)))

    def pearson_residuals(self, sample: Sample, eta: Floats) -> Floats:
        return np.sqrt(sample.weights * np.expm1(-self._own(sample, self.logs(eta))))

    def normal_scores(self, sample: Sample, eta: Floats) -> Floats:
        """Of the chance of a class that is as unlikely as the row's own; never below 0."""
        return np.maximum(-ndtri_exp(self._log_tails(sample, eta, 1.0)), 0)

    def randomized(self, sample: Sample, eta: Floats, scores: Floats) -> Floats:
        shares = even_shares(len(sample))
        return np.where(scores > 6, scores, -ndtri(np.exp(self._log_tails(sample, eta, shares))))

    def _log_tails(self, sample: Sample, eta: Floats, share: Floats | float) -> Floats:
        own = self._own(sample, logs := self.logs(eta))
        rarer = np.exp(np.minimum(logs - own, 0)).sum(axis=0, where=logs <= own) - 1
        return np.minimum(own + np.log(rarer + share), 0)


@dataclass(frozen=True)
class TwoClasses(Binomial):
    """The binomial family, with its results class by class."""

    baseline: Any = None
    labels: tuple[Hashable, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    refusals: ClassVar[dict[str, str]] = {
        what: f'{why}, or family="binomial"' for what, why in _CLASSWISE.items()
    }

    @property
    def name(self) -> str:
        return Multinomial.__name__

    @property
    def label(self) -> str:
        return _label(self.labels, self.baseline)

    @property
    def classes(self) -> Classes:
        return _classes(self.labels, np.array([[-0.5], [0.5]]), self.baseline)

    def for_response(self, y: Floats, weights: Floats) -> Self:
        return self

    def checked(self, response: Response) -> tuple[Floats, Floats]:
        return super().checked(replace(response, values=_codes(response, self.labels)))

    def fitted(self, sample: Sample, eta: Floats) -> tuple[Floats, Floats]:
        return np.array([self.mean(-eta), self.mean(eta)]), np.array([1 - sample.y, sample.y])


def _label(labels: tuple[Hashable, ...], baseline: Any) -> str:
    coding = "that sum to 0" if baseline is None else f"against {baseline}"
    return (
        f"Multinomial ({len(labels)} classes, coefficients {coding})" if labels else "Multinomial"
    )


def _classes(labels: tuple[Hashable, ...], contrasts: Floats, baseline: Any) -> Classes:
    return Classes(
        labels, contrasts - (0 if baseline is None else contrasts[labels.index(baseline)])
    )


def _codes(response: Response, labels: tuple[Hashable, ...]) -> Floats:
    if response.levels is not None:
        return response.values
    numbers = np.array(labels, dtype=float)
    if not (known := np.isin(response.values, numbers)).all():
        raise InputError(
            f"The response {response.name!r} has the value {response.values[~known][0]:g}, which "
            f"is none of the fit's classes {list(labels)}: correct it."
        )
    return np.searchsorted(numbers, response.values).astype(float)


class _Labels(Likelihood):
    def __init__(self, family: Multinomial, codes: Ints, weights: Floats) -> None:
        super().__init__(weights)
        self.family, self.own = family, (codes, np.arange(len(codes)))

    def at(self, eta: Floats) -> _LocalLabels:
        return _LocalLabels(self, self.family.logs(eta))


class _LocalLabels(Local):
    def __init__(self, rows: _Labels, logs: Floats) -> None:
        self._weights, self._contrasts, chances = rows.weights, rows.family.contrasts, np.exp(logs)
        self._chances, self.losses = chances, -rows.weights * logs[rows.own]
        errors = -chances
        errors[rows.own] = -np.expm1(logs[rows.own])
        self._errors = self._contrasts.T @ errors
        self.score = rows.weights * self._errors
        means = self._contrasts.T @ chances
        self._steps = steps = self._contrasts.T[:, :, None] - means[:, None]
        self._blocks = np.einsum("aki,bki->abi", steps * (chances * rows.weights), steps)
        self.mean_curvature = np.trace(self._blocks) / len(steps)
        self.diagonal = np.sqrt(np.einsum("abi,abi->i", self._blocks, self._blocks))

    def times(self, change: Floats) -> Floats:
        return np.einsum("abi,bi->ai", self._blocks, change)

    def hessian(self, z: Floats) -> Floats:
        k, m = len(z), len(self._blocks)
        hessian = np.empty((k, m, k, m))
        for a, b in zip(*np.triu_indices(m), strict=True):
            hessian[:, a, :, b] = hessian[:, b, :, a] = z * self._blocks[a, b] @ z.T
        return hessian.reshape(k * m, k * m)

    def factored(self, z: Floats) -> tuple[Floats, Floats]:
        u = np.einsum("ji,aki->kija", z, self._steps).reshape(
            self._chances.size, len(z) * len(self._steps)
        )
        return u, np.ravel(self._chances * self._weights)

    def row_scores(self, z: Floats) -> Floats:
        return np.einsum("ji,ai->ija", z, self._errors).reshape(
            z.shape[1], len(z) * len(self._steps)
        )
