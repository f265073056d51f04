"""What the estimation does differently under a trimmed loss."""

from dataclasses import replace

import numpy as np

from robfit.errors import InputError
from robfit.objective.trimmed import TrimmedFit
from robfit.selection.estimate import Estimate, PathRecord, concluded, improved
from robfit.selection.problem import Problem
from robfit.selection.rules import Trace
from robfit.solvers.base import EXACT
from robfit.solvers.solution import Solution
from robfit.solvers.trimmed import TrimmedSolver, searched


def _solver(datafit: TrimmedFit, problem: Problem) -> TrimmedSolver:
    free = int(problem.columns.ranks[problem.shrinkage.free].sum())
    if datafit.h <= free:
        raise InputError(
            f"The trimmed loss keeps {datafit.h} rows, too few for {free} coefficients without "
            "a penalty. Raise keep or h, or penalize more terms."
        )
    return TrimmedSolver(problem.columns, datafit, problem.shrinkage)


@improved.register
def _searched(datafit: TrimmedFit, problem: Problem, traced: list[Solution]) -> list[Solution]:
    start = problem.columns.from_data(problem.start.fit.coef)
    rng = np.random.default_rng(problem.options.seed)
    return list(searched(_solver(datafit, problem), traced, start, rng))


@concluded.register
def _concluded(datafit: TrimmedFit, problem: Problem, trace: Trace) -> Estimate:
    """`penalized` and `objective` are those of the raw fit; the rest is the reported fit's."""
    chosen = trace.solutions[trace.chosen or 0]
    estimate = _at(datafit, problem, chosen)
    if problem.options.relax and chosen.lam:
        refit = _relaxed(datafit, problem, estimate)
        estimate = replace(estimate, coef=replace(refit.coef, lam=chosen.lam), eta=refit.eta)
        estimate = replace(estimate, datafit=refit.datafit, separated=refit.separated)
    options, path = replace(problem.options, loss=datafit.loss), PathRecord.of(problem, trace)
    return replace(estimate, options=options, path=path, concern=_overrun(datafit, problem))


def _overrun(datafit: TrimmedFit, problem: Problem) -> str:
    """The start withstands more bad rows than most trimming does, so it can count them."""
    bad, trimmed = np.count_nonzero(problem.start.weights == 0), len(datafit.sample) - datafit.h
    if not 0 < trimmed < bad:
        return ""
    return (
        f"{bad:,} rows look like gross outliers, but only {trimmed:,} are trimmed, so the fit may "
        'follow the rest. Lower keep or h in Trimmed(), or use loss="auto".'
    )


def _at(datafit: TrimmedFit, problem: Problem, origin: Solution) -> Estimate:
    """The classical estimate on the rows that the raw fit nearest to `origin` leaves."""
    solver = _solver(datafit, problem)
    solver.restart(origin)
    trace = Trace([solver.solve(origin.lam, EXACT)], 0)
    fixed = replace(problem, datafit=solver.final, options=replace(problem.options, relax=False))
    estimate, raw = concluded(solver.final, fixed, trace), solver.raw
    return replace(
        estimate,
        datafit=datafit.reported(raw.eta, estimate.eta, solver.unshrunk()),
        penalized=problem.columns.to_data(raw.solution),
        objective=datafit.value(raw.eta) + problem.shrinkage.value(problem.columns, raw.solution),
    )


def _relaxed(datafit: TrimmedFit, problem: Problem, estimate: Estimate) -> Estimate:
    """Trim and reweight anew, without a penalty, on the selected terms."""
    support = estimate.coef.support
    if len(support) + problem.data.intercept >= datafit.h:
        raise InputError(
            f"relax=True cannot refit {len(support)} terms on the {datafit.h} rows that are kept. "
            "Use a larger lam, a penalty that selects, or relax=False."
        )
    factors = np.where(problem.data.factors == 0, 0, np.inf)
    factors[problem.columns.group_of[support] - 1] = 0
    return _at(datafit, problem.with_factors(factors), replace(estimate.standardized, lam=0.0))
