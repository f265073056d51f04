"""Labels that were typed in two ways, and rows that hold the totals of the others."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from robfit.arrays import Floats, Ints
from robfit.design.tree import quoted
from robfit.design.values import Factor, Value, is_label
from robfit.errors import InputError, warn

_CODE = re.compile(r"[a-z]|(?:([a-z])/?\1)+")  # a, aa, aabb: alleles, whose case is their meaning
_COMPARABLE = 0.1  # of the commoner spelling's rows; a rarer one is taken for a slip
_TOTAL = re.compile(r"\W*((grand|sub)\W*)?(totals?|sum|all)\W*", re.IGNORECASE)
_ROUNDING = 1e-3  # by which a printed total may miss the sum of the printed rows
_FEWEST_PARTS = 4  # among fewer numbers, one is often the sum of the others by chance
TOTAL_COLUMNS = 8  # that are enough to tell a row of totals


def check_spellings(value: Value, name: str) -> list[str]:
    """Name the labels that differ from a commoner one only in spaces, letter case or encoding.

    Stray spaces in a column of text are refused. The rest are warned of, and returned as notes.
    """
    if not isinstance(value, Factor) or not is_label(value):
        return []
    spellings: dict[str, list[int]] = {}
    for code, level in enumerate(value.levels):
        if isinstance(level, str):
            spellings.setdefault(_unspaced(level).casefold().rstrip("."), []).append(code)
    if not (shared := {key: codes for key, codes in spellings.items() if len(codes) > 1}):
        return []
    counts, labels = np.bincount(value.codes + 1, minlength=len(value.levels) + 1)[1:], value.labels
    pairs, spaced = [], False
    for key, codes in shared.items():
        used = sorted((code for code in codes if counts[code]), key=lambda code: -counts[code])
        for place, code in enumerate(used[1:], 1):
            same = [
                each for each in used[:place] if _unspaced(labels[each]) == _unspaced(labels[code])
            ]
            usual = (same or used)[0]
            meant = len(used) > 2 or counts[code] >= _COMPARABLE * counts[usual]
            if same or not (meant and _CODE.fullmatch(key)):
                spaced |= bool(same) and labels[code].split() != [labels[code]]
                both = (f"{labels[each]!r} ({counts[each]:,})" for each in (code, usual))
                pairs.append(" beside ".join(both))
    if not pairs:
        return []
    message = (
        f"{name!r} has labels that look alike but are separate levels: {', '.join(pairs[:5])}"
        f"{' and more' * (len(pairs) > 5)}. Make them one with .str.strip() or .replace(), or "
        f"write factor({quoted(name)}) to keep them apart."
    )
    if spaced and value.kind == "text":
        raise InputError(message)
    warn(message)
    return [message]


def _unspaced(text: str) -> str:
    """Without spaces of any kind, nor the marks that take no room."""
    return re.sub(r"[\s\u200b-\u200d\u2060\ufeff]", "", unicodedata.normalize("NFKC", text))


def check_totals(
    columns: list[Floats], factors: Iterable[Value], index: pd.Index, kept: Ints
) -> list[str]:
    """Warn of rows of the fit that are the sum of the others. Gives notes.

    `columns` are numeric ones of the data, the response first. `factors` are on the `kept` rows.
    A row that is labelled as a total needs one such column, and any other needs half of them.
    """
    if not columns:
        return []
    suspects = [(rows, 1) for rows in _labelled(factors, index, kept)]
    half = max(2, (len(columns) + 1) // 2)
    largest = kept[np.argmax(np.abs(columns[0] if len(kept) == len(index) else columns[0][kept]))]
    suspects += [(kept[-1:], min(half, len(columns))), (kept[:1], half), (largest[None], half)]
    sums = [total if np.isfinite(total := each.sum()) else np.nansum(each) for each in columns]
    for rows, needed in suspects:
        pairs = zip(columns, sums, strict=True)
        if sum(_is_total(column, float(whole), rows) for column, whole in pairs) >= needed:
            which = ", ".join(map(str, index[rows[:5]])) + " ..." * (len(rows) > 5)
            message = (
                f"The totals of the other rows seem to be in row{'s' * (len(rows) > 1)} {which}, "
                "and are fitted as data. Drop them, or leave them out with subset=."
            )
            warn(message)
            return [message]
    return []


def _labelled(factors: Iterable[Value], index: pd.Index, kept: Ints) -> Iterable[Ints]:
    if _TOTAL.fullmatch(str(index[kept[-1]])):
        yield kept[-1:]
    for factor in (each for each in factors if isinstance(each, Factor)):
        for code, level in enumerate(factor.levels):
            if isinstance(level, str) and _TOTAL.fullmatch(level):
                yield kept[factor.codes == code]


def _is_total(column: Floats, whole: float, rows: Ints) -> bool:
    own = column[rows].sum()
    close = abs(whole - 2 * own) < _ROUNDING * abs(own)
    return bool(close and np.count_nonzero(column) - len(rows) >= _FEWEST_PARTS)
