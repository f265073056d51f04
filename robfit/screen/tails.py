"""How far out a cell is in its own column, under a law that has the column's spread and skew."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints

MOST_ROWS = 2000  # from which the columns' laws are learned
_QUARTILE, _OCTILE = 0.6745, 1.1503  # of the standard normal law
_SKEW_ERROR = 1.3  # times 1 / sqrt(n): the standard error of the skew in a normal column
_BEND_ERROR = 5.0  # likewise, of the skew that one side's quartile and octile show
_MOST_SKEW = 1.5
_FENCE = 2.2  # interquartile ranges, which are 3 SDs of a normal law
_SHORTEST = 0.7  # the shorter side's least spread, over the longer side's
_BLOCK_CELLS = 1 << 16
_NINES = 10.0 ** np.arange(2, 11) - 1
_CODES = np.concatenate([_NINES, _NINES + 0.9, _NINES + 0.99, _NINES - 1, _NINES / 9 * 8])
_CODES = np.round(np.concatenate([_CODES, -_CODES, [-9]]), 2)


@dataclass(frozen=True)
class Tails:
    """Each side of a column is a side of Tukey's g law: median + spread (exp(g z) - 1) / g.

    Arrays with two rows have the lower side first. A column that cannot be judged has no bounds.
    """

    median: Floats
    spread: Floats  # (2, p)
    skew: Floats  # (2, p), 0 on the shorter side
    fence: Floats  # a distance from the median that even many wrong cells do not widen
    freedom: Floats  # of the t law that allows for the error in all these

    @classmethod
    def of(cls, x: Floats) -> Self:
        """From the cells that are not NaN. The longer side's g is the lesser of two estimates:
        from the two outer octiles, and from its own octile and quartile."""
        x, parts = x[learning_rows(len(x))], []
        for first in range(0, x.shape[1], step := max(8, _BLOCK_CELLS // len(x))):
            parts.append(_octiles(np.sort(x[:, first : first + step].T)))
        median, lower, upper, counts, *quartiles = np.hstack(parts)
        halves = np.array([lower, upper])
        skew = np.log(halves / halves[::-1]) / _OCTILE - 1.5 * _SKEW_ERROR / np.sqrt(counts)
        bend = np.log(halves / quartiles * _QUARTILE / _OCTILE) * 2 / (_OCTILE - _QUARTILE)
        skew = np.fmin(skew, bend + _BEND_ERROR / np.sqrt(counts))
        skew = np.clip(np.nan_to_num(skew, nan=_MOST_SKEW), 1e-9, _MOST_SKEW)
        lopsided = halves.max(axis=0) > (1 + 2 / np.sqrt(counts)) * halves.min(axis=0)
        spread = np.where(lopsided, halves, halves.mean(axis=0)) * skew / np.expm1(skew * _OCTILE)
        spread = np.maximum(spread, _SHORTEST * spread.max(axis=0))
        spread = np.where(spread > 1e-13 * np.abs(median), spread, np.inf)
        fence = _FENCE * np.add(*quartiles)
        return cls(
            median, spread, skew, np.where(fence > 0, fence, np.inf), np.maximum(counts / 3, 1)
        )

    def bounds(self, score: float) -> tuple[Floats, Floats]:
        """The values that have this normal score, below and above each column's median."""
        z = np.sqrt(self.freedom * np.expm1(score**2 / (self.freedom - 0.5)))
        lower, upper = self.spread * np.expm1(self.skew * z) / self.skew
        return self.median - lower, self.median + upper

    def beyond(self, x: Floats, score: float) -> Bools:
        lower, upper = self.bounds(score)
        return (x < lower) | (x > upper)

    def fenced_off(self, x: Floats) -> Bools:
        return (x < self.median - self.fence) | (x > self.median + self.fence)

    def scores(self, values: Floats, columns: Ints) -> Floats:
        """The normal scores of these cells, without their signs."""
        z, freedom = self._unskewed(values, columns)[0], self.freedom[columns]
        return np.sqrt((freedom - 0.5) * np.log1p(z**2 / freedom))

    def slopes(self, values: Floats, columns: Ints) -> Floats:
        """About how fast those scores grow with the cells' distances from the median."""
        z, slopes = self._unskewed(values, columns)
        return slopes / (1 + z**2 / self.freedom[columns]) ** 0.75

    def _unskewed(self, values: Floats, columns: Ints) -> tuple[Floats, Floats]:
        steps = values - self.median[columns]
        side = columns + len(self.median) * (steps > 0)
        skew, spread = self.skew.take(side), self.spread.take(side)
        reach = skew * np.abs(steps) / spread
        return np.log1p(reach) / skew, 1 / (spread * (1 + reach))


def learning_rows(n: int, most: int = MOST_ROWS) -> Ints | slice:
    return slice(None) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, False))


def _octiles(ordered: Floats) -> Floats:
    """For each sorted row: the median, its distances from the outer octiles, the count, and its
    distances from the quartiles."""
    counts = np.full(len(ordered), ordered.shape[1])
    if np.isnan(ordered[:, -1]).any():
        counts -= np.isnan(ordered).sum(axis=1)
    eighth, last, each = counts // 8, np.maximum(counts - 1, 0), np.arange(len(ordered))
    median = np.nan_to_num(ordered[each, last // 2] / 2 + ordered[each, (last + 1) // 2] / 2)
    lower, upper = median - ordered[each, eighth], ordered[each, last - eighth] - median
    for j in np.flatnonzero((lower == 0) | (upper == 0)):
        # Many ties, as in a dummy or a rare count: a typical step away from them is ordinary.
        steps = np.abs(ordered[j, : counts[j]] - median[j])
        step = np.median(steps[steps > 0]) if steps.any() else 0
        lower[j] = upper[j] = max(lower[j], upper[j], step)
        if lower[j] and median[j] in (ordered[j, eighth[j]], ordered[j, last[j] - eighth[j]]):
            (upper if median[j] > ordered[j, eighth[j]] else lower)[j] = 0
    quartiles = median - ordered[each, counts // 4], ordered[each, last - counts // 4] - median
    return np.nan_to_num([median, lower, upper, np.maximum(counts, 1), *quartiles])


def is_code(values: Floats) -> Bools:
    """Is it one of the numbers, such as -999 or 9999, that are written for a missing value?"""
    return np.isin(values, _CODES)


def coded_cells(x: Floats, ends: Floats) -> tuple[Ints, Ints]:
    """The cells with such a number, if it is further from the column's others than they range.

    `ends` has each column's least value and its greatest.
    """
    rows, columns = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)]
    for side, column in np.argwhere(is_code(ends)):
        values, code = x[:, column], ends[side, column]
        others = values[
            ~np.isnan(values) & ~np.isin(values, ends[is_code(ends[:, column]), column])
        ]
        if len(others) and 0 < np.ptp(others) < np.abs(others - code).min():
            rows.append(np.flatnonzero(values == code))
            columns.append(np.full(len(rows[-1]), column))
    return np.concatenate(rows), np.concatenate(columns)


def column_ends(x: Floats) -> Floats:
    return np.array([np.fmin.reduce(x), np.fmax.reduce(x)])
