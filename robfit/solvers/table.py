"""Which solver suits each kind of data fit."""

from collections.abc import Callable

from robfit.matrix.columns import Columns
from robfit.objective.datafit import DataFit
from robfit.objective.quantile import QuantileFit
from robfit.objective.trimmed import TrimmedFit
from robfit.solvers.base import Solver
from robfit.solvers.bounded import smooth_solver
from robfit.solvers.quantile.bounded import quantile_solver
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.trimmed import SearchingSolver

_SOLVERS: list[tuple[type[DataFit], Callable[..., Solver]]] = [
    (QuantileFit, quantile_solver),
    (TrimmedFit, SearchingSolver),
    (DataFit, smooth_solver),
]


def solver_for(columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> Solver:
    make = next(make for kind, make in _SOLVERS if isinstance(datafit, kind))
    return make(columns, datafit, shrinkage)
