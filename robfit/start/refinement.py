"""From a rough fit to the start: a smooth refit with its scale, and the rows that count."""

from dataclasses import dataclass, replace

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.matrix.solution import Solution
from robfit.model.absorbing import refitter_for
from robfit.model.data import Data
from robfit.model.refit import Refit
from robfit.model.settings import Settings
from robfit.model.spread import Spread
from robfit.objective.datafit import DataFit
from robfit.objective.datafits import datafit_for
from robfit.objective.families import Family
from robfit.objective.glm.family import GLMFamily
from robfit.objective.losses import Loss, SmoothLoss, TailWeighted, Tukey
from robfit.objective.sample import Sample
from robfit.objective.scales import OUTLIER_CUTOFF
from robfit.solvers.base import ON_PATH
from robfit.sparsity import moments, rows_outside, two_valued
from robfit.start.cells import CLIP
from robfit.start.concentration import scaled_residuals
from robfit.start.criterion import far_out
from robfit.start.extremes import saturating_rows
from robfit.start.held_out import Judged
from robfit.start.mixture import MixtureReweighting
from robfit.start.reweighting import Reweighting

MOST_ALTERNATIONS = 100
_FREE_TURNS = 6  # after these a distrusted row stays so, or one on the border could cycle for ever


@dataclass(frozen=True)
class Start:
    fit: Refit
    family: Family  # with its scale or dispersion
    weights: Floats  # prior times robustness weights, under which the columns are standardized
    trusted: Bools  # False for the rows that are taken out of the loss
    spread: Spread | None = None  # if the scale varies from row to row
    learned: Judged | None = None  # the fit under a learned prior, unless that could gain nothing
    dense: bool = False  # are the rows' weights and the scale those of `learned`?
    kept: Floats | None = None  # the rows' tail weights, under a loss that has them
    firm: bool = False  # do those come from another model, so that this one must not revise them?
    balanced: bool = False  # is the variance chosen to keep the total? Then no prior is learned

    @property
    def variance(self) -> float:
        return self.family.typical_variance(self.fit.eta)


def with_spread(data: Data, start: Start) -> Data:
    spread = 1.0 if start.spread is None else start.spread(data.x)
    return replace(data, sample=replace(data.sample, spread=spread))


def outlying_rows(data: Data, fit: Refit, weights: Floats, dummies: bool = True) -> Bools:
    """The rejected rows that have an outlying prediction or cell, in the fit's columns.

    Without `dummies`, a rare value of a column that has only two is not outlying.
    """
    prior = data.sample.weights * data.sample.copies
    agreeing = weights >= prior * Tukey().weight(np.array(OUTLIER_CUTOFF))
    outlying = np.logical_or.reduce(
        far_out(np.atleast_2d(fit.eta - data.sample.offset), agreeing)[0]
    )
    if agreeing.any() and not agreeing.all():
        x = data.x[:, fit.coef.support - 1]
        centre, variance = moments(x, agreeing / agreeing.sum())
        reach = np.where(not dummies and two_valued(x), np.inf, CLIP * np.sqrt(variance))
        outlying |= rows_outside(x, centre - reach, centre + reach)
    return outlying & ~agreeing


