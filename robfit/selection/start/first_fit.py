"""The start: which search suits the options, and on which rows."""

from dataclasses import replace

import numpy as np

from robfit.selection.data import Data
from robfit.selection.options import Options
from robfit.selection.refit import Refit
from robfit.selection.start.cells import Cells
from robfit.selection.start.s_estimate import s_start
from robfit.selection.start.search import Search
from robfit.selection.start.settling import Start, settle, settling_loss
from robfit.selection.start.subsets import subsample
from robfit.solvers.solution import Solution

SEARCH_ROWS = 2000  # the search takes a subsample of larger data, and leaves weak terms to the path
_CHANCE_DEVIANCE = 3.84


def find_start(data: Data, options: Options) -> Start:
    loss, family, n = options.loss, options.family, len(data.sample)
    fixed = np.append(np.zeros(int(data.intercept), int), data.columns_of(data.factors == 0))
    unpenalized = bool(not data.factors.any() and len(fixed) and loss.robust)
    # A convex loss gives way to bad leverage wherever it starts, unless leverage weights help it.
    thorough = unpenalized or bool(options.leverage) or not (loss.convex and family.linear)
    rng = np.random.default_rng(options.seed)
    size = max(SEARCH_ROWS if thorough else SEARCH_ROWS // 2, 10 * len(fixed))
    part = data.take(subsample(data.x, size, rng)) if n > 1.5 * size else data
    cells = Cells.of(part.x, data.intercept, clip=loss.robust, rough=not thorough)
    search = Search(cells, part.sample, family, fixed, loss.robust, thorough)
    if unpenalized and family.linear:
        return s_start(data, options, search, rng)
    coef = search.coefficients(search.run(rng))
    if unpenalized and loss.convex:
        classical = search.coefficients(replace(search, robust=False).null())
        coef = _usual_root(part, options, coef, classical)
    return settle(data, options, coef, family)


def path_start(data: Data, options: Options) -> Start:
    """No search is needed for the path of a convex problem that takes nothing from its start."""
    estimated = options.standardize or options.leverage or options.penalty.adaptive
    if not options.convex or estimated or options.scale is None:
        return find_start(data, options)
    sample = data.sample
    centre = np.median(sample.y - sample.offset, keepdims=True) * data.intercept
    fit = Refit(Solution(np.zeros(1, dtype=int), centre), centre + sample.offset, data.intercept)
    family = replace(options.family, scale=options.scale)
    return Start(fit, family, sample.weights, np.ones(len(sample), dtype=bool))


def _usual_root(data: Data, options: Options, robust: Solution, classical: Solution) -> Solution:
    """Of two roots the one nearest to the classical fit, as in glmrob, unless it is much worse."""
    found, usual = (settle(data, options, coef, options.family) for coef in (robust, classical))
    sample = replace(data.sample, leverage=data.sample.leverage * found.trusted)
    datafit = found.family.datafit(settling_loss(options), sample)
    excess = 2 * np.sum(datafit.losses(usual.fit.eta) - datafit.losses(found.fit.eta))
    return (usual if excess <= _CHANCE_DEVIANCE * found.family.scale**2 else found).fit.coef
