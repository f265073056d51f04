"""The products of a design that is stored in full."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix import kernels
from robfit.matrix.products import Matrix
from robfit.matrix.screening import Screen

_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Dense(Matrix):
    """Stored transposed so that each column is contiguous."""

    z: Floats  # (columns, rows)
    lengths: Floats  # the Euclidean length of each column

    @property
    def cells(self) -> Floats:
        return self.z.T

    def _correlate(self, values: Floats, columns: Ints | None, factor: float) -> Floats:
        if columns is None:
            return self.z @ values * factor
        return kernels.correlate(self.z, columns, values, factor)

    def _combine(self, columns: Ints, coef: Floats, base: Floats) -> Floats:
        return kernels.combine(self.z, columns, coef, base)

    def update_gram(
        self, gram: Floats, columns: Ints, known: int, used: Floats, weights: Floats, slack: float
    ) -> None:
        kernels.update_gram(gram, self.z, columns, known, used, weights, slack)

    def block(self, columns: Ints | None = None, rows: Ints | None = None) -> Floats:
        block = self.z if columns is None else self.z[columns]
        return block if rows is None else block[:, rows]

    def factors(self) -> tuple[Floats, Floats]:
        return self.cells, np.eye(len(self.z))

    def row_squares(self, columns: Ints, root: Floats) -> Floats:
        z = self.block(None if len(columns) == len(self.z) else columns)
        step = max(64, _BLOCK_CELLS // len(z))
        parts = (root @ z[:, at : at + step] for at in range(0, z.shape[1], step))
        return np.concatenate([np.einsum("ji,ji->i", part, part) for part in parts])

    def clear(self, single: Ints) -> None:
        self.z[single] = 0

    def entry_levels(self, starts: Ints, inverse_slopes: Floats) -> Screen:
        return Screen(self.z, lambda: self._coarse, self.lengths, starts, inverse_slopes)

    @cached_property
    def _coarse(self) -> Ints:
        """z in 16 bits, for ruling columns out in a quarter of the time."""
        return kernels.coarsened(self.z, self.lengths)


def weighted_gram(z: Floats, weights: Floats) -> Floats:
    """z diag(weights) z', without a copy of z."""
    gram = np.empty((len(z), len(z)))
    kernels.update_gram(gram, z, np.arange(len(z)), 0, np.empty(len(weights)), weights, 0.0)
    return gram
