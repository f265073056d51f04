"""The products of a design that is nearly all zeros."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from robfit.arrays import Bools, Floats, Ints
from robfit.compiled import helper, kernel
from robfit.matrix.products import Matrix
from robfit.sparsity import MOST_FILLED, by_entry, dense, with_values

_FEW_COLUMNS = 200  # whose Gram matrix costs less than the calls of an iteration


@dataclass(frozen=True)
class Sparse(Matrix):
    """Z is `entries` @ `mixing`, which centres and rotates them. Both are `csc_array`s.

    Column 0 of the entries is all ones, and the others are scaled.
    """

    entries: Any
    mixing: Any

    @property
    def cells(self) -> Any:
        return self.entries

    def favours_products(self, columns: int) -> bool:
        return columns > _FEW_COLUMNS

    def _correlate(self, values: Floats, columns: Ints | None, factor: float) -> Floats:
        columns = np.arange(self.mixing.shape[1]) if columns is None else columns
        return factor * _correlate(*parts(self.entries), *parts(self.mixing), columns, values)

    def _combine(self, columns: Ints, coef: Floats, base: Floats) -> Floats:
        mixed = _combine(*parts(self.mixing), columns, coef, np.zeros(self.mixing.shape[0]))
        return _combine(*parts(self.entries), np.arange(len(mixed)), mixed, base.copy())

    @cached_property
    def _squares(self) -> Any:
        return with_values(self.entries, np.square(self.entries.data))

    def squares(self, weights: Floats, columns: Ints) -> Floats:
        return (weights @ self._squares)[columns]

    def _factors(self, columns: Ints | None) -> tuple[Any, Any]:
        """The entries and the mixing of some columns; the latter as an array if it is that full."""
        mixing = csr_array(self.mixing if columns is None else self.mixing[:, columns])
        mixing = mixing[sources := np.flatnonzero(np.diff(mixing.indptr))]
        full = mixing.nnz > MOST_FILLED * mixing.shape[0] * mixing.shape[1]
        return self.entries[:, sources], mixing.toarray() if full else mixing

    def factors(self) -> tuple[Any, Floats]:
        entries, mixing = self._factors(None)
        return entries, dense(mixing)

    def update_gram(
        self, gram: Floats, columns: Ints, known: int, used: Floats, weights: Floats, slack: float
    ) -> None:
        k = len(columns)
        if known < k or np.any(np.abs(weights - used) > slack * np.abs(weights)):
            (entries, mixing), used[:] = self._factors(columns), weights
            gram[:k, :k] = mixing.T @ (sparse_gram(entries, weights) @ mixing)

    def block(self, columns: Ints | None = None, rows: Ints | None = None) -> Floats:
        entries, mixing = self._factors(columns)
        return np.ascontiguousarray(mixing.T @ dense(entries if rows is None else entries[rows]).T)

    def row_squares(self, columns: Ints, root: Floats) -> Floats:
        entries, mixing = self._factors(columns)
        root = mixing @ root.T
        return quadratic_forms(entries, root @ root.T)

    def clear(self, single: Ints) -> None:
        cleared = np.zeros(self.mixing.shape[1], dtype=bool)
        cleared[single] = True
        self.mixing.data[by_entry(self.mixing, cleared)] = 0

    def entry_levels(self, starts: Ints, inverse_slopes: Floats) -> ExactLevels:
        return ExactLevels(self.correlate, starts, inverse_slopes, np.zeros(len(inverse_slopes)))


@dataclass
class ExactLevels:
    correlate: Callable[[Floats], Floats]
    starts: Ints
    inverse_slopes: Floats
    sizes: Floats

    def update(self, score: Floats, outside: Bools, level: float) -> None:
        squares = np.square(self.correlate(score))
        self.sizes = np.sqrt(np.add.reduceat(squares, self.starts[:-1])) * self.inverse_slopes


def sparse_gram(x: Any, weights: Floats) -> Floats:
    """x' diag(weights) x, as an array."""
    return (x.T @ with_values(x, x.data * weights[x.indices])).toarray()


def quadratic_forms(x: Any, matrix: Floats) -> Floats:
    """The diagonal of x matrix x', for a sparse x."""
    return _quadratic_forms(*parts(csr_array(x)), np.ascontiguousarray(matrix))


def product_in_runs(x: Any, matrix: Floats, rows: int) -> Iterator[Floats]:
    """x @ matrix, so many rows at a time. x is an array or a `csr_array`."""
    for first in range(0, x.shape[0], rows):
        if issparse(x):
            yield _rows_times(x.indptr[first : first + rows + 1], x.indices, x.data, matrix)
        else:
            yield x[first : first + rows] @ matrix


def parts(x: Any) -> tuple[Ints, Ints, Floats]:
    return x.indptr, x.indices, x.data


@kernel
def _combine(
    ends: Ints, rows: Ints, data: Floats, columns: Ints, coef: Floats, total: Floats
) -> Floats:
    for a in range(len(columns)):
        if coef[a] != 0:
            for at in range(ends[columns[a]], ends[columns[a] + 1]):
                total[np.uintp(rows[np.uintp(at)])] += coef[a] * data[np.uintp(at)]
    return total


@kernel
def _correlate(
    ends: Ints,
    rows: Ints,
    data: Floats,
    mixing_ends: Ints,
    sources: Ints,
    shares: Floats,
    columns: Ints,
    values: Floats,
) -> Floats:
    """Each column of the entries is read at most once: all of them, if the mixing is that full."""
    wanted, size = np.zeros(len(ends) - 1, np.bool_), 0
    for j in columns:
        size += mixing_ends[j + 1] - mixing_ends[j]
    every = size > 4 * len(wanted)
    for j in columns[: 0 if every else len(columns)]:
        for place in range(mixing_ends[j], mixing_ends[j + 1]):
            wanted[np.uintp(sources[np.uintp(place)])] = True
    products, result = np.empty(len(wanted)), np.empty(len(columns))
    for j in range(len(wanted)):
        if every or wanted[j]:
            products[j] = _gathered(rows, data, ends[j], ends[j + 1], values)
    for a, j in enumerate(columns):
        result[a] = _gathered(sources, shares, mixing_ends[j], mixing_ends[j + 1], products)
    return result


@helper
def _gathered(places: Ints, data: Floats, first: int, last: int, values: Floats) -> float:
    total = 0.0
    for at in range(first, last):
        total += data[np.uintp(at)] * values[np.uintp(places[np.uintp(at)])]
    return total


@kernel
def _quadratic_forms(ends: Ints, columns: Ints, data: Floats, matrix: Floats) -> Floats:
    result = np.zeros(len(ends) - 1)
    for i in range(len(result)):
        for a in range(ends[i], ends[i + 1]):
            for b in range(ends[i], ends[i + 1]):
                result[i] += data[a] * data[b] * matrix[columns[a], columns[b]]
    return result


@kernel
def _rows_times(ends: Ints, columns: Ints, data: Floats, matrix: Floats) -> Floats:
    result = np.zeros((len(ends) - 1, matrix.shape[1]))
    for i in range(len(result)):
        row = result[i]
        for at in range(ends[i], ends[i + 1]):
            source, value = matrix[columns[at]], data[at]
            for j in range(len(row)):
                row[j] += value * source[j]
    return result
