"""What a formula computes with: float64 arrays, factors and matrices. Rows are the last axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.design.frames import as_column, frame_of, is_frame
from robfit.design.tree import number_text, quoted
from robfit.errors import InputError


@dataclass(frozen=True, eq=False)
class Factor:
    """Labels, as positions in `levels`; -1 is missing."""

    codes: Ints
    levels: tuple[Any, ...]
    kind: str = "factor"  # or ordered, text, logical

    @property
    def labels(self) -> list[str]:
        return [label(level) for level in self.levels]

    def lookup(self, table: Sequence[Any], missing: Any) -> Any:
        """For each row, the entry of `table` at its level."""
        return np.array([*table, missing])[self.codes]

    def on_levels(self, levels: Sequence[Any], keep_others: bool = False) -> Factor:
        """The same labels on the given levels. Others become missing, or are put last."""
        known = {label(level): level for level in levels}
        if keep_others:
            known |= {label(new): new for new in self.used().levels if label(new) not in known}
        place = {text: position for position, text in enumerate(known)}
        codes = self.lookup([place.get(text, -1) for text in self.labels], -1)
        return replace(self, codes=codes, levels=tuple(known.values()))

    def used(self) -> Factor:
        """Without the levels that no row has. A logical keeps both, as in R."""
        present = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        if self.kind == "logical" or present.all():
            return self
        levels = tuple(self.levels[position] for position in np.flatnonzero(present))
        return replace(self, codes=self.lookup(list(present.cumsum() - 1), -1), levels=levels)


@dataclass(frozen=True, eq=False)
class Matrix:
    """Several numeric columns, each with what R appends to the variable's name."""

    values: Floats  # (columns, rows)
    suffixes: Sequence[str]


Value = Floats | Factor | Matrix


def numbered(values: Floats) -> Matrix:
    return Matrix(values, [str(column + 1) for column in range(len(values))])


def logical(truth: Any, missing: Any = False) -> Factor:
    return Factor(np.where(missing, -1, np.atleast_1d(truth).astype(int)), (False, True), "logical")


def label(level: Any) -> str:
    """A level as R prints it."""
    if isinstance(level, bool | np.bool_):
        return "TRUE" if level else "FALSE"
    if isinstance(level, float | np.floating):
        number = float(level)
        whole = number.is_integer() and abs(number) < 1e18
        return str(int(number)) if whole else number_text(number)
    return str(level)


def length(value: Value) -> int:
    return len(value.codes) if isinstance(value, Factor) else numbers(value).shape[-1]


def is_missing(value: Value) -> Bools:
    if isinstance(value, Factor):
        return value.codes < 0
    return in_any_column(np.isnan(numbers(value)))


def in_any_column(cells: Any) -> Bools:
    return cells if cells.ndim == 1 else cells.any(axis=0)


def take(value: Value, rows: Ints | slice) -> Value:
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    return like(value, numbers(value)[..., rows])


def like(model: Value, result: Floats) -> Value:
    """`result`, under the column names of `model` if that is a matrix."""
    return Matrix(result, model.suffixes) if isinstance(model, Matrix) else result


def is_label(value: Value) -> bool:
    """Is it text or a factor, on which arithmetic has no meaning?"""
    return isinstance(value, Factor) and value.kind != "logical"


def numbers(value: Value) -> Floats:
    """The value for arithmetic."""
    if isinstance(value, Matrix):
        return value.values
    if not isinstance(value, Factor):
        return value
    if is_label(value):
        raise ValueError(f"it needs numbers, but gets labels such as {value.labels[:3]}")
    return np.where(value.codes < 0, np.nan, value.codes)


def items(value: Value) -> list[Any]:
    """The entries as Python numbers, booleans or labels; None or NaN where missing."""
    if isinstance(value, Factor):
        return [value.levels[code] if code >= 0 else None for code in value.codes]
    return numbers(value).tolist()


def single(value: Any) -> Any:
    """The one entry of an argument. A Python default passes through."""
    if not isinstance(value, np.ndarray | Factor | Matrix):
        return value
    if length(value) != 1:
        raise ValueError(f"an argument that takes one value has {length(value)}")
    return items(value)[0]


def as_factor(value: Value) -> Factor:
    """Numbers become levels in rising order."""
    if isinstance(value, Factor):
        return value
    if numbers(value).ndim > 1:
        raise ValueError("it needs one column, but gets a matrix")
    codes, levels = pd.factorize(numbers(value), sort=True)
    return Factor(codes, tuple(levels.tolist())).on_levels(levels.tolist())


def is_number_type(dtype: Any) -> bool:
    return dtype.kind in "fiu"


