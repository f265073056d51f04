"""Cross-validation with a bounded prediction loss."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Floats, Ints
from robfit.design import Design, row_values
from robfit.errors import InputError, one_of, require, require_number
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.start.refinement import Start
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.folds import OVERFIT, Folds
from robfit.tuning.leave_one_out import LeaveOneOut
from robfit.tuning.problem import Problem
from robfit.tuning.rules import Choice, Rule
from robfit.tuning.tracing import GRID_SIZE, Tracer

_USUAL_FOLDS = 10
_EXTENSION, _MOST_EXTENSIONS = 50, 4  # lambdas added when the minimum is at the end of the grid
_FEW = 200  # coefficients that cost little; beyond them the folds go on only while it may pay
_RISEN = 2.0  # standard errors above the least error


@dataclass(frozen=True, eq=False)
class CV(Rule):
    """Cross-validation in which no held-out row can cost more than an outlier at the cutoff.

    Each fold finds its own start. If those predict their held-out rows with a scale over 1.2 times
    that of the whole data's start, the fit takes the larger scale. Folds are stratified by class
    for the binomial family.

    Parameters
    ----------
    folds : int, str or array, optional
        The number of folds, or each row's fold as a column's name or an array. The default is 10.
        But on 100,000 cells or more, a linear ridge leaves out each row by one Newton step from
        the whole fit, and so do the lasso and the elastic net if there are 20 rows a column.
    groups : str or array, optional
        Rows of one group stay in one fold. By default these are the fit's clusters: of two ways,
        the first.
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

    folds: Any = None
    groups: Any = None
    rule: str = "min"

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", one_of("rule", self.rule, ("min", "1se")))
        if self._counted:
            require_number("folds", self._count, 2, ends="[)", whole=True)
        elif self.groups is not None:
            raise InputError("CV takes each row's fold or each row's group: give only one of them.")

    @property
    def _counted(self) -> bool:
        return isinstance(self._count, Real)

    @property
    def _count(self) -> Any:
        return _USUAL_FOLDS if self.folds is None else self.folds

    @property
    def label(self) -> str:
        return self._label(f"{self._count}-fold " if self._counted else "")

    def _label(self, kind: str) -> str:
        return f"by {kind}cross-validation" + (" (one-SE rule)" if self.rule == "1se" else "")

    def units(self, design: Design, frame: Any) -> Ints | None:
        argument, given = ("groups", self.groups) if self._counted else ("folds", self.folds)
        return (
            None if given is None else pd.factorize(row_values(design, frame, given, argument))[0]
        )

    def choose(self, data: Data, settings: Settings, start: Start) -> Choice:
        problem = penalized_problem(data, settings, start)
        single = self.folds is None and LeaveOneOut.suits(problem)
        folds = LeaveOneOut() if single else Folds(problem, self._assigned(data, settings))
        estimated = settings.family.linear and settings.loss.robust and settings.scale is None
        if estimated and isinstance(folds, Folds):  # with few rows, a start's scale may be short
            problem = _rescaled(problem, folds.held_out_scale())
        tracer, size = Tracer(problem), GRID_SIZE
        for _ in range(_MOST_EXTENSIONS + 1):
            error, se = _until_risen(folds, tracer, grid := tracer.grid(size, spanning=GRID_SIZE))
            best = int(np.argmin(error))
            # Between classes that separate, the error falls for ever by a share of itself.
            slight = 1e-3 * error[0 if problem.datafit.family.separable else best]
            if (
                len(error) < size
                or best < size - 3
                or error[-_EXTENSION // 5] - error[best] <= slight
            ):
                break
            size += _EXTENSION
        if self.rule == "1se":
            best = int(np.argmax(error <= error[best] + se[best]))
        label = self._label("approximate leave-one-out ") if single else self.label
        solutions = folds.solutions(tracer, grid[: len(error)])
        return Choice.among(problem, solutions, best, label, error, se)

    def _assigned(self, data: Data, settings: Settings) -> Ints:
        """Each row's fold."""
        sample = data.sample
        strata = settings.family.strata(sample)
        given = (
            data.clusters[:, 0] if data.units is None and data.clusters is not None else data.units
        )
        units = np.arange(len(sample)) if given is None else pd.factorize(given)[0]
        count = units.max() + 1
        require(count > 1, "groups" if self._counted else "folds", "one value", "two or more")
        fold_of = units
        if self._counted:
            # Deal the units out in random order within each stratum.
            shuffled = np.random.default_rng(settings.seed).permutation(count)
            order = np.lexsort((shuffled, np.bincount(units, strata) / np.bincount(units)))
            fold_of = (np.argsort(order) % self._count)[units]
        for fold in range(fold_of.max() + 1):
            if len(np.unique(strata[fold_of != fold])) < len(np.unique(strata)):
                raise InputError(
                    "Cross-validation is impossible: one fold holds every row of a class, so the "
                    'others have none to learn from. Change the folds, or use lam="ebic".'
                )
        return fold_of


def _rescaled(problem: Problem, scale: float) -> Problem:
    start = problem.start
    if scale <= OVERFIT * start.family.scale:
        return problem
    start = replace(start, family=replace(start.family, scale=scale))
    return penalized_problem(problem.data, problem.settings, start)


def _until_risen(folds: Folds | LeaveOneOut, tracer: Tracer, grid: Floats) -> tuple[Floats, Floats]:
    """The errors and their standard errors, without the dear end of a path that is overfitting."""
    most = _FEW if tracer.problem.settings.penalty.selects else np.inf
    while True:
        error, se = folds.errors(tracer, grid, most)
        best = np.argmin(error)
        if len(error) == len(grid) or error[-1] > error[best] + _RISEN * se[best]:
            return error, se
        most *= 2
