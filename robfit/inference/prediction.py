"""Intervals for the mean and for the response of new rows."""

import numpy as np
from scipy.special import stdtrit

from robfit.arrays import Floats, Ints
from robfit.inference.basis import is_shrunk
from robfit.inference.covariance import Wald
from robfit.inference.influence import Expansion
from robfit.inference.outliers import error_centre
from robfit.inference.significance import critical_value
from robfit.objective.families import Family
from robfit.objective.glm import GLMFamily
from robfit.objective.losses import Classical
from robfit.selection.estimate import Estimate

Bounds = tuple[Floats, Floats]
_GROSS = 4.5  # in scales


def confidence_bounds(wald: Wald, x: Floats, columns: Ints, offset: Floats, level: float) -> Bounds:
    """On the link scale, around the refit. x holds these `columns` of the design."""
    eta = x @ wald.coef[wald.numbers > 0] + wald.coef[wald.numbers == 0].sum() + offset
    reach = critical_value(level) * np.sqrt(wald.variances(wald.basis.rows(x, columns)))
    return eta - reach, eta + reach


def prediction_bounds(
    estimate: Estimate, x: Floats, columns: Ints, eta: Floats, weights: Floats, level: float
) -> Bounds:
    """The family's quantiles around `eta`, moved out for the error in it."""
    held = is_shrunk(estimate) or estimate.separated
    family, variance, fitted = (_shrunk if held else _unshrunk)(estimate, x, columns)
    if isinstance(family, GLMFamily):
        return _quantile_bounds(family, eta, variance, weights, level)
    centre = eta + error_centre(estimate.options.loss, estimate) / np.sqrt(weights)
    spread = np.sqrt(family.scale**2 / weights + variance)
    reach = -stdtrit(len(estimate.eta) - fitted, (1 - level) / 2) * spread
    return centre - reach, centre + reach


def _quantile_bounds(
    family: GLMFamily, eta: Floats, variance: Floats, weights: Floats, level: float
) -> Bounds:
    """Eta moves as far as makes the noise and its own error add up, were both normal."""
    known, tail = np.isfinite(eta + variance + weights), (1 - level) / 2
    eta, variance, weights = eta[known], variance[known], weights[known]
    copies = family.split(weights)[1]
    noise = family.scale * np.sqrt(family.variance(family.mean(eta)) * copies / weights)
    noise = noise / family.mean_slope(eta)  # on the link scale
    shift = critical_value(level) * variance / (np.sqrt(noise**2 + variance) + noise)
    bounds = np.full((2, len(known)), np.nan)
    bounds[0, known] = family.quantile(tail, eta - shift, weights)
    bounds[1, known] = family.quantile(1 - tail, eta + shift, weights)
    return bounds[0], bounds[1]


def _unshrunk(estimate: Estimate, x: Floats, columns: Ints) -> tuple[Family, Floats, int]:
    """The errors' distribution, the variance of eta, and the degrees of freedom used up."""
    wald = Wald(estimate).require()
    fitted = len(wald.numbers)
    family = _error_family(estimate, estimate.eta, fitted)
    return family, wald.variances(wald.basis.rows(x, columns)), fitted


def _shrunk(estimate: Estimate, x: Floats, columns: Ints) -> tuple[Family, Floats, int]:
    """Leave-one-out residuals hold the noise, the bias of shrinking, and a usual row's variance."""
    expansion = Expansion.of(estimate)
    root = np.transpose(np.linalg.qr(expansion.at_data() / len(estimate.eta), mode="r"))
    variance = np.square(expansion.basis.rows(x, columns) @ root).sum(axis=1)
    if not estimate.datafit.family.linear:
        return estimate.datafit.family, variance, 0
    usual = np.median(np.square(expansion.z @ root).sum(axis=1))
    return _error_family(estimate, expansion.held_out_eta(), 0), np.maximum(variance - usual, 0), 1


def _error_family(estimate: Estimate, eta: Floats, fitted: int) -> Family:
    """With the SD of all but gross errors.

    The loss's own scale may be inflated by outliers, or too small for errors with long tails.
    """
    family, sample, options = estimate.datafit.family, estimate.data.sample, estimate.options
    if not family.linear or options.scale is not None:
        return family
    eta = eta + error_centre(options.loss, estimate) / np.sqrt(sample.weights)
    scores = family.estimated(options.loss, sample, eta, fitted).normal_scores(sample, eta)
    rows = (np.abs(scores) <= _GROSS) | (not options.loss.robust)
    return family.estimated(Classical(), sample.take(rows), eta[rows], fitted)
