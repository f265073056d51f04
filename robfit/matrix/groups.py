"""The indicator columns D of some factors, known only by the rows' codes."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from robfit.arrays import Floats, Ints
from robfit.compiled import kernel
from robfit.sparsity import dense

_MOST_DENSE = 1500  # levels, beside those of the largest factor, whose equations are inverted
_MOST_ITERATIONS = 10_000
_FLAT = 1e-11  # a direction with this share of its diagonal curvature, or less, has none
_PRECISE = 1e-25  # the share of a sum of squares that a regression on D may miss
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True)
class Groups:
    """Arrays of effects have a row for each level, factor after factor."""

    codes: Ints  # (factors, rows), from 0; every level has a row

    @cached_property
    def sizes(self) -> Ints:
        return self.codes.max(axis=1) + 1

    @cached_property
    def order(self) -> Ints:
        """The factors, from that with the most levels."""
        return np.argsort(-self.sizes, kind="stable")

    @cached_property
    def indicators(self) -> sparse.csr_array:
        """D."""
        (count, n), firsts = self.codes.shape, np.cumsum(self.sizes) - self.sizes
        places = (self.codes.T + firsts).astype(np.int32).ravel()
        ends = np.arange(0, count * n + 1, count, dtype=np.int32)
        return sparse.csr_array((np.ones(count * n), places, ends), (n, self.sizes.sum()))

    @property
    def _places(self) -> np.ndarray:
        """(rows, factors): where each row's levels stand among all the levels."""
        return self.indicators.indices.reshape(self.codes.shape[::-1])

    @cached_property
    def largest(self) -> np.ndarray:
        """Which levels are those of the largest factor."""
        return np.repeat(np.arange(len(self.sizes)) == self.order[0], self.sizes)

    @cached_property
    def others(self) -> Groups:
        return Groups(np.delete(self.codes, self.order[0], axis=0))

    def sums(self, values: Floats) -> Floats:
        """D' values."""
        return self.indicators.T @ values

    def crossed(self, weights: Floats) -> Any:
        """The weight that each level of the largest factor shares with each of the others'.

        It is an array if it has hardly more cells than there are rows, and else sparse.
        """
        others, first = self.others, self.order[0]
        if (count := len(others.sizes)) > 1:
            rows, weights = np.repeat(self.codes[first], count), np.repeat(weights, count)
        else:
            rows = self.codes[first]
        shape = self.sizes[first], others.sizes.sum()
        if prod(shape) <= 2 * len(rows):
            places = rows * shape[1] + others.indicators.indices
            return np.bincount(places, weights, prod(shape)).reshape(shape)
        return sparse.coo_array((weights, (rows, others.indicators.indices)), shape)

    @cached_property
    def rank(self) -> int:
        """Of D. With three or more large factors it is an upper bound."""
        first, ones = int(self.sizes.max()), np.ones(self.codes.shape[1])
        if len(self.sizes) == 1:
            return first
        if len(self.sizes) > 2 and self.others.sizes.sum() <= _MOST_DENSE:
            return first + Equations(self, ones).root().shape[1]
        rank, rows = first, self.codes[self.order[0]]
        for codes, size in zip(self.others.codes, self.others.sizes, strict=True):
            links = sparse.coo_array((ones, (rows, codes + first)), (first + size,) * 2)
            rank += size - connected_components(links, directed=False)[0]
        return int(rank)

    def regressed(self, values: Floats, weights: Floats) -> Floats:
        """The effects in the weighted regression of each column on D; 0 where no row has weight."""
        sums = np.zeros((values.shape[1], self.sizes.sum()))
        columns, weights = np.ascontiguousarray(values.T), np.array(weights, dtype=float)
        squares = _add_up(self._places, columns, weights, sums)
        return Equations(self, weights).solve(sums.T, _PRECISE * squares)

    def demeaned(self, values: Floats, weights: Floats) -> Floats:
        """The residuals of those regressions."""
        result = np.array(values, order="F")
        _take_off(self._places, np.ascontiguousarray(self.regressed(result, weights).T), result.T)
        return result

    def polished(self, values: Floats) -> Floats:
        """Tukey's median polish of the columns, which begins and ends with the largest factor."""
        result, order = np.array(values, order="F"), self.order.tolist()
        for factor in order[:1] + (order[1:] + order[:1]) * (len(order) > 1):
            levels = pd.Categorical.from_codes(
                self.codes[factor], pd.RangeIndex(self.sizes[factor])
            )
            medians = pd.DataFrame(result, copy=False).groupby(levels, observed=False).median()
            result -= medians.to_numpy().T.take(self.codes[factor], axis=1).T
        return result

    def leverages(self, weights: Floats) -> Floats:
        """The diagonal of D's weighted hat matrix.

        If the other factors have very many levels too, their part is shared out by the rows'
        weights within those levels, so that the trace is the rank.
        """
        equations, codes = Equations(self, weights), self.codes[self.order[0]]
        own = weights * equations.inverse[self.largest][codes]
        if len(self.sizes) == 1:
            return own
        rest = self.others.indicators
        if rest.shape[1] > _MOST_DENSE:
            shares = weights * (rest @ equations.inverse[~self.largest])
            shares *= (self.rank - self.sizes.max()) / (shares @ (1 - own))
            return own + (1 - own) * np.minimum(shares, 1)
        root, squares = equations.root(), np.zeros(len(weights))
        means = equations.crossed * equations.inverse[self.largest, None]
        step = max(1, _BLOCK_CELLS // means.shape[0])
        for first in range(0, root.shape[1], step):
            part = root[:, first : first + step].copy()
            _add_squares(self.others._places, part, codes, means @ part, squares)
        return own + weights * squares


@kernel
def _add_up(places: Ints, columns: Floats, weights: Floats, sums: Floats) -> Floats:
    """Add each weighted column to its levels' sums, and return its weighted sum of squares."""
    squares = np.zeros(len(columns))
    for j in range(len(columns)):
        total = 0.0
        for i in range(len(weights)):
            value = weights[i] * columns[j, i]
            total += abs(value * columns[j, i])
            for factor in range(places.shape[1]):
                sums[j, places[i, factor]] += value
        squares[j] = total
    return squares


@kernel
def _take_off(places: Ints, effects: Floats, columns: Floats) -> None:
    for j in range(len(columns)):
        for i in range(len(places)):
            for factor in range(places.shape[1]):
                columns[j, i] -= effects[j, places[i, factor]]


@kernel
def _add_squares(places: Ints, effects: Floats, codes: Ints, means: Floats, sums: Floats) -> None:
    """Add the squared length of each row's summed effects, less their means in its group."""
    for i in range(len(codes)):
        mean, total = means[codes[i]], 0.0
        for j in range(len(mean)):
            gap = -mean[j]
            for factor in range(places.shape[1]):
                gap += effects[places[i, factor], j]
            total += gap * gap
        sums[i] += total


class Equations:
    """(D' diag(weights) D + diag(added)) a = b.

    The largest factor is eliminated exactly, and conjugate gradients solve for the others.
    """

    def __init__(self, groups: Groups, weights: Floats, added: Floats | float = 0.0) -> None:
        self._largest, totals = groups.largest, groups.sums(weights)
        diagonal = totals + added
        self.inverse = np.divide(1, diagonal, out=np.zeros(len(totals)), where=diagonal > 1e-300)
        if not self._largest.all():
            self.crossed, others = groups.crossed(weights), groups.others
            self._own = sparse.diags_array(diagonal[~self._largest], format="csr")
            if len(others.sizes) > 1:
                gram = others.indicators.T @ (others.indicators * weights[:, None])
                self._own += gram - sparse.diags_array(totals[~self._largest])

    def solve(self, right: Floats, least: Floats) -> Floats:
        """A solution for each column of b, to within this weighted sum of squares.

        The equations are singular, so iterating on rounding errors would lead far away.
        """
        largest, solution = self._largest, right * self.inverse[:, None]
        if largest.all():
            return solution
        others = self._descended(right[~largest] - self.crossed.T @ solution[largest], least)
        solution[largest] -= self.inverse[largest, None] * (self.crossed @ others)
        solution[~largest] = others
        return solution

    def _descended(self, residual: Floats, least: Floats) -> Floats:
        """Conjugate gradients on the Schur complement, scaled by the levels' weights."""
        first, scaling = self.inverse[self._largest, None], self.inverse[~self._largest, None]
        solution, direction, back = np.zeros(residual.shape), scaling * residual, self.crossed.T
        size = np.einsum("ij,ij->j", residual, direction)
        going = size > least
        for _ in range(_MOST_ITERATIONS):
            if not going.any():
                break
            own = self._own @ direction
            product = own - back @ (first * (self.crossed @ direction))
            curvature = np.einsum("ij,ij->j", direction, product)
            going &= curvature > _FLAT * np.abs(np.einsum("ij,ij->j", direction, own))
            step = np.divide(size, curvature, out=np.zeros(len(size)), where=going)
            solution += step * direction
            residual -= step * product
            before, size = size, np.einsum("ij,ij->j", residual, scaling * residual)
            going &= size > least
            ratio = np.divide(size, before, out=np.zeros(len(size)), where=going)
            direction = scaling * residual + ratio * direction
        return solution

    def root(self) -> Floats:
        """R with R R' an inverse of the Schur complement, and a column for each of its rank."""
        crossed, scaling = self.crossed, np.sqrt(self.inverse[~self._largest, None])
        schur = self._own - crossed.T @ (crossed * self.inverse[self._largest, None])
        values, vectors = np.linalg.eigh(scaling * dense(schur) * scaling.T)
        return scaling * vectors[:, values > _FLAT] / np.sqrt(values[values > _FLAT])
