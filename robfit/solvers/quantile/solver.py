"""The solver of the check loss: the method that suits the penalty."""

from robfit.matrix.columns import Columns
from robfit.objective.quantile import QuantileFit
from robfit.solvers.base import Solver
from robfit.solvers.quantile.multipliers import MultiplierSolver
from robfit.solvers.quantile.vertices import VertexSolver
from robfit.solvers.shrinkage import Shrinkage


def method_for(columns: Columns, datafit: QuantileFit, shrinkage: Shrinkage) -> Solver:
    method = VertexSolver if VertexSolver.suits(columns, shrinkage) else MultiplierSolver
    return method(columns, datafit, shrinkage)
