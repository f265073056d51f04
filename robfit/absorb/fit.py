"""A fit with fixed effects, from top to bottom.

The terms and lambda are chosen on the demeaned columns, with the start's effects as an offset.
For least squares that is exact, and otherwise to first order. The chosen fit is then solved
together with the effects.
"""

from dataclasses import replace

import numpy as np

from robfit.absorb.columns import demeaned, identified
from robfit.absorb.start import absorbed_start
from robfit.arrays import Floats
from robfit.design import Design
from robfit.estimate.finish import finished
from robfit.estimate.gathered import gathered
from robfit.estimate.record import Estimate
from robfit.matrix.groups import Groups
from robfit.matrix.solution import Solution
from robfit.model.absorbing import AbsorbingRefitter, alternated, holding_weights, with_offset
from robfit.model.data import Data
from robfit.model.frequencies import repeated
from robfit.model.refit import Refit
from robfit.objective.datafit import DataFit
from robfit.objective.datafits import datafit_for
from robfit.objective.families import Family
from robfit.objective.penalties import NoPenalty
from robfit.options import Options
from robfit.solvers.base import EXACT
from robfit.sparsity import dense
from robfit.tuning.alphas import best_choice
from robfit.tuning.rules import Choice, Fixed
from robfit.tuning.treatment import with_treatments

_LEAST_UNITS = 30  # fewer groups are large ones, whose rows hardly depend on each other's errors


def absorbed(design: Design, data: Data, options: Options) -> Estimate:
    assert design.grouping is not None
    groups, settings = Groups(design.grouping.codes), options.settings
    data = replace(data, x=dense(data.x), layout=None)  # demeaning fills x; no cell is screened
    data, within = identified(data, groups)
    data = replace(data, factors=with_treatments(within, design, settings).factors)
    del within
    rows, origins = repeated(data)
    estimate = _estimate(
        rows, groups if rows is data else Groups(groups.codes[:, origins]), options
    )
    if rows is not data:
        first = np.searchsorted(origins, np.arange(len(data.x)))
        estimate = gathered(estimate, replace(data, x=estimate.data.x[first]), origins)
    return _with_effects(estimate, groups, design)


def _estimate(data: Data, groups: Groups, options: Options) -> Estimate:
    settings, rule = options.settings, options.rule
    if not data.x.any():  # the effects have left nothing to penalize
        settings, rule = replace(settings, penalty=NoPenalty()), Fixed(0.0)
        data = replace(data, factors=0 * data.factors)
    if data.units is None and data.clusters is None and groups.sizes.max() >= _LEAST_UNITS:
        data = replace(data, units=groups.codes[groups.order[0]])  # demeaned rows are dependent
    data, fixed, start = absorbed_start(data, groups, settings)
    choice = _dispersed(best_choice(rule, data, fixed, start), start.family)
    # A rule's lambda lies where the next term is about to enter, which other effects could let in.
    if isinstance(rule, Fixed) or not choice.problem.settings.relax:
        choice = _settled(choice, groups)
    estimate = finished(choice)
    estimate = replace(estimate, settings=replace(estimate.settings, scale=settings.scale))
    return _refitted(estimate, groups)


def _dispersed(choice: Choice, family: Family) -> Choice:
    """Under the start's dispersion: any that the rule has found did not allow for the effects."""
    problem = choice.problem
    datafit = datafit_for(family, problem.datafit.loss, problem.datafit.sample)
    return replace(choice, problem=replace(problem, datafit=datafit))


def _settled(choice: Choice, groups: Groups) -> Choice:
    """The choice, with the effects of its own penalized solution in the offset."""
    problem, lam = choice.problem, choice.solution.lam

    def solve(datafit: DataFit, coef: Solution, tolerance: float) -> Refit:
        solver = replace(problem, datafit=datafit).solver(coef)
        return Refit(problem.columns.to_data(solver.solve(lam, tolerance)), solver.eta, 0)

    datafit = problem.datafit
    eta = problem.columns.predict(choice.solution, datafit.sample.offset)
    coef = problem.columns.to_data(choice.solution)
    fit, offset = alternated(groups, datafit, solve, coef, eta, EXACT)
    data = replace(problem.data, sample=replace(problem.data.sample, offset=offset))
    problem = replace(problem, data=data, datafit=with_offset(datafit, offset))
    return Choice(problem, problem.columns.from_data(fit.coef), choice.path)


def _refitted(estimate: Estimate, groups: Groups) -> Estimate:
    """A refit has effects of its own, and a classical scale their degrees of freedom less."""
    settings, data = estimate.settings, replace(estimate.data, groups=groups)
    if not estimate.shrunk:
        refitter = AbsorbingRefitter(data, estimate.slopes + 1, estimate.weights)
        refit = refitter.stabilized if estimate.separated else refitter.fit
        fit = refit(estimate.datafit, estimate.coef, EXACT)
        penalized = estimate.penalized if fit.coef.lam else fit.coef
        estimate = replace(estimate, coef=fit.coef, eta=fit.eta, penalized=penalized)
    if not settings.loss.robust and settings.scale is None:
        rank = min(len(estimate.coef.support) + groups.rank, estimate.nobs - 1)
        family = estimate.family.estimated(settings.loss, estimate.sample, estimate.eta, rank)
        estimate = replace(estimate, family=family)
    return estimate


def _with_effects(estimate: Estimate, groups: Groups, design: Design) -> Estimate:
    """With the effects in the data's units, and the columns as the influence function has them."""
    coef, eta = estimate.coef, estimate.eta
    data = demeaned(
        estimate.data, groups, holding_weights(groups, estimate.datafit, eta), coef, eta
    )
    return replace(
        estimate,
        data=replace(data, groups=groups),
        sample=replace(estimate.sample, offset=data.sample.offset),
        has_offset=bool(design.offset.any()),
        effects=_separated(groups, eta - design.offset - coef.predict(design.x)),
    )


def _separated(groups: Groups, total: Floats) -> list[Floats]:
    """Each factor's effects, from the rows' sums. Later ones have 0 at their first level."""
    effects = groups.regressed(total[:, None], np.ones(len(total)))[:, 0]
    first, *later = np.split(effects, np.cumsum(groups.sizes)[:-1])
    return [first + sum(each[0] for each in later), *(each - each[0] for each in later)]