def refine(
    data: Data, settings: Settings, coef: Solution, family: Family, rough: bool = False
) -> Start:
    """Refit the terms of `coef` and estimate the dispersion in turn, until both stand still."""
    loss, sample = refining_loss(settings), data.sample
    columns = np.union1d(data.whole_groups(coef.support), data.free)
    coef = data.feasible(coef)
    eta = coef.predict(data.x) + sample.offset
    trusted = near = np.ones(len(sample), dtype=bool)
    # A saturating cell tells a GLM nothing but a sign. Demeaned columns were judged beforehand.
    if loss.robust and not family.linear and data.groups is None:
        trusted = near = ~saturating_rows(data.x, columns)
    weights = near * row_weights(data, replace(settings, family=family), eta, len(columns) + 1)
    refitter = refitter_for(data, columns, weights)
    fit, precision = Refit(coef, eta, refitter.rank), 1e-3 if rough or data.factors.any() else 1e-9
    if isinstance(loss, TailWeighted):
        suspect = outlying_rows(data, fit, weights, dummies=False)
        suspect, sample = suspect | ~near, replace(sample, leverage=sample.leverage * near)
        kind = MixtureReweighting if family.coupled else Reweighting
        given = replace(data, sample=sample), settings, refitter, suspect & ~suspect.all()
        verdict = kind(*given, precision, allowed=data.sample.leverage > 0).run(fit, family)
        weights = near * sample.weights * sample.copies * verdict.kept
        return Start(verdict.fit, verdict.family, weights, near, kept=verdict.kept)
    guarded = not (family.linear or loss.convex)
    ordinary = near & ~outlying_rows(data, fit, weights) if guarded else near
    floor = None
    if guarded and isinstance(family, GLMFamily) and _mostly_tied(family, sample):
        weighted = refine(data, replace(settings, loss=TailWeighted()), coef, family)
        assert isinstance(weighted.family, GLMFamily)
        fit, floor = weighted.fit, replace(weighted.family, surprise=None)
    for turn in range(MOST_ALTERNATIONS):
        before, family = family, _dispersed(family, settings, sample, fit, ordinary)
        if floor and family.typical_variance(fit.eta) < floor.typical_variance(fit.eta) / 2:
            family = floor  # a dispersion that only the tied rows, or only the others, would have
        if turn and _change(before, family, fit.eta) <= precision:
            break
        if guarded:
            eligible = near if turn < _FREE_TURNS else trusted
            trusted = eligible & _trusted(datafit_for(family, loss, sample), fit.eta, ordinary)
        datafit = datafit_for(family, loss, replace(sample, leverage=sample.leverage * trusted))
        fit = refitter.finite(datafit, refitter.fit(datafit, fit.coef, ON_PATH))
    return Start(fit, family, near * row_weights(data, settings, fit.eta, fit.rank), trusted)


def _mostly_tied(family: Family, sample: Sample) -> bool:
    """Could the search have matched the zeros or other ties, and rejected all else?"""
    return bool(not family.separable and sample.ties and sample.ties.others.mean() < 0.6)


def _change(before: Family, after: Family, eta: Floats) -> float:
    return abs(before.typical_variance(eta) / after.typical_variance(eta) - 1)


def _dispersed(
    family: Family, settings: Settings, sample: Sample, fit: Refit, rows: Bools
) -> Family:
    if settings.scale is None or not family.linear:  # a GLM may have more to estimate than a scale
        loss = refining_loss(settings)
        family = family.estimated(loss, sample.take(rows), fit.eta[..., rows], fit.rank)
    return family if settings.scale is None else replace(family, scale=settings.scale)


def _trusted(datafit: DataFit, eta: Floats, ordinary: Bools) -> Bools:
    """All rows but the outliers that a redescending loss is meant to reject, yet cannot.

    Under a variance that grows with the squared mean, the Pearson residual of a y far below its
    mean is bounded. Such a row would keep its weight, and with leverage it would ruin the fit.
    """
    scores = datafit.family.normal_scores(datafit.sample, eta)
    low = scores < np.where(ordinary, -OUTLIER_CUTOFF - 0.5, 0)  # flagged in any refit
    return ~(low & (datafit.robustness_weights(datafit.family.raised(eta, 20)) > 0.01))


def refining_loss(settings: Settings) -> Loss:
    """The loss asked for, if the dispersion is defined by it; else one that bad leverage spares."""
    loss, family = settings.loss, settings.family
    own = isinstance(loss, SmoothLoss) and not (family.linear and loss.robust)
    return loss if own else family.default_loss


def row_weights(data: Data, settings: Settings, eta: Floats, fitted: int) -> Floats:
    """The prior weights, times Tukey's weights of the residuals under a robust loss."""
    sample = data.sample
    if not settings.loss.robust:
        return sample.weights * sample.copies
    residuals = scaled_residuals(settings.family, sample, eta[None], np.array([fitted]), True)[1]
    return sample.weights * sample.copies * Tukey().weight(residuals[0])
