"""Arrays to a Design."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from robfit.arrays import Bools, Floats, Ints
from robfit.design.arguments import as_mask
from robfit.design.coding import response_levels, response_numbers
from robfit.design.diagnose import check_text, listed
from robfit.design.encoder import UNSEEN, copy_by_name, copy_pieces, require_finite
from robfit.design.frames import as_column
from robfit.design.labels import TOTAL_COLUMNS, check_spellings, check_totals
from robfit.design.record import Design, NewRows
from robfit.design.rows import RowFilter, one_number_a_row
from robfit.design.table import Table, is_frame, one_a_row, require_aligned
from robfit.design.values import Value, is_label, take
from robfit.errors import InputError, one_of, require
from robfit.sizes import require_size
from robfit.sparsity import Stored, column, dense, selected, stored

_COPY_ROWS = 512


def from_matrix(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    frequencies: Any = None,
    subset: Any = None,
    offset: Any = None,
    intercept: bool = True,
    na_action: str = "drop",
    penalized: bool = False,
) -> Design:
    """Build a design from a matrix of numbers, which is copied.

    Examples
    --------
    >>> from robfit.design import from_matrix
    >>> from_matrix([[1, 2], [3, 5], [4, 4]], ["no", "yes", "no"]).names.tolist()
    ['x1', 'x2']
    """
    require(isinstance(intercept, bool | np.bool_), "intercept", intercept, "True or False")
    x, given_names = as_matrix(X, "X")
    names = _default_names(x.shape[1]).view() if given_names is None else given_names
    if "(Intercept)" in names and intercept:
        raise InputError("X has a column '(Intercept)': remove it, or set intercept=False.")
    labelled = [each for each in (X, y) if isinstance(each, pd.DataFrame | pd.Series)]
    n = x.shape[0]
    index = labelled[0].index if labelled and len(labelled[0]) == n else pd.RangeIndex(n)

    def per_row(given: Any, name: str) -> Value:
        require_aligned(given, index if labelled else None, name)
        return one_a_row(given, n, name)

    prior = None if weights is None else per_row(weights, "weights")
    mask = None if subset is None else as_mask(per_row(subset, "subset"))
    counts = None if frequencies is None else per_row(frequencies, "frequencies")
    rows, columns = (
        RowFilter(index, prior, "weights", na_action, mask, counts),
        np.arange(len(names)),
    )
    name = _name_of(y) or "y"
    response = rows.of_live(whole := per_row(y, name))
    shift = np.zeros(n) if offset is None else per_row(offset, "offset")
    shift = one_number_a_row(rows.of_live(shift), "offset")
    rows.add_value(name, response)
    rows.add_value("offset", shift)
    rows.in_predictors = True
    if isinstance(x, np.ndarray):
        rows.add_columns(x.T, names, columns)
    else:
        for place in np.flatnonzero(~np.isfinite(x.sum(axis=0))).tolist():
            rows.add_value(names[place], rows.of_live(column(x, place)))
    keep, fields = rows.finish(len(names), penalized)
    levels = response_levels(response := take(response, keep), name)
    summed = [
        *([whole] if isinstance(whole, np.ndarray) else []),
        *dense(x[:, : TOTAL_COLUMNS - 1]).T,
    ]
    notes = check_spellings(response, name) + check_totals(summed, [], index, fields["positions"])
    fields["notes"] += tuple(notes)
    return Design(
        x=_by_columns(x, fields["positions"]),
        y=response_numbers(response, levels, name),
        offset=shift[keep],
        intercept=bool(intercept),
        names=names,
        term_names=names,
        term_of=columns,
        response=name,
        y_levels=levels,
        formula=None,
        encoder=MatrixEncoder(names, given_names is not None, name, levels),
        **fields,
    )


def _name_of(column: Any) -> str | None:
    name = getattr(column, "name", None) if len(getattr(column, "shape", ())) == 1 else None
    return name if isinstance(name, str) else None


@dataclass(frozen=True)
class MatrixEncoder:
    """Reads a frame by name and an array by position. The offset of new data is 0."""

    names: pd.Index
    named: bool  # did the training matrix bring its own names?
    response: str
    y_levels: tuple[Any, ...] | None

    def encode(
        self, data: Any, columns: Ints, response: bool = False, unseen: str = "raise"
    ) -> NewRows:
        """With `response`, `data` is a pair (X, y) or a frame that has the response's column."""
        one_of("unseen", unseen, UNSEEN)
        columns, y = np.asarray(columns, dtype=np.intp), None
        if response and isinstance(data, tuple) and len(data) == 2:
            data, y = data
        table = Table(data, "newdata") if is_frame(data) or self._is_row(data) else None
        x: Stored
        if table is not None and (self.named or self.names.isin(table.names).any()):
            x, index = np.empty((len(table.index), len(columns)), order="F"), table.index
            copy_by_name(table, self.names[columns], x.T, np.arange(len(columns)))
        else:
            x = self._by_position(data, columns)
            labelled = isinstance(data, pd.DataFrame | pd.Series) and len(data) == x.shape[0]
            index = data.index if labelled else pd.RangeIndex(x.shape[0])
        require_finite(x, self.names, columns, index)
        coded = self._response(y, table, len(index)) if response else None
        return NewRows(x, np.zeros(len(index)), index, coded)

    def with_gaps(self, data: Any, needed: Ints, unseen: str) -> tuple[Floats, Bools]:
        columns = np.arange(len(self.names))
        if is_frame(data) or self._is_row(data):
            present = self.names.isin(Table(data, "newdata").names)
            columns = columns[present] if present.any() else columns
        given = dense(self.encode(data, columns).x)
        x = np.full((len(given), len(self.names)), np.nan)
        x[:, columns] = given
        return x, np.zeros(len(x), dtype=bool)

    def without_rows(self) -> MatrixEncoder:
        return self

    def _is_row(self, data: Any) -> bool:
        return isinstance(data, pd.Series) and self.named and len(self.names) > 1

    def _by_position(self, data: Any, columns: Ints) -> Stored:
        x, width = as_matrix(data, "newdata")[0], len(self.names)
        if x.shape == (width, 1) and np.ndim(data) == 1:
            x = x.T
        if x.shape[1] != width:
            raise InputError(
                f"newdata has {x.shape[1]} columns, but the fit had {width}. Give them all in "
                "the same order, or a frame with the columns by name."
            )
        return selected(x, columns)

    def _response(self, y: Any, table: Table | None, rows: int) -> Floats:
        if y is None and table is not None and self.response in table.names:
            y = table.array(table.names.get_loc(self.response))
        if y is None:
            raise InputError("The new data needs its response here: give the pair (X, y).")
        return response_numbers(one_a_row(y, rows, self.response), self.y_levels, self.response)


