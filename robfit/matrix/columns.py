"""The design as the solvers see it: centred, scaled, and orthonormal within each group."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.linalg import lapack

from robfit.arrays import Floats, Ints
from robfit.matrix import kernels
from robfit.matrix.dense import Dense, weighted_gram
from robfit.matrix.products import Matrix
from robfit.matrix.solution import Solution

_ALIASED = 1e-13  # share of a column's variance left by the earlier ones, below which it is theirs
_COPY_ROWS = 512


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
        values /= self.spread[columns]
        values[0] -= values @ self.centre[columns]
        return Solution(columns, values, solution.lam, solution.converged)

    def from_data(self, solution: Solution) -> Solution:
        columns, values = self._whole_groups(solution)
        values[0] += values @ self.centre[columns]
        values = self._own(columns, values * self.spread[columns])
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
        groups = self.groups_in(np.concatenate(([0], solution.support)))
        columns = self.members(self.with_margins(groups))[0]
        return columns, solution.dense(len(self))[columns]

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

    def without(self, single: Ints) -> "Columns":
        """Set some ungrouped columns to 0, in the matrix that both records share."""
        self.matrix.block()[single] = self.lengths[single] = 0
        return replace(self)

    def predict(self, solution: Solution, offset: Floats) -> Floats:
        return self.matrix.combine(solution.columns, solution.values, offset)

    def gram(self, columns: Ints, weights: Floats) -> Floats:
        """Z[:, columns]' diag(weights) Z[:, columns]."""
        gram = np.empty((len(columns), len(columns)))
        self.matrix.update_gram(gram, columns, 0, np.empty(len(weights)), weights, 0.0)
        return gram


def standardize(
    x: Floats,
    weights: Floats,
    intercept: bool,
    starts: Ints | None = None,
    rotate: bool = True,
    excluded: Ints | None = None,
    margins: dict[int, Ints] | None = None,
) -> Columns:
    """Standardize under the weights; `starts` has the groups' bounds among the columns of x.

    A column or group that varies only in rows of weight 0 is standardized on all rows. Without
    `rotate` the columns of a group share one spread, so that their norm keeps the data's units.
    The `excluded` rows of z are set to 0. A group with `margins` stands for what those columns
    leave of it, so it cannot enter without them, and does not depend on their origin or baseline.
    """
    n, p = x.shape
    z = np.empty((p + 1, n))
    z[0] = intercept
    step = n if x.flags.f_contiguous else _COPY_ROWS
    for first in range(0, n, step):
        z[1:, first : first + step] = x[first : first + step].T
    if excluded is not None:
        z[excluded] = 0
    shares, equal = weights / weights.sum(), np.full(n, 1 / n)
    moments = np.empty((3, p + 1))
    moments[:, 0] = 0, 1, intercept * np.sqrt(n)
    moments[:, 1:] = kernels.standardize_in_place(z[1:], shares, intercept)
    if (flat := np.flatnonzero(moments[1] == 0)).size:
        again = z[flat]
        moments[:, flat] = kernels.standardize_in_place(again, equal, intercept)
        z[flat] = again * (moments[1, flat, None] > 0)
        constant = moments[1, flat] == 0  # its coefficient in a start belongs to the intercept
        moments[0, flat[constant]], moments[1, flat[constant]] = intercept * again[constant, 0], 1
    bounds = np.arange(p + 2) if starts is None else np.concatenate(([0], starts + 1))
    rotations, nested = {}, {}
    for group, lower in sorted((margins or {}).items(), reverse=True):
        block = slice(bounds[group + 1], bounds[group + 2])
        nested[group + 1] = lower, _residualize(z[block], z[lower], shares)
    for group in sorted({*np.flatnonzero(np.diff(bounds) > 1).tolist(), *nested}):
        block = slice(bounds[group], bounds[group + 1])
        spread = moments[1, block]
        rotations[group] = _orthonormal(z[block], shares) if rotate else _one_spread(spread)
        for first in range(0, n, 8 * _COPY_ROWS):
            part = z[block, first : first + 8 * _COPY_ROWS]
            part[:] = rotations[group][1].T @ part
        moments[2, block] = np.sqrt(np.einsum("ji,ji->j", z[block], z[block]))
    return Columns(
        bounds, moments[0], moments[1], moments[2], rotations, Dense(z, moments[2]), margins=nested
    )


def _residualize(block: Floats, lower: Floats, shares: Floats) -> Floats:
    """Take the regression on the lower columns off the block, in place, and return it."""
    regression = np.linalg.lstsq(weighted_gram(lower, shares), lower * shares @ block.T, 1e-12)[0]
    block -= regression.T @ lower
    block[np.square(block).mean(axis=1) < _ALIASED] = 0
    return regression


def centred_spreads(columns: Columns, x: Floats, weights: Floats) -> Floats:
    """By group, the SD of a single column that was scaled without centring; 1 for the others.

    Without an intercept glmnet still penalizes a coefficient times its column's SD about the mean.
    """
    centred, first = standardize(x, weights, True), columns.starts[:-1]
    single = (np.diff(columns.starts) == 1) & (centred.lengths[first] > 0)
    return np.where(single, centred.spread[first] / columns.spread[first], 1.0)


def _one_spread(spread: Floats) -> tuple[Floats, Floats]:
    return np.diag(spread[0] / spread), np.diag(spread / spread[0])


def _orthonormal(block: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Matrices to and from an orthonormal basis of the block, in which aliased columns are 0."""
    gram = weighted_gram(block, shares)
    kept, factor = independent_columns(gram)
    if len(kept) < len(block) and shares.min() == 0:
        overall = weighted_gram(block, np.full(len(shares), 1 / len(shares)))
        if len(independent_columns(overall)[0]) > len(kept):
            gram, (kept, factor) = overall, independent_columns(overall)
    back = np.zeros_like(gram)
    if len(kept):
        back[np.ix_(kept, kept)] = lapack.dtrtri(factor)[0]
    return back.T @ gram, back


def independent_columns(gram: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not span, and the upper Cholesky factor of their Gram."""
    kept = np.flatnonzero(np.diag(gram) > 0)
    while True:
        factor, failed = lapack.dpotrf(gram[np.ix_(kept, kept)])
        tiny = np.diag(factor) ** 2 <= _ALIASED * np.arange(1, len(kept) + 1) * np.diag(gram)[kept]
        if failed:
            tiny[failed - 1] = True
        if not tiny.any():
            return kept, factor
        kept = np.delete(kept, np.argmax(tiny))
