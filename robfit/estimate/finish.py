"""The last step under a smooth or a check loss: the exact solution, and its refit."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Ints
from robfit.errors import InputError
from robfit.estimate.assessment import Assessment
from robfit.estimate.record import Estimate
from robfit.matrix.solution import Solution
from robfit.model.refit import Refit
from robfit.sizes import MAX_JOINT
from robfit.solvers.base import EXACT, Solver
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.problem import Problem
from robfit.tuning.rules import Choice


def finished(choice: Choice) -> Estimate:
    """Solve at the chosen lambda to full precision, and refit without the penalty if asked to."""
    problem, datafit = choice.problem, choice.problem.datafit
    chosen, family = problem.columns.to_data(choice.solution), datafit.family
    problem, solver, standardized = _polished(problem, chosen)
    data, settings = problem.data, problem.settings
    penalized = problem.columns.to_data(standardized)
    support = penalized.support
    fit = Refit(penalized, solver.eta, len(support) + data.intercept)
    if fit.rank < len(data.sample):
        fit = problem.refit(penalized) if settings.relax or not chosen.lam else fit
        bounded = (
            chosen.lam and not settings.relax and problem.shrinkage.bounds_slopes(problem.columns)
        )
        if not (bounded or datafit.family.linear):
            fit = problem.refitter(support).finite(datafit, fit)
    elif settings.relax:
        raise InputError(
            f"relax=True cannot refit {len(support)} terms on {len(data.sample)} rows. "
            "Use a larger lam, a penalty that selects, or relax=False."
        )
    if datafit.ran_away(fit.eta):
        fit = replace(fit, coef=replace(fit.coef, converged=False))
    if fit.separated or not chosen.lam:
        penalized, standardized = fit.coef, problem.columns.from_data(fit.coef)
        solver.restart(standardized)
    if not settings.loss.robust and settings.scale is None:
        freedom = min(fit.rank, len(data.sample) - 1)
        family = family.estimated(settings.loss, datafit.sample, fit.eta, freedom)
    family = family.completed(datafit.sample, fit.eta)
    return Estimate(
        settings=settings,
        family=family,
        coef=fit.coef,
        penalized=penalized,
        selected=_selected(problem, fit.coef),
        separated=fit.separated,
        objective=solver.objective(standardized),
        nobs=len(data.sample),
        has_offset=bool(data.sample.offset.any()),
        data=data,
        sample=datafit.sample,
        weights=problem.start.weights,
        eta=fit.eta,
        columns=problem.columns.standardization,
        shrinkage=problem.shrinkage,
        violation=solver.violation(standardized),
        path=choice.path,
        spread=problem.start.spread,
        assessment=Assessment.of(problem, fit),
    )


def _polished(problem: Problem, coef: Solution) -> tuple[Problem, Solver, Solution]:
    """The solution to full precision, and without columns that the other selected ones span."""
    solver = problem.solver(coef)
    solution = solver.solve(coef.lam, EXACT)
    support, data = solution.support, problem.data
    if problem.settings.penalty.alpha < 1 or not 1 < len(support) < min(
        len(data.sample) - 1, MAX_JOINT
    ):
        return problem, solver, solution
    if not data.factors.any() or not len((refitter := problem.refitter(support)).aliased):
        return problem, solver, solution
    data = replace(data, excluded=np.union1d(data.excluded, refitter.aliased))
    reduced = refitter.reduced(problem.columns.to_data(solution))
    narrowed = penalized_problem(data, problem.settings, problem.start)
    return _polished(replace(narrowed, datafit=problem.datafit), reduced)


def _selected(problem: Problem, coef: Solution) -> Ints:
    data = problem.data
    slopes = data.whole_groups(coef.support)
    if problem.settings.l1_bound is None:
        slopes = np.union1d(slopes, data.free)
    slopes = slopes[problem.columns.lengths[slopes] > 0]
    return np.append(
        np.zeros(int(data.intercept and problem.settings.family.has_level), dtype=int), slopes
    )
