"""The gaps of new rows, which are filled if the fit filled its own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.design import Design, NewRows
from robfit.design.layout import Layout
from robfit.screen.filler import Filler, narrowed
from robfit.screen.tails import is_code
from robfit.sparsity import Stored, cells_at, changed_cells, column, dense, values


@dataclass(frozen=True)
class NewGaps:
    """A new row's other cells are taken as they are: it has no response to vouch for them."""

    filler: Filler
    codes: dict[int, Floats]  # by column: the numbers that the fit read as missing

    @classmethod
    def of(cls, design: Design, used: Stored) -> Self | None:
        """`used` is x with the fit's stand-ins."""
        codes = {} if used is design.x else codes_read(design.x, used)
        if not (design.fills or codes) or not design.x.size:
            return None
        layout = narrowed(Layout.of(design), design.x)
        base = layout.cells(design.x)
        return cls(Filler.of(base, layout), codes) if base.size else None

    def filled(
        self, design: Design, data: Any, rows: NewRows, columns: Ints, unseen: str
    ) -> NewRows:
        """`rows` has these columns of the design at `data`."""
        coded = dense(rows.x[:, (own := np.isin(columns, list(self.codes)))])
        if not (
            np.isnan(values(rows.x)).any() or np.isnan(self._decoded(coded, columns[own])).any()
        ):
            return rows
        x, new_level = design.encoder.with_gaps(data, columns, unseen)
        x = self.filler.filled(self._decoded(x, np.arange(x.shape[1])))[:, columns]
        return replace(rows, x=np.where(new_level[:, None], dense(rows.x), x))

    def _decoded(self, x: Floats, columns: Ints) -> Floats:
        x = x.copy() if self.codes else x
        for place in np.flatnonzero(np.isin(columns, list(self.codes))):
            x[np.isin(x[:, place], self.codes[columns[place]]), place] = np.nan
        return x


def codes_read(given: Stored, used: Stored) -> dict[int, Floats]:
    """By column, the codes for a missing value that were replaced wherever they stood."""
    rows, columns = changed_cells(given, used)
    coded = is_code(cells := cells_at(given, rows, columns))
    found = {j: np.unique(cells[coded & (columns == j)]) for j in set(columns[coded].tolist())}
    found = {j: codes[~np.isin(codes, column(used, j))] for j, codes in found.items()}
    return {j: codes for j, codes in found.items() if len(codes)}
