"""Signs that a frame does not hold what its user thinks, and messages that give the cause."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from robfit.design.table import Table
from robfit.design.tree import quoted
from robfit.design.values import Factor, Value, unusable_type
from robfit.errors import InputError, suggestion

_NUMBER = re.compile(r"\W{0,3}\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*[%$€£)-]?\s*")
_DATE = re.compile(
    r"\s*(\d{4}-\d\d-\d\d|\d{1,2}([-/.])\d{1,2}\2\d{2,4}|\d{4}/\d\d?/\d\d?|\d\d?:\d\d)([\sT:].*)?"
)
_GAP = re.compile(r"\W*+(n/?a|nan|null|missing)?\W*", re.IGNORECASE)
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|\s*")
_SEPARATORS = {";": "sep=';' (and decimal=',' if need be)", "\t": r"sep='\t'", "|": "sep='|'"}


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def removal(names: Sequence[str]) -> str:
    """What to add to a formula to take the columns out of `.`."""
    return " ".join(f"- {quoted(name)}" for name in names[:30]) + " ..." * (len(names) > 30)


def infinite(name: str, row: object) -> InputError:
    return InputError(
        f"{name!r} is infinite in row {row}. Correct the value, set it to NaN to drop the row, "
        "or change the transform (log1p(x) for log(x), say)."
    )


def unknown_column(name: str, table: Table, where: str = "the data") -> InputError:
    return InputError(f"{name!r} is not a column of {where}.{_cause(name, table)}")


def _cause(name: str, table: Table) -> str:
    names = table.names.tolist()
    for column in names:
        if column.strip() == name:
            return f" {column!r} is, with spaces: remove them with data.columns.str.strip()."
    header = " ".join(names[:3])
    for separator, remedy in _SEPARATORS.items():
        if separator in header and len(names) <= 3 and name in header:
            return f" The file was not split into columns: read it with {remedy}."
    top = (np.asarray(table.array(place))[:10].tolist() for place in range(len(names[:200])))
    cells = [*table.index[:10].tolist(), *(cell for column in top for cell in column)]
    if any(name in re.split(r"[;\t|]", str(part)) for cell in cells for part in _parts(cell)):
        return " The header is among the rows: read the file with skiprows= to pass its title."
    if name in table.index.names:
        return " It is the index: make it a column with data.reset_index()."
    if len(names) == 1 and name in re.split(r"[\s,]+", names[0]):
        return " The file was not split into columns: read it with the right sep=."
    longer = [column for column in names if name in re.split(r"[^\w.]+", column)]
    nearest = suggestion(name, names)
    if longer:
        return f" If you mean {longer[0]!r}, a formula needs it in backticks: {quoted(longer[0])}."
    return nearest or f" The columns are {listed(names)}."


def _parts(cell: object) -> tuple:
    return cell if isinstance(cell, tuple) else (cell,)


def check_text(value: Value, name: str) -> None:
    """Refuse a text column that holds numbers or dates."""
    if not isinstance(value, Factor) or value.kind != "text":
        return
    labels = value.labels
    sample = [text for text in labels[:: len(labels) // 1000 + 1] if not _GAP.fullmatch(text)]
    if sum(bool(_DATE.fullmatch(text)) for text in sample) > len(sample) / 2:
        raise InputError(unusable_type(name, next(filter(_DATE.fullmatch, sample))))
    if sum(bool(_NUMBER.fullmatch(text)) for text in sample) > len(sample) / 2:
        odd = next((text for text in labels if not re.fullmatch(r"-?\d*\.?\d+", text)), labels[0])
        raise InputError(
            f"{name!r} holds numbers as text, such as {odd!r}. Read the file with decimal=',', "
            "thousands=, na_values= or skipinitialspace=True as need be, or convert the column "
            f"with pd.to_numeric. If they are categories, write factor({quoted(name)})."
        )


def check_shift(table: Table) -> list[str]:
    """When each line but the header ends in a separator, read_csv makes the first field the index,
    moves the others under the wrong names and leaves the last column empty."""
    index, last = table.index, len(table.names) - 1
    if last < 1 or index.name is not None or index.equals(pd.RangeIndex(len(index))):
        return []
    if _UNNAMED.fullmatch(table.names[last]) or not np.all(pd.isna(table.array(last))):
        return []
    message = (
        f"The last column, {table.names[last]!r}, is empty and the rows have labels, as when the "
        "lines of a file end in a separator and every column is shifted. If so, read the file "
        "with index_col=False; if not, drop that column."
    )
    if index.inferred_type in ("floating", "string"):
        raise InputError(message)
    return [message]  # whole numbers are more often left by picking rows


def is_identifier(value: Value, written: bool) -> bool:
    """Does it name rows rather than group them? A column that the formula spells out gets
    the benefit of the doubt."""
    if not isinstance(value, Factor) or (written and value.kind != "text"):
        return False
    levels, rows = len(value.used().levels), np.count_nonzero(value.codes >= 0)
    if written:
        return bool(levels > max(20, rows / 2))
    return bool(levels > min(100, max(20, rows / 10), max(5, rows / 2)))


def refuse_identifiers(levels: dict[str, int], formula: str) -> None:
    if levels:
        names = list(levels)
        counts = ", ".join(f"{name!r} ({levels[name]:,} labels)" for name in names[:30])
        raise InputError(
            f"These columns look like names or IDs, and would give a dummy for each label: "
            f'{counts}. Leave them out with "{formula} {removal(names)}". To use one all the '
            f"same, also add it as in + factor({quoted(names[0])})."
        )


def refuse_unnamed(names: Sequence[str]) -> None:
    """Refuse columns under `.` that had no header in the file: row numbers, as a rule."""
    unnamed = [name for name in names if name[:1] in "U \t" and _UNNAMED.fullmatch(name)]
    if unnamed:
        raise InputError(
            f"`.` would take in {listed(unnamed)}, which had no header in the file: row numbers "
            "or an empty column, as a rule. Read the file with index_col=0 or usecols=, rename "
            f"the column, or add {removal(unnamed)} to the formula."
        )
