"""Frames and columns of any library. narwhals turns those that are not pandas' into its arrays."""

from collections.abc import Mapping
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.exceptions import DuplicateError
from scipy.sparse import issparse
lazy import pyarrow

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError

_MANY = 0.2  # of a frame's columns: to pick out more takes longer than to read them all
_FEW_OTHERS = 20  # columns that cost less to blank one by one than the rest to pick out
_PLAIN = {nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.Int16, nw.Int8}
_PLAIN |= {nw.UInt64, nw.UInt32, nw.UInt16, nw.UInt8}


class Frame(Protocol):
    names: pd.Index
    index: pd.Index

    def column(self, position: int) -> Any:
        """As `as_column` gives it."""

    def types(self) -> tuple[Bools, Bools]:
        """Which columns hold numbers, and which of those `block` can read."""

    def block(self, positions: Ints) -> list[Floats]:
        """Columns as (columns, rows) arrays, in order, at less cost than one by one."""


def is_frame(data: Any) -> bool:
    return (
        (isinstance(data, Mapping) and not issparse(data))  # one sparse format is a dict
        or nw.dependencies.is_into_dataframe(data)
        or hasattr(data, "column_names")  # a batch of Arrow records
    )


def frame_of(data: Any, argument: str) -> Frame:
    if isinstance(data, nw.DataFrame):
        data = data.to_native()
    if isinstance(data, pd.DataFrame):
        return _Pandas(data)
    if isinstance(data, pd.Series):  # one row of a frame
        return _Pandas(data.to_frame().T)
    records = getattr(getattr(data, "dtype", None), "names", None) or (
        isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    )
    if records or isinstance(data, Mapping):
        try:
            return _Pandas(pd.DataFrame(data)) if records else _of_mapping(data)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The columns of {argument} must be vectors or matrices of one length ({error})."
            ) from None
    if not is_frame(data):
        lazy = hasattr(data, "collect")
        raise InputError(
            f"{argument} must be a data frame or a dict of columns, not a {type(data).__name__}. "
            + ("Call its collect() first." if lazy else "Read a file with pandas first; ")
            + "for an array use fit_matrix(X, y)." * (not lazy)
        )
    try:
        if nw.dependencies.is_into_dataframe(data):
            return _Narwhals(nw.from_native(data, eager_only=True))
        return _Narwhals(nw.from_arrow(data, backend="pyarrow"))
    except DuplicateError:
        raise InputError(f"{argument} has duplicate column names: rename them.") from None


def as_column(given: Any) -> Any:
    """A column of any library as a NumPy or pandas array, with its levels in their order.

    What is not a column, such as a list or a number, is returned as it is.
    """
    if isinstance(given, np.ndarray):
        return given
    if isinstance(given, pd.Series | pd.Index):
        given = given.array
    if type(given) is pd.arrays.NumpyExtensionArray:
        return np.asarray(given)
    if isinstance(given, pd.arrays.ArrowExtensionArray) and isinstance(given.dtype, pd.ArrowDtype):
        given = given.__arrow_array__()
    elif hasattr(given, "__arrow_c_array__") and not is_frame(given):
        given = pyarrow.chunked_array([given])  # narwhals takes no other
    if nw.dependencies.is_into_series(given):
        return _array(nw.from_native(given, series_only=True))
    return given


def _array(series: nw.Series) -> Any:
    dtype = series.dtype
    if dtype == nw.Enum or dtype == nw.Categorical:
        return _categorical(series)
    if dtype.is_numeric() and type(dtype) not in _PLAIN:  # decimals, 128 bits
        return np.array(series.to_list(), dtype=object)
    if dtype == nw.Struct:
        return np.fromiter(series.to_list(), object, len(series))
    return series.to_numpy()


