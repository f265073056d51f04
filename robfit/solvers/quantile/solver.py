"""The solver of the check loss: the method that suits the penalty."""

from robfit.objective.quantile import QuantileFit
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.columns import Columns
from robfit.solvers.quantile.multipliers import MultiplierSolver
from robfit.solvers.quantile.vertices import VertexSolver
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.solution import Solution


def method_for(columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> Solver:
    method = VertexSolver if VertexSolver.suits(columns, shrinkage) else MultiplierSolver
    return method(columns, datafit, shrinkage)


class QuantileSolver(Solver, fits=QuantileFit):
    def __init__(self, columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        self._method = method_for(columns, datafit, self.shrinkage)

    def restart(self, solution: Solution) -> None:
        self._method.restart(solution)
        self.eta, self.score = self._method.eta, self._method.score

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        solution = self._method.solve(lam, tolerance)
        self.eta, self.score = self._method.eta, self._method.score
        return solution
