"""What every solver offers."""

from abc import ABC, abstractmethod

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.datafit import DataFit
from robfit.solvers.descent import violation
from robfit.solvers.shrinkage import Shrinkage, flattened

EXACT = 1e-11  # tolerances on the first-order conditions, relative to a typical score
ON_PATH = 1e-7
ROUGH = 1e-4


class Solver(ABC):
    """Minimizes datafit + shrinkage, each time from where it last stood."""

    eta: Floats  # the linear predictor where it stands, with the offset
    score: Floats  # minus the losses' (sub)gradient in eta there

    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        self.columns, self.datafit, self.shrinkage = columns, datafit, shrinkage

    @abstractmethod
    def restart(self, solution: Solution) -> None:
        """Stand at these coefficients. It must be called before the first `solve`."""

    @abstractmethod
    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        """Descend to a stationary point at this lambda."""

    def improved(
        self, traced: list[Solution], start: Solution, rng: np.random.Generator
    ) -> list[Solution]:
        """Lower local minima at the lambdas of these solutions, if the solver can seek them."""
        return traced

    def objective(self, solution: Solution) -> float:
        eta = self.columns.predict(solution, self.datafit.sample.offset)
        return self.datafit.value(eta) + self.shrinkage.value(self.columns, solution)

    def gradient_norms(self) -> Floats:
        """The norm of the loss's gradient in each group, where the solver stands."""
        return np.sqrt(self.columns.group_sums(self._neg_gradient() ** 2))

    def violation(self, solution: Solution) -> float:
        """The largest violation of the first-order conditions by the solution where it stands."""
        columns, shrinkage = self.columns, self.shrinkage
        groups = np.flatnonzero(~shrinkage.barred)
        members, starts = columns.members(groups)
        neg_gradient, starts = flattened(self._neg_gradient()[..., members], starts)
        coef = flattened(solution.at(members), starts)[0]
        return violation(
            neg_gradient, coef, starts, shrinkage.pieces, shrinkage.scales[groups], solution.lam
        )

    def _neg_gradient(self) -> Floats:
        return self.columns.matrix.correlate(self.score) / self.datafit.total
