"""The cells that their column and the rest of their row speak against, and the odds on each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtr, pdtrc

from robfit.arrays import Bools, Floats, Ints
from robfit.design.layout import Layout
from robfit.screen.filler import FAR, Filler
from robfit.screen.normal import cells_of, rounds
from robfit.screen.tails import MOST_ROWS, Tails, coded_cells, column_ends, learning_rows
from robfit.sparsity import with_gaps_at

_UNUSUAL = 2.0  # the normal score from which a column speaks against a cell
_OUTER = 1.5  # the same, once the rest of the row is known to predict it
_MOST_GAIN = 4.0  # by which the rest of the row can multiply that score
_CHANCE = 1e-3  # of finding something amiss in normal columns
_WRONG_RANGE = 7.0  # in SDs: the scale of the Cauchy law of wrong cells
_NEAR = 3.5  # in SDs: the usual size of the other wrong cells
_SHARE_CELLS = 20_000  # from which the shares of wrong cells are estimated
_LONG_TAILS = 0.004  # the share of right cells that look wrong, in real data
_GROSS, _GROSS_ODDS = 7.0, -1.0  # a score, and the least log odds beyond it
_ABSURD, _CODE_ODDS = 1e4, 3.0  # SDs, from which a cell has the log odds of a code
_UNTIED = 0.5  # the share of a column's cells that have a value to themselves, if it is continuous
_LEAST_ODDS = -4.0  # below which the response is not asked
_MOST_ROUNDS, _SETTLED = 3, 0.03  # the latter is a share of the wrong cells
_COUNTED_CELLS = 1 << 17
_WIDE = 4.5  # SDs from a column's mean to its furthest cell


def amiss(base: Floats, tested: Bools) -> bool:
    """Is there a code, a cell too far out for chance, or more far cells than chance gives?"""
    ends, cells = column_ends(base), base.size
    if len(coded_cells(base, np.where(tested, ends, 0))[0]):
        return True
    if base[:MOST_ROWS].size > 2 * _COUNTED_CELLS:  # a sample of the columns, and the widest ones
        mean = base.mean(axis=0)
        variance = np.einsum("ij,ij->j", base, base) / len(base) - mean**2
        wide = np.square(ends - mean).max(axis=0) > _WIDE**2 * variance
        wide[:: base[:MOST_ROWS].size // _COUNTED_CELLS] = True
        base, ends, tested = base[:, wide], ends[:, wide], tested[wide]
    tails, columns = Tails.of(base), np.flatnonzero(tested)
    worst = np.nanmax([tails.scores(side[columns], columns) for side in ends], initial=0)
    if ndtr(-worst) * 2 * cells < _CHANCE:
        return True
    part = base[learning_rows(len(base), max(_COUNTED_CELLS // base.shape[1], 8))]
    count = np.count_nonzero(tails.beyond(part, 3.0) & tested)
    return bool(count and pdtrc(count - 1, 2 * ndtr(-3) * len(part) * len(columns)) < _CHANCE)


@dataclass(frozen=True)
class Suspects:
    """Cells of the layout's base columns."""

    rows: Ints
    columns: Ints
    odds: Floats  # the log odds that the cell is wrong, before the response is heard
    means: Floats  # what would stand in for it
    variances: Floats  # of the true value around that, in the column's variances

    @classmethod
    def of(cls, base: Floats, layout: Layout) -> tuple[Self, Filler]:
        """Learn the columns' laws and judge the cells in turn, so that none hides the others."""
        tested, coded = layout.tested[layout.base], np.zeros(base.shape, dtype=bool)
        coded[coded_cells(base, np.where(tested, column_ends(base), 0))] = True
        wrong, whole = coded, None
        for turn in range(rounds(base.size, _MOST_ROUNDS)):
            rest = with_gaps_at(base, wrong)
            tails = Tails.of(rest)
            out, fenced = np.isnan(rest), tails.fenced_off(base) & tested
            if whole is None:
                whole = _outlying_rows(tails.beyond(rest, FAR) & tested, int(tested.sum()))
                rest[fenced] = np.nan
            filler = Filler.of(rest, layout, tails)
            far = tails.beyond(base, _OUTER if turn and filler.law.relates else _UNUSUAL) & tested
            far |= fenced
            far[whole] = False
            found = cls._judged(base, out, coded | far, coded, tails, filler)
            before, wrong = wrong, found.marked(coded, found.odds > 0)
            if np.count_nonzero(wrong != before) <= _SETTLED * np.count_nonzero(wrong):
                break
        return found, filler

    @classmethod
    def _judged(
        cls, base: Floats, out: Bools, far: Bools, coded: Bools, tails: Tails, filler: Filler
    ) -> Self:
        """A cell's score is that in its column, times how much its row adds to the surprise.

        The row is heard without its other `far` cells, and with all that are not `out` already.
        The milder verdict counts.
        """
        hidden, (rows, columns) = out | far, cells_of(far)
        found, own, values = filler.given(base, hidden), far[hidden], base[rows, columns]
        means, variances = found.means[own], found.variances[own]
        unit, steps = filler.spread[columns], np.abs(values - filler.centre[columns])
        errors = np.abs(values - means) / np.sqrt(variances)
        if filler.law.relates:
            used = base.copy(order="C")
            used[out] = found.means[out[hidden]]
            residuals, noise = filler.law.residuals(filler.standardized(used), rows, columns)
            residuals = residuals * unit + values - used[rows, columns]
            errors = np.where(
                steps > 1e3 * unit, errors, np.fmin(errors, abs(residuals) / noise**0.5)
            )
        gain, alone = np.minimum(errors / steps, _MOST_GAIN), tails.scores(values, columns)
        right = (
            np.exp(-np.square(alone * gain) / 2) * tails.slopes(values, columns) * np.fmax(gain, 1)
        )
        right, wrong = right * unit / np.sqrt(2 * np.pi), _wrong_densities(steps / unit)
        codes, cells = coded[rows, columns], len(base) * int(filler.layout.tested.sum())
        natural = _recurring(base, rows, columns, right < wrong.max(axis=0))
        odds = _log_odds(np.where(codes | natural | np.isnan(right), np.inf, right), wrong, cells)
        gross = alone * np.minimum(gain, 1) > _GROSS
        absurd = codes | ((steps > _ABSURD * unit) & ~(alone < _GROSS))
        odds = np.where(absurd, _CODE_ODDS, np.where(gross, np.maximum(odds, _GROSS_ODDS), odds))
        kept = odds > _LEAST_ODDS
        return cls(rows[kept], columns[kept], odds[kept], means[kept], variances[kept])

    def marked(self, cells: Bools, wrong: Bools) -> Bools:
        """A copy of the mask with this verdict on each suspect."""
        cells = cells.copy(order="C")
        cells[self.rows, self.columns] = wrong
        return cells


