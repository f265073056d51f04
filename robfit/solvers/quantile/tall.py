"""The simplex method for many rows: only those near the fit take part (Portnoy and Koenker).

The others are merged into two. If none of them has changed sign at the small program's optimum,
that is the optimum of the whole. Otherwise more rows join, so the search ends.
"""

from functools import cached_property

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.solvers.quantile.program import Program
from robfit.solvers.quantile.simplex import Simplex

_FEWEST_ROWS = 1000


class TallSimplex:
    """Offers what `Simplex` does, and is no more than that when the rows are few."""

    def __init__(self, program: Program, coef: Floats) -> None:
        self._program, self.coef = program, coef
        self._residuals = program.residuals(coef)
        self._kept = np.zeros(len(program.y), dtype=bool)
        self._inner: Simplex | None = None

    def solve(self, slopes: Floats) -> bool:
        program, inherited = self._program, self._inner is not None
        inner = self._inner or self._widened(self._kept)
        while True:
            converged = inner.solve(slopes)
            if self._kept.all():
                self.coef, self.score = inner.coef, inner.score
                return converged
            residuals = program.residuals(inner.coef)
            crossed = ((residuals > 0) != self._positive) & ~self._kept
            if not crossed.any():
                break
            self._approach(inner.coef, residuals, slopes)
            few = crossed.sum() <= self._batch
            inner = self._widened(self._kept & (not inherited) | crossed & few)
            inherited = False
        self.coef, self._residuals = inner.coef.copy(), residuals
        self.score = program.score(residuals)
        self.score[self._kept] = inner.score[:-2]
        return converged

    def exact(self) -> Floats:
        assert self._inner is not None
        return self._inner.exact()

    @property
    def share(self) -> float:
        """Of the rows, that take part at first."""
        share = self._batch / len(self._kept)
        return 1.0 if 2 * share > 1 else share

    @property
    def _batch(self) -> int:
        """In proportion to the rows that lie within the sampling error of the fit."""
        size = len(self._kept) * (np.count_nonzero(self.coef) + 3)
        return max(_FEWEST_ROWS, int(1.5 * np.sqrt(size)))

    @cached_property
    def _lengths(self) -> Floats:
        return np.sqrt(np.einsum("ji,ji->i", self._program.z, self._program.z)) + 1e-300

    def _widened(self, kept: Bools) -> Simplex:
        """A simplex on these rows and a batch of the others, those nearest to the fit."""
        program, self._kept = self._program, kept | (2 * (kept.sum() + self._batch) > len(kept))
        if not self._kept.all():
            distances = np.where(kept, np.inf, np.abs(self._residuals) / self._lengths)
            self._kept[np.argpartition(distances, self._batch)[: self._batch]] = True
            self._positive = self._residuals > 0
            program = program.merged(self._kept, self._positive)
        self._inner = Simplex(program, self.coef)
        return self._inner

    def _approach(self, coef: Floats, residuals: Floats, slopes: Floats) -> None:
        """Move towards the small program's optimum, about as far as the whole cost falls."""
        step, change = coef - self.coef, residuals - self._residuals
        rates = np.where(np.isfinite(slopes), slopes, 0) * step
        for share in 0.6 ** np.arange(50):
            coef, residuals = self.coef + share * step, self._residuals + share * change
            if self._program.score(residuals) @ change + rates @ np.sign(coef) <= 0:
                self.coef, self._residuals = coef, residuals
                return
