"""A penalty laid over the groups of standardized columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import block_diag, csr_array

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Standardization
from robfit.matrix.solution import Solution
from robfit.objective.penalties import Lasso, Penalty
from robfit.solvers import descent
from robfit.solvers.descent import FACTOR, RIDGE, UNIT

_RIGID = 1e8  # a curvature beside which the loss's own is nothing
LASSO_PIECES = np.array(Lasso().pieces)


def thresholded(values: Floats, starts: Ints, slopes: Floats) -> Floats:
    """Soft thresholding: each group's length falls by its slope, or to 0."""
    norms = np.sqrt(np.add.reduceat(values**2, starts[:-1])) + 1e-300
    return values * np.repeat(np.maximum(1 - slopes / norms, 0), np.diff(starts))


@dataclass(frozen=True)
class Bound:
    """The absolute coefficients of these groups, in the data's units, sum to at most `radius`."""

    radius: float
    groups: Bools

    def rates(self, columns: Standardization) -> Floats:
        """What a unit of the bound's multiplier adds to each group's slope."""
        return np.sqrt(columns.group_sums(columns.spread**-2.0)) * self.groups


@dataclass(frozen=True)
class Shrinkage:
    """The tables that `descent` describes. A group with an infinite factor never enters."""

    pieces: Floats
    scales: Floats  # a row a group: factor, unit, ridge
    bound: Bound | None = None
    limits: Floats | None = None  # (2, columns): lower and upper, on the standardized columns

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

    def within(self, limits: Floats | None, columns: Standardization) -> Self:
        """With these limits in the data's units, rounded so that no coefficient can pass them."""
        if limits is None:
            return self
        scaled = limits * columns.spread
        beyond = np.abs(scaled / columns.spread) > np.abs(limits)
        return replace(self, limits=np.where(beyond, np.nextafter(scaled, 0), scaled))

    @property
    def barred(self) -> np.ndarray:
        return np.isinf(self.scales[:, FACTOR])

    @property
    def entry_slopes(self) -> Floats:
        """The size of the gradient, per unit of lambda, that a group at 0 withstands."""
        slopes = self.scales[:, FACTOR] * self.scales[:, UNIT]
        return slopes * self.pieces[0, 1] if self.pieces[0, 1] else slopes

    @property
    def free(self) -> np.ndarray:
        """The groups that are not penalized at all."""
        return (self.scales[:, FACTOR] == 0) & (self.scales[:, RIDGE] == 0)

    def bounds_slopes(self, columns: Standardization) -> bool:
        """Does the penalty grow without bound in every slope, so that none can run off?"""
        rising = (self.pieces[-1, 1] > 0) & (self.scales[:, FACTOR] > 0)
        bounded = rising | (self.scales[:, RIDGE] > 0) | self.barred | (columns.ranks == 0)
        return bool(bounded[1:].all())

    def value(self, columns: Standardization, solution: Solution) -> float:
        groups = columns.groups_in(solution.support)
        members, starts = columns.members(groups)
        tables = self.pieces, self.scales[groups], float(solution.lam)
        return descent.penalty(*flattened(solution.at(members), starts), *tables)

    def derivatives(
        self, columns: Standardization, solution: Solution
    ) -> tuple[Ints, Floats, csr_array]:
        """The active groups' columns, and the gradient and Hessian there in the data's units.

        With several linear predictors, those have each column's coefficients side by side.
        """
        groups = columns.with_margins(columns.groups_in(solution.support))
        dense, depth = solution.dense(len(columns)), len(np.atleast_2d(solution.values))
        gradients, hessians = [], []
        for part in np.array_split(groups, 1 if columns.margins else len(groups) // 200 + 1):
            (members, starts), every = columns.members(part), np.arange(len(part))
            coef, starts = flattened(dense[..., members], starts)
            gradient, hessian = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
            tables = (starts, self.pieces, self.scales[part], float(solution.lam))
            descent.add_penalty_terms(gradient, hessian, every, coef, *tables, 1.0)
            if columns.margins:  # one that is in only for its interaction's sake stays at its kink
                sizes = np.abs(coef)
                kinked = np.repeat(self.entry_slopes[columns.group_of[members]] > 0, depth)
                stuck = np.flatnonzero(kinked & (sizes <= 1e-9 * sizes.max(initial=0)))
                hessian[stuck], hessian[:, stuck], gradient[stuck] = 0, 0, 0
                hessian[stuck, stuck] = _RIGID
            basis = np.kron(columns.basis(members), np.eye(depth))
            gradients.append(basis.T @ gradient)
            hessians.append(csr_array(basis.T @ hessian @ basis))
        return columns.members(groups)[0], np.concatenate(gradients), block_diag(hessians, "csr")


def flattened(values: Floats, starts: Ints) -> tuple[Floats, Ints]:
    """As the kernels take them: each column's coefficients side by side, and the groups' bounds."""
    return (values, starts) if values.ndim == 1 else (values.T.ravel(), starts * len(values))


def at_limits(coef: Floats, limits: Floats) -> Bools:
    """(2, columns): is a coefficient at its lower limit, and at its upper one, up to rounding?"""
    return np.abs(coef - limits) <= 1e-13 * np.abs(coef)


def tangent_scales(
    coef: Floats, starts: Ints, pieces: Floats, scales: Floats, lam: float
) -> Floats:
    """The scales of the elastic net, at lambda 1, that touches the penalty from above at `coef`."""
    slopes = descent.slopes(coef, starts, pieces, scales, lam)
    return np.column_stack([slopes, np.ones(len(scales)), lam * scales[:, RIDGE]])
