"""Intervals for the mean and for the response of new rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import stdtrit

from robfit.arrays import Floats, Ints
from robfit.estimate.record import Estimate
from robfit.inference.basis import Basis
from robfit.inference.covariance import Wald
from robfit.inference.influence import Expansion
from robfit.inference.significance import critical_value
from robfit.model.spread import Spread
from robfit.objective.families import Family, fits_exactly
from robfit.objective.glm import GLMFamily
from robfit.objective.losses import Classical
from robfit.sparsity import Stored

Bounds = tuple[Floats, Floats]
_GROSS = 4.5  # in scales


def confidence_bounds(wald: Wald, x: Stored, columns: Ints, offset: Floats, level: float) -> Bounds:
    """On the link scale, around the refit. x holds these `columns` of the design."""
    eta = wald.eta(x) + offset
    z = wald.basis.rows(x, columns)
    stretch, freedom = wald.reference(z)
    reach = critical_value(level, freedom) * stretch * np.sqrt(wald.variances(z))
    return eta - reach, eta + reach


@dataclass(frozen=True)
class Forecast:
    """The law of a new row's response around its predicted eta."""

    family: Family  # of the errors
    centre: float  # of the errors, at unit weight
    freedom: int
    wald: Wald | None  # for the variance of eta, if the fit is not shrunk
    basis: Basis  # else that is |z root|^2 - usual, for the row z in this basis
    root: Floats
    usual: float
    spread: Spread | None = None  # of a linear model's errors

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """A shrunk fit's held-out residuals hold noise, bias and a usual row's variance."""
        centre, n = estimate.datafit.error_centre(estimate.eta), estimate.nobs
        if not (estimate.shrunk or estimate.separated):
            wald, fitted = Wald.of(estimate), len(estimate.selected)
            errors, spread = _errors(estimate, estimate.eta, fitted)
            return cls(errors, centre, n - fitted, wald, wald.basis, np.empty((0, 0)), 0.0, spread)
        expansion, errors, spread, usual = Expansion.of(estimate), estimate.family, None, 0.0
        root = np.empty((len(expansion.basis.numbers), 0))  # every sparse row counts as a usual one
        if not issparse(expansion.z):
            root = np.transpose(np.linalg.qr(expansion.at_data() / n, mode="r"))
        if errors.linear:
            errors, spread = _errors(estimate, expansion.held_out_eta(), 0)
            usual = float(np.median(np.square(expansion.z @ root).sum(axis=1)))
        return cls(errors, centre, n - 1, None, expansion.basis, root, usual, spread)

    def without_rows(self) -> Self:
        return replace(self, wald=self.wald and self.wald.without_rows())

    def bounds(
        self, x: Stored, columns: Ints, eta: Floats, weights: Floats, level: float
    ) -> Bounds:
        """The family's quantiles around `eta`, moved out for the error in it."""
        z = self.basis.rows(x, columns)
        if self.wald is None:
            variance = np.maximum(np.square(z @ self.root).sum(axis=1) - self.usual, 0)
        else:
            variance = self.wald.require().variances(z)
        if isinstance(self.family, GLMFamily):
            return _quantile_bounds(self.family, eta, variance, weights, level)
        scale = self.family.scale * (1.0 if self.spread is None else self.spread(x, columns))
        centre = self.family.mean(eta) + self.centre / np.sqrt(weights)
        variance = variance * self.family.mean_slope(eta) ** 2
        spread = np.sqrt(scale**2 / weights + variance)
        reach = -stdtrit(self.freedom, (1 - level) / 2) * spread
        return centre - reach, centre + reach


def _quantile_bounds(
    family: GLMFamily, eta: Floats, variance: Floats, weights: Floats, level: float
) -> Bounds:
    """Eta moves as far as makes the noise and its own error add up, were both normal."""
    known, tail = np.isfinite(eta + variance + weights), (1 - level) / 2
    eta, variance, weights = eta[known], variance[known], weights[known]
    precision, slope = family.precision(family.split(weights)[0]), family.mean_slope(eta)
    noise = np.sqrt(family.variance(family.mean(eta)) / precision) / np.abs(slope)  # in eta
    shift = critical_value(level) * variance / (np.sqrt(noise**2 + variance) + noise)
    shift = np.copysign(shift, slope)
    bounds = np.full((2, len(known)), np.nan)
    bounds[0, known] = family.quantile(tail, eta - shift, weights)
    bounds[1, known] = family.quantile(1 - tail, eta + shift, weights)
    return bounds[0], bounds[1]


def _errors(estimate: Estimate, eta: Floats, fitted: int) -> tuple[Family, Spread | None]:
    """The family with the SD of all but gross errors, and how that varies along the model's terms.

    The loss's own scale may be inflated by outliers, or too small for errors with long tails.
    """
    family, data, settings = estimate.family, estimate.data, estimate.settings
    if not family.linear or settings.scale is not None:
        return family, None
    sample, spread = replace(data.sample, spread=1.0), None
    eta = eta + estimate.datafit.error_centre(estimate.eta) / np.sqrt(sample.weights)
    if settings.adaptive_loss and not fits_exactly(family, sample):
        terms, errors = estimate.slopes + 1, family.pearson_residuals(sample, eta)
        terms = terms if len(terms) <= data.most_terms else terms[:0]
        spread = Spread.of(data, estimate.coef, errors, estimate.weights, terms)
        sample = replace(sample, spread=1.0 if spread is None else spread(data.x))
    scores = family.estimated(settings.loss, sample, eta, fitted).normal_scores(sample, eta)
    rows = (np.abs(scores) <= _GROSS) | (not settings.loss.robust)
    family = family.estimated(Classical(), sample.take(rows), eta[rows], fitted)
    if (assessment := estimate.assessment) is not None:
        own = family.scale**2 * np.mean(sample.spread**2) * (1 + fitted / len(eta))
        short = assessment.chance * max(assessment.error - own, 0) / own
        family = replace(family, scale=family.scale * np.sqrt(1 + short))
    return family, spread
