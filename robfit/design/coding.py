"""From the values of variables to columns of numbers, by R's contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from robfit.arrays import Bools, Floats
from robfit.design.contrasts import polynomial
from robfit.design.diagnose import check_text
from robfit.design.values import Factor, Matrix, Value, label, numbers
from robfit.errors import InputError
from robfit.sizes import require_size


@dataclass(frozen=True)
class Coding:
    """The columns that one variable brings to a term."""

    variable: int
    names: Sequence[str]
    first: int = 0  # the level of the first dummy
    contrasts: Floats | None = None  # (columns, levels), in place of dummies

    def is_dummies(self, value: Value) -> bool:
        return isinstance(value, Factor) and self.contrasts is None

    def column(self, value: Value, which: int) -> Any:
        if not isinstance(value, Factor):
            return value.values[which] if isinstance(value, Matrix) else value
        if self.contrasts is None:
            column = value.codes == self.first + which
        else:
            column = self.contrasts[which, value.codes]
        return (
            column if value.codes.min(initial=0) >= 0 else np.where(value.codes < 0, np.nan, column)
        )


def coding(
    variable: int, name: str, value: Value, contrast: bool, chosen: Matrix | None = None
) -> Coding:
    """A factor takes contrasts, or else a dummy for every level. One level has a zero column."""
    if not isinstance(value, Factor):
        suffixes = value.suffixes if isinstance(value, Matrix) else [""]
        return Coding(variable, [name + suffix for suffix in suffixes])
    names, count = [name + text for text in value.labels], len(value.levels)
    if not contrast or count == 1 or (chosen is None and value.kind != "ordered"):
        return Coding(variable, names[contrast:] or names, int(contrast))
    try:
        chosen = chosen or polynomial(value.labels)
    except ValueError:
        raise InputError(
            f"{name!r} is an ordered factor of {count} levels, too many for polynomial "
            f"contrasts. Write as.numeric({name}) or factor({name}, ordered = FALSE)."
        ) from None
    return Coding(variable, [name + each for each in chosen.suffixes], contrasts=chosen.values)


def term_width(codings: Sequence[Coding]) -> int:
    return prod(len(each.names) for each in codings)


def column_names(codings: Sequence[Coding]) -> list[str]:
    """The first variable varies fastest."""
    return [":".join(parts[::-1]) for parts in product(*(each.names for each in codings[::-1]))]


def term_column(codings: Sequence[Coding], values: Mapping[int, Value], which: int) -> Any:
    result = None
    for each in codings:
        which, own = divmod(which, len(each.names))
        column = each.column(values[each.variable], own)
        result = column if result is None else result * column
    return result


def entries_a_row(codings: Sequence[Coding], values: Mapping[int, Value]) -> int:
    """The most cells of a term that are not 0, in a row without gaps."""
    return prod(len(each.names) for each in codings if not each.is_dummies(values[each.variable]))


def term_entries(codings: Sequence[Coding], values: Mapping[int, Value], rows: int) -> csc_array:
    """All the columns of a term, as a sparse matrix. Dummies only say where a row's values go."""
    cells, places, stride = np.ones((1, rows)), np.zeros((1, rows), dtype=np.int32), 1
    gaps = np.zeros(rows, dtype=bool)
    for each in codings:
        value, width = values[each.variable], len(each.names)
        if isinstance(value, Factor) and each.is_dummies(value):
            own = value.codes - each.first
            cells, places = cells * (own >= 0), places + stride * own.clip(0).astype(np.int32)
            gaps |= value.codes < 0
        else:
            cells = np.vstack([cells * each.column(value, which) for which in range(width)])
            places = np.vstack([places + stride * which for which in range(width)])
        stride *= width
    gaps |= np.isnan(cells).any(axis=0)
    at = np.nonzero((cells != 0) & ~gaps)
    entries = csc_array((cells[at], (at[1].astype(np.int32), places[at])), (rows, stride))
    return with_gaps(entries, gaps)


def with_gaps(x: csc_array, rows: Bools) -> csc_array:
    """With NaN in every column of these rows."""
    if not rows.any():
        return x
    require_size(len(rows), x.shape[1], int(rows.sum()) * x.shape[1])
    return x + csc_array(np.where(rows, np.nan, 0)[:, None]) @ csc_array(np.ones((1, x.shape[1])))


def response_levels(value: Value, name: str) -> tuple[Any, ...] | None:
    """Check a response on the rows of the fit, and give its labels if it has any."""
    labels = value.labels if isinstance(value, Factor) else []
    if len(labels) > 2 and not all(map(str.isdigit, labels)):  # or they may well be classes
        check_text(value, name)
    if isinstance(value, Matrix) and len(value.values) != 2:
        raise InputError(
            f"The response {name!r} has {len(value.values)} columns. Give one, or two for the "
            "successes and failures of a binomial, or for the times and events of a Cox model."
        )
    return value.used().levels if isinstance(value, Factor) else None


def response_numbers(value: Value, levels: tuple[Any, ...] | None, name: str) -> Floats:
    if levels is None:
        return numbers(value).T.copy()
    codes = on_training_levels(value, levels, name).codes
    return np.where(codes < 0, np.nan, codes)


def on_training_levels(value: Value, levels: tuple[Any, ...], name: str) -> Factor:
    if not isinstance(value, Factor):
        raise InputError(f"{name!r} must hold labels, as it did in training, not numbers.")
    value = value.on_levels(levels, keep_others=True)
    if len(value.levels) > len(levels):
        raise InputError(
            f"{name!r} has the level {value.labels[len(levels)]!r}, which no row of the fit had. "
            f"Give one of {[label(level) for level in levels[:10]]}"
            f"{' and so on' * (len(levels) > 10)}, set it to NaN, or predict with unseen='nan'."
        )
    return value
