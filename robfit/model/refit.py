"""Unpenalized fits on chosen columns."""

from dataclasses import dataclass, replace

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.solution import Solution
from robfit.matrix.standardizing import standardize
from robfit.model.data import Data
from robfit.objective.coupled import CoupledFit
from robfit.objective.datafit import DataFit
from robfit.objective.penalties import Ridge
from robfit.solvers.base import EXACT
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.table import solver_for
from robfit.sparsity import selected

SEPARATION_SD = 2.0  # of the normal prior that holds standardized coefficients finite
_NO_INFORMATION = 1e-4  # a standard error of 100 on the scale of the link
_FAR = 30.0  # on the scale of the link
_AMPLE = 1e4  # a row with far more information would hide the others' in rounding


@dataclass(frozen=True)
class Refit:
    coef: Solution  # in the data's units
    eta: Floats
    rank: int  # with the intercept
    separated: bool = False  # if so, `coef` is ridge-stabilized
    charge: float = 0.0  # what that ridge adds to the sum of the losses


class Refitter:
    """Fits one set of columns, in an orthonormal basis: those that earlier ones span stay 0.

    Columns with limits stay outside that basis, each as it is, since no other can stand in for it.
    """

    def __init__(self, data: Data, columns: Ints, weights: Floats) -> None:
        limited = data.limited(columns)
        whole = len(columns) == data.x.shape[1] and not limited.any()
        columns = np.append(columns[~limited], columns[limited])
        self._numbers = np.append(0, columns)
        x = data.x if whole else selected(data.x, columns - 1)
        starts = np.union1d(0, np.arange(np.count_nonzero(~limited), len(columns) + 1))
        self._columns = standardize(x, weights, data.intercept, starts)
        self._limits = (
            data.limits[:, self._numbers] if data.limits is not None and limited.any() else None
        )
        self.rank = int(self._columns.ranks.sum())

    @property
    def aliased(self) -> Ints:
        """The columns that are constant or spanned by earlier ones."""
        return self._numbers[1:][self._columns.lengths[1:] == 0]

    def reduced(self, coef: Solution) -> Solution:
        """The same linear predictor without the aliased columns."""
        return replace(self._outer(self._inner(coef)), lam=coef.lam)

    def fit(self, datafit: DataFit, start: Solution, tolerance: float = EXACT) -> Refit:
        """It may run away under separation: `finite` mends that."""
        return self._fit(datafit, start, 0.0, tolerance)

    def finite(self, datafit: DataFit, fit: Refit) -> Refit:
        """The fit itself, unless it has run off in a direction in which the data do not hold it."""
        if datafit.family.linear or not self.rank:
            return fit
        used = np.flatnonzero(self._columns.lengths)
        if isinstance(datafit, CoupledFit):
            information = datafit.hessian(fit.eta, self._columns.matrix.block(used))
        else:
            unit = datafit.family.information_unit(datafit.sample)
            information = self._columns.gram(
                used, np.fmin(datafit.expected(fit.eta)[0] / unit, _AMPLE)
            )
        if np.linalg.eigvalsh(np.nan_to_num(information))[0] > _NO_INFORMATION:
            return fit
        return replace(self.stabilized(datafit, fit.coef, EXACT), separated=True)

    def stabilized(self, datafit: DataFit, start: Solution, tolerance: float) -> Refit:
        """The fit under a weak ridge: for labels, a prior that is worth one row."""
        ridge = datafit.family.information_unit(datafit.sample) / (SEPARATION_SD**2 * datafit.total)
        stabilized = self._fit(datafit, start, ridge, tolerance)
        far = np.abs(stabilized.eta - datafit.sample.offset).max() > _FAR
        lost = far and datafit.value(stabilized.eta) > datafit.value(datafit.sample.offset)
        if (
            lost or not stabilized.coef.converged
        ):  # it had run so far that the loss is flat around it
            stabilized = self._fit(datafit, Solution(lam=start.lam), ridge, tolerance)
        return stabilized

    def _fit(self, datafit: DataFit, start: Solution, ridge: float, tolerance: float) -> Refit:
        slopes = np.arange(len(self._columns.starts) - 1.0)  # 0 for the intercept, 1 for the rest
        shrinkage = Shrinkage.of(Ridge(), 0 * slopes, np.ones(len(slopes)), slopes * bool(ridge))
        solver = solver_for(self._columns, datafit, shrinkage.within(self._limits, self._columns))
        solver.restart(self._inner(start))
        solution = solver.solve(ridge, tolerance)
        coef, charge = self._outer(solution), shrinkage.value(self._columns, solution)
        return Refit(
            replace(coef, lam=start.lam), solver.eta, self.rank, False, charge * datafit.total
        )

    def _inner(self, coef: Solution) -> Solution:
        local = Solution(np.arange(len(self._numbers)), coef.at(self._numbers))
        return self._columns.from_data(local)

    def _outer(self, solution: Solution) -> Solution:
        coef = self._columns.to_data(solution)
        return replace(coef, columns=self._numbers[coef.columns])
