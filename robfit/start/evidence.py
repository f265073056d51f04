"""The one comparison of candidates: -2 log of their marginal likelihood. Lower is better."""

import numpy as np
from scipy.special import betaln

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Columns
from robfit.objective.sample import Sample
from robfit.objective.scales import reweighted_scale
from robfit.solvers.propagation import FLAT
from robfit.solvers.table import normal_model

_MOST_UPDATES = 12
_RATIOS = np.geomspace(1e-3, 1e14, 86)  # of the prior variance to the noise, in the largest axis


def ridge_deviance(
    free: Floats, z: Floats, weights: Floats, target: Floats, rows: float, noise: float | None
) -> float:
    """The deviance if the coefficients of z, a row for each column, share one normal prior.

    Its variance is the best one, and so is the noise unless that is given. The `free` columns
    have the same flat prior as under expectation propagation. Several targets share the priors.
    """
    root = np.sqrt(weights)
    target = np.where(weights > 0, target, 0)
    unit = target_variance(weights, target)
    axes, sizes, _ = np.linalg.svd((free * root).T, full_matrices=False)
    spanned = sizes > 1e-7 * sizes.max(initial=0)
    axes, flat = axes[:, spanned], np.log(2 * np.pi * FLAT * unit * sizes[spanned] ** 2).sum()
    left, rows = target * root, max(rows - spanned.sum(), 1.0)
    left = np.atleast_2d(left - left @ axes @ axes.T)
    depth, total = len(left), np.sum(left**2)
    if len(z) > len(root):
        outer = (z.T @ z) * np.outer(root, root)
        outer -= axes @ (axes.T @ outer)
        outer -= (outer @ axes) @ axes.T
        values, vectors = np.linalg.eigh(outer)
        along = np.square(left @ vectors).sum(axis=0)
    else:
        z = z * root
        z -= (z @ axes) @ axes.T
        values, vectors = np.linalg.eigh(z @ z.T)
        along = np.square(left @ z.T @ vectors).sum(axis=0) / np.maximum(values, 1e-300)
    real = values > np.finfo(z.dtype).eps * 100 * values.max(initial=0)
    inflation = np.outer(_RATIOS, values[real] / values.max(initial=1e-300))
    squares = np.maximum(total - (inflation / (1 + inflation)) @ along[real], 0)
    squares += 1e-14 * total + 1e-300
    variance = squares / rows if noise is None else noise
    deviances = depth * rows * np.log(2 * np.pi * variance) + squares / variance
    return float(np.min(deviances + depth * np.log1p(inflation).sum(axis=1)) + depth * flat)


def columns_deviance(
    columns: Columns,
    free: Ints,
    chosen: Ints,
    weights: Floats,
    target: Floats,
    rows: float,
    noise: float | None,
) -> float:
    """`ridge_deviance` of standardized columns. Many sparse ones take MacKay's updates to it."""
    if not columns.matrix.favours_products(len(chosen)):
        blocks = columns.matrix.block(free), columns.matrix.block(chosen)
        return ridge_deviance(*blocks, weights, target, rows, noise)
    active = np.union1d(free, chosen)
    active = active[columns.lengths[active] > 0]
    model, ridged = normal_model(columns, active, weights, target), ~np.isin(active, free)
    unit, least = target_variance(weights, target), np.inf
    mean = (active == 0) * (model.target @ weights / weights.sum())[..., None]
    spread, variance = unit / 2 / len(chosen), noise or unit / 2 * weights.sum() / rows
    for _ in range(_MOST_UPDATES):
        prior = np.where(ridged, spread, FLAT * unit)
        found = model.posterior(mean, prior, variance)
        before, least = (
            least,
            min(least, model.depth * rows * np.log(2 * np.pi * variance) + found.deviance),
        )
        if before - least < 1:
            break
        freedom = found.precision * prior
        spread = max(
            np.sum(found.coef[..., ridged] ** 2) / freedom[ridged].sum() / model.depth,
            1e-6 * spread,
        )
        variance = noise or max(found.squares / max(rows - freedom.sum(), 1e-3), 1e-14 * unit)
    return float(least)


def target_variance(weights: Floats, target: Floats) -> float:
    counted = weights > 0
    weights, target = weights[counted], target[..., counted]
    centred = target - (target @ weights / weights.sum())[..., None]
    return float(np.mean(centred**2 @ weights) / weights.sum()) + 1e-300


def choice_deviance(chosen: float, among: int) -> float:
    """What it costs to say which of some things are meant, all numbers being as likely."""
    return float(-2 * betaln(chosen + 1, among - chosen + 1))


def terms_deviance(chosen: int, among: int) -> float:
    """The same for terms, of which k have the prior chance 1 / ((k + 1) (k + 2))."""
    return choice_deviance(chosen, among) + 2 * float(
        np.log((chosen + 1) * (chosen + 2) / (among + 1))
    )


def rejection_deviance(sample: Sample, kept: Floats, suspect: Bools) -> float:
    """Of a linear model's rejected rows, which have a Cauchy law around the median of y.

    It costs nothing to name a `suspect` row, whose predictors single it out anyway. The kept
    rows' prior weights are allowed for here too, since candidates differ in them.
    """
    y = sample.y - sample.offset
    centred = y - np.median(y)
    spread = max(float(reweighted_scale(centred, 0, sample.ties)), 1e-150)
    cauchy = 2 * np.log(np.pi * spread) + 4 * np.log(np.hypot(1, centred / spread))
    rows = (1 - kept) @ cauchy - kept @ np.log(sample.weights)
    return float(rows) + choice_deviance(float((1 - kept) @ ~suspect), int(np.sum(~suspect)))
