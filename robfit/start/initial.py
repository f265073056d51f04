"""The initial estimates, and which of them suits the settings. Each returns a `Start`."""

from dataclasses import replace

import numpy as np

from robfit.errors import InputError
from robfit.matrix.solution import Solution
from robfit.model.clustering import between_shares
from robfit.model.data import Data
from robfit.model.refit import Refit
from robfit.model.settings import Settings
from robfit.objective.datafits import datafit_for
from robfit.objective.losses import TailWeighted
from robfit.start.cells import Cells
from robfit.start.curvature import with_far_rows
from robfit.start.dense import few_terms_suffice, little_to_gain, reconsidered
from robfit.start.full_model import full_model_start
from robfit.start.levels import with_lost_levels
from robfit.start.narrowing import searched_part, with_large_factors
from robfit.start.refinement import Start, refine, refining_loss, with_spread
from robfit.start.s_estimate import s_start
from robfit.start.search import Candidates, Search
from robfit.start.surrogates import from_surrogates
from robfit.start.uneven import uneven
from robfit.start.unmasking import unmasked

SEARCH_ROWS = 2000  # the search takes a subsample of larger data, and leaves weak terms to the path
_SORT_KEYS = 20  # columns
_CHANCE_DEVIANCE = 3.84


def initial_estimate(data: Data, settings: Settings, quick: bool = False) -> Start:
    """A sparse fit to the bulk of the rows; then its spread; then a dense fit, if that may win.

    A `quick` one tries no dense fit, and in a linear model looks only for wrong responses.
    """
    _check_size(data, settings)
    data = replace(data, sample=replace(data.sample, spread=1.0))  # a resample finds its own
    rng = np.random.default_rng(settings.seed)
    part, search = _search(data, settings, rng, quick)
    if settings.family.coupled:
        start = from_surrogates(data, settings, search, rng)
        if (coef := _within_clusters(data, start.fit.coef)) is not start.fit.coef:
            start = refine(data, settings, coef, start.family)
        return _with_learned(data, settings, part, search, start, quick)
    if not data.factors.any() and search.cells.numbers is None:
        return _unpenalized_start(data, settings, part, search, rng)
    found = search.run(rng)
    start = _from_search(data, settings, part, search, found, quick)
    if (dense := start.learned) and len(dense.model.active) > data.most_terms and search.crowded:
        # The dense fit ranks the columns better than the search's first steps did.
        order = dense.model.active[np.argsort(-np.abs(dense.mixture.posterior.coef), kind="stable")]
        if (found_again := search.resumed(found, order, dense.kept)) is not None:
            start = _from_search(data, settings, part, search, found_again)
    return start


def _from_search(
    data: Data,
    settings: Settings,
    part: Data,
    search: Search,
    found: Candidates,
    quick: bool = False,
) -> Start:
    def searched(data: Data) -> Solution:
        again = _search(data, settings, rng := np.random.default_rng(settings.seed), quick)[1]
        return again.coefficients(again.run(rng))

    coef = with_large_factors(data, settings, search.coefficients(found), searched)
    coef = _within_clusters(data, coef)
    start = with_lost_levels(data, settings, refine(data, settings, coef, settings.family))
    start = with_far_rows(data, settings, unmasked(data, settings, search, start))
    start = uneven(data, settings, start)
    return _with_learned(data, settings, part, search, start, quick)


def _with_learned(
    data: Data, settings: Settings, part: Data, search: Search, start: Start, quick: bool
) -> Start:
    if quick or not (settings.learns and data.factors.any()):
        return start
    if not settings.penalty.dense and (
        data.clusters is not None
        or start.balanced
        or (
            few_terms_suffice(with_spread(part, start), settings, search.cells, start)
            if search.cells.numbers is None
            else little_to_gain(data, start)
        )
    ):
        return start
    return reconsidered(with_spread(data, start), settings, start)


def _within_clusters(data: Data, coef: Solution) -> Solution:
    """Without the penalized terms that vary between clusters, whose shared errors they may fit."""
    if data.clusters is None or not len(slopes := np.setdiff1d(coef.support, data.free)):
        return coef
    x, ones = data.x[:, slopes - 1], np.ones(len(data.sample))
    shares = [between_shares(codes, x, ones) for codes in data.clusters.T]
    values = coef.dense(data.x.shape[1] + 1)
    values[..., slopes[np.max(shares, axis=0) > 0.5]] = 0
    every = np.arange(values.shape[-1])
    lost = coef.predict(data.x) - Solution(every, values).predict(data.x)
    values[..., 0] += data.intercept * np.median(lost, axis=-1)
    return Solution(every, values)


