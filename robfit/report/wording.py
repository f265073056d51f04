"""Numbers and lists as the summary writes them."""

from collections.abc import Sequence

import numpy as np

from robfit.arrays import Floats


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[object], most: int = 6) -> str:
    return ", ".join(map(str, items[:most])) + ", ..." * (len(items) > most)


def estimates(columns: list[Floats]) -> list[list[str]]:
    """Columns in the same units, each row with three or more digits of its smallest entry.

    The first column is the standard error, which sets the digits where it is known. Rows share
    their number of decimals unless it would make them long.
    """
    table = np.column_stack(columns)
    sizes = np.abs(np.nan_to_num(table, nan=0, posinf=0, neginf=0))
    largest = sizes.max(axis=1, initial=0)
    finest = np.where(sizes[:, 0] > 1e-7 * largest, sizes[:, 0], largest / 10)
    needed = np.maximum(1 - np.floor(np.log10(np.where(finest > 0, finest, 1))), 0).astype(int)
    plain = (needed <= 5) & (largest < 1e8)
    decimals = max(3, needed[plain].max(initial=0))
    specs = [f".{decimals}f" if is_plain else ".3e" for is_plain in plain]
    return [[number(value, spec) for value, spec in zip(c, specs, strict=True)] for c in table.T]


def number(value: float, spec: str) -> str:
    return "" if value != value else format(value, spec)


def statistic(value: float) -> str:
    return number(value, ".2f" if abs(value) < 1e5 else ".1e")


def p_value(value: float) -> str:
    return "<2e-16" if value < 2e-16 else number(value, ".3f" if value >= 1e-3 else ".1e")
