"""Classical fits to the rows that agree with them, for many candidates at once."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.objective.families import Family, rounding_scale
from robfit.objective.sample import Sample
from robfit.objective.scales import OUTLIER_CUTOFF, median_scale, reweighted_scale

_CUTOFFS = (1.3, 1.3, 1.3, 2.0, 3.0, 3.0)  # in median scales: first concentrate, then take back
_BLOCK_CELLS = 1 << 20


def least_squares(columns: Floats, weights: Floats, targets: Floats) -> Floats:
    """The coefficients under each row of weights; 0 for a column of zeros.

    Each has its own (k, n) block of columns and its own targets, or all share one.
    """
    count, shape = len(weights), columns.shape[1:]
    columns, targets = (
        np.broadcast_to(columns, (count, *shape)),
        np.broadcast_to(targets, weights.shape),
    )
    coef, step = np.empty((count, shape[0])), max(1, _BLOCK_CELLS // max(columns[0].size, 1))
    for at in (slice(first, first + step) for first in range(0, count, step)):
        roots = np.sqrt(weights[at])
        weighted = columns[at] * roots[:, None]
        gram = weighted @ np.swapaxes(weighted, 1, 2)  # symmetric, which halves the work
        diagonal = np.einsum("skk->sk", gram)
        diagonal += 1e-13 * diagonal + 1e-200
        coef[at] = np.linalg.solve(gram, weighted @ (roots * targets[at])[..., None])[..., 0]
    return coef


def linear_predictors(columns: Floats, coef: Floats) -> Floats:
    return (coef[:, None] @ columns)[:, 0]


def bounded_scale(family: Family, sample: Sample, scale: Floats) -> Floats:
    low, high = family.scale_range()
    return np.clip(scale, low or rounding_scale(sample), high)


def concentrate(
    family: Family, sample: Sample, columns: Floats, kept: Floats, fitted: Ints, robust: bool
) -> tuple[Floats, Floats]:
    """Fit the kept rows, keep those that the fit suits, and so on. Returns coef and eta."""
    eta = np.broadcast_to(family.initial_eta(sample.y, sample.weights), kept.shape)
    least = OUTLIER_CUTOFF * bounded_scale(family, sample, np.zeros(1))
    if family.linear and sample.ties is not None:
        least = np.maximum(least, sample.ties.step)
    for cutoff in (*_CUTOFFS, None):
        weights, residuals = family.working(sample, eta)
        coef = least_squares(columns, weights * kept, eta - sample.offset + residuals)
        eta = sample.offset + linear_predictors(columns, coef)
        if robust and cutoff:
            sizes = np.abs(family.deviance_residuals(sample, eta))
            scale = np.minimum(median_scale(sizes, fitted), family.scale_range()[1])
            kept = soft_rejection(sizes / np.maximum(cutoff * scale, least)[:, None])
        elif family.linear:
            break
    return coef, eta


def soft_rejection(excess: Floats) -> Floats:
    """1 up to 1, and beyond that a trace: enough to fit a column that no other row informs."""
    return np.where(excess <= 1, 1.0, 1e-8 / np.square(np.square(np.fmin(excess, 1e70))))


def scaled_residuals(
    family: Family, sample: Sample, eta: Floats, fitted: Ints, robust: bool
) -> tuple[Floats, Floats]:
    """Each fit's scale, and its deviance residuals in units of that."""
    residuals = np.nan_to_num(family.deviance_residuals(sample, eta), nan=1e300) / sample.spread
    if robust:
        scale = reweighted_scale(residuals, fitted, sample.ties if family.linear else None)
    else:
        scale = np.hypot.reduce(residuals, axis=1) / np.sqrt(np.maximum(len(sample) - fitted, 1))
    scale = bounded_scale(family, sample, scale)
    return scale, residuals / scale[:, None]
