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
from robfit.selection.estimate import Estimate

Bounds = tuple[Floats, Floats]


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
    tail = (1 - level) / 2
    if family.linear:
        centre = eta + error_centre(estimate.options.loss, estimate) / np.sqrt(weights)
        spread = np.sqrt(family.scale**2 / weights + variance)
        reach = -stdtrit(len(estimate.eta) - fitted, tail) * spread
        return centre - reach, centre + reach
    known = np.isfinite(eta + variance + weights)
    eta, variance, weights = eta[known], variance[known], weights[known]
    noise = family.scale * np.sqrt(family.variance(family.mean(eta)) / weights)
    noise = noise / family.mean_slope(eta)  # on the link scale
    shift = critical_value(level) * variance / (np.sqrt(noise**2 + variance) + noise)
    bounds = np.full((2, len(known)), np.nan)
    bounds[0, known] = family.quantile(tail, eta - shift, weights)  # type: ignore[attr-defined]
    bounds[1, known] = family.quantile(1 - tail, eta + shift, weights)  # type: ignore[attr-defined]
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
    """The scale that the loss used may be inflated by outliers, so it is estimated afresh."""
    family, sample, options = estimate.datafit.family, estimate.data.sample, estimate.options
    if not family.linear or options.scale is not None:
        return family
    centre = error_centre(options.loss, estimate) / np.sqrt(sample.weights)
    return family.estimated(options.loss, sample, eta + centre, fitted)
