"""The initial estimate with fixed effects, and the columns demeaned under its weights."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from robfit.absorb.columns import cleaned, demeaned
from robfit.arrays import Floats, Ints
from robfit.matrix.groups import Groups
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.families import Family, typical_size
from robfit.objective.penalties import SCAD
from robfit.objective.sample import Sample
from robfit.objective.scales import NORMAL_MEDIAN, OUTLIER_CUTOFF, reweighted_scale
from robfit.start.criterion import term_charge
from robfit.start.curvature import with_far_rows
from robfit.start.dense import AS_WELL, reconsidered
from robfit.start.extremes import saturating_rows
from robfit.start.held_out import ROWS_A_COLUMN
from robfit.start.initial import SEARCH_ROWS, initial_estimate
from robfit.start.refinement import Start, refine, row_weights
from robfit.start.subsets import subsample

_FAR = 4.0  # in robust standard deviations within the groups
_CHANCE = 0.002  # a share of far rows that is too small for them to hide each other
_FEW_COLUMNS = 20  # that can all be fitted to judge those rows
_MANY_FAIL = 0.2  # of the far rows, of which under 1% would by chance
_WELL_LINKED, _HUBER_STEPS = 200, 6  # rows to a level, for which medians will do
_MOST_ROWS = 10_000  # that the search sees, unless the columns need more


def absorbed_start(data: Data, groups: Groups, settings: Settings) -> tuple[Data, Settings, Start]:
    """A problem without effects that stands for this one near its start, and that start.

    The search first sees columns and responses less their medians in the groups, which a wrong
    row cannot spoil for the others. Medians are not linear, so that fit is rough, and the search
    is repeated: on differences within the groups, or for counts on columns that are demeaned
    under its weights. The dispersion allows for the effects, and is then fixed.
    """
    own, family, given = data.sample, settings.family, data.x
    linked = family.initial_eta(own.y, own.weights)

    def centred(values: Floats) -> Floats:
        if settings.loss.robust:
            return groups.polished(values)
        return groups.demeaned(values, own.weights)

    def effects_at(eta: Floats) -> Floats:
        residuals = centred((linked - eta)[:, None])
        return linked - (_linked_up(groups, residuals) if settings.loss.robust else residuals)[:, 0]

    x = cleaned(centred(data.x), data.x)
    rough = replace(data, x=x, sample=replace(own, offset=effects_at(own.offset)))
    crowded = bool(data.factors.any()) and len(own) - groups.rank < ROWS_A_COLUMN * x.shape[1]
    coef = _slopes(_first_search(rough, groups, settings, crowded))
    eta = effects_at(own.offset + coef.predict(x))
    if settings.loss.robust and not family.linear:  # judged before means blur a rare dummy's zeros
        near = ~saturating_rows(x, np.union1d(data.free, coef.support))
        rough = replace(rough, sample=replace(own, leverage=own.leverage * near))
        if settings.adaptive_loss:
            rough, coef, eta = _without_bad_leverage(rough, groups, settings, coef, eta)
    data, start = _refined(rough, groups, settings, coef, eta, family)
    found = _searched(_completed(data, groups, settings, start)[0] if crowded else data, settings)
    share, variance = groups.rank / own.count, crowded * start.variance
    paired = settings.loss.robust and family.linear and len(own) - groups.rank > len(data.free) + 2
    second = _on_pairs(rough, groups, settings) if paired else found
    if _differ(data, start, second):
        eta = effects_at(own.offset + (coef := _slopes(second)).predict(given))
        other = _refined(data, groups, settings, coef, eta, start.family)
        if _is_better(data, other[1], start):
            data, start = other
    whole = replace(data, sample=replace(data.sample, leverage=own.leverage))
    if (far := with_far_rows(replace(whole, groups=groups), settings, start, given)) is not start:
        data, start = _under(whole, groups, far.weights, far.family, far.fit.coef, far.fit.eta), far
    if found.dense and family.linear and settings.scale is None:
        variance = max((found.variance - share * variance) / (1 - share), found.variance / 2)
        scale = min(float(np.sqrt(variance)), start.family.scale)
        start = replace(start, family=replace(start.family, scale=scale))
    if crowded:
        data, start = _completed(data, groups, settings, start)
    fixed = replace(settings, scale=start.family.scale if family.has_scale else None)
    (n, p), dense = x.shape, settings.penalty.dense
    tall = p * term_charge(n, p) < AS_WELL / 10 * (n - groups.rank)  # EBIC then misses little
    if found.learned is not None and (dense or not tall):
        start = replace(start, learned=reconsidered(data, fixed, start).learned)
    return data, fixed, start


def _linked_up(groups: Groups, residuals: Floats) -> Floats:
    """The residuals of Huber's fit of the effects, if few rows link each level to the others.

    Medians taken in turn then stop far from the joint fit, as between workers and their firms.
    """
    if len(groups.sizes) > 1 and len(residuals) < _WELL_LINKED * groups.others.sizes.max():
        for _ in range(_HUBER_STEPS):
            sizes = np.abs(residuals[:, 0])
            residuals = groups.demeaned(residuals, 1 / np.maximum(sizes / typical_size(sizes), 1))
    return residuals


def _without_bad_leverage(
    data: Data, groups: Groups, settings: Settings, coef: Solution, eta: Floats
) -> tuple[Data, Solution, Floats]:
    """Rows that are far from their groups' medians in x are judged by a fit to the others.

    An effect takes up part of a count's error, and such rows could return one by one, each bending
    the slope towards the next. So if many of them fail, all of them are left out.
    """
    sample, family = data.sample, settings.family
    factors = data.factors * (not _few_columns(data, groups))  # a bent slope may be near 0
    far = np.zeros(len(sample), dtype=bool)
    for j in np.union1d(replace(data, factors=factors).free, coef.support) - 1:
        far |= np.abs(data.x[:, j]) > _FAR * typical_size(data.x[:, j]) / NORMAL_MEDIAN
    if not _CHANCE < far.mean() < 0.5:
        return data, coef, eta
    near = replace(data, sample=replace(sample, leverage=sample.leverage * ~far))
    start = _refined(replace(near, factors=factors), groups, settings, coef, eta, family)[1]
    sizes = np.abs(start.family.deviance_residuals(sample, start.fit.eta))
    scale = reweighted_scale(sizes[~far], int(start.fit.rank * np.mean(~far)))
    if np.mean(~(sizes[far] <= OUTLIER_CUTOFF * scale)) < _MANY_FAIL:
        return data, coef, eta
    return near, start.fit.coef, eta + start.fit.coef.predict(data.x) - coef.predict(data.x)


def _few_columns(data: Data, groups: Groups) -> bool:
    n, p = data.x.shape
    return p <= _FEW_COLUMNS and n - groups.rank > ROWS_A_COLUMN * p


def _first_search(data: Data, groups: Groups, settings: Settings, crowded: bool) -> Start:
    """One row of each group follows from the others. Among many columns it is left out."""
    codes, rows = groups.codes[groups.order[0]], np.arange(len(data.sample))
    if crowded:
        data = data.take(rows := np.delete(rows, np.unique(codes, return_index=True)[1]))
    return _few_terms(data, codes[rows], settings)


def _few_terms(data: Data, codes: Ints, settings: Settings) -> Start:
    """Beside the noise that medians or differences add, a dense fit would take in wrong rows."""
    if data.factors.any():  # clusters keep the search from trying one
        data, settings = replace(data, clusters=codes[:, None]), replace(settings, penalty=SCAD())
    return _searched(data, settings)


def _on_pairs(data: Data, groups: Groups, settings: Settings) -> Start:
    """The search on the differences between neighbouring rows of a group.

    Unlike medians they are linear, and unlike means they let a wrong row spoil only two.
    """
    codes, sample = groups.codes[groups.order[0]], data.sample
    members = csr_array((np.ones(len(codes), bool), (codes, np.arange(len(codes)))))
    order = members.indices  # the rows by group, by a counting sort
    places = np.flatnonzero(np.diff(codes[order]) == 0)
    places = places[:: len(places) // max(SEARCH_ROWS, 20 * data.x.shape[1]) + 1]
    first, second, y = order[places], order[places + 1], sample.y - sample.offset
    weights = 1 / (1 / sample.weights[first] + 1 / sample.weights[second])
    pairs = Sample.plain(y[first] - y[second], weights, np.zeros(len(first)))
    differences = replace(data.take(first), x=data.x[first] - data.x[second], sample=pairs)
    if _few_columns(data, groups):  # the S-estimate also finds bad leverage on both sides
        differences = replace(differences, factors=0 * data.factors)
    return _few_terms(differences, codes[first], settings)


def _completed(data: Data, groups: Groups, settings: Settings, start: Start) -> tuple[Data, Start]:
    """With random noise in the offset, in place of that which the effects have fitted.

    Demeaned errors add up to 0, so that many columns could predict each from its group's others.
    With this noise they are independent again. It is orthogonal to the demeaned columns.
    """
    sample, fit = data.sample, start.fit
    noise = np.random.default_rng(settings.seed).normal(0, start.family.scale, (len(sample), 1))
    information = start.family.working(sample, fit.eta)[0]
    noise /= np.sqrt(information + 1e-300)[:, None]
    effects = groups.regressed(noise, start.weights * information / sample.weights)[:, 0]
    shift = groups.indicators @ effects
    if not start.family.linear:  # beyond this the link is far from linear
        shift = np.clip(shift, -0.5, 0.5)
    fit = replace(fit, eta=fit.eta + shift, rank=fit.rank - groups.rank)
    data = replace(data, sample=replace(sample, offset=sample.offset + shift))
    return data, replace(start, fit=fit)


def _searched(data: Data, settings: Settings) -> Start:
    """The usual start, with the effects as they stand."""
    n, p = data.x.shape
    if n > 1.5 * (size := max(_MOST_ROWS, 20 * p)):
        data = data.take(subsample(data.x, size, np.random.default_rng(settings.seed)))
    linear = settings.family.linear
    settings = replace(settings, adaptive_loss=settings.adaptive_loss and not linear, scale=None)
    return initial_estimate(replace(data, intercept=True), settings)


def _slopes(start: Start) -> Solution:
    support = start.fit.coef.support
    return Solution(support, start.fit.coef.at(support))


def _differ(data: Data, start: Start, other: Start) -> bool:
    """In scale by half, or by the smaller scale in a hundredth of the rows?"""
    gaps = (_slopes(other).predict(data.x) - start.fit.coef.predict(data.x)) ** 2
    scale = min(start.family.scale, other.family.scale)
    precision = start.family.working(data.sample, start.fit.eta)[0] / scale**2
    return bool(2 * scale < start.family.scale or np.mean(gaps * precision > 1) > 0.01)


def _is_better(data: Data, new: Start, old: Start) -> bool:
    """By the capped deviance at the smaller dispersion, with EBIC's charge for each column."""
    (n, p), family = data.x.shape, min(new, old, key=lambda start: start.variance).family

    def criterion(start: Start) -> float:
        sizes = family.deviance_residuals(data.sample, start.fit.eta) / family.scale
        return float(
            np.fmin(sizes**2, OUTLIER_CUTOFF**2).sum() + start.fit.rank * term_charge(n, p)
        )

    return criterion(new) < criterion(old)


def _refined(
    data: Data, groups: Groups, settings: Settings, coef: Solution, eta: Floats, family: Family
) -> tuple[Data, Start]:
    weights = row_weights(data, settings, eta, groups.rank + len(coef.support))
    data = _under(data, groups, weights, family, coef, eta)
    start = refine(replace(data, groups=groups), settings, coef, family, rough=family.linear)
    return _under(data, groups, start.weights, start.family, start.fit.coef, start.fit.eta), start


def _under(
    data: Data, groups: Groups, weights: Floats, family: Family, coef: Solution, eta: Floats
) -> Data:
    information = family.working(data.sample, eta)[0] / data.sample.weights
    return demeaned(data, groups, weights * information * data.sample.leverage, coef, eta)
