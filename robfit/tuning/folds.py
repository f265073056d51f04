"""The folds of a cross-validation, each with its own start."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.families import Family
from robfit.objective.scales import reweighted_scale
from robfit.parallel import run_tasks
from robfit.solvers.base import ROUGH
from robfit.start.initial import initial_estimate
from robfit.start.refinement import Start
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.problem import Problem
from robfit.tuning.tracing import Tracer

Shared = tuple[Data, Settings, Ints]


class Folds:
    def __init__(self, problem: Problem, fold_of: Ints) -> None:
        self._data, self._fold_of, self._sizes = problem.data, fold_of, np.bincount(fold_of)
        self._settings = replace(problem.settings, loss=problem.datafit.loss)
        self._starts: list[Start] = self._each(_start, list(range(len(self._sizes))))

    def _each(self, function: Callable[[Shared, Any], Any], tasks: list[Any]) -> list[Any]:
        settings = self._settings
        shared = (self._data, settings.in_worker(), self._fold_of)
        return run_tasks(function, shared, tasks, settings.n_jobs, settings.progress, "folds")

    def held_out_scale(self) -> float:
        """The scale of the starts' errors on the rows that they did not see."""
        sample, eta = self._data.sample, self._data.sample.offset.copy()
        for fold, start in enumerate(self._starts):
            eta += np.where(self._fold_of == fold, start.fit.coef.predict(self._data.x), 0)
        return float(reweighted_scale(self._settings.family.deviance_residuals(sample, eta)))

    def errors(self, problem: Problem, grid: Floats) -> tuple[Floats, Floats]:
        """The mean prediction loss at each lambda, and its standard error over the folds."""
        family, sizes = problem.datafit.family, self._sizes
        eta = np.empty((len(grid), len(self._fold_of)))
        tasks = [(fold, start, family, grid) for fold, start in enumerate(self._starts)]
        parts = self._each(_held_out, tasks)
        for fold in reversed(range(len(parts))):
            eta[:, self._fold_of == fold] = parts.pop()
        losses = problem.datafit.validation_losses(eta)
        means = np.array([np.bincount(self._fold_of, row) for row in losses]) / sizes
        error = np.average(means, axis=1, weights=sizes)
        spread = np.average((means - error[:, None]) ** 2, axis=1, weights=sizes)
        return np.nan_to_num(error, nan=np.inf), np.sqrt(spread / (len(sizes) - 1))


def _start(shared: Shared, fold: int) -> Start:
    data, settings, fold_of = shared
    return initial_estimate(data.take(fold_of != fold), settings)


def _held_out(shared: Shared, task: tuple[int, Start, Family, Floats]) -> Floats:
    """The fold's linear predictor at each lambda, fitted on the other rows at the common scale."""
    (data, settings, fold_of), (fold, start, family, grid) = shared, task
    train, test = data.take(fold_of != fold), data.take(fold_of == fold)
    problem = penalized_problem(train, settings, replace(start, family=family))
    coefs = [problem.columns.to_data(fit) for fit in Tracer(problem, ROUGH).trace(grid)]
    if settings.relax:
        refitted = problem.relaxer()
        coefs = [refit.coef if (refit := refitted(coef)) else coef for coef in coefs]
    return np.array([coef.predict(test.x) for coef in coefs]) + test.sample.offset
