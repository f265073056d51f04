"""The start for many effects or few rows, and its comparison with the sparse one."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.matrix.standardizing import standardize
from robfit.model.data import Data
from robfit.model.refit import Refit
from robfit.model.settings import Settings
from robfit.objective.families import Family, fits_exactly
from robfit.sparsity import dense
from robfit.start.cells import Cells
from robfit.start.criterion import far_out, term_charge
from robfit.start.evidence import (
    columns_deviance,
    rejection_deviance,
    ridge_deviance,
    terms_deviance,
)
from robfit.start.held_out import Judge, Judged, kept_rows, working_regression
from robfit.start.projection import nested_supports
from robfit.start.refinement import Start, outlying_rows, with_spread
from robfit.start.uneven import spread_of

AS_WELL = 0.02  # a mean squared error that is this much larger is about as good
DECISIVE = 30.0  # a lead in deviance over ridge at which no prior would catch up with few terms
_LEFT_OVER = 1e-3  # the chance that independent idle columns seem to explain the residuals
_ALIGNED, _PART = 0.8, 0.15  # the least correlation and ratio of predictions and responses
_CHEAP = 1e8  # multiplications in a Gram matrix
_SLIP = 0.04  # of the rows: the learned prior has seen those that are held out, and flatters them
_DOUBTFUL = 0.04  # the share of the rows that is worth a second fit, if only they were rejected


def few_terms_suffice(data: Data, settings: Settings, cells: Cells, start: Start) -> bool:
    """Does the start beat ridge decisively, and leave nothing that the other columns explain?"""
    sample, family, coef, z = data.sample, start.family, start.fit.coef, cells.clipped
    if fits_exactly(family, sample):
        return True
    eta = coef.predict(data.x) + sample.offset
    kept = kept_rows(settings, family, family.normal_scores(sample, eta))
    if family.linear and _few_columns(data) and np.mean(1 - kept) > _DOUBTFUL:
        return False  # other columns may explain the rejected rows
    weights, target = working_regression(family, sample, eta, kept)
    weights, chosen = weights * kept, np.setdiff1d(coef.support, data.free)
    scores = np.where(weights > 0, weights * (target + sample.offset - eta), 0)
    scores, depth = np.atleast_2d(scores), family.dimensions
    scores = (scores / np.sqrt(np.sum(scores**2) / depth + 1e-300)).astype(np.float32)
    others = int(np.count_nonzero(cells.inverse_sds)) - len(coef.support)
    squares, chance = (
        np.square(scores @ z.T * cells.inverse_sds).sum(axis=0),
        _LEFT_OVER / max(others, 1),
    )
    if others > 0 and (
        (others < len(kept) and squares.sum() > chdtri(others * depth, _LEFT_OVER))
        or squares.max() > chdtri(depth, 10 * chance)
    ):
        return False
    free, noise = (
        z[np.append(0, data.free)].astype(float),
        None if family.scale_range()[1] > 1 else 1.0,
    )
    sparse, ridge = (
        ridge_deviance(free, block, weights, target, np.sum(kept * sample.copies), noise)
        for block in (cells.exact(chosen), z[1:-1])
    )
    return sparse + terms_deviance(len(chosen), data.x.shape[1]) < ridge - DECISIVE


def little_to_gain(data: Data, start: Start) -> bool:
    """Are the rows so many that neither shrinking the start's terms nor adding others matters?"""
    n, p = data.x.shape
    others = p + data.intercept - start.fit.rank
    return bool(start.fit.rank + others * term_charge(n, p) < AS_WELL * n)


