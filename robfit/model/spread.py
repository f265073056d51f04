"""How the spread of a linear model's residuals varies with the place of a row.

The log spread is linear in a few directions: the fitted value, or a term. It is fitted to the
positive and to the negative residuals apart, and counts only as far as both agree. So a noisier
group gets its own spread, while a group of wrong rows, which lie on one side, does not.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import chdtrc

from robfit.arrays import Floats, Ints
from robfit.matrix.solution import Solution
from robfit.matrix.standardizing import standardize
from robfit.model.data import Data
from robfit.sparsity import Stored, dense, entry_counts

_MOST_ROWS, _LEAST_SIDE = 4000, 12
_MOST_DIRECTIONS = 4
_FALSE_ALARMS = 0.002  # the chance that even noise is taken for uneven
_REACH = 2.5  # in SDs: directions are clipped there, and so are residuals
_CLIPPED_MEAN = 0.7939  # of min(|u|, _REACH) under the normal
_WIDEST = np.log(30)  # beyond this ratio to the usual spread, rows are outliers wherever they are


@dataclass(frozen=True)
class Spread:
    """exp(sum(slope * clipped direction) - level): 1 for a row of median spread."""

    directions: list[Solution]  # in the data's units, standardized
    slopes: Floats
    level: float

    @classmethod
    def of(
        cls, data: Data, coef: Solution, errors: Floats, weights: Floats, candidates: Ints
    ) -> Self | None:
        """None unless the errors of the fit `coef` vary in spread along it or the candidates.

        Directions are standardized under the `weights`. The candidates are whole terms.
        """
        rows = np.sort(np.random.default_rng(0).permutation(len(errors))[:_MOST_ROWS])
        errors, weights = errors[rows], weights[rows]
        sides = np.array([errors > 0, errors < 0])
        if sides.sum(axis=1).min() < _LEAST_SIDE or not weights.any():
            return None
        search = _Directions(data, rows, weights, coef, candidates)
        directions: list[Solution] = []
        values, sizes = np.empty((0, len(rows))), np.abs(errors)
        slopes, scores = _fitted(values, sizes, sides)
        while len(directions) < _MOST_DIRECTIONS and (found := search.next(scores, sides)):
            directions.append(found[0])
            values = np.vstack([values, found[1]])
            slopes, scores = _fitted(values, sizes, sides)
        agreed = np.median([*slopes, np.zeros(len(values))], axis=0)
        return cls(directions, agreed, float(np.median(agreed @ values))) if agreed.any() else None

    @property
    def columns(self) -> Ints:
        """The design's columns that it reads."""
        return np.unique(np.concatenate([each.support for each in self.directions])) - 1

    def __call__(self, x: Stored, columns: Ints | None = None) -> Floats:
        """At the rows of x, which holds these sorted columns of the design, or else all."""
        values = np.clip([each.predict(x, columns) for each in self.directions], -_REACH, _REACH)
        return np.exp(np.clip(self.slopes @ values - self.level, -_WIDEST, _WIDEST))


def _fitted(values: Floats, sizes: Floats, sides: np.ndarray) -> tuple[Floats, Floats]:
    """For each side the slopes of the log spread; and each row's bounded score under its side's."""
    slopes, scores = np.zeros((2, len(values))), np.zeros(len(sizes))
    for side, rows in enumerate(sides):
        z = np.vstack([np.ones(rows.sum()), values[:, rows]])
        solver = np.linalg.pinv(z.T, 1e-8)
        coef = np.append(np.log(np.median(sizes[rows]) / 0.6745), slopes[side])
        for _ in range(30):
            scores[rows] = np.minimum(sizes[rows] * np.exp(-coef @ z), _REACH) - _CLIPPED_MEAN
            step = solver @ scores[rows] / _CLIPPED_MEAN
            coef += step / max(1, np.abs(step @ z).max())
            if np.abs(step).max() < 1e-4:
                break
        slopes[side] = coef[1:]
    return slopes, scores


class _Directions:
    """Score tests of the fitted value and of each term, on either side."""

    def __init__(
        self, data: Data, rows: Ints, weights: Floats, coef: Solution, candidates: Ints
    ) -> None:
        x = data.x if len(rows) == len(data.sample) else data.x[rows]
        if issparse(x):  # few rows say nothing of the spread in a rare column, or in its term
            rare = np.flatnonzero(entry_counts(x) < 2 * _LEAST_SIDE)
            terms = np.searchsorted(data.starts, [*candidates - 1, *rare], side="right")
            candidates = candidates[~np.isin(terms[: len(candidates)], terms[len(candidates) :])]
        if data.margins:
            candidates = data.whole_groups(candidates)
        group = np.searchsorted(data.starts, candidates - 1, side="right")
        starts = np.append(
            np.flatnonzero(np.diff(np.append(group, -1), prepend=-2)), len(group) + 1
        )
        margins: dict[int, Ints] = {
            place: np.searchsorted(candidates, lower) + 1
            for place, first in enumerate(starts[:-2])
            if (lower := (data.margins or {}).get(group[first] - 1)) is not None
        }
        both = np.column_stack([dense(x[:, candidates - 1]), coef.predict(x)])
        self._columns = standardize(both, weights, True, starts, margins=margins)
        self._z, self._coef, self._numbers = self._columns.matrix.block(), coef, candidates
        single = self._columns.starts[:-1][np.diff(self._columns.starts) == 1]
        self._z[single] = np.clip(self._z[single], -_REACH, _REACH)
        self._open = self._columns.ranks > 0
        self._open[0] = False

    def next(self, scores: Floats, sides: np.ndarray) -> tuple[Solution, Floats] | None:
        """The direction in which both sides' scores rise most, if that is beyond chance."""
        columns, z, statistics = self._columns, self._z, []
        for rows in sides:
            count, centred = rows.sum(), rows * (scores - scores[rows].mean())
            variance = np.einsum("ji,ji,i->j", z, z, rows * 1.0) - np.square(z @ rows) / count
            unit = np.sqrt(np.maximum(variance, 1e-9 * count) * (centred @ centred) / count)
            statistics.append(z @ centred / (unit + 1e-300))
        chances = [chdtrc(columns.ranks, columns.group_sums(each**2)) for each in statistics]
        agree = self._open & (columns.group_sums(statistics[0] * statistics[1]) > 0)
        chance = np.where(agree, np.maximum(*chances) ** 2 / 2, 1)
        strength = columns.group_sums(statistics[0] * statistics[1]) / np.sqrt(columns.ranks + 1e-9)
        passing = chance * self._open.sum() < _FALSE_ALARMS
        if not (passing & agree).any():
            return None
        best = int(np.argmax(np.where(passing & agree, strength, 0)))
        self._open[best] = False
        members = columns.members(np.array([best]))[0]
        along = (statistics[0] + statistics[1])[members]
        along /= np.linalg.norm(along)
        return self._in_data(columns.to_data(Solution(members, along))), np.clip(
            along @ z[members], -_REACH, _REACH
        )

    def _in_data(self, local: Solution) -> Solution:
        values = local.dense(len(self._z))
        if values[-1]:
            columns, coef = np.append(0, self._coef.support), self._coef
            return Solution(columns, values[-1] * coef.at(columns) + values[0] * (columns == 0))
        used = np.flatnonzero(values[1:-1])
        return Solution(np.append(0, self._numbers[used]), np.append(values[0], values[used + 1]))
