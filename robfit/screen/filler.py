"""What stands in for a cell: its mean, given the rest of its row. The response has no say."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.design.layout import Layout
from robfit.screen.normal import Conditional, FactorNormal, FullNormal, cells_of
from robfit.screen.tails import MOST_ROWS, Tails, coded_cells, column_ends, is_code, learning_rows
from robfit.sparsity import (
    Stored,
    by_entry,
    dense,
    entry_counts,
    with_gaps_at,
    with_rows,
    with_values,
)

FAR = 3.3  # the normal score beyond which a cell is not learned from
_MOST_COLUMNS = 500  # of a full covariance matrix
_GROSS = 50.0  # times the geometric mean of a sparse column's entries
_FARTHEST = 1e6  # in standard deviations


@dataclass(frozen=True)
class Filler:
    """Its arrays, and the cells that its methods take, are those of the layout's base columns."""

    layout: Layout
    centre: Floats
    spread: Floats  # 0 for a constant column
    ends: Floats  # (2, columns): no stand-in lies beyond the values that were learned from
    law: FullNormal | FactorNormal

    @classmethod
    def of(cls, x: Floats, layout: Layout, tails: Tails | None = None) -> Self:
        """x has the base columns, with NaN in the gaps. If `tails` are given it has no codes."""
        if tails is None and len((codes := coded_cells(x, column_ends(x)))[0]):
            x = with_gaps_at(x, codes)
        full = x.shape[1] < min(len(x), _MOST_COLUMNS)
        tails = tails or Tails.of(x)
        x = np.ascontiguousarray(
            x[learning_rows(len(x), 2 * MOST_ROWS if full else MOST_ROWS // 2)]
        )
        lower, upper = tails.bounds(FAR)
        hidden = ~((x >= lower) & (x <= upper))
        z, counts = x - tails.median, np.maximum(len(x) - hidden.sum(axis=0), 1)
        z.ravel()[cells := np.flatnonzero(hidden)] = 0
        ends, shift = column_ends(z) + tails.median, z.sum(axis=0) / counts
        z -= shift
        z.ravel()[cells] = 0
        unit = np.maximum(ends[1] - ends[0], 1e-300)  # so that no square overflows
        z *= 1 / unit
        spread = np.sqrt(np.einsum("ij,ij->j", z, z) / counts)
        z *= 1 / np.where(spread > 0, spread, 1)
        law = (FullNormal if full else FactorNormal).of(z, hidden)
        return cls(layout, tails.median + shift, spread * unit, ends, law)

    def standardized(self, base: Floats) -> Floats:
        z = (base - self.centre) / np.where(self.spread > 0, self.spread, np.inf)
        return np.clip(z, -_FARTHEST, _FARTHEST, out=z)

    def given(self, base: Floats, hidden: Bools, slopes: Floats | None = None) -> Conditional:
        """The law of the hidden cells, in the data's units."""
        rows, columns = cells_of(hidden)
        spread = self.spread[columns]
        if not self.law.relates:
            along = np.bincount(
                rows, np.square(spread * (0 if slopes is None else slopes)), len(base)
            )
            return Conditional(self.centre[columns], np.ones(len(rows)), along.astype(float))
        some = np.bincount(rows, minlength=len(base)) > 0
        own = some if 2 * some.sum() < len(some) else slice(None)
        slopes = None if slopes is None else slopes * spread
        found = self.law.given(self.standardized(base[own]), hidden[own], slopes)
        means = np.clip(self.centre[columns] + spread * found.means, *self.ends[:, columns])
        by_row = np.zeros(len(base))
        by_row[own] = found.along
        return Conditional(means, found.variances, by_row)

    def filled(self, x: Stored) -> Stored:
        """A copy of all the design's columns, with stand-ins in the gaps."""
        hidden = np.isnan(base := self.layout.cells(x))
        return self.with_values(x, hidden, self.given(base, hidden).means)

    def with_values(self, x: Stored, cells: Bools, values: Floats) -> Stored:
        if not isinstance(x, np.ndarray):
            counts = cells.sum(axis=1)
            some, ends = np.flatnonzero(counts), np.append(0, np.cumsum(counts[counts > 0]))

            def changed(block: Floats, run: slice) -> Floats:
                own = values[ends[run.start] : ends[run.stop]]
                return dense(self.with_values(block, cells[some[run]], own))

            return with_rows(x, some, changed)
        x, (rows, columns) = x.copy(order="F"), cells_of(cells)
        x[rows, np.arange(x.shape[1])[self.layout.base][columns]] = values
        self.layout.multiply(x)
        return x


def narrowed(layout: Layout, x: Stored) -> Layout:
    """Of a sparse x, only the fuller columns are screened, and those with a gap or a gross cell.

    Gross is a code for a missing value, or a size far beyond the column's other entries.
    """
    if isinstance(x, np.ndarray):
        return layout
    counts, sizes = entry_counts(x), np.abs(x.data)
    logs, below = np.log(sizes + 1e-300), x.data <= -9
    usual = np.ones(x.shape[0]) @ with_values(x, logs) / np.maximum(counts, 1)
    gross = ~(logs < by_entry(x, usual) + np.log(_GROSS))
    gross[below] |= is_code(x.data[below])
    amiss = with_values(x, gross).sum(axis=0) > 0
    screened = amiss | ((counts > x.shape[0] / 4) & layout.tested)
    return replace(layout, unscreened=np.flatnonzero(~screened))
