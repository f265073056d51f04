"""The problem under any penalty, including one whose factors come from a first fit."""

from dataclasses import replace

import numpy as np

from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.penalties import Lasso
from robfit.solvers.base import ROUGH
from robfit.start.refinement import Start
from robfit.tuning.problem import Problem
from robfit.tuning.tracing import Tracer


def penalized_problem(data: Data, settings: Settings, start: Start) -> Problem:
    problem = Problem.of(data, settings, start)
    return _adapted(problem) if settings.penalty.adaptive else problem


def _adapted(problem: Problem) -> Problem:
    """Divide each factor by its group's size in a first fit: unpenalized if the rows allow."""
    data, columns = problem.data, problem.columns
    n, p = data.x.shape
    if 2 * p < n:
        refit = problem.refitter(np.arange(1, p + 1)).fit(problem.datafit, problem.start.fit.coef)
        first = columns.from_data(refit.coef)
    else:
        lasso = replace(problem, settings=replace(problem.settings, penalty=Lasso()))
        tracer = Tracer(lasso, ROUGH)
        first = tracer.trace(np.array([0.7 * tracer.start_lam]))[0]
    sizes = np.sqrt(columns.group_sums(first.dense(p + 1) ** 2)) * problem.shrinkage.scales[:, 1]
    return problem.with_factors(np.where(data.factors > 0, data.factors / sizes[1:], 0))
