"""Cross-validation with a bounded prediction loss."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from robfit.arrays import Floats, Ints
from robfit.design import Design, row_values
from robfit.errors import InputError, one_of, require, require_number
from robfit.objective.families import Family
from robfit.parallel import run_tasks, suits_threads
from robfit.selection.data import Data
from robfit.selection.estimate import prepare
from robfit.selection.options import Options
from robfit.selection.problem import Problem
from robfit.selection.rules import Rule, Trace
from robfit.selection.start.first_fit import find_start
from robfit.selection.start.settling import Start
from robfit.selection.tracing import GRID_SIZE, Tracer
from robfit.solvers.base import ROUGH

_EXTENSION, _MOST_EXTENSIONS = 50, 4  # lambdas added when the minimum is at the end of the grid


@dataclass(frozen=True, eq=False)
class CV(Rule):
    """Cross-validation in which no held-out row can cost more than an outlier at the cutoff.

    Each fold finds its own start. Folds are stratified by class for the binomial family.

    Parameters
    ----------
    folds : int, str or array
        The number of folds, or each row's fold as a column's name or an array.
    groups : str or array, optional
        Rows of one group stay in one fold.
    rule : {"min", "1se"}
        The lambda with the least error, or the largest within one standard error of that.

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> model = robfit.fit("stack.loss ~ .", stackloss, penalty="enet", lam=robfit.CV(folds=5))
    >>> "Air.Flow" in model.support
    True
    """

    names = ("cv",)
    folds: Any = 10
    groups: Any = None
    rule: str = "min"
    _codes: Ints | None = field(default=None, repr=False, kw_only=True)  # of the folds or groups

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", one_of("rule", self.rule, ("min", "1se")))
        if self._counted:
            require_number("folds", self.folds, 2, ends="[)", whole=True)
        elif self.groups is not None:
            raise InputError("CV takes each row's fold or each row's group: give only one of them.")

    @property
    def _counted(self) -> bool:
        return isinstance(self.folds, Real)

    @property
    def label(self) -> str:
        folds = f"{self.folds}-fold " if self._counted else ""
        return f"by {folds}cross-validation" + (" (one-SE rule)" if self.rule == "1se" else "")

    def for_design(self, design: Design, frame: Any) -> Self:
        argument, given = ("groups", self.groups) if self._counted else ("folds", self.folds)
        if given is None:
            return self
        return replace(self, _codes=pd.factorize(row_values(design, frame, given, argument))[0])

    def for_rows(self, rows: Ints) -> Self:
        """Copies of a row stay in one fold."""
        return replace(self, _codes=rows if self._codes is None else self._codes[rows])

    def choose(self, tracer: Tracer) -> Trace:
        problem, size = tracer.problem, GRID_SIZE
        folds = _Folds(problem, self._assigned(problem))
        for _ in range(_MOST_EXTENSIONS + 1):
            grid = tracer.grid(size, spanning=GRID_SIZE)
            error, se = folds.errors(grid)
            best = int(np.argmin(error))
            # Between classes that separate, the error falls for ever by a share of itself.
            slight = 1e-3 * error[0 if problem.datafit.family.separable else best]
            if best < size - 3 or error[-_EXTENSION // 5] - error[best] <= slight:
                break
            size += _EXTENSION
        if self.rule == "1se":
            best = int(np.argmax(error <= error[best] + se[best]))
        return Trace(tracer.trace(grid), best, error, se)

    def _assigned(self, problem: Problem) -> Ints:
        """Each row's fold."""
        sample = problem.data.sample
        strata = problem.options.family.strata(sample)
        units = np.arange(len(sample)) if self._codes is None else pd.factorize(self._codes)[0]
        count = units.max() + 1
        require(count > 1, "groups" if self._counted else "folds", "one value", "two or more")
        fold_of = units
        if self._counted:
            # Deal the units out in random order within each stratum.
            shuffled = np.random.default_rng(problem.options.seed).permutation(count)
            order = np.lexsort((shuffled, np.bincount(units, strata) / np.bincount(units)))
            fold_of = (np.argsort(order) % self.folds)[units]
        for fold in range(fold_of.max() + 1):
            if len(np.unique(strata[fold_of != fold])) < len(np.unique(strata)):
                raise InputError(
                    "Cross-validation is impossible: one fold holds every row of a class, so the "
                    'others have none to learn from. Change the folds, or use lam="ebic".'
                )
        return fold_of


class _Folds:
    """It keeps the folds' starts, in case the grid must be extended."""

    def __init__(self, problem: Problem, fold_of: Ints) -> None:
        self._problem, self._fold_of, self._sizes = problem, fold_of, np.bincount(fold_of)
        self._starts: list[Start | None] = [None] * len(self._sizes)

    def errors(self, grid: Floats) -> tuple[Floats, Floats]:
        """The mean prediction loss at each lambda, and its standard error over the folds."""
        sizes, losses = self._sizes, self._problem.datafit.validation_losses(self._predict(grid))
        means = np.array([np.bincount(self._fold_of, row) for row in losses]) / sizes
        error = np.average(means, axis=1, weights=sizes)
        spread = np.average((means - error[:, None]) ** 2, axis=1, weights=sizes)
        return np.nan_to_num(error, nan=np.inf), np.sqrt(spread / (len(sizes) - 1))

    def _predict(self, grid: Floats) -> Floats:
        data, datafit, fold_of = self._problem.data, self._problem.datafit, self._fold_of
        options = replace(self._problem.options, loss=datafit.loss)
        shared = (data, options.in_worker(), datafit.family, fold_of, grid)
        tasks, threads = list(enumerate(self._starts)), suits_threads(data.x)
        parts = run_tasks(
            _held_out, shared, tasks, options.n_jobs, options.progress, "folds", threads
        )
        eta = np.empty((len(grid), len(fold_of)))
        for fold in reversed(range(len(parts))):
            self._starts[fold], eta[:, fold_of == fold] = parts.pop()
        return eta


def _held_out(
    shared: tuple[Data, Options, Family, Ints, Floats], task: tuple[int, Start | None]
) -> tuple[Start, Floats]:
    """A fold's start, and its eta at each lambda, fitted on the other rows at the common scale."""
    (data, options, family, fold_of, grid), (fold, start) = shared, task
    train, test = data.take(fold_of != fold), data.take(fold_of == fold)
    start = start or replace(find_start(train, options), family=family)
    problem = prepare(train, options, start)
    coefs = [problem.columns.to_data(fit) for fit in Tracer(problem, ROUGH).trace(grid)]
    if options.relax:
        refitted = problem.relaxer()
        coefs = [refit.coef if (refit := refitted(coef)) else coef for coef in coefs]
    return start, np.array([coef.predict(test.x) for coef in coefs]) + test.sample.offset
