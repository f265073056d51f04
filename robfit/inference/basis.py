"""The selected columns, centred and scaled so that their cross-products are well conditioned."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_array, hstack, issparse

from robfit.arrays import Floats, Ints
from robfit.estimate.record import Estimate
from robfit.matrix.sparse import quadratic_forms, sparse_gram
from robfit.sparsity import Stored, by_entry, dense, selected, shifted, with_values

_BLOCK_ROWS, _BLOCK_CELLS = 500, 1 << 15
_FARTHEST = 1e140  # in spreads: products of two cells stay finite
_REGULAR = 1e-10  # an inverse condition number at which Cholesky's factor will do
_SINGULAR = 1e-14  # an eigenvalue this far below the largest is rounding error


@dataclass(frozen=True)
class Basis:
    numbers: Ints  # as in a Solution
    centre: Floats
    spread: Floats
    effects: Floats | None = None  # from a column's coefficients to those of the classes shown

    @classmethod
    def of(cls, estimate: Estimate, numbers: Ints) -> Self:
        """The rare columns of a sparse design are not centred, so that they stay sparse."""
        centre, spread = estimate.columns.centre[numbers], estimate.columns.spread[numbers]
        rare = issparse(estimate.data.x) & (np.abs(centre) < spread)
        classes = estimate.family.classes
        effects = None if classes is None else classes.effects[classes.shown]
        return cls(numbers, centre * ~rare, spread, effects)

    @property
    def depth(self) -> int:
        """How many coefficients each column has. They stand side by side."""
        return 1 if self.effects is None else self.effects.shape[1]

    @property
    def slopes(self) -> Ints:
        """The design's columns among them."""
        return self.numbers[self.numbers > 0] - 1

    def rows(self, x: Stored, columns: Ints | None = None) -> Stored:
        """The rows of x in this basis. x holds these `columns` of the design, or else all."""
        places = self.slopes if columns is None else np.searchsorted(columns, self.slopes)
        first = len(self.numbers) - len(places)
        chosen = x if len(places) == x.shape[1] else selected(x, places)
        if not isinstance(chosen, np.ndarray):
            z = hstack(
                [csc_array(np.ones((x.shape[0], first))), shifted(chosen, self.centre[first:])],
                "csc",
            )
            return with_values(z, np.clip(z.data / by_entry(z, self.spread), -_FARTHEST, _FARTHEST))
        order: Any = "F" if issparse(x) or x.flags.f_contiguous else "C"
        z = np.empty((len(chosen), len(self.numbers)), order=order)
        z[:, :first] = 1
        np.subtract(chosen, self.centre[first:], out=z[:, first:])
        z /= self.spread
        return np.clip(z, -_FARTHEST, _FARTHEST, out=z)

    def to_data(self, coefs: Floats) -> Floats:
        """Coefficients in this basis, a set to a row, in the data's units."""
        each = coefs.reshape(len(coefs), len(self.numbers), self.depth) / self.spread[:, None]
        if len(self.slopes) < len(self.numbers):
            each[:, 0] -= np.tensordot(each, self.centre, (1, 0))
        each = each if self.effects is None else each @ self.effects.T
        return each.reshape(len(coefs), each.shape[1] * each.shape[2])

    def from_data(self, coef: Floats) -> Floats:
        """The inverse of `to_data`, for one set."""
        inner = coef * self.spread
        if len(self.slopes) < len(self.numbers):
            inner[0] += coef @ self.centre
        return inner

    @property
    def contrasts(self) -> Floats:
        """For each coefficient in the data's units, the row of the basis that gives it."""
        return self.to_data(np.eye(len(self.numbers) * self.depth)).T


def quadratic(z: Stored, matrix: Floats) -> Floats:
    """The diagonal of z matrix z'."""
    return quadratic_forms(z, matrix) if issparse(z) else np.einsum("ij,ij->i", z @ matrix, z)


def largest(z: Any) -> Floats:
    """The largest size in each row."""
    return np.ravel(dense(abs(z).max(axis=1))) if z.shape[1] else np.zeros(z.shape[0])


def gram(z: Stored, weights: Floats) -> Floats:
    """z' diag(weights) z."""
    if not isinstance(z, np.ndarray):
        return sparse_gram(z.tocsc(), weights)
    return reduce(np.add, ((z[rows].T * weights[rows]) @ z[rows] for rows in _blocks(z)))


def _blocks(z: Floats) -> list[slice]:
    """Runs of rows that fit in the cache, if the columns are few."""
    size = max(_BLOCK_ROWS, 20 * z.shape[1], _BLOCK_CELLS // max(z.shape[1], 1))
    return [slice(first, first + size) for first in range(0, len(z), size)]


def _diagonalized(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """For a symmetric M: V and the signs for which V' M V = diag(signs); and as rows its kernel.

    They are found at a unit diagonal, so the columns' units do not matter.
    """
    size = np.sqrt(np.abs(np.diag(matrix)))
    size[size == 0] = 1
    matrix = np.nan_to_num(matrix / size / size[:, None], copy=False)
    factor, failed = lapack.dpotrf(matrix.T)
    if len(size) and not failed and lapack.dpocon(factor, np.linalg.norm(matrix, 1))[0] > _REGULAR:
        return lapack.dtrtri(factor)[0] / size[:, None], np.ones(len(size)), matrix[:0]
    values, vectors = np.linalg.eigh(matrix)
    regular = np.abs(values) > _SINGULAR * np.abs(values).max(initial=0)
    axes, loose = vectors[:, regular] / size[:, None], vectors[:, ~regular] / size[:, None]
    loose /= np.linalg.norm(loose, axis=0)
    return axes / np.sqrt(np.abs(values[regular])), np.sign(values[regular]), loose.T


def inverted(matrix: Floats) -> tuple[Floats, Floats]:
    """A symmetric matrix's inverse where it has one, and as rows the directions where not."""
    axes, signs, loose = _diagonalized(matrix)
    return axes @ (axes if np.all(signs > 0) else axes * signs).T, loose


def root_of_inverse(matrix: Floats) -> Floats:
    """R with R R' the inverse of a positive semi-definite matrix, and a column for each rank."""
    axes, signs, _ = _diagonalized(matrix)
    return axes[:, signs > 0]
