"""The last step under a trimmed loss: the classical fit to the rows that the raw fit leaves."""

from dataclasses import replace

import numpy as np

from robfit.errors import InputError
from robfit.estimate.finish import finished
from robfit.estimate.record import Estimate
from robfit.matrix.solution import Solution
from robfit.objective.trimmed import TrimmedFit
from robfit.solvers.base import EXACT
from robfit.solvers.trimmed import TrimmedSolver
from robfit.tuning.problem import Problem
from robfit.tuning.rules import Choice


def reweighted(choice: Choice) -> Estimate:
    """`penalized` and `objective` are those of the raw fit; the rest is the reported fit's."""
    problem, datafit, lam = choice.problem, choice.problem.datafit, choice.solution.lam
    assert isinstance(datafit, TrimmedFit)
    estimate = _at(datafit, choice)
    if problem.settings.relax and lam:
        refit = _at(datafit, _unpenalized(datafit, choice, estimate.coef))
        estimate = replace(estimate, coef=replace(refit.coef, lam=lam), eta=refit.eta)
        estimate = replace(estimate, family=refit.family, cut=refit.cut, separated=refit.separated)
    settings = replace(problem.settings, loss=datafit.loss)
    return replace(estimate, settings=settings, concern=_overrun(datafit, problem))


def _at(datafit: TrimmedFit, choice: Choice) -> Estimate:
    """The classical estimate on the rows that the raw fit nearest to the choice leaves."""
    problem = choice.problem
    solver = TrimmedSolver(problem.columns, datafit, problem.shrinkage)
    solver.require_rows()
    solver.restart(choice.solution)
    solution = solver.solve(choice.solution.lam, EXACT)
    fixed = replace(problem, datafit=solver.final, settings=replace(problem.settings, relax=False))
    estimate, raw = finished(replace(choice, problem=fixed, solution=solution)), solver.raw
    family, cut = datafit.reported(raw.eta, estimate.eta, solver.unshrunk())
    return replace(
        estimate,
        family=family,
        cut=cut,
        penalized=problem.columns.to_data(raw.solution),
        objective=datafit.value(raw.eta) + problem.shrinkage.value(problem.columns, raw.solution),
    )


def _unpenalized(datafit: TrimmedFit, choice: Choice, coef: Solution) -> Choice:
    """The choice to trim and reweight anew, without a penalty, on the terms of `coef`."""
    problem, support = choice.problem, coef.support
    if len(support) + problem.data.intercept >= datafit.h:
        raise InputError(
            f"relax=True cannot refit {len(support)} terms on the {datafit.h} rows that are kept. "
            "Use a larger lam, a penalty that selects, or relax=False."
        )
    factors = np.where(problem.data.factors == 0, 0, np.inf)
    factors[problem.columns.group_of[support] - 1] = 0
    origin = replace(problem.columns.from_data(coef), lam=0.0)
    return replace(choice, problem=problem.with_factors(factors), solution=origin)


def _overrun(datafit: TrimmedFit, problem: Problem) -> str:
    """The start withstands more bad rows than most trimming does, so it can count them."""
    bad, trimmed = np.count_nonzero(problem.start.weights == 0), len(datafit.sample) - datafit.h
    if not 0 < trimmed < bad:
        return ""
    return (
        f"{bad:,} rows look like gross outliers, but only {trimmed:,} are trimmed, so the fit may "
        'follow the rest. Lower keep or h in Trimmed(), or use loss="auto".'
    )
