"""The cells that their column and the rest of their row speak against, and the odds on each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc, ndtr, pdtrc

from robfit.arrays import Bools, Floats, Ints
from robfit.screen.filler import FAR, Filler
from robfit.screen.tails import Tails, coded_cells, column_ends, learning_rows, without

_UNUSUAL = 2.5  # the normal score from which a column speaks against a cell
_MOST_GAIN = 1.6  # by which the rest of the row can multiply that score
_CHANCE = 1e-3  # of finding something amiss in normal columns
_WRONG_DENSITY = 1 / 12  # of a wrong cell's score
_LONG_TAILS = 0.004  # the share of right cells that look wrong, in real data
_GROSS, _GROSS_ODDS = 7.0, 3.0  # a score that no long tail explains, and the least log odds then
_LEAST_ODDS = -3.0  # log odds below which the response is not asked
_COUNTED_CELLS = 1 << 18


@dataclass(frozen=True)
class Far:
    """The cells that are unusual in their columns."""

    tails: Tails
    cells: Bools
    coded: Bools

    @classmethod
    def of(cls, base: Floats, tested: Bools) -> Self | None:
        """None if there are no more of them, and none is further out, than chance would have it."""
        codes = coded_cells(base, np.where(tested, ends := column_ends(base), 0))
        tails = Tails.of(without(base, *codes))
        columns = np.flatnonzero(tested)
        worst = max(
            tails.scores(side[columns], columns).max(initial=0) for side in np.nan_to_num(ends)
        )
        if not (len(codes[0]) or ndtr(-worst) * 2 * base.size < _CHANCE):
            part = base[learning_rows(len(base), max(_COUNTED_CELLS // base.shape[1], 8))]
            count = np.count_nonzero(tails.beyond(part, 3.0) & tested)
            if not count or pdtrc(count - 1, 2 * ndtr(-3) * len(part) * len(columns)) > _CHANCE:
                return None
        coded = np.zeros(base.shape, dtype=bool)
        coded[codes] = True
        cells = np.ascontiguousarray(tails.beyond(base, _UNUSUAL) & tested)
        cells[_outlying_rows(tails.beyond(base, FAR) & tested & ~coded, len(columns))] = False
        cells |= coded
        return cls(tails, cells, coded) if cells.any() else None


def _outlying_rows(far: Bools, width: int) -> Bools:
    """Those with too many far cells for separate accidents. The loss judges them whole."""
    counts = far.sum(axis=1)
    outlying = counts > max(width / 3, 1)
    for _ in range(3):
        share = (counts[~outlying].sum() + 1) / (np.count_nonzero(~outlying) * width + 1)
        outlying |= (counts > 1) & (bdtrc(counts - 1, width, share) < _CHANCE)
    return outlying


@dataclass(frozen=True)
class Suspects:
    rows: Ints
    columns: Ints  # among the base columns
    odds: Floats  # the log odds that the cell is wrong, before the response is heard
    means: Floats  # what would stand in for it
    variances: Floats  # of the true value around that, in the column's variances

    @classmethod
    def of(cls, base: Floats, gaps: Bools, far: Far, filler: Filler) -> Self:
        """A cell's score is that in its column, times how much its row adds to the surprise.

        The row is heard with its other far cells and without them, and the milder verdict counts.
        """
        hidden, (rows, columns) = gaps | far.cells, np.nonzero(far.cells)
        found, own, z = filler.given(base, hidden), far.cells[hidden], filler.standardized(base)
        means, variances, values = found.means[own], found.variances[own], base[rows, columns]
        alone = np.abs(values - means) / np.sqrt(variances)
        spoilt = gaps[hidden] | far.coded[hidden]
        at = tuple(each[spoilt] for each in np.nonzero(hidden))
        z[at] = np.nan_to_num((found.means[spoilt] - filler.centre[at[1]]) / filler.spread[at[1]])
        residuals, noise = filler.law.residuals(z, rows, columns)
        together = np.abs(residuals) * filler.spread[columns] / np.sqrt(noise)
        together[np.abs(z[rows, columns]) > 1e3] = np.inf
        gain = np.minimum(alone, together) / np.abs(values - filler.centre[columns])
        scores = far.tails.scores(values, columns) * np.minimum(gain, _MOST_GAIN)
        coded = far.coded[rows, columns]
        odds = _log_odds(np.where(coded, 0, scores), len(base) * len(np.unique(columns)))
        gross = coded | (scores * np.minimum(1 / gain, 1) > _GROSS)
        odds[gross] = np.maximum(odds[gross], _GROSS_ODDS)
        kept = odds > _LEAST_ODDS
        return cls(rows[kept], columns[kept], odds[kept], means[kept], variances[kept])


def _log_odds(scores: Floats, cells: int) -> Floats:
    """Under a mixture of normal scores, long tails and wrong cells, whose share is estimated."""
    normal = np.exp(-np.square(scores) / 2) / np.sqrt(2 * np.pi) / _WRONG_DENSITY
    share = 0.01
    for _ in range(20):
        share = max(np.sum(share / (share + normal)), 1) / cells
    return np.log(share / (normal + _LONG_TAILS))