def _categorical(series: nw.Series) -> pd.Categorical:
    """polars has no ordered factor, and its Categorical's levels have no order of their own."""
    polars, texts = series.implementation.is_polars(), series.cast(nw.String).to_numpy()
    if polars and series.dtype == nw.Categorical:
        return pd.Categorical(texts)
    levels = series.cat.get_categories().drop_nulls()
    codes = pd.Index(levels.cast(nw.String).to_list()).get_indexer(texts)
    ordered = not polars and nw.is_ordered_categorical(series)
    return pd.Categorical.from_codes(codes, levels.to_list(), ordered)


class _Narwhals:
    def __init__(self, frame: nw.DataFrame) -> None:
        self.index, native = pd.RangeIndex(len(frame)), frame.to_native()
        if frame.implementation.is_pyarrow() and native.schema.pandas_metadata:
            # A table that came from pandas holds its row labels among the columns.
            stored = native.schema.pandas_metadata["index_columns"]
            labels = [name for name in stored if name in native.column_names]
            self.index = native.select(labels).to_pandas().index
            frame = frame.drop(labels) if labels else frame
        self._frame, self._names = frame, frame.columns
        self.names = pd.Index(self._names)

    def column(self, position: int) -> Any:
        return _array(self._frame.get_column(self._names[position]))

    def types(self) -> tuple[Bools, Bools]:
        dtypes = self._frame.schema.dtypes()
        numeric = np.array([dtype.is_numeric() for dtype in dtypes], dtype=bool)
        return numeric, np.array([type(dtype) in _PLAIN for dtype in dtypes], dtype=bool)

    def block(self, positions: Ints) -> list[Floats]:
        return [self._frame[:, positions.tolist()].to_numpy().T.astype(np.float64, copy=False)]


class _Pandas:
    """Read directly, for its row labels and since a block of columns then needs no copy."""

    def __init__(self, frame: pd.DataFrame, matrices: Mapping[int, Any] | None = None) -> None:
        self._frame, self._matrices = frame, matrices or {}
        self.names, self.index = frame.columns, frame.index
        self._types: tuple[Bools, Bools] | None = None

    def column(self, position: int) -> Any:
        if position in self._matrices:
            return self._matrices[position]
        return as_column(self._frame.iloc[:, position])

    def types(self) -> tuple[Bools, Bools]:
        if self._types is None:
            codes, dtypes = pd.factorize(self._frame.dtypes.to_numpy())
            numeric = np.array([dtype.kind in "fiu" for dtype in dtypes], dtype=bool)
            plain = np.array([isinstance(dtype, np.dtype) for dtype in dtypes], dtype=bool)
            self._types = numeric[codes], (numeric & plain)[codes]
        return self._types

    def block(self, positions: Ints) -> list[Floats]:
        frame, plain = self._frame, self.types()[1]
        others = np.flatnonzero(~plain).tolist()
        if len(positions) <= _MANY * len(plain) or len(others) > _FEW_OTHERS:
            return [frame.take(positions, axis=1).to_numpy(dtype=np.float64).T]
        frame = frame.copy(deep=False) if len(others) else frame
        for place in others:  # take() and drop() would rebuild each block of a fragmented frame
            frame.isetitem(place, np.zeros(len(frame)))
        whole = frame.to_numpy(dtype=np.float64).T
        runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
        return [whole[run[0] : run[-1] + 1] for run in runs]


def _of_mapping(data: Mapping[Any, Any]) -> _Pandas:
    """A matrix is kept aside; an empty column of its length holds its place in the frame."""
    columns, matrices = {}, {}
    for position, (name, given) in enumerate(data.items()):
        if np.isscalar(given):
            given = [given]
        elif not isinstance(given, pd.Series):
            given = as_column(given)
        if len(getattr(given, "shape", ())) == 2:
            matrices[position], labels = given, None
            if isinstance(given, pd.DataFrame):
                labels = given.index
            given = np.full(given.shape[0], None)
            given = given if labels is None else pd.Series(given, labels)
        columns[name] = given
    frame = pd.DataFrame(columns)
    for position, matrix in matrices.items():
        if isinstance(matrix, pd.DataFrame) and not matrix.index.equals(frame.index):
            matrices[position] = matrix.reindex(frame.index)
    return _Pandas(frame, matrices)
