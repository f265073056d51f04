"""The user's data as columns, read without changing or copying it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.design.frames import frame_of, is_frame
from robfit.design.values import Value, as_cells, as_value, conform, length
from robfit.errors import InputError

__all__ = ["Table", "as_frame", "is_frame", "one_a_row", "require_aligned"]

_TALL = 8000  # from this many rows, a loop over columns costs less than a copy
_FEW = 10  # columns that cost less to read than the types of a wide frame


class Table:
    """A frame of any library, or a mapping of arrays, with its column names as text."""

    def __init__(self, data: Any, argument: str = "data") -> None:
        self._frame = frame_of(data, argument)
        self.index, names = self._frame.index, self._frame.names
        self.labelled = isinstance(data, pd.DataFrame)
        self.named = not isinstance(names, pd.RangeIndex)
        if isinstance(names, pd.MultiIndex):
            raise InputError(f"{argument} has several rows of column names: flatten them to one.")
        textual = names.inferred_type == "string" and not names.hasnans
        self.names = names if textual else pd.Index(list(map(str, names)), dtype=object)
        if not self.names.is_unique:
            repeated = self.names[self.names.duplicated()].unique()[:5].tolist()
            raise InputError(f"{argument} has duplicate column names {repeated}: rename them.")

    def position(self, name: str) -> int | None:
        return self.names.get_loc(name) if name in self.names else None

    def array(self, position: int) -> Any:
        """A column's own values, as a NumPy array unless pandas has a type for them."""
        return self._frame.column(position)

    def value(self, position: int) -> Value:
        return as_value(self.array(position), self.names[position])

    @cached_property
    def _types(self) -> tuple[Bools, Bools]:
        return self._frame.types()

    @property
    def numeric(self) -> Bools:
        """Which columns have a number type."""
        return self._types[0]

    def pieces(self, positions: Ints) -> list[Floats]:
        """Numeric columns as (columns, rows) arrays, in order; views where that can be."""
        if len(self.index) >= _TALL or len(positions) < _FEW:
            return [self.numbers(position)[None] for position in positions.tolist()]
        plain = self._types[1][positions]
        blocks = self._frame.block(positions[plain]) if plain.any() else []
        if plain.all():
            return blocks
        piece = np.empty((len(positions), len(self.index)))
        if blocks:
            piece[plain] = np.concatenate(blocks)
        for place in np.flatnonzero(~plain).tolist():
            piece[place] = self.numbers(int(positions[place]))
        return [piece]

    def numbers(self, position: int) -> Any:
        """A column that has to be one of numbers."""
        value = conform(self.value(position), None, self.names[position])
        if not isinstance(value, np.ndarray):
            raise InputError(f"{self.names[position]!r} is a matrix, where one column is needed.")
        return value


def as_frame(data: Any, argument: str) -> pd.DataFrame:
    """The whole of it as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    table = Table(data, argument)
    columns = {name: as_cells(table.array(place)) for place, name in enumerate(table.names)}
    return pd.DataFrame(columns, table.index)


def require_aligned(given: Any, index: pd.Index | None, name: str) -> None:
    """Refuse a Series that has the data's rows in another order: either match could be meant."""
    if index is None or not isinstance(given, pd.Series | pd.DataFrame):
        return
    if len(given) == len(index) and not given.index.equals(index) and given.index.isin(index).all():
        raise InputError(
            f"{name} has the row labels of the data in another order. Use .reindex(data.index) "
            "to match by label, or .to_numpy() to match by position."
        )


def one_a_row(given: Any, rows: int, name: str) -> Value:
    try:
        value = as_value(given, name)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} cannot be used: {error}.") from None
    if length(value) != rows:
        raise InputError(
            f"{name} has length {length(value)}, but the data has {rows} rows: give a value a row."
        )
    return value