def path_start(data: Data, settings: Settings) -> Start:
    """No search is needed for the path of a convex problem that takes nothing from its start."""
    estimated = settings.standardize or settings.leverage or settings.penalty.adaptive
    if not settings.convex or estimated or settings.scale is None:
        return initial_estimate(data, settings)
    _check_size(data, settings)
    return median_start(data, settings)


def _search(
    data: Data, settings: Settings, rng: np.random.Generator, quick: bool
) -> tuple[Data, Search]:
    """The search, and the rows that it sees."""
    loss, family, (n, p) = settings.loss, settings.family, data.x.shape
    unpenalized = bool(not data.factors.any() and (p or data.intercept) and loss.robust)
    # A convex loss gives way to bad leverage wherever it starts, unless leverage weights help it.
    thorough = (
        unpenalized or bool(settings.leverage) or not ((loss.convex or quick) and family.linear)
    )
    size = SEARCH_ROWS if thorough else SEARCH_ROWS // 2
    part, numbers = searched_part(data, settings, size, rng)
    if n < p and data.sample.ties is not None:
        # Many supports fit a few repeated rows exactly: their order must not choose among those.
        part = part.take(np.lexsort((*part.x.T[:_SORT_KEYS], part.sample.y)))
    cells = Cells.of(part.x, data.intercept, clip=loss.robust, rough=not thorough)
    cells = replace(cells, numbers=numbers, unseen=p - part.x.shape[1])
    fixed = np.append(np.zeros(int(data.intercept), int), part.free)
    return part, Search(cells, part.sample, family, fixed, loss.robust, thorough)


def _unpenalized_start(
    data: Data, settings: Settings, part: Data, search: Search, rng: np.random.Generator
) -> Start:
    loss, family = settings.loss, settings.family
    robust = bool(loss.robust and len(search.fixed))
    if robust and family.linear:
        return full_model_start(data, settings, s_start(data, settings, search, rng))
    coef = search.coefficients(search.run(rng))
    if robust and loss.convex and not isinstance(loss, TailWeighted):
        classical = search.coefficients(replace(search, robust=False).null())
        coef = _usual_root(part, settings, coef, classical)
    start = unmasked(data, settings, search, refine(data, settings, coef, family))
    return with_far_rows(data, settings, start)


def median_start(data: Data, settings: Settings) -> Start:
    """The median of y alone, at the scale that the user gave."""
    sample = data.sample
    centre = np.median(sample.y - sample.offset, keepdims=True) * data.intercept
    fit = Refit(Solution(np.zeros(1, dtype=int), centre), centre + sample.offset, data.intercept)
    family = replace(settings.family, scale=settings.scale or 1.0)
    return Start(fit, family, sample.weights, np.ones(len(sample), dtype=bool))


def _check_size(data: Data, settings: Settings) -> None:
    n, free = min(len(data.sample), round(data.sample.count)), len(data.free) + data.intercept
    if n > max(free, 2):
        return
    remedy = 'Use a penalty, such as penalty="scad".'
    if settings.penalty.penalizes or n <= 2:
        remedy = "Give more rows, or fewer unpenalized terms."
    raise InputError(f"Too few rows: {n}, for {free} coefficients without a penalty. {remedy}")


def _usual_root(data: Data, settings: Settings, robust: Solution, classical: Solution) -> Solution:
    """Of two roots the one nearest to the classical fit, as in glmrob, unless it is much worse."""
    found, usual = (refine(data, settings, coef, settings.family) for coef in (robust, classical))
    sample = replace(data.sample, leverage=data.sample.leverage * found.trusted)
    datafit = datafit_for(found.family, refining_loss(settings), sample)
    excess = 2 * np.sum(datafit.losses(usual.fit.eta) - datafit.losses(found.fit.eta))
    return (usual if excess <= _CHANCE_DEVIANCE * found.family.scale**2 else found).fit.coef
