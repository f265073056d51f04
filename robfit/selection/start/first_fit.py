"""The start: a search, then a smooth refit with its scale."""

from dataclasses import dataclass, replace

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.objective.datafit import DataFit
from robfit.objective.families import Family, rounding_scale
from robfit.objective.losses import Loss, SmoothLoss, Tukey
from robfit.objective.scales import BREAKDOWN_LOSS, OUTLIER_CUTOFF, m_scale
from robfit.selection.data import Data
from robfit.selection.options import Options
from robfit.selection.refit import Refit, Refitter
from robfit.selection.start.cells import Cells
from robfit.selection.start.concentration import scaled_residuals
from robfit.selection.start.criterion import far_out
from robfit.selection.start.remote import remote_rows
from robfit.selection.start.s_estimate import s_candidates
from robfit.selection.start.search import Search
from robfit.selection.start.subsets import subsample
from robfit.solvers.base import EXACT, ON_PATH
from robfit.solvers.solution import Solution

SEARCH_ROWS = 2000  # the search takes a subsample of larger data, and leaves weak terms to the path
_CHANCE_DEVIANCE = 3.84
_MOST_ALTERNATIONS = 100


@dataclass(frozen=True)
class Start:
    fit: Refit
    family: Family  # with its scale or dispersion
    weights: Floats  # prior times robustness weights, under which the columns are standardized
    trusted: Bools  # False for the rows that `_near` and `_trusted` take out of the loss

    @property
    def variance(self) -> float:
        return _variance(self.family, self.fit.eta)


def wild_rows(data: Data, fit: Refit, weights: Floats) -> Bools:
    """The rejected rows that have a wild prediction, or a wild cell in a column of the fit."""
    agreeing = weights >= data.sample.weights * Tukey().weight(np.array(OUTLIER_CUTOFF))
    wild = far_out(fit.eta - data.sample.offset, agreeing)[0]
    for column in fit.coef.support if not agreeing.all() else ():
        wild |= far_out(data.x[:, column - 1], agreeing)[0]
    return wild & ~agreeing


def _variance(family: Family, eta: Floats) -> float:
    """The variance of y in a typical row."""
    return float(family.scale**2 * family.variance(family.mean(np.asarray(np.median(eta)))))


