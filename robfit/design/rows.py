"""Which rows of the data enter the fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.design.diagnose import check_text, infinite, unknown_column
from robfit.design.frames import as_column
from robfit.design.record import Design
from robfit.design.table import Table, is_frame, one_a_row, require_aligned
from robfit.design.values import (
    Factor,
    Matrix,
    Value,
    in_any_column,
    is_label,
    is_missing,
    numbers,
    take,
)
from robfit.errors import InputError, one_of, warn

_LITTLE = 0.05  # of the rows: na_action="auto" drops so many sooner than fill their gaps
_ROWS_A_COLUMN = 5  # that are plenty for a fit without a penalty


class RowFilter:
    """Deletes the rows outside the subset and those of zero weight at once, then gathers the gaps
    and faults in the others."""

    def __init__(
        self,
        index: pd.Index,
        weights: Value | None,
        name: str,
        na_action: str,
        subset: Bools | None = None,
        frequencies: Value | None = None,
    ) -> None:
        self._action = one_of("na_action", na_action, ("auto", "fill", "drop", "raise"))
        self._n_input = len(index)
        if not len(index):
            raise InputError("The data has no rows.")
        self._weights = np.ones(len(index)) if weights is None else one_number_a_row(weights, name)
        self._outside = 0 if subset is None else int(np.count_nonzero(~subset))
        if subset is not None:
            self._weights[~subset] = 0
        _check_weights(self._weights, name, index)
        self._counts = None if frequencies is None else one_number_a_row(frequencies, "frequencies")
        if self._counts is not None:
            _check_weights(np.where(self._weights == 0, 0, self._counts), "frequencies", index)
            self._weights[self._counts == 0] = 0
        self.live = None if self._weights.all() else np.flatnonzero(self._weights)
        if self.live is not None:
            index, self._weights = index[self.live], self._weights[self.live]
        self.index = index
        self.incomplete = np.zeros(len(index), dtype=bool)
        self.missing: dict[str, int] = {}
        self.in_predictors = False  # are the gaps that are added now ones that can be filled?
        self._unfillable, self._gaps = self.incomplete.copy(), dict[str, Bools]()
        self._essential: dict[str, int] = {}
        self._faults: list[tuple[Callable[[str, Any], InputError], str, Bools]] = []
        self.add_gaps(name, np.isnan(self._weights))
        if self._counts is not None:
            self._counts = self._counts if self.live is None else self._counts[self.live]
            self.add_gaps("frequencies", np.isnan(self._counts))

    def of_live(self, value: Value) -> Value:
        return value if self.live is None else take(value, self.live)

    def add_gaps(self, name: str, gaps: Bools) -> None:
        if not gaps.any():
            return
        if self._action == "raise":
            raise InputError(
                f"{name!r} is missing in row {self.index[int(gaps.argmax())]}, and "
                "na_action='raise'. Fill it in, or use na_action='drop' or 'fill'."
            )
        self.incomplete |= gaps
        self.missing[name] = max(int(gaps.sum()), self.missing.get(name, 0))
        if self.in_predictors:
            self._gaps[name] = gaps
        else:
            self._unfillable |= gaps
            self._essential[name] = self.missing[name]

    def _fills(self, width: int, penalized: bool) -> bool:
        """Are the rows with gaps in the predictors kept? Not if a predictor has no value at all."""
        usable, complete = (np.count_nonzero(~each) for each in (self._unfillable, self.incomplete))
        little = usable - complete <= max(_LITTLE * usable, 2) and complete >= _ROWS_A_COLUMN
        plenty = not penalized and complete >= _ROWS_A_COLUMN * (width + 1)
        if self._action == "fill" or (
            self._action == "auto" and usable > complete and not (little or plenty)
        ):
            return not any((gaps | self._unfillable).all() for gaps in self._gaps.values())
        return False

    def add_fault(self, error: Callable[[str, Any], InputError], name: str, rows: Bools) -> None:
        """An error to raise if one of these rows is kept."""
        if rows.any():
            self._faults.append((error, name, rows))

    def add_value(self, name: str, value: Value, gaps: Bools | None = None) -> None:
        self.add_gaps(name, is_missing(value) if gaps is None else gaps)
        if not isinstance(value, Factor):
            self.add_fault(infinite, name, in_any_column(np.isinf(numbers(value))))

    def add_columns(self, columns: Floats, names: pd.Index, positions: Ints) -> None:
        """Screen (columns, all input rows) at the cost of one sum, if they are clean."""
        with np.errstate(all="ignore"):
            if np.isfinite(columns.sum()):
                return
            suspects = np.flatnonzero(~np.isfinite(columns.sum(axis=1)))
        for suspect, name in zip(suspects, names[positions[suspects]], strict=True):
            self.add_value(name, self.of_live(columns[suspect]))

    def finish(self, width: int, penalized: bool) -> tuple[Ints | slice, dict[str, Any]]:
        """The rows of the fit among the live ones, and the Design's fields about rows.

        The design will have about `width` columns.
        """
        if fills := self._fills(width, penalized):
            self.incomplete, self.missing = self._unfillable, self._essential
        dropped, total = int(self.incomplete.sum()), len(self.index)
        if total - dropped < 2:
            cause = " ".join([*self._deleted(), self._blame()])
            raise InputError(
                f"Too few rows: {total - dropped} of {self._n_input} can be used. {cause}".strip()
            )
        for error, name, rows in self._faults:
            if (rows := rows & ~self.incomplete).any():
                raise error(name, self.index[int(rows.argmax())])
        if dropped > total / 4:
            warn(f"{dropped} of {total} rows were dropped as incomplete. {self._blame()}")
        keep = np.flatnonzero(~self.incomplete) if dropped else slice(None)
        return keep, {
            "weights": self._weights[keep],
            "frequencies": None if self._counts is None else self._counts[keep],
            "index": self.index[keep],
            "positions": (np.arange(total) if self.live is None else self.live)[keep],
            "n_input": self._n_input,
            "missing": self.missing,
            "n_incomplete": dropped,
            "notes": self._deleted(),
            "fills": fills,
        }

    def _deleted(self) -> tuple[str, ...]:
        weightless = self._n_input - len(self.index) - self._outside
        counts = {"outside the subset": self._outside, "of weight 0": weightless}
        return tuple(f"{rows_text(n)} {why} left out." for why, n in counts.items() if n)

    def _blame(self) -> str:
        worst = sorted(self.missing, key=self.missing.__getitem__, reverse=True)
        counts = ", ".join(f"{name!r} ({rows_text(self.missing[name])})" for name in worst[:8])
        more = f" and {len(worst) - 8:,} more" * (len(worst) > 8)
        advice = "fill them in, or leave the column out of the model"
        return f"Values are missing in {counts}{more}: {advice}." if worst else ""


def rows_text(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def one_number_a_row(value: Value, name: str) -> Floats:
    check_text(value, name)
    if is_label(value) or isinstance(value, Matrix):
        raise InputError(f"{name!r} must hold one number for each row.")
    return numbers(value).copy()


def _check_weights(weights: Floats, name: str, index: pd.Index) -> None:
    for fault, rows in (("negative", weights < 0), ("infinite", np.isinf(weights))):
        if rows.any():
            raise InputError(
                f"Weights must be finite and not negative, but {name!r} is {fault} in row "
                f"{index[int(rows.argmax())]}. A weight of 0 leaves a row out."
            )


def named_or_given(table: Table, given: Any, argument: str) -> tuple[Value, str]:
    """An argument that is a column's name or has a value a row, and what to call it."""
    if not isinstance(given, str):
        require_aligned(given, table.index if table.labelled else None, argument)
        return one_a_row(given, len(table.index), argument), argument
    position = table.position(given)
    if position is None:
        raise InputError(f"{argument}={unknown_column(given, table)}")
    return table.value(position), given


