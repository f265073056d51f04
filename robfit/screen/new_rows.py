"""The gaps of new rows, which are filled if the fit filled its own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.design import Design, NewRows
from robfit.design.layout import Layout
from robfit.screen.filler import Filler
from robfit.screen.tails import is_code


@dataclass(frozen=True)
class NewGaps:
    """A new row's other cells are taken as they are: it has no response to vouch for them."""

    filler: Filler
    codes: dict[int, Floats]  # by column: the numbers that the fit read as missing

    @classmethod
    def of(cls, design: Design, used: Floats) -> Self | None:
        """`used` is x with the fit's stand-ins."""
        codes = {} if used is design.x else codes_read(design.x, used)
        if not (design.fills or codes) or not design.x.size:
            return None
        layout = Layout.of(design)
        return cls(Filler.of(design.x[:, layout.base], layout), codes)

    def filled(
        self, design: Design, data: Any, rows: NewRows, columns: Ints, unseen: str
    ) -> NewRows:
        """`rows` has these columns of the design at `data`."""
        if not np.isnan(self._decoded(rows.x, columns)).any():
            return rows
        x, new_level = design.encoder.with_gaps(data, columns, unseen)
        x = self.filler.filled(self._decoded(x, np.arange(x.shape[1])))[:, columns]
        return replace(rows, x=np.where(new_level[:, None], rows.x, x))

    def _decoded(self, x: Floats, columns: Ints) -> Floats:
        x = x.copy() if self.codes else x
        for place in np.flatnonzero(np.isin(columns, list(self.codes))):
            x[np.isin(x[:, place], self.codes[columns[place]]), place] = np.nan
        return x


def codes_read(given: Floats, used: Floats) -> dict[int, Floats]:
    """By column, the codes for a missing value that were replaced wherever they stood."""
    rows, columns = np.nonzero(given != used)
    coded = is_code(values := given[rows, columns])
    found = {j: np.unique(values[coded & (columns == j)]) for j in set(columns[coded].tolist())}
    found = {j: codes[~np.isin(codes, used[:, j])] for j, codes in found.items()}
    return {j: codes for j, codes in found.items() if len(codes)}
