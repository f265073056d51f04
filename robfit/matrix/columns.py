"""The design as the solvers see it: centred, scaled, and orthonormal within each group."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.products import Matrix
from robfit.matrix.solution import Solution


@dataclass(frozen=True)
class Standardization:
    """How coefficients convert. Column 0 is the intercept; one that adds nothing has length 0."""

    starts: Ints  # group g is the columns starts[g]:starts[g + 1]; group 0 is the intercept
    centre: Floats
    spread: Floats  # 1 for a constant column
    lengths: Floats  # the Euclidean length of each standardized column
    rotations: dict[int, tuple[Floats, Floats]]  # group -> matrices to and from its basis
    # An interaction's group -> its margins' columns, and the regression on them that it lacks.
    margins: dict[int, tuple[Ints, Floats]] | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.centre)

    @cached_property
    def ranks(self) -> Ints:
        """The number of useful columns in each group."""
        return self.group_sums((self.lengths > 0).astype(int))

    @cached_property
    def group_of(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def grouped(self) -> bool:
        return len(self.starts) <= len(self)

    def group_sums(self, values: np.ndarray) -> np.ndarray:
        """Over each group's columns, and over the linear predictors if there are several."""
        values = values if values.ndim == 1 else values.sum(axis=0)
        return np.add.reduceat(values, self.starts[:-1]) if self.grouped else values

    def groups_in(self, columns: Ints) -> Ints:
        """The groups that the columns belong to, in order of first appearance."""
        if not self.grouped:
            return columns
        return np.fromiter(dict.fromkeys(self.group_of[columns]), dtype=int)

    def members(self, groups: Ints) -> tuple[Ints, Ints]:
        """The columns of some groups, and where among them each group starts."""
        if not self.grouped:
            return groups, np.arange(len(groups) + 1)
        sizes = self.starts[groups + 1] - self.starts[groups]
        starts = np.concatenate(([0], np.cumsum(sizes)))
        return np.repeat(self.starts[groups] - starts[:-1], sizes) + np.arange(starts[-1]), starts

    def to_data(self, solution: Solution) -> Solution:
        """The same fit with coefficients in the data's units."""
        columns, values = self._whole_groups(solution)
        own = self._rotated(columns, values, 1)
        values = own.copy()
        for block, lower, regression in self._nested(columns):
            values[lower] -= regression @ own[block]
        values = values.T / self.spread[columns]
        values[..., 0] -= values @ self.centre[columns]
        return Solution(columns, values, solution.lam, solution.converged)

    def from_data(self, solution: Solution) -> Solution:
        columns, values = self._whole_groups(solution)
        values[0] += self.centre[columns] @ values
        values = self._own(columns, (values.T * self.spread[columns]).T).T
        return replace(solution, columns=columns, values=values * (self.lengths[columns] > 0))

    def basis(self, columns: Ints) -> Floats:
        """The matrix that turns these slopes, whole groups, from the data's units into ours."""
        return self._own(columns, np.diag(self.spread[columns]))

    def with_margins(self, groups: Ints) -> Ints:
        """The groups, followed by those of their margins that are not among them."""
        if not self.margins:
            return groups
        lower = (self.group_of[self.margins[g][0]] for g in groups if g in self.margins)
        return np.fromiter(dict.fromkeys(chain(groups, *lower)), dtype=int)

    def _whole_groups(self, solution: Solution) -> tuple[Ints, Floats]:
        """The coefficients have a row for each column."""
        groups = self.groups_in(np.concatenate(([0], solution.support)))
        columns = self.members(self.with_margins(groups))[0]
        return columns, solution.dense(len(self)).T[columns]

    def _own(self, columns: Ints, values: Floats) -> Floats:
        for block, lower, regression in self._nested(columns):
            values[lower] += regression @ values[block]
        return self._rotated(columns, values, 0)

    def _blocks(self, columns: Ints, groups: Container[int]) -> Iterator[tuple[int, slice]]:
        """Where each of these groups stands among the columns, from the last group to the first."""
        found, firsts = np.unique(self.group_of[columns], return_index=True)
        for group, first in zip(found[::-1].tolist(), firsts[::-1], strict=True):
            if group in groups:
                yield group, slice(first, first + self.starts[group + 1] - self.starts[group])

    def _nested(self, columns: Ints) -> Iterator[tuple[slice, Ints, Floats]]:
        """Each interaction's place, its margins' places and its regression on them."""
        if self.margins:
            place = np.zeros(len(self), dtype=int)
            place[columns] = np.arange(len(columns))
            for group, block in self._blocks(columns, self.margins):
                yield block, place[self.margins[group][0]], self.margins[group][1]

    def _rotated(self, columns: Ints, values: Floats, direction: int) -> Floats:
        for group, block in self._blocks(columns, self.rotations) if self.rotations else ():
            values[block] = self.rotations[group][direction] @ values[block]
        return values


@dataclass(frozen=True)
class Columns(Standardization):
    """The standardized design."""

    matrix: Matrix

    @property
    def standardization(self) -> Standardization:
        """Without the matrix."""
        parts = {part.name: getattr(self, part.name) for part in fields(Standardization)}
        return Standardization(**parts)

    def without(self, single: Ints) -> Columns:
        """Set some ungrouped columns to 0, in the matrix that both records share."""
        self.matrix.clear(single)
        self.lengths[single] = 0
        return replace(self)

    def predict(self, solution: Solution, offset: Floats) -> Floats:
        return self.matrix.combine(solution.columns, solution.values, offset)

    def gram(self, columns: Ints, weights: Floats) -> Floats:
        """Z[:, columns]' diag(weights) Z[:, columns]."""
        gram = np.empty((len(columns), len(columns)))
        self.matrix.update_gram(gram, columns, 0, np.empty(len(weights)), weights, 0.0)
        return gram