def floats(column: Any) -> Floats:
    """A NumPy or pandas array of a number type, without a copy if it is float64."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def as_value(given: Any, name: str) -> Value:
    """A column, an array or a constant of Python's as a value. `name` is for errors."""
    if is_frame(given) and not isinstance(given, Mapping):
        frame = frame_of(given, name)
        names = list(map(str, frame.names))
        columns = [_matrix_column(frame.column(place), name) for place in range(len(names))]
        return columns[0] if len(names) == 1 else Matrix(np.array(columns), names)
    column = as_column(given.toarray() if hasattr(given, "toarray") else given)
    if isinstance(column, np.ma.MaskedArray):
        column = np.array(column.tolist(), dtype=object)
    if not isinstance(column, np.ndarray | pd.api.extensions.ExtensionArray):
        column = np.array(column, dtype=None if hasattr(column, "__array__") else object, ndmin=1)
    if column.ndim == 2:
        rows = np.asarray(column).T
        if not is_number_type(rows.dtype):
            rows = np.array([_matrix_column(each, name) for each in rows])
        return floats(rows[0]) if len(rows) == 1 else numbered(floats(rows))
    if column.ndim > 2:
        raise InputError(f"{name!r} has {column.ndim} dimensions: give one value for each row.")
    return _column_value(column if column.ndim else column.reshape(1), name)


def _matrix_column(column: Any, name: str) -> Floats:
    value = as_value(column, name)
    if is_label(value) or isinstance(value, Matrix):
        raise InputError(f"{name!r} has several columns, so each of them must hold numbers.")
    return numbers(value)


def as_cells(column: Any) -> Any:
    """A column as pandas can hold it: a matrix has an array, or a dict by name, in each cell."""
    if len(column.shape) == 1:
        return column
    value = as_value(column, "matrix")
    if not isinstance(value, Matrix):
        return value
    rows: Any = value.values.T
    if value.suffixes != numbered(value.values).suffixes:
        rows = [dict(zip(value.suffixes, row, strict=True)) for row in rows.tolist()]
    return np.fromiter(rows, object, len(rows))


def _of_cells(column: Any, name: str) -> Value:
    """A matrix from a column that has a row of it in each cell."""
    present = ~np.asarray(pd.isna(column))
    cells = list(column[present])
    if all(isinstance(cell, Mapping) for cell in cells):
        value = as_value(pd.DataFrame(cells), name)
    elif all(np.ndim(cell) == 1 for cell in cells) and len({*map(len, cells)}) == 1:
        value = as_value(np.array(cells), name)
    else:
        raise InputError(
            f"{name!r} holds lists or the like: give one value a row, or as many numbers in each."
        )
    whole = np.full((*numbers(value).shape[:-1], len(column)), np.nan)
    whole[..., present] = numbers(value)
    return like(value, whole)


def _column_value(column: Any, name: str) -> Value:
    if isinstance(column, pd.Categorical):
        kind = "ordered" if column.ordered else "factor"
        return Factor(column.codes.astype(np.intp), tuple(column.categories.tolist()), kind)
    if is_number_type(column.dtype):
        return floats(column)
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) == "floating":
        return column.astype(np.float64)
    if column.dtype == bool:
        return logical(np.asarray(column))
    try:
        codes, distinct = pd.factorize(column)
    except TypeError, NotImplementedError:
        return _of_cells(column, name)
    levels = np.asarray(pd.Index(distinct, tupleize_cols=False), dtype=object).tolist()
    found, types = Factor(codes, tuple(levels), "text"), set(map(type, levels))
    if types and types <= {bool, np.bool_}:
        return logical(found.lookup(levels, False), codes < 0)
    if all(issubclass(each, Real | Decimal | np.bool_) for each in types):
        return found.lookup([float(Decimal(x) if type(x) is int else x) for x in levels], np.nan)
    for level in levels:
        if not isinstance(level, str | Real | Decimal | np.bool_):
            raise InputError(unusable_type(name, level))
    return found.on_levels(sorted(levels, key=label))


def unusable_type(name: str, example: Any) -> str:
    """The message for dates, durations, complex numbers and other objects."""
    dated = isinstance(example, str) or hasattr(example, "year") or hasattr(example, "days")
    held = "dates or times" if dated else f"values of type {type(example).__name__}"
    return (
        f"{name!r} holds {held}, such as {str(example)[:40]!r}. Convert it to numbers "
        f"{'(days since a start, say) ' * dated}or to a category, or leave it out with "
        f"- {quoted(name)}."
    )


def conform(value: Value, trained: Factor | None, name: str, new_numbers: bool = False) -> Value:
    """A column of new data in the type that it had in training. Unseen levels are put last.

    An unseen number is refused, unless `new_numbers` and the levels are numbers too.
    """
    if trained is None and not is_label(value):
        return like(value, numbers(value))
    found = replace(as_factor(value), kind="factor").used()
    if trained is None:
        if found.levels:
            raise InputError(
                f"{name!r} must be numeric, as it was in training, but holds labels such as "
                f"{found.levels[0]!r}. Convert it with pd.to_numeric."
            )
        return np.full(length(value), np.nan)
    if not is_label(value) or not is_label(trained):
        known = dict(zip(trained.levels, trained.levels, strict=True))
        if new_numbers and is_label(trained) and all(isinstance(x, Real) for x in known):
            known = dict(zip(found.levels, found.levels, strict=True)) | known
        for level in found.levels:
            if level not in known:
                raise InputError(
                    f"{name!r} is a factor with the levels {list(trained.levels[:10])}, but the "
                    f"new data has the value {label(level) if not is_label(value) else repr(level)}"
                    ". Give one of the levels."
                )
        found = replace(found, levels=tuple(known[level] for level in found.levels))
    return replace(found.on_levels(trained.levels, keep_others=True), kind=trained.kind)