def _by_columns(x: Stored, rows: Ints) -> Stored:
    """A copy of the rows in Fortran's order, made in blocks that fit in the cache."""
    if not isinstance(x, np.ndarray):  # which is a copy already
        return x if len(rows) == x.shape[0] else x[rows]
    if x.flags.f_contiguous and len(rows) == len(x):
        return x.copy(order="F")
    copy = np.empty((len(rows), x.shape[1]), order="F")
    for first in range(0, len(rows), _COPY_ROWS):
        block = slice(first, first + _COPY_ROWS)
        copy[block] = x[block] if len(rows) == len(x) else x[rows[block]]
    return copy


@lru_cache(maxsize=8)
def _default_names(count: int) -> pd.Index:
    return pd.Index([f"x{column + 1}" for column in range(count)])


def as_matrix(given: Any, argument: str) -> tuple[Stored, pd.Index | None]:
    """(rows, columns) as float64, and the names if there are any."""
    if issparse(given) and given.dtype.kind in "fiub":
        return stored(given if given.ndim > 1 else given.reshape(-1, 1)), None
    if isinstance(given, pd.DataFrame) and _is_sparse_frame(given):
        table = Table(given, argument)
        return stored(given.sparse.to_coo()), table.names.rename(None) if table.named else None
    if isinstance(given, pd.Series):
        given = given.to_frame()
    elif name := _name_of(given):
        given = {name: given}
    if is_frame(given):
        table = Table(given, argument)
        return stored(_of_table(table)), table.names.rename(None) if table.named else None
    array = _array(as_column(given), argument)
    if array.dtype.kind in "fiub":
        return stored(array.astype(np.float64, copy=False)), None
    frame = pd.DataFrame(array, columns=_default_names(array.shape[1]))
    return _of_table(Table(frame, argument)), None


def _is_sparse_frame(frame: pd.DataFrame) -> bool:
    kinds = set(frame.dtypes)
    return bool(kinds) and all(isinstance(k, pd.SparseDtype) and k.fill_value == 0 for k in kinds)


def _array(given: Any, argument: str) -> np.ndarray:
    if issparse(given):
        raise InputError(f"{argument} must hold real numbers, not {given.dtype}.")
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(np.ma.getmaskarray(given), np.nan, given.data)
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"The rows of {argument} differ in length.") from None
    if array.ndim not in (1, 2) or array.dtype.names:
        raise InputError(
            f"{argument} must be a matrix with a row for each case, not a "
            f"{type(given).__name__} of shape {array.shape}. For a formula use fit()."
        )
    array = array[:, None] if array.ndim == 1 else array
    require_size(*array.shape)
    return array


def _of_table(table: Table) -> Floats:
    require_size(len(table.index), len(table.names))
    x, numeric = np.empty((len(table.names), len(table.index))), np.flatnonzero(table.numeric)
    copy_pieces(table.pieces(numeric), x, numeric, slice(None))
    others = {place: table.value(place) for place in np.flatnonzero(~table.numeric).tolist()}
    if labels := [place for place, value in others.items() if is_label(value)]:
        check_text(others[labels[0]], table.names[labels[0]])
        names = listed(table.names[labels].tolist())
        raise InputError(
            f"The matrix must hold numbers, but has labels in {names}. "
            "Use fit() with a formula, which codes factors, or pd.get_dummies."
        )
    for place in others:
        x[place] = table.numbers(place)
    return x.T
