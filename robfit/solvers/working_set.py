"""The few groups that coordinate descent works on, and the search for those that should join."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns
from robfit.solvers.shrinkage import Shrinkage

_SMALL_GRAM = 200_000  # multiplications below which the Gram matrix is simply made anew
_SLACK = 0.1  # beyond that, a row is updated once its weight has moved by this share
# (far less near saturation, where the matrix is nearly singular).


class WorkingSet:
    """Groups stand in order of merit, so the order of the design's columns does not matter."""

    def __init__(self, columns: Columns, shrinkage: Shrinkage, total: float) -> None:
        self._columns, self._scales = columns, shrinkage.scales
        slopes = shrinkage.entry_slopes
        self._usable = (columns.ranks > 0) & ~shrinkage.barred
        self._always = np.flatnonzero(self._usable & (slopes == 0))
        inverse_slopes = 1 / (total * np.where(slopes > 0, slopes, np.inf))
        self._screen = columns.matrix.entry_levels(columns.starts, inverse_slopes)
        self._used, self._gram = np.zeros(columns.matrix.rows), np.empty((0, 0))

    def reset(self, coef: Floats) -> None:
        """Hold only the free groups and those with a coefficient, given a dense vector of them."""
        norms = self._columns.group_sums(coef**2) * self._usable
        norms[self._always] = 0
        active = np.flatnonzero(norms > 0)
        self._outside, self._known = self._usable.copy(), 0
        self.groups: Ints = np.zeros(0, dtype=int)
        self.coef: Floats = np.zeros(0)
        self._admit(np.concatenate((self._always, active[np.argsort(-norms[active])])))
        self.coef = coef[self.columns]

    def admit_violators(self, score: Floats, lam: float) -> bool:
        """Check the first-order conditions outside the set; admit the groups that violate them."""
        if self._outside.any():
            self._screen.update(score, self._outside, lam)
        return self.admit_likely(lam)

    def admit_likely(self, lam: float) -> bool:
        """Admit the groups that the last check put above this lambda."""
        return self.admit_above(self._screen.sizes, lam)

    def admit_above(self, sizes: Floats, level: float) -> bool:
        """Admit the largest of the groups above the level; they at most double the active set."""
        groups = ((sizes > level) & self._outside).nonzero()[0]
        if not len(groups):
            return False
        active = int(np.count_nonzero(self.coef))
        groups = groups[sizes[groups].argsort()[: -max(10, active) - 1 : -1]]
        if len(self.coef) > 1.5 * active + 30:
            self._shed()
        self._admit(groups)
        return True

    def _shed(self) -> None:
        """Let the groups at 0 go, and keep the others' part of the Gram matrix."""
        stay = np.add.reduceat(self.coef != 0, self.starts[:-1]) > 0
        stay[: len(self._always)] = True
        kept = np.flatnonzero(np.repeat(stay, np.diff(self.starts)))
        known = kept[kept < self._known]
        self._gram[: len(known), : len(known)] = self._gram.take(known, 0).take(known, 1)
        self._outside[self.groups[~stay]] = True
        self.groups, self.coef, self._known = self.groups[stay], self.coef[kept], len(known)

    def _admit(self, groups: Ints) -> None:
        self._outside[groups] = False
        self.groups = np.concatenate((self.groups, groups))
        self.columns, self.starts = self._columns.members(self.groups)
        self.scales = self._scales.take(self.groups, axis=0)
        self.coef = np.concatenate((self.coef, np.zeros(len(self.columns) - len(self.coef))))

    def gram(self, weights: Floats) -> tuple[Floats, Floats]:
        """The set's Gram matrix, in the corner of a larger one, and the weights that it has."""
        k, known = len(self.columns), self._known
        if k > len(self._gram):
            room = min(3 * k // 2 + 16, len(self._columns))
            grown = np.empty((room, room))
            grown[:known, :known] = self._gram[:known, :known]
            self._gram = grown
        small = k * k * len(weights) < _SMALL_GRAM
        if (k - known > known and k - known > 8) or small:
            known = 0
        z, slack = self._columns.matrix, _SLACK if len(weights) > 3 * k else _SLACK / 100
        z.update_gram(self._gram, self.columns, known, self._used, weights, slack)
        self._known = k
        return self._gram, self._used
