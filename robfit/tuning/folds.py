"""The folds of a cross-validation, each with its own start."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.scales import reweighted_scale
from robfit.parallel import run_tasks
from robfit.screen.stage import ScreenedFold, screened_fold
from robfit.solvers.base import ROUGH
from robfit.start.dense import reconsidered
from robfit.start.initial import initial_estimate
from robfit.start.refinement import Start, with_spread
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.problem import Problem
from robfit.tuning.sketch import Drawn, Sketch
from robfit.tuning.tracing import Tracer

OVERFIT = 1.2  # two starts' scales that differ by less are alike
_LOOSE = 2.0  # a dense start's scale, times this, still leaves nearly every row some weight
_REJECTED, _KEPT = 0.05, 0.5  # robustness weights; on a row between them, starts may well differ
_MOST_MISSED, _MOST_LOST = 1e-3, 0.05  # shares of the rows: outliers kept, and others rejected

Shared = tuple[Data, Settings, Ints]
Ends = tuple[float, float] | None


class Folds:
    def __init__(self, problem: Problem, fold_of: Ints) -> None:
        self._data, self._fold_of, self._sizes = problem.data, fold_of, np.bincount(fold_of)
        self._settings = replace(problem.settings, loss=problem.datafit.loss)
        standard = Standard.of(problem.data, problem.start)
        tasks = [(fold, standard) for fold in range(len(self._sizes))]
        self._starts, self._close, self._screened = zip(*self._each(_start, tasks), strict=True)
        self._drawn = [Drawn([])] * len(tasks)

    def _each(self, function: Callable[[Shared, Any], Any], tasks: list[Any]) -> list[Any]:
        settings = self._settings
        shared = (self._data, settings.in_worker(), self._fold_of)
        return run_tasks(function, shared, tasks, settings.n_jobs, settings.progress, "folds")

    def held_out_scale(self) -> float:
        """The scale of the starts' errors on the rows that they did not see.

        Starts that fit far less closely than a dense one say nothing of it. If most do, this is 0.
        """
        if (rows := np.array(self._close)[self._fold_of]).mean() <= 0.5:
            return 0.0
        sample, eta = self._data.sample, self._data.sample.offset.copy()
        for fold, start in enumerate(self._starts):
            eta += np.where(self._fold_of == fold, start.fit.coef.predict(self._data.x), 0)
        return float(reweighted_scale(self._settings.family.deviance_residuals(sample, eta)[rows]))

    def errors(self, tracer: Tracer, grid: Floats, most: float) -> tuple[Floats, Floats]:
        """The mean prediction loss at each lambda, and its standard error over the folds.

        They end where a fold has over `most` coefficients. A later call goes on from there.
        """
        datafit, sizes = tracer.problem.datafit, self._sizes
        tasks = [
            (screened, replace(start, family=datafit.family), grid, tracer.ends, drawn, most)
            for screened, start, drawn in zip(
                self._screened, self._starts, self._drawn, strict=True
            )
        ]
        self._drawn = self._each(_held_out, tasks)
        reached = min(len(drawn.etas) for drawn in self._drawn)
        eta = np.empty((reached, *tracer.problem.start.fit.eta.shape))
        for fold, drawn in enumerate(self._drawn):
            rows = self._fold_of == fold
            eta[..., rows] = np.array(drawn.etas[:reached]) + self._data.sample.offset[rows]
        losses = datafit.validation_losses(eta)
        means = np.array([np.bincount(self._fold_of, row) for row in losses]) / sizes
        error = np.average(means, axis=1, weights=sizes)
        spread = np.average((means - error[:, None]) ** 2, axis=1, weights=sizes)
        return np.nan_to_num(error, nan=np.inf), np.sqrt(spread / (len(sizes) - 1))

    def solutions(self, tracer: Tracer, grid: Floats) -> list[Solution]:
        """Those of the whole data."""
        return tracer.trace(grid)


@dataclass(frozen=True)
class Standard:
    """What the whole data's start achieves, and a fold's must match to end its search."""

    weights: Floats  # each row's robustness weight
    scale: float  # of the residuals of its few terms
    dense: bool

    @classmethod
    def of(cls, data: Data, start: Start) -> Self:
        return cls(start.weights / data.sample.weights, _scale(data, start), start.dense)

    def met(self, train: Data, rows: Bools, start: Start) -> bool:
        """Does the start reject the same outliers, and fit the other rows as closely?"""
        whole, own = self.weights[rows], start.weights / train.sample.weights
        missed = np.mean((whole < _REJECTED) & (own > _KEPT))
        lost = np.mean((own < _REJECTED) & (whole > _KEPT))
        close = _scale(train, start) <= (_LOOSE if self.dense else OVERFIT) * self.scale
        return bool(close and missed <= _MOST_MISSED and lost <= _MOST_LOST)


def _scale(data: Data, start: Start) -> float:
    sample = with_spread(data, start).sample
    residuals = start.family.deviance_residuals(sample, start.fit.eta) / sample.spread
    return max(float(reweighted_scale(residuals, start.fit.rank)), start.family.scale)


def _start(shared: Shared, task: tuple[int, Standard]) -> tuple[Start, bool, ScreenedFold]:
    """A start from the fold's training rows alone: the first to meet the standard, of ever dearer.

    So the whole data's start decides only how hard the fold searches. Also returns whether the
    start is close enough to judge that one's scale by.
    """
    (data, settings, fold_of), (fold, standard) = shared, task
    rows = fold_of != fold
    train, test = screened_fold(data, settings, ~rows)
    start = initial_estimate(train, settings, quick=True)
    if settings.family.linear and not settings.convex:  # or a longer search would end alike
        if standard.dense and not standard.met(train, rows, start):
            start = reconsidered(with_spread(train, start), settings, start)
        if not standard.met(train, rows, start):
            start = initial_estimate(train, settings)
    close = start.dense or not standard.dense or _scale(train, start) <= OVERFIT * standard.scale
    start = replace(start, learned=None)  # which holds a copy of the design
    return start, close, ScreenedFold.of(data, ~rows, train, test)


def _held_out(
    shared: Shared, task: tuple[ScreenedFold, Start, Floats, Ends, Drawn, float]
) -> Drawn:
    """The fold's x b at each lambda, fitted on the other rows at the common scale."""
    (data, settings, _), (screened, start, grid, ends, drawn, most) = shared, task
    train, test = screened.parts(data)
    problem = penalized_problem(train, settings, start)
    refitted = problem.relaxer()

    def predict(coef: Solution) -> Floats:
        refit = refitted(coef) if settings.relax else None
        return (refit.coef if refit else coef).predict(test.x)

    sketch = Sketch(Tracer(problem, ROUGH, ends), predict, start.fit.coef.predict(test.x))
    return sketch.on(grid, drawn, most)