def reconsidered(data: Data, settings: Settings, sparse: Start) -> Start:
    """The sparse start with the learned fit beside it, or that fit if it is the likelier."""
    sample, family = data.sample, sparse.family
    kept = (
        kept_rows(settings, family, family.normal_scores(sample, sparse.fit.eta)) * sparse.trusted
    )
    suspect = None
    if sparse.kept is not None:
        kept, suspect = (
            sparse.kept * sparse.trusted,
            outlying_rows(data, sparse.fit, sparse.weights, dummies=False),
        )
    layout = data.intercept, data.starts, True, data.excluded, data.margins
    columns = standardize(data.x, sample.weights * sample.copies * kept, *layout)
    sizes = _prior_sizes(data, settings, columns)
    judge = Judge(data, settings, columns, sizes, suspect, sparse.firm)
    fits = [judge.fit(columns.from_data(sparse.fit.coef), family, kept)]
    if not family.linear or fits_exactly(family, sample):
        return replace(sparse, learned=_broadened(judge, fits[0]))
    if (wider := wider_rows(data, settings, sparse, fits[0])) is not None:
        fits.append(judge.fit(Solution(), *wider))
    if _few_columns(data):  # a row that is far out in x would vouch for itself
        near = np.maximum(~far_out(dense(data.x).T, kept > 0)[0].any(axis=0), fits[0].kept)
        if (
            np.mean(np.maximum(near - np.maximum(fits[0].kept, wider[1] if wider else 0), 0))
            > _DOUBTFUL
        ):
            fit = judge.fit(Solution(), _unexplained(data, settings, family)[0], near)
            if np.maximum(fits[0].kept - fit.kept, 0).sum() < 2:  # or it explains by blaming others
                fits.append(fit)
    suspect = outlying_rows(data, sparse.fit, sparse.weights) & (not _borne_out(data, fits[0]))
    deviances = [f.mixture.deviance + rejection_deviance(sample, f.kept, suspect) for f in fits]
    support = data.whole_groups(sparse.fit.coef.support)
    own = support_deviance(data, replace(fits[0], kept=kept), support, sparse.fit.eta)
    if own + rejection_deviance(sample, kept, suspect) < min(deviances):
        return replace(sparse, learned=fits[0])
    fit = fits[int(np.argmin(deviances))]
    start = _dense_start(data, fit, sparse)
    spread = spread_of(data, settings, start, columns.to_data(fit.coef), fit.held_out)
    if spread is None and sparse.spread is None:
        return start
    start = replace(start, spread=spread)
    judge = replace(judge, data=with_spread(data, start))
    return _dense_start(data, judge.fit(fit.coef, fit.family, fit.kept, fit.mixture.prior), start)


def _broadened(judge: Judge, fit: Judged) -> Judged:
    """The fit under one normal prior for all terms, if that classes held-out rows about as well.

    Among many columns that each tell several classes apart, the evidence only rewards confidence,
    and the learned prior stakes it on a few of them. The evidence stays that of the learned prior.
    """
    family, sample, prior = fit.family, fit.sample, fit.mixture.prior
    if family.dimensions == 1 or len(fit.model.active) < len(sample):
        return fit
    variance = np.array([prior.shares @ prior.components])
    sites = np.where(prior.penalized, variance, prior.variance)
    single = replace(prior, components=variance, shares=np.ones(1), variance=sites)
    broad = judge.fit(
        fit.coef, family, fit.kept, replace(single, mean=prior.mean * ~prior.penalized)
    )
    wrong = [
        fit.counts @ (family.mean(f.held_out).argmax(axis=0) != sample.y) for f in (fit, broad)
    ]
    if wrong[1] > wrong[0] + _SLIP * len(sample):
        return fit
    deviance = fit.mixture.deviance + fit.beyond - broad.beyond
    return replace(broad, mixture=replace(broad.mixture, deviance=deviance))


def _few_columns(data: Data) -> bool:
    """With more columns, some would explain any rows that are wrong in x and y alike."""
    n, p = data.x.shape
    return 2 * p < n and n * p * p < _CHEAP


def _unexplained(data: Data, settings: Settings, family: Family) -> tuple[Family, Floats]:
    """The family with the scale of y about its median, and that median as eta."""
    sample = data.sample
    eta = sample.offset + np.median(sample.y - sample.offset)
    return replace(
        family, scale=settings.scale or family.estimated(settings.loss, sample, eta, 1).scale
    ), eta


