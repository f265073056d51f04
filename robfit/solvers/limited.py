"""The smooth solver under limits on single coefficients.

Each penalized quadratic is minimized by projected Newton steps: a sweep of clipped coordinate
updates finds the coefficients at a limit, and the usual descent moves the others.
"""

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.datafit import DataFit
from robfit.solvers import descent
from robfit.solvers.descent import RIDGE
from robfit.solvers.irls import SmoothSolver, Tables
from robfit.solvers.shrinkage import Shrinkage, at_limits

_MOST_ROUNDS = 30


class LimitedSolver(SmoothSolver):
    def __init__(self, columns: Columns, datafit: DataFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        assert shrinkage.limits is not None
        self._limits = shrinkage.limits

    def restart(self, solution: Solution) -> None:
        limits = self._limits[:, solution.columns]
        values = np.clip(solution.values, *limits)
        for limit, reached in zip(limits, at_limits(values, limits), strict=True):
            values[reached] = limit[reached]
        super().restart(Solution(solution.columns, values))

    def gradient_norms(self) -> Floats:
        """Without the parts that point from 0 to a side which is closed."""
        feasible = np.clip(
            self._neg_gradient(), *np.where(self._limits == 0, 0, [[-np.inf], [np.inf]])
        )
        return np.sqrt(self.columns.group_sums(feasible**2))

    def violation(self, solution: Solution) -> float:
        groups = np.flatnonzero(~self.shrinkage.barred)
        members, starts = self.columns.members(groups)
        tables = (starts, self.shrinkage.pieces, self.shrinkage.scales[groups], solution.lam)
        coef, limits = solution.dense(len(self.columns))[members], self._limits[:, members]
        return _violation(self._neg_gradient()[members], coef, limits, tables)

    def _violation(self, neg_gradient: Floats, tables: Tables) -> float:
        work = self._set
        return _violation(neg_gradient, work.coef, self._limits[:, work.columns], tables)

    def _admit(self, lam: float) -> bool:
        return self._set.admit_above(self.gradient_norms() / self.shrinkage.entry_slopes, lam)

    def _descend(
        self, gram: Floats, neg_gradient: Floats, coef: Floats, tables: Tables, tolerance: float
    ) -> bool:
        limits = self._limits.take(self._set.columns, axis=1)
        return _minimize(gram, neg_gradient, coef, limits, tables, tolerance)


def _violation(neg_gradient: Floats, coef: Floats, limits: Floats, tables: Tables) -> float:
    """At a limit the loss may pull outwards by any amount more than the penalty pulls back."""
    starts, _, scales, lam = tables
    slopes, ridge = np.repeat([descent.slopes(coef, *tables), scales[:, RIDGE]], np.diff(starts), 1)
    balance, (low, high) = np.sign(coef) * slopes + ridge * lam * coef, at_limits(coef, limits)
    within = np.clip(neg_gradient, np.where(low, balance, -np.inf), np.where(high, balance, np.inf))
    return descent.violation(within, coef, *tables)


def _minimize(
    gram: Floats,
    neg_gradient: Floats,
    coef: Floats,
    limits: Floats,
    tables: Tables,
    tolerance: float,
) -> bool:
    """As `descent.minimize`, within the limits."""
    for _ in range(_MOST_ROUNDS):
        descent.clipped_sweep(gram, neg_gradient, coef, *tables, limits)
        for _ in range(_MOST_ROUNDS):
            free = (limits[0] < coef) & (coef < limits[1])
            if not free.any():
                break
            columns, own = _part(free, tables)
            block, pull, here = gram[np.ix_(columns, columns)], neg_gradient[columns], coef[columns]
            target = here.copy()
            if not descent.minimize(block, pull.copy(), target, *own, tolerance):
                return False
            coef[columns] = _projected(block, pull, here, target, limits[:, columns], own)
            neg_gradient -= (coef[columns] - here) @ gram[columns, : len(coef)]
            if not (coef[columns] == limits[:, columns]).any():
                break
        if not tolerance < _violation(neg_gradient, coef, limits, tables) < np.inf:
            break
    return True


def _part(free: Bools, tables: Tables) -> tuple[Ints, Tables]:
    """These columns and their penalty. A limited column is a group of its own."""
    starts, pieces, scales, lam = tables
    groups = free[starts[:-1]]
    bounds = np.append(0, np.diff(starts)[groups].cumsum())
    return np.flatnonzero(free), (bounds, pieces, scales[groups], lam)


def _projected(
    gram: Floats, neg_gradient: Floats, coef: Floats, target: Floats, limits: Floats, tables: Tables
) -> Floats:
    """The best of a few clipped points on the way to the target; the first limit is among them."""
    clipped = np.clip(target, *limits)
    if not (beyond := clipped != target).any():
        return target
    way = target - coef
    first = ((clipped - coef)[beyond] / way[beyond]).min() * (1 + 1e-12)
    shares = [share for share in (1.0, 0.5, 0.2, 0.05) if share > first] + [first, 0.0]

    def value(trial: Floats) -> float:
        step = trial - coef
        return step @ (gram @ step / 2 - neg_gradient) + descent.penalty(trial, *tables)

    return min((np.clip(coef + share * way, *limits) for share in shares), key=value)
