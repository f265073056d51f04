"""How far out a cell is in its own column, under a law that has the column's spread and skew."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints

MOST_ROWS = 2000  # from which the columns' laws are learned
_OCTILE = 1.1503  # of the standard normal law
_SKEW_ERROR = 1.3  # times 1 / sqrt(n): the standard error of the skew in a normal column
_MOST_SKEW = 1.5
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
    freedom: Floats  # of the t law that allows for the error in all these

    @classmethod
    def of(cls, x: Floats) -> Self:
        """From the median and the outer octiles of the cells that are not NaN."""
        x, parts = x[learning_rows(len(x))], []
        for first in range(0, x.shape[1], step := max(8, _BLOCK_CELLS // len(x))):
            parts.append(_octiles(np.sort(x[:, first : first + step].T)))
        median, lower, upper, counts = np.hstack(parts)
        halves = np.array([lower, upper])
        skew = np.log(halves / halves[::-1]) / _OCTILE - 1.5 * _SKEW_ERROR / np.sqrt(counts)
        skew = np.clip(np.nan_to_num(skew, nan=_MOST_SKEW), 1e-9, _MOST_SKEW)
        longer = halves.max(axis=0) * skew.max(axis=0) / np.expm1(skew.max(axis=0) * _OCTILE)
        spread = np.where(skew.max(axis=0) > 1e-9, longer, halves.mean(axis=0) / _OCTILE)
        spread = np.where(spread > 1e-13 * np.abs(median), spread, np.inf)
        spread = np.maximum(
            spread, np.where(skew > 1e-9, 0, halves / _OCTILE * (skew[::-1] > 1e-9))
        )
        return cls(median, spread, skew, np.maximum(counts / 3, 1))

    def bounds(self, score: float) -> tuple[Floats, Floats]:
        """The values that have this normal score, below and above each column's median."""
        z = np.sqrt(self.freedom * np.expm1(score**2 / (self.freedom - 0.5)))
        lower, upper = self.spread * np.expm1(self.skew * z) / self.skew
        return self.median - lower, self.median + upper

    def beyond(self, x: Floats, score: float) -> Bools:
        lower, upper = self.bounds(score)
        return (x < lower) | (x > upper)

    def scores(self, values: Floats, columns: Ints) -> Floats:
        """The normal scores of these cells, without their signs."""
        steps, freedom = values - self.median[columns], self.freedom[columns]
        side = (steps > 0).astype(int), columns
        z = np.log1p(self.skew[side] * np.abs(steps) / self.spread[side]) / self.skew[side]
        return np.sqrt((freedom - 0.5) * np.log1p(z**2 / freedom))


def learning_rows(n: int, most: int = MOST_ROWS) -> Ints | slice:
    return slice(None) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, False))


def _octiles(ordered: Floats) -> Floats:
    """For each sorted row: the median, its distances from the outer octiles, and the count."""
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
    return np.array([median, np.nan_to_num(lower), np.nan_to_num(upper), np.maximum(counts, 1)])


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


def without(x: Floats, rows: Ints, columns: Ints) -> Floats:
    """With NaN in these cells."""
    if len(rows):
        x = x.copy(order="K")
        x[rows, columns] = np.nan
    return x
