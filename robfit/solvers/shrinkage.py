"""A penalty laid over the groups of standardized columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.objective.penalties import Lasso, Penalty
from robfit.solvers import descent
from robfit.solvers.columns import Columns
from robfit.solvers.descent import FACTOR, RIDGE, UNIT
from robfit.solvers.solution import Solution


@dataclass(frozen=True)
class Shrinkage:
    """The tables that `descent` describes. A group with an infinite factor never enters."""

    pieces: Floats
    scales: Floats  # a row a group: factor, unit, ridge
    bound: float = np.inf  # on the slopes' absolute sum, in the data's units

    @classmethod
    def of(cls, penalty: Penalty, factor: Floats, unit: Floats, ridge: Floats) -> Self:
        pieces = np.array(penalty.pieces)
        pieces[:-1, 0] *= penalty.alpha
        pieces[:, 1] *= penalty.alpha
        barred = np.isinf(factor)
        ridge = np.where(barred, 0, ridge) * (1 - penalty.alpha)
        factor = np.where(barred | (penalty.alpha > 0), factor, 0.0)
        return cls(pieces, np.column_stack([factor, unit, ridge]))

    @classmethod
    def none(cls, groups: int) -> Self:
        return cls.of(Lasso(), np.zeros(groups), np.ones(groups), np.zeros(groups))

    @property
    def barred(self) -> np.ndarray:
        return np.isinf(self.scales[:, FACTOR])

    @property
    def entry_slopes(self) -> Floats:
        """The pull, per unit of lambda, that a group at 0 withstands."""
        slopes = self.scales[:, FACTOR] * self.scales[:, UNIT]
        return slopes * self.pieces[0, 1] if self.pieces[0, 1] else slopes

    @property
    def free(self) -> np.ndarray:
        """The groups that are not penalized at all."""
        return (self.scales[:, FACTOR] == 0) & (self.scales[:, RIDGE] == 0)

    def tangent(self, coef: Floats, starts: Ints, groups: Ints, lam: float) -> Self:
        """The weighted elastic net, at lambda 1, that touches these groups' penalty from above."""
        scales = self.scales[groups]
        slopes = descent.slopes(coef, starts, self.pieces, scales, lam)
        tangent = np.column_stack([slopes, np.ones(len(groups)), lam * scales[:, RIDGE]])
        return type(self)(np.array(Lasso().pieces), tangent)

    def value(self, columns: Columns, solution: Solution) -> float:
        coef, starts, scales = self._active(columns, solution)
        return descent.penalty(coef, starts, self.pieces, scales, float(solution.lam))

    def derivatives(self, columns: Columns, solution: Solution) -> tuple[Ints, Floats, Floats]:
        """The active groups' columns, and the gradient and Hessian there in the data's units."""
        coef, starts, scales = self._active(columns, solution)
        gradient, hessian = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
        every, lam = np.arange(len(scales)), float(solution.lam)
        descent.add_penalty_terms(
            gradient, hessian, every, coef, starts, self.pieces, scales, lam, 1.0
        )
        members = columns.members(columns.groups_in(solution.support))[0]
        basis = columns.basis(members)
        return members, basis.T @ gradient, basis.T @ hessian @ basis

    def _active(self, columns: Columns, solution: Solution) -> tuple[Floats, Ints, Floats]:
        groups = columns.groups_in(solution.support)
        members, starts = columns.members(groups)
        return solution.dense(len(columns.z))[members], starts, self.scales[groups]