def support_deviance(data: Data, fit: Judged, support: Ints, eta: Floats) -> float:
    """-2 log marginal likelihood of these columns on the fit's rows, to compare with the fit's.

    A GLM's is Laplace's approximation at `eta`, the refit on the columns.
    """
    sample, family, columns = data.sample, fit.family, fit.model.columns
    weights, target = working_regression(family, sample, eta, fit.kept)
    weights, chosen = weights * fit.kept, np.setdiff1d(support, data.free)
    noise = None if fit.mixture.prior.learns_noise else fit.noise
    free, rows = np.append(0, data.free), fit.counts.sum()
    deviance = columns_deviance(columns, free, chosen, weights, target, rows, noise)

    if not family.linear:
        quadratic = np.sum(np.square(target + sample.offset - eta) @ weights)
        beyond = family.total_deviance(sample, eta, fit.kept) - quadratic
        deviance += beyond / (noise or max(quadratic / fit.counts.sum(), fit.noise))
        deviance -= fit.beyond / fit.noise
    terms = len(columns.groups_in(chosen))
    return deviance + terms_deviance(terms, max(int(np.count_nonzero(data.factors)), terms))


def wider_rows(
    data: Data, settings: Settings, sparse: Start, fit: Judged
) -> tuple[Family, Floats] | None:
    """More rows to try, with y's own scale; None if the fit keeps them anyway.

    They are those that are ordinary in y and in x; or all, if the rejected ones are borne out.
    """
    sample = data.sample
    family, eta = _unexplained(data, settings, sparse.family)
    ordinary = kept_rows(settings, family, family.normal_scores(sample, eta))
    ordinary *= ~outlying_rows(data, sparse.fit, sparse.weights)
    ordinary = np.maximum(ordinary, _borne_out(data, fit))
    if np.maximum(ordinary - fit.kept, 0).sum() < _DOUBTFUL * len(eta):
        return None
    return family, ordinary


def _borne_out(data: Data, fit: Judged) -> bool:
    """Do the rejected rows' responses follow their predictions, only further out?

    A cluster of wrong rows may lie in that direction too, but not row by row. Rows whose
    predictors are all off by as much follow row by row, but not in direction.
    """
    sample, rejected = data.sample, fit.kept < 0.5
    if rejected.sum() < 3:
        return False
    centre = sample.offset + np.median(sample.y - sample.offset)
    observed, predicted = (sample.y - centre)[rejected], (fit.held_out - centre)[rejected]
    share = observed @ predicted / (observed @ observed)
    cosine = share * np.linalg.norm(observed) / np.linalg.norm(predicted)
    aligned = np.minimum(np.corrcoef(observed, predicted)[0, 1], cosine) > _ALIGNED
    return bool(aligned and _PART < share < 1)


def _dense_start(data: Data, fit: Judged, sparse: Start) -> Start:
    """The rows and the scale of the dense fit, with those of its terms that EBIC would keep."""
    columns, sample = fit.model.columns, data.sample
    charge = fit.family.scale**2 * np.log(len(sample) * len(columns))
    steps, distances = nested_supports(fit, np.zeros(0, int), data.most_terms, charge)
    count = np.argmin(distances + charge * np.arange(len(steps))) + 1
    coef = fit.projected(np.concatenate(steps[:count]))
    refit = Refit(columns.to_data(coef), columns.predict(coef, sample.offset), len(coef.columns))
    weights = sample.weights * fit.counts
    return replace(sparse, fit=refit, family=fit.family, weights=weights, learned=fit, dense=True)


def _prior_sizes(data: Data, settings: Settings, columns: Columns) -> Floats:
    """A penalty factor divides the prior's SD. Unstandardized, that is in the data's units."""
    sizes = 1 / np.append(0, data.factors)[columns.group_of] ** 2
    if not settings.standardize:
        sizes *= np.square(columns.spread / np.median(columns.spread[1:]))
    return sizes
