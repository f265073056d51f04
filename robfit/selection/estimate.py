"""The whole estimation: start, scale, path, lambda and refit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.errors import InputError
from robfit.objective.datafit import DataFit
from robfit.objective.families import Family
from robfit.objective.penalties import Lasso
from robfit.selection.data import Data
from robfit.selection.options import Options
from robfit.selection.problem import Problem
from robfit.selection.refit import Refit, Refitter
from robfit.selection.rules import Trace
from robfit.selection.start.first_fit import find_start, path_start
from robfit.selection.start.settling import Start, settle
from robfit.selection.tracing import Tracer
from robfit.solvers.base import EXACT, ROUGH, Solver
from robfit.solvers.columns import Columns
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.solution import Solution

_MOST_RESCALINGS = 3


@dataclass(frozen=True)
class PathRecord:
    """A traced path, with what it takes to convert its solutions when they are asked for."""

    trace: Trace
    columns: Columns  # without its matrix
    options: Options
    family: Family  # with its scale or dispersion

    @classmethod
    def of(cls, problem: Problem, trace: Trace) -> "PathRecord":
        return cls(trace, problem.columns.without_matrix(), problem.options, problem.datafit.family)

    @property
    def coefs(self) -> Iterator[Solution]:
        return map(self.columns.to_data, self.trace.solutions)


@dataclass(frozen=True)
class Estimate:
    """Coefficients are in the data's units, unless said otherwise."""

    data: Data
    options: Options
    datafit: DataFit  # the loss that `coef` minimizes, with the scale and the leverage weights
    weights: Floats  # under which the columns were standardized
    coef: Solution
    eta: Floats  # of `coef`, with the offset
    separated: bool  # if so, `coef` is held finite by a weak ridge
    penalized: Solution
    standardized: Solution  # `penalized` on `columns`, as `shrinkage` sees it
    columns: Columns  # without its matrix
    shrinkage: Shrinkage
    objective: float  # at `penalized`
    breach: float  # of the first-order conditions by `penalized`, on standardized columns
    aliased: Ints  # columns held at 0 because they are constant or spanned by others
    path: PathRecord
    concern: str = ""  # a doubt about the fit that only the estimation could see

    @property
    def converged(self) -> bool:
        return self.penalized.converged and self.coef.converged

    def refit(self) -> Refit | None:
        """The unpenalized fit on the selected columns; None if there are too many for one."""
        support = self.coef.support
        rank = len(support) + self.data.intercept
        if rank >= len(self.eta):
            return None
        unshrunk = self.options.l1_bound is None and (self.options.relax or not self.coef.lam)
        if unshrunk or self.separated:
            return Refit(self.coef, self.eta, rank, self.separated)
        refitter = Refitter(self.data, support, self.weights)
        return refitter.finite(self.datafit, refitter.fit(self.datafit, self.coef))


def prepare(data: Data, options: Options, start: Start | None = None) -> Problem:
    _check_size(data, options)
    start = start or find_start(data, options)
    if len(free := data.columns_of(data.factors == 0)):
        data = replace(
            data, excluded=np.union1d(data.excluded, Refitter(data, free, start.weights).aliased)
        )
    problem = Problem.of(data, options, start)
    return _adapted(problem) if options.penalty.adaptive else problem


def _check_size(data: Data, options: Options) -> None:
    n, free = len(data.sample), len(data.columns_of(data.factors == 0)) + data.intercept
    if n > max(free, 2):
        return
    remedy = 'Use a penalty, such as penalty="scad".'
    if options.penalty.penalizes or n <= 2:
        remedy = "Give more rows, or fewer unpenalized terms."
    raise InputError(f"Too few rows: {n}, for {free} coefficients without a penalty. {remedy}")


def _adapted(problem: Problem) -> Problem:
    """Divide each factor by its group's size in a first fit: unpenalized if the rows allow."""
    data, columns = problem.data, problem.columns
    n, p = data.x.shape
    if 2 * p < n:
        refit = problem.refitter(np.arange(1, p + 1)).fit(problem.datafit, problem.start.fit.coef)
        first = columns.from_data(refit.coef)
    else:
        lasso = replace(problem, options=replace(problem.options, penalty=Lasso()))
        tracer = Tracer(lasso, ROUGH)
        first = tracer.trace(np.array([0.7 * tracer.anchor]))[0]
    sizes = np.sqrt(columns.group_sums(first.dense(p + 1) ** 2)) * problem.shrinkage.scales[:, 1]
    return problem.with_factors(np.where(data.factors > 0, data.factors / sizes[1:], 0))