def find_start(data: Data, options: Options) -> Start:
    loss, family, n = options.loss, options.family, len(data.sample)
    fixed = np.append(np.zeros(int(data.intercept), int), data.columns_of(data.factors == 0))
    unpenalized = bool(not data.factors.any() and len(fixed) and loss.robust)
    # A convex loss gives way to bad leverage wherever it starts, unless leverage weights help it.
    thorough = unpenalized or bool(options.leverage) or not (loss.convex and family.linear)
    rng = np.random.default_rng(options.seed)
    size = max(SEARCH_ROWS if thorough else SEARCH_ROWS // 2, 10 * len(fixed))
    part = data.take(subsample(data.x, size, rng)) if n > 1.5 * size else data
    cells = Cells.of(part.x, data.intercept, clip=loss.robust)
    search = Search(cells, part.sample, family, fixed, loss.robust, thorough)
    if unpenalized and family.linear:
        return _s_start(data, options, search, rng)
    coef = search.coefficients(search.run())
    if unpenalized and loss.convex:
        coef = _usual_root(
            part, options, coef, search.coefficients(replace(search, robust=False).null())
        )
    return settle(data, options, coef, family)


def path_start(data: Data, options: Options) -> Start:
    """No search is needed for the path of a convex problem that takes nothing from its start."""
    penalty, sample = options.penalty, data.sample
    convex = options.loss.convex and options.family.linear and len(penalty.pieces) == 1
    estimated = options.standardize or options.leverage or penalty.adaptive
    if not convex or estimated or options.scale is None:
        return find_start(data, options)
    centre = np.median(sample.y - sample.offset, keepdims=True) * data.intercept
    fit = Refit(Solution(np.zeros(1, dtype=int), centre), centre + sample.offset, data.intercept)
    family = replace(options.family, scale=options.scale)
    return Start(fit, family, sample.weights, np.ones(len(sample), dtype=bool))


def _usual_root(data: Data, options: Options, robust: Solution, classical: Solution) -> Solution:
    """Of two roots the one nearest to the classical fit, as in glmrob, unless it is much worse."""
    found, usual = (settle(data, options, coef, options.family) for coef in (robust, classical))
    sample = replace(data.sample, leverage=data.sample.leverage * found.trusted)
    datafit = found.family.datafit(_settling_loss(options), sample)
    excess = 2 * np.sum(datafit.losses(usual.fit.eta) - datafit.losses(found.fit.eta))
    return (usual if excess <= _CHANCE_DEVIANCE * found.family.scale**2 else found).fit.coef


def settle(data: Data, options: Options, coef: Solution, family: Family) -> Start:
    """Refit the terms of `coef` and estimate the dispersion in turn, until both stand still."""
    loss, sample = _settling_loss(options), data.sample
    eta = coef.predict(data.x) + sample.offset
    columns = np.union1d(data.whole_groups(coef.support), data.columns_of(data.factors == 0))
    weights = _weights(data, options, eta, len(columns) + 1)
    trusted = near = _near(data, options, columns)
    refitter = Refitter(data, columns, weights * near)
    fit, precision = Refit(coef, eta, refitter.rank), 1e-3 if data.factors.any() else 1e-9
    guarded = not (family.linear or loss.convex)
    tame = near & ~wild_rows(data, fit, weights * near) if guarded else near
    for turn in range(_MOST_ALTERNATIONS):
        if options.scale is None:
            family, before = (
                family.estimated(loss, sample.take(tame), fit.eta[tame], fit.rank),
                family,
            )
        else:
            family = before = replace(family, scale=options.scale)
        if turn and abs(_variance(before, fit.eta) / _variance(family, fit.eta) - 1) <= precision:
            break
        if guarded:
            trusted = near & _trusted(family.datafit(loss, sample), fit.eta, tame)
        datafit = family.datafit(loss, replace(sample, leverage=sample.leverage * trusted))
        fit = refitter.finite(datafit, refitter.fit(datafit, fit.coef, ON_PATH))
    return Start(fit, family, near * _weights(data, options, fit.eta, fit.rank), trusted)


def _near(data: Data, options: Options, columns: Ints) -> Bools:
    """All rows but those with a remote cell in a robust GLM's columns: it holds only a sign."""
    if options.family.linear or not options.loss.robust:
        return np.ones(len(data.sample), dtype=bool)
    return ~remote_rows(data.x, columns)


def _trusted(datafit: DataFit, eta: Floats, tame: Bools) -> Bools:
    """All rows but the outliers that a redescending loss is meant to reject, yet cannot.

    Under a variance that grows with the squared mean, the Pearson residual of a y far below its
    mean is bounded. Such a row would keep its weight, and with leverage it would ruin the fit.
    """
    scores = datafit.family.normal_scores(datafit.sample, eta)
    low = scores < np.where(tame, -OUTLIER_CUTOFF, 0)
    return ~(low & (datafit.robustness_weights(eta + 20) > 0.01))


def _settling_loss(options: Options) -> Loss:
    """The loss asked for, if the dispersion is defined by it; else one that bad leverage spares."""
    loss, family = options.loss, options.family
    own = isinstance(loss, SmoothLoss) and not (family.linear and loss.robust)
    return loss if own else Loss.parse("loss", family.default_loss)


def _weights(data: Data, options: Options, eta: Floats, fitted: int) -> Floats:
    if not options.loss.robust:
        return data.sample.weights
    _, residuals = scaled_residuals(
        options.family, data.sample, eta[None], np.array([fitted]), True
    )
    weights = data.sample.weights * Tukey().weight(residuals[0])
    if options.family.linear:
        return weights
    # A wild cell that makes its row's class certain leaves no residual, yet would swamp its column.
    distance = np.abs(eta - data.sample.offset - np.median(eta - data.sample.offset))
    return weights * (distance <= 40 + 10 * np.median(distance))


def _s_start(data: Data, options: Options, search: Search, rng: np.random.Generator) -> Start:
    """The S-estimate and its scale, as in lmrob."""
    sample, family, fixed = data.sample, options.family, search.fixed
    known = search.first_round(search.null()).coef
    coefs, _ = s_candidates(search.cells.exact(fixed), search.sample, known, rng)
    starts = [search.cells.to_data(fixed, coef) for coef in coefs]
    eta = starts[0].predict(data.x) + sample.offset
    weights = _weights(data, options, eta, len(fixed))
    refitter = Refitter(data, fixed[fixed > 0], weights)

    def scale_at(eta: Floats) -> float:
        residuals = family.pearson_residuals(sample, eta)
        return max(float(m_scale(residuals, refitter.rank)), rounding_scale(sample))

    def descended(coef: Solution) -> tuple[float, Refit]:
        scale = scale_at(coef.predict(data.x) + sample.offset)
        for _ in range(_MOST_ALTERNATIONS):
            datafit = replace(family, scale=scale).datafit(BREAKDOWN_LOSS, sample)
            fit = refitter.fit(datafit, coef, np.sqrt(EXACT))
            coef, before, scale = fit.coef, scale, scale_at(fit.eta)
            if scale >= before * (1 - 1e-9):
                break
        return scale, fit

    few = starts if len(search.sample) == len(sample) else starts[:1]
    scale, fit = min(map(descended, few), key=lambda result: result[0])
    near = np.ones(len(eta), dtype=bool)
    return Start(fit, replace(family, scale=options.scale or scale), weights, near)
