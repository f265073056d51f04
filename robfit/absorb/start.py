"""The initial estimate with fixed effects, and the columns demeaned under its weights."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.errors import InputError
from robfit.matrix.groups import Groups
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.refit import Refitter
from robfit.model.settings import Settings
from robfit.objective.families import Family
from robfit.start.concentration import working
from robfit.start.dense import reconsidered
from robfit.start.initial import initial_estimate
from robfit.start.refinement import Start, refine, row_weights
from robfit.start.subsets import subsample

_ABSORBED = 1e-9  # the share of a column's range that rounding leaves of it
_MOST_ROWS = 10_000  # that the search sees, unless the columns need more


def within(data: Data, groups: Groups) -> Data:
    """The data with demeaned columns. Those that the effects span, with other free ones, are 0."""
    x = data.x - np.median(data.x[:: len(data.x) // _MOST_ROWS + 1], axis=0)
    sizes, ones = np.abs(x).max(axis=0), np.ones(len(x))
    x = groups.demeaned(x, ones)
    x[:, np.abs(x).max(axis=0) <= _ABSORBED * sizes] = 0
    refitter = Refitter(replace(data, x=x), data.free, ones)
    x[:, refitter.aliased - 1] = 0
    if len(x) <= max(count := groups.rank + refitter.rank, groups.rank + 1):
        raise InputError(
            f"Too few rows: {len(x):,}, for {count:,} fixed effects and coefficients without a "
            "penalty. Give more rows, or fewer fixed effects."
        )
    return replace(data, x=x)


def demeaned(data: Data, groups: Groups, weights: Floats, coef: Solution, eta: Floats) -> Data:
    """The data with its columns demeaned under these weights, and an offset that keeps eta."""
    x = groups.demeaned(data.x, weights)
    return replace(data, x=x, sample=replace(data.sample, offset=eta - coef.predict(x)))


def absorbed_start(data: Data, groups: Groups, settings: Settings) -> tuple[Data, Settings, Start]:
    """A problem without effects that stands for this one near its start, and that start.

    The search first sees columns and responses less their medians in the groups, which a wrong
    row cannot spoil for the others. Medians are not linear, so that fit is rough, and the search
    is repeated on columns that are demeaned under its weights. The dispersion allows for the
    effects, and is then fixed.
    """
    own, family = data.sample, settings.family
    linked = family.initial_eta(own.y, own.weights)

    def centred(values: Floats, sweeps: int) -> Floats:
        if settings.loss.robust:
            return groups.polished(values, sweeps)
        return groups.demeaned(values, own.weights)

    def effects_at(eta: Floats) -> Floats:
        return linked - centred((linked - eta)[:, None], 1)[:, 0]

    rough = replace(data, x=centred(data.x, 1), sample=replace(own, offset=effects_at(own.offset)))
    coef = _slopes(_searched(rough, settings))
    eta = effects_at(own.offset + coef.predict(rough.x))
    data, start = _refined(rough, groups, settings, coef, eta, family)
    found = _searched(data, settings)
    if not np.array_equal(found.fit.coef.support, coef.support) or _differ(data, start, found):
        coef = _slopes(found)
        eta = effects_at(data.sample.offset + coef.predict(data.x))
        data, start = _refined(data, groups, settings, coef, eta, start.family)
    if found.dense and family.linear and settings.scale is None:
        scale = found.family.scale / np.sqrt(1 - groups.rank / len(own))
        start = replace(start, family=replace(start.family, scale=float(scale)))
    fixed = replace(settings, scale=start.family.scale if family.has_scale else None)
    if found.learned is not None:
        start = replace(start, learned=reconsidered(data, fixed, start).learned)
    return data, fixed, start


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


def _differ(data: Data, start: Start, found: Start) -> bool:
    """By more than a standard deviation of the noise, in a hundredth of the rows?"""
    gaps = (_slopes(found).predict(data.x) - start.fit.coef.predict(data.x)) ** 2
    precision = working(start.family, data.sample, start.fit.eta)[0] / start.family.scale**2
    return bool(np.mean(gaps * precision > 1) > 0.01)


def _refined(
    data: Data, groups: Groups, settings: Settings, coef: Solution, eta: Floats, family: Family
) -> tuple[Data, Start]:
    def under(data: Data, weights: Floats, family: Family, coef: Solution, eta: Floats) -> Data:
        information = working(family, data.sample, eta)[0] / data.sample.weights
        return demeaned(data, groups, weights * information, coef, eta)

    weights = row_weights(data, settings, eta, groups.rank + len(coef.support))
    data = under(data, weights, family, coef, eta)
    start = refine(replace(data, groups=groups), settings, coef, family, rough=family.linear)
    return under(data, start.weights, start.family, start.fit.coef, start.fit.eta), start
