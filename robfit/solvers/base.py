"""What every solver offers, and which one suits a data fit."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from robfit.arrays import Floats
from robfit.objective.datafit import DataFit
from robfit.solvers.columns import Columns
from robfit.solvers.descent import violation
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.solution import Solution

EXACT = 1e-11  # tolerances on the first-order conditions, relative to a typical score
ON_PATH = 1e-7
ROUGH = 1e-4


class Solver(ABC):
    """Minimizes datafit + shrinkage, each time from where it last stood."""

    solves: ClassVar[dict[tuple[type, bool], type["Solver"]]] = {}

    eta: Floats  # the linear predictor where it stands, with the offset
    score: Floats  # minus the losses' (sub)gradient in eta there

    def __init_subclass__(cls, fits: type[DataFit] | None = None, bounded: bool = False) -> None:
        """Register the solver for a kind of data fit, with or without the side constraint."""
        if fits is not None:
            cls.solves[fits, bounded] = cls

    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        self.columns, self.datafit, self.shrinkage = columns, datafit, shrinkage

    @abstractmethod
    def restart(self, solution: Solution) -> None:
        """Stand at these coefficients. It must be called before the first `solve`."""

    @abstractmethod
    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        """Descend to a stationary point at this lambda."""

    def objective(self, solution: Solution) -> float:
        eta = self.columns.predict(solution, self.datafit.sample.offset)
        return self.datafit.value(eta) + self.shrinkage.value(self.columns, solution)

    def pulls(self) -> Floats:
        """The norm of the loss's gradient in each group, where the solver stands."""
        return np.sqrt(self.columns.group_sums(self._pull() ** 2))

    def breach(self, solution: Solution) -> float:
        """The largest breach of the first-order conditions by the solution where it stands."""
        columns, shrinkage = self.columns, self.shrinkage
        groups = np.flatnonzero(~shrinkage.barred)
        members, starts = columns.members(groups)
        pull, coef = self._pull()[members], solution.dense(len(columns.z))[members]
        return violation(
            pull, coef, starts, shrinkage.pieces, shrinkage.scales[groups], solution.lam
        )

    def _pull(self) -> Floats:
        return self.columns.z @ self.score / self.datafit.total


def solver_for(columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> Solver:
    keys = ((kind, shrinkage.bound is not None) for kind in type(datafit).__mro__)
    return Solver.solves[next(filter(Solver.solves.__contains__, keys))](
        columns, datafit, shrinkage
    )
