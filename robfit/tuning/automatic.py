"""The default: the simplest fit that predicts about as well as that under a learned prior."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from robfit.arrays import Floats, Ints
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.refit import Refit
from robfit.model.settings import Settings
from robfit.objective.families import Family, fits_exactly
from robfit.objective.penalties import Learned
from robfit.solvers.base import ROUGH
from robfit.solvers.shrinkage import Shrinkage
from robfit.start.dense import AS_WELL, DECISIVE, reconsidered, support_deviance
from robfit.start.held_out import Judged
from robfit.start.projection import nested_supports
from robfit.start.refinement import Start, with_spread
from robfit.tuning.candidates import Candidate, Candidates, learned_chance, whole
from robfit.tuning.ebic import EBIC
from robfit.tuning.problem import Problem
from robfit.tuning.rules import Choice, Rule

_FALSE_TERM = 0.01  # what one costs the user, as a share of the mean squared error
_FEW = 5  # terms that the path may have lost; and that count as false among many real ones
_GROWTH = 1.4  # between the sizes of the shrunken candidates


@dataclass(frozen=True)
class Automatic(Rule):
    """SCAD's refit; else the refit on more terms; else a shrunken fit."""

    relaxes = sparing = True

    def choose(self, data: Data, settings: Settings, start: Start) -> Choice:
        sparse = EBIC().choose(data, settings, start)
        coef = sparse.problem.columns.to_data(sparse.solution)
        if start.learned is None:
            kept_all = np.isin(start.fit.coef.support, coef.support).all()
            if kept_all or start.balanced or fits_exactly(start.family, data.sample):
                return sparse
            start = reconsidered(with_spread(data, start), settings, start)  # the path lost a term
        assert start.learned is not None
        refit = sparse.problem.refit(coef, ROUGH, stabilized=True)
        if _separates(data, start.family, refit.eta):
            return sparse
        better = _simplest(sparse.problem, start.learned, refit)
        if _sets_a_class_apart(sparse.problem, refit, better):
            better = whole(start.learned)
        if better is None:
            return sparse
        del sparse  # or two standardized designs would be in memory at once
        return _choice(data, settings, start, better)


@dataclass(frozen=True)
class ByEvidence(Rule):
    """The rule of penalty="learned", whose prior has the largest marginal likelihood."""

    def choose(self, data: Data, settings: Settings, start: Start) -> Choice:
        assert start.learned is not None
        return _choice(data, settings, start, whole(start.learned))


def _separates(data: Data, family: Family, eta: Floats) -> bool:
    """Among few columns, terms that class every row rightly are a finding, and not to be shrunk."""
    n, p = data.x.shape
    return 2 * p < n and family.fits_all(data.sample, eta)


def _sets_a_class_apart(problem: Problem, refit: Refit, better: Candidate | None) -> bool:
    """Is the refit infinite although other classes overlap? The learned prior holds it best."""
    (n, p), datafit = problem.data.x.shape, problem.datafit
    if datafit.family.dimensions == 1 or 2 * p >= n or (better and better.precision.any()):
        return False
    refitter = problem.refitter(
        better.columns[better.columns > 0] if better else refit.coef.support
    )
    return refitter.finite(datafit, refitter.fit(datafit, refit.coef)).separated


def _simplest(problem: Problem, fit: Judged, refit: Refit) -> Candidate | None:
    """The first candidate whose expected error is about the least; None if that is the refit.

    Either the learned fit is right, or the likeliest few terms are, and any others are false.
    Their marginal likelihoods give the odds.
    """
    data, columns = problem.data, fit.model.columns
    first = columns.groups_in(data.whole_groups(refit.coef.support))
    steps, _ = nested_supports(
        fit, first, data.most_terms, AS_WELL / 10 * fit.noise * fit.counts.sum()
    )
    fits, sizes = Candidates(fit, np.concatenate(steps)), np.cumsum([len(step) for step in steps])
    found = fits.refits(sizes)
    place = _likeliest(data, fit, found[: _FEW + 1])
    (sparse, *found), sizes = found[place:], sizes[place:]
    support, eta = sparse.columns[sparse.columns > 0], fit.eta if place else refit.eta
    chance, missed = (
        learned_chance(problem, fit, support, eta),
        fits.distance(sparse.held_out, fits.learned),
    )
    if chance * missed <= AS_WELL:
        return sparse if place else None
    credible = _sparsity_is_credible(problem, fit, support, eta)

    def gain(candidate: Candidate) -> float:
        added = len(columns.groups_in(np.setdiff1d(candidate.columns, sparse.columns)))
        harm = fits.distance(candidate.held_out, sparse.held_out)
        harm += _FALSE_TERM * (added if credible else min(added, _FEW))
        closer = missed - fits.distance(candidate.held_out, fits.learned)
        return chance * closer - (1 - chance) * harm

    places = np.rint(_GROWTH ** np.arange(np.log(len(sizes)) / np.log(_GROWTH) + 0.01)).astype(int)
    found += [max(fits.shrunken(size), key=gain) for size in sizes[np.unique(places) - 1] if size]
    if not credible or chance > expit(DECISIVE / 2) or len(columns) < len(fit.kept):
        found.append(replace(whole(fit), held_out=fits.learned))
    gains = np.array([gain(candidate) for candidate in found])
    if gains.max(initial=0) <= AS_WELL:
        return sparse if place else None
    return found[np.argmax(gains >= gains.max() - AS_WELL)]


def _likeliest(data: Data, fit: Judged, refits: list[Candidate]) -> int:
    """The first of these, unless another is likelier by more than the best idle term could be."""
    deviances = [
        support_deviance(data, fit, each.columns[each.columns > 0], fit.eta) for each in refits
    ]
    chance = 2 * np.log(len(data.factors) + 1) + 4
    return int(np.argmin(deviances + chance * np.arange(len(refits))))


def _sparsity_is_credible(problem: Problem, fit: Judged, support: Ints, eta: Floats) -> bool:
    """Yes if the support beats ridge decisively, or if there may be no effect at all."""
    data = problem.data
    empty = problem.refitter(data.free).stabilized(problem.datafit, Solution(), ROUGH)
    nothing = support_deviance(data, fit, data.free, empty.eta) - fit.mixture.deviance
    if nothing < 2 * np.log(len(data.factors)):
        return True
    ridge = support_deviance(data, fit, fit.model.active[data.intercept :], fit.eta)
    return support_deviance(data, fit, support, eta) < ridge - DECISIVE


def _choice(data: Data, settings: Settings, start: Start, chosen: Candidate) -> Choice:
    """The candidate under the fit's own loss, as a ridge at lambda 1 with the others barred."""
    fit = start.learned
    assert fit is not None
    columns, relax = fit.model.columns, not chosen.precision.any()
    settings = replace(settings, penalty=Learned(), relax=relax)
    start = replace(start, family=fit.family, kept=None if start.kept is None else fit.kept)
    problem = Problem.on(columns, data, settings, start)
    factor, ridge = np.full(len(columns.ranks), np.inf), np.zeros(len(columns.ranks))
    factor[0] = factor[columns.group_of[chosen.columns]] = 0
    shrunken = whole(fit) if relax else chosen
    ridge[columns.group_of[shrunken.columns]] = (
        shrunken.precision * fit.easing * fit.noise / problem.datafit.total
    )
    problem = replace(
        problem, shrinkage=Shrinkage.of(Learned(), factor, np.ones(len(ridge)), ridge)
    )
    solution = problem.solver(columns.to_data(fit.projected(chosen.columns))).solve(1.0)
    return Choice.among(problem, [solution], 0, "by marginal likelihood")
