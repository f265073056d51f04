"""Which solver suits each kind of data fit, and which normal model each design."""

from collections.abc import Callable

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns
from robfit.objective.coupled import CoupledFit
from robfit.objective.datafit import DataFit
from robfit.objective.quantile import QuantileFit
from robfit.objective.trimmed import TrimmedFit
from robfit.solvers.base import Solver
from robfit.solvers.beliefs import ByBeliefs
from robfit.solvers.bounded import smooth_solver
from robfit.solvers.coupled import coupled_solver
from robfit.solvers.normal import ByColumns, ByRows, NormalModel
from robfit.solvers.quantile.bounded import quantile_solver
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.trimmed import SearchingSolver

_EXACT_WORK = 5e8  # multiplications in a posterior, of which a fit takes dozens

_SOLVERS: list[tuple[type[DataFit], Callable[..., Solver]]] = [
    (QuantileFit, quantile_solver),
    (TrimmedFit, SearchingSolver),
    (CoupledFit, coupled_solver),
    (DataFit, smooth_solver),
]


def solver_for(columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> Solver:
    make = next(make for kind, make in _SOLVERS if isinstance(datafit, kind))
    return make(columns, datafit, shrinkage)


def normal_model(columns: Columns, active: Ints, weights: Floats, target: Floats) -> NormalModel:
    n, k = len(weights), len(active)
    if columns.matrix.favours_products(k) and k * min(n, k) ** 2 > _EXACT_WORK:
        return ByBeliefs(columns, active, weights, target)
    return (ByColumns if k <= n else ByRows)(columns, active, weights, target)