def _recurring(base: Floats, rows: Ints, columns: Ints, asked: Bools) -> Bools:
    """Which of the cells asked about share their value with another, in a column full of ties.

    Accidents do not repeat. Such a value is a setting, a limit or the figure of a whole group.
    """
    recurring = np.zeros(len(rows), dtype=bool)
    values = np.sort(base[rows[asked], columns[asked]])
    asked = asked & np.isin(base[rows, columns], values[1:][values[1:] == values[:-1]])
    cells = pd.DataFrame({"column": columns[asked], "value": base[rows[asked], columns[asked]]})
    repeated = cells.duplicated(keep=False).to_numpy()
    some = base[learning_rows(len(base))]
    tied = [
        column
        for column in np.unique(columns[asked][repeated])
        if np.sum(np.unique_counts(some[:, column]).counts == 1) < _UNTIED * len(some)
    ]
    recurring[asked] = repeated & np.isin(columns[asked], tied)
    return recurring


def _outlying_rows(far: Bools, width: int) -> Bools:
    """Those with too many far cells for separate accidents. The loss judges them whole."""
    counts = far.sum(axis=1)
    outlying = counts > max(width / 3, 1)
    for _ in range(3):
        share = (counts[~outlying].sum() + 1) / (np.count_nonzero(~outlying) * width + 1)
        chances = bdtrc(np.arange(counts.max() + 1) - 1, width, share)
        outlying |= (counts > 1) & (chances[counts] < _CHANCE)
    return outlying


def _wrong_densities(sizes: Floats) -> Floats:
    """At so many SDs from the centre: of gross errors, and of those just beyond the bulk."""
    gross = 1 / (np.pi * _WRONG_RANGE * (1 + np.square(sizes / _WRONG_RANGE)))
    near = np.exp(-np.square(sizes - _NEAR) / 2) / np.sqrt(8 * np.pi)
    return np.fmax([gross, near], 1e-300)


def _log_odds(right: Floats, wrong: Floats, cells: int) -> Floats:
    """From each cell's densities. The shares of the two kinds of error are estimated by EM."""
    right = right + _LONG_TAILS * wrong.sum(axis=0)
    some = slice(None, None, len(right) // _SHARE_CELLS + 1)
    ratios, shares = wrong[:, some] / right[some], np.full(2, 0.02)
    for _ in range(20):
        parts = shares[:, None] * ratios
        shares = (parts / (1 + parts.sum(axis=0))).sum(axis=1) * some.step / cells
    return np.log(np.maximum(shares, _LONG_TAILS / 10) @ wrong / right)