def estimate(data: Data, options: Options) -> Estimate:
    rule, problem = options.lam.for_problem(prepare(data, options))
    trace = rule.choose(Tracer(problem))
    for _ in range(_MOST_RESCALINGS if options.lam.rescales else 0):
        if (start := _better_start(problem, trace)) is None:
            break
        del problem  # or two standardized designs would be held at once
        problem = prepare(data, options, start)
        trace = options.lam.choose(Tracer(problem))
    if trace.criterion is None:
        trace = replace(trace, solutions=improved(problem.datafit, problem, trace.solutions))
    return concluded(problem.datafit, problem, trace)


@singledispatch
def improved(datafit: DataFit, problem: Problem, traced: list[Solution]) -> list[Solution]:
    """The solutions at lambdas that the user gave; a data fit may register a wider search."""
    return traced


def _better_start(problem: Problem, trace: Trace) -> Start | None:
    """A start at the chosen fit, if that found terms whose absence had inflated the scale."""
    data, old = problem.data, problem.start
    coef = problem.columns.to_data(trace.solutions[trace.chosen or 0])
    if np.isin(coef.support, old.fit.coef.support).all():
        return None
    new = settle(data, problem.options, problem.refit(coef, ROUGH).coef, old.family)
    return new if new.variance < 0.9 * old.variance else None


def trace_path(data: Data, options: Options, grid: Floats | None) -> PathRecord:
    _check_size(data, options)
    tracer = Tracer(prepare(data, options, path_start(data, options)))
    problem, traced = tracer.problem, tracer.trace(tracer.grid() if grid is None else grid)
    return PathRecord.of(problem, Trace(improved(problem.datafit, problem, traced)))


def _polished(problem: Problem, coef: Solution) -> tuple[Problem, Solver, Solution]:
    """The solution to full precision, and without columns that the other selected ones span."""
    solver = problem.solver(coef)
    solution = solver.solve(coef.lam, EXACT)
    support, data = solution.support, problem.data
    if problem.options.penalty.alpha < 1 or not 1 < len(support) < len(data.sample) - 1:
        return problem, solver, solution
    if not data.factors.any() or not len((refitter := problem.refitter(support)).aliased):
        return problem, solver, solution
    data = replace(data, excluded=np.union1d(data.excluded, refitter.aliased))
    reduced = refitter.reduced(problem.columns.to_data(solution))
    narrowed = prepare(data, problem.options, problem.start)
    return _polished(replace(narrowed, datafit=problem.datafit), reduced)


@singledispatch
def concluded(datafit: DataFit, problem: Problem, trace: Trace) -> Estimate:
    """The estimate at the chosen lambda; a data fit that reports another's fit registers how."""
    path = PathRecord.of(problem, trace)
    chosen = problem.columns.to_data(trace.solutions[trace.chosen or 0])
    problem, solver, standardized = _polished(problem, chosen)
    data, options = problem.data, problem.options
    penalized = problem.columns.to_data(standardized)
    support = penalized.support
    fit = Refit(penalized, solver.eta, len(support) + data.intercept)
    if fit.rank < len(fit.eta):
        fit = problem.refit(penalized) if options.relax or not chosen.lam else fit
        held = chosen.lam and not options.relax and problem.shrinkage.holds_slopes(problem.columns)
        if not (held or datafit.family.linear):
            fit = problem.refitter(support).finite(datafit, fit)
    elif options.relax:
        raise InputError(
            f"relax=True cannot refit {len(support)} terms on {len(fit.eta)} rows. "
            "Use a larger lam, a penalty that selects, or relax=False."
        )
    if fit.separated or not chosen.lam:
        penalized, standardized = fit.coef, problem.columns.from_data(fit.coef)
        solver.restart(standardized)
    if not options.loss.robust and options.scale is None:
        freedom = min(fit.rank, len(fit.eta) - 1)
        family = datafit.family.estimated(options.loss, datafit.sample, fit.eta, freedom)
        datafit = family.datafit(options.loss, datafit.sample)
    return Estimate(
        *(data, options, datafit, problem.start.weights, fit.coef, fit.eta, fit.separated),
        *(penalized, standardized, problem.columns.without_matrix(), problem.shrinkage),
        *(solver.objective(standardized), solver.breach(standardized)),
        *(np.flatnonzero(problem.columns.lengths[1:] == 0) + 1, path),
    )