def row_values(design: Design, data: Any, value: Any, argument: str) -> np.ndarray:
    """The values of an argument such as `cluster`, for the rows of the design.

    `value` is the name of a column of `data`, or has one entry for each input row.

    Examples
    --------
    >>> from robfit.design import from_formula, row_values
    >>> data = {"y": [1, 2, None, 4, 3], "site": ["a", "a", "b", "b", "c"]}
    >>> row_values(from_formula("y ~ 1", data, context={}), data, "site", "cluster").tolist()
    ['a', 'a', 'b', 'c']
    """
    if isinstance(value, str):
        if not is_frame(data):
            raise InputError(f"{argument}={value!r} needs a data frame: give the values instead.")
        table = Table(data)
        if (position := table.position(value)) is None:
            raise InputError(f"{argument}={unknown_column(value, table)}")
        value = table.array(position)
    require_aligned(value, data.index if isinstance(data, pd.DataFrame) else None, argument)
    value = as_column(value)
    values = np.asarray(value, dtype=None if hasattr(value, "__array__") else object)
    if values.shape != (design.n_input,):
        raise InputError(
            f"{argument} must be a column's name or have one value for each of the "
            f"{design.n_input} rows of the data, but its shape is {values.shape}."
        )
    values = pd.Series(values[design.positions]).infer_objects().to_numpy()
    if (gaps := pd.isna(values)).any():
        raise InputError(
            f"{argument} is missing in row {design.index[int(gaps.argmax())]}: "
            "give every row of the fit a value."
        )
    mixed = pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer")
    return values.astype(str) if mixed else values
