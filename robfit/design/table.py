"""The user's data as columns, read without changing or copying it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.design.values import Value, as_value, conform, is_number_type, length
from robfit.errors import InputError

_TALL = 2000  # from this many rows, a loop over columns costs less than a copy
_MANY = 0.2  # of a fragmented frame's columns: to pick out more takes longer than to read them all


class Table:
    """A pandas or polars frame, or a mapping of arrays, with its column names as text."""

    def __init__(self, data: Any, argument: str = "data") -> None:
        self.frame = as_frame(data, argument)
        self.index = self.frame.index
        self.labelled = isinstance(data, pd.DataFrame)
        names = self.frame.columns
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
        values = self.frame.iloc[:, position].array
        return np.asarray(values) if type(values) is pd.arrays.NumpyExtensionArray else values

    def value(self, position: int) -> Value:
        return as_value(self.array(position), self.names[position])

    @cached_property
    def numeric(self) -> Bools:
        """Which columns have a number type."""
        return np.array(list(map(is_number_type, self.frame.dtypes.tolist())), dtype=bool)

    def pieces(self, positions: Ints) -> list[Floats]:
        """Numeric columns as (columns, rows) arrays, in order; views if they are long."""
        if len(self.index) >= _TALL or not len(positions):
            return [self._numbers(position)[None] for position in positions.tolist()]
        dtypes = self.frame.dtypes.to_numpy()
        if len(positions) > _MANY * len(dtypes) and all(map(_is_plain, set(dtypes.tolist()))):
            return [self.frame.to_numpy(dtype=np.float64).T[positions]]
        plain = np.array(list(map(_is_plain, dtypes[positions].tolist())), dtype=bool)
        piece = np.empty((len(positions), len(self.index)))
        piece[plain] = self.frame.take(positions[plain], axis=1).to_numpy(dtype=np.float64).T
        for place in np.flatnonzero(~plain).tolist():
            piece[place] = self._numbers(int(positions[place]))
        return [piece]

    def _numbers(self, position: int) -> Any:
        column, name = self.array(position), self.names[position]
        return column if _is_plain(column.dtype) else conform(as_value(column, name), None, name)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and is_number_type(dtype)


def as_frame(data: Any, argument: str) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):  # one row of a frame
        return data.to_frame().T
    if hasattr(data, "column_names"):  # an Arrow table
        return data.to_pandas()
    if hasattr(data, "get_columns"):
        data = {column.name: _from_polars(column) for column in data.get_columns()}
    if isinstance(data, Mapping):
        data = {name: [each] if np.isscalar(each) else each for name, each in data.items()}
    elif not (
        getattr(getattr(data, "dtype", None), "names", None)
        or (isinstance(data, list) and all(isinstance(row, Mapping) for row in data))
    ):
        raise InputError(
            f"{argument} must be a data frame or a dict of columns, not a {type(data).__name__}. "
            "Read a file with pandas first; for an array use fit_matrix(X, y)."
        )
    try:
        return pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The columns of {argument} must be one-dimensional and of one length ({error})."
        ) from None


def is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | Mapping) or hasattr(data, "get_columns")


def _from_polars(column: Any) -> Any:
    levels = column.dtype.categories.to_list() if type(column.dtype).__name__ == "Enum" else None
    values = column.to_numpy()
    if values.ndim > 1:
        return list(values)
    if levels is None and type(column.dtype).__name__ != "Categorical":
        return values
    return pd.Categorical(values, categories=levels)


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
