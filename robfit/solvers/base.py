"""What every solver offers, and which one suits a data fit."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from robfit.arrays import Floats
from robfit.objective.datafit import DataFit
from robfit.solvers.columns import Columns
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.solution import Solution

EXACT = 1e-11  # tolerances on the first-order conditions, relative to a typical score
ON_PATH = 1e-7
ROUGH = 1e-4


class Solver(ABC):
    """Minimizes datafit + shrinkage, each time from where it last stood."""

    solves: ClassVar[dict[type[DataFit], type["Solver"]]] = {}

    eta: Floats  # the linear predictor where it stands, with the offset
    score: Floats  # minus the losses' (sub)gradient in eta there

    def __init_subclass__(cls, fits: type[DataFit] | None = None) -> None:
        if fits is not None:
            cls.solves[fits] = cls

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
        gradient = self.columns.z @ self.score / self.datafit.total
        return np.sqrt(self.columns.group_sums(gradient**2))


def solver_for(columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> Solver:
    kind = next(Solver.solves[base] for base in type(datafit).__mro__ if base in Solver.solves)
    return kind(columns, datafit, shrinkage)
