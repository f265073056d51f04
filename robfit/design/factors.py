"""R's functions that make factors. `state` keeps what training found, for new data."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Floats
from robfit.design.arithmetic import Function
from robfit.design.bases import observed
from robfit.design.values import (
    Factor,
    Value,
    as_factor,
    is_label,
    items,
    label,
    numbers,
    single,
)
from robfit.sizes import MAX_COLUMNS


def _factor(
    state: dict, x: Value, levels: Any = None, labels: Any = None, *, ordered: Any = None
) -> Factor:
    found = as_factor(x)
    is_ordered = found.kind == "ordered" if ordered is None else single(ordered)
    found = replace(found, kind="ordered" if is_ordered else "factor")
    if "levels" not in state:
        state["levels"] = found.used().levels if levels is None else items(levels)
    known = state["levels"]
    if len(set(map(label, known))) < len(known):
        raise ValueError("a level is given twice")
    found = found.on_levels(known, keep_others=levels is None)
    if labels is None:
        return found
    names = list(map(label, items(labels)))
    if len(names) == 1 < len(known):
        names = [f"{names[0]}{place + 1}" for place in range(len(known))]
    if len(names) != len(known):
        raise ValueError(f"{len(known)} levels need as many labels, not {len(names)}")
    named = replace(found, levels=(*names, *found.levels[len(known) :]))
    return named.on_levels(names, keep_others=True)  # repeated labels merge


def _as_factor(state: dict, x: Value) -> Value:
    return x if isinstance(x, Factor) and x.kind in ("factor", "ordered") else _factor(state, x)


def _relevel(state: dict, x: Value, ref: Value) -> Factor:
    if not isinstance(x, Factor) or x.kind not in ("factor", "text"):
        raise ValueError("relevel() needs an unordered factor, as in relevel(factor(x), ref)")
    first = single(ref)
    if not is_label(ref) and first in range(1, len(x.levels) + 1):  # a number is a position
        first = x.labels[int(first) - 1]
    if not isinstance(first, str) or first not in x.labels:
        raise ValueError(f"ref must be one of the levels, in quotes: {x.labels[:10]}")
    order = sorted(x.levels, key=lambda level: label(level) != first)
    return replace(x.on_levels(order), kind="factor")


def _interaction(state: dict, *parts: Value, sep: Any = ".", drop: Any = False) -> Factor:
    """Every combination, the first factor varying fastest. Unused ones go later, as always."""
    factors = [
        as_factor(_as_factor(state.setdefault(place, {}), part)) for place, part in enumerate(parts)
    ]
    sizes = [len(factor.levels) for factor in factors]
    if prod(sizes) > MAX_COLUMNS:
        raise ValueError(f"it has {prod(sizes):,} levels, and the limit is {MAX_COLUMNS:,}")
    codes, labels = factors[0].codes, factors[0].labels
    for factor in factors[1:]:
        missing = (codes < 0) | (factor.codes < 0)
        codes = np.where(missing, -1, codes + len(labels) * factor.codes)
        labels = [f"{fast}{single(sep)}{slow}" for slow in factor.labels for fast in labels]
    crossed = Factor(codes, tuple(labels)).on_levels(labels)
    return _factor(state, crossed) if single(drop) else crossed


def _cut(
    state: dict,
    x: Value,
    breaks: Value,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> Value:
    if "breaks" not in state:
        state["breaks"] = _breaks(x, numbers(breaks))
    edges, values, closed_right = state["breaks"], numbers(x), bool(single(right))
    codes = np.searchsorted(edges, values, side="left" if closed_right else "right") - 1
    if single(include_lowest):
        codes[values == edges[0 if closed_right else -1]] = 0 if closed_right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is None:
        names = _intervals(edges, closed_right, single(include_lowest), int(single(dig_lab)))
    elif items(labels) == [False] and not is_label(labels):
        return np.where(codes < 0, np.nan, codes + 1.0)
    elif len(names := list(map(label, items(labels)))) != len(edges) - 1:
        raise ValueError(f"{len(edges) - 1} intervals need as many labels")
    kind = "ordered" if single(ordered_result) else "factor"
    return Factor(codes, tuple(names), kind).on_levels(names)


def _breaks(x: Value, given: Floats) -> Floats:
    if len(given) == 1:
        values = observed(x)
        if not 2 <= given[0] <= MAX_COLUMNS:
            raise ValueError(f"the number of intervals must be from 2 to {MAX_COLUMNS:,}")
        given = np.linspace(values.min(), values.max(), int(given[0]) + 1)
        given[[0, -1]] += np.ptp(values) / 1000 * np.array([-1, 1])
    given = given[~np.isnan(given)]
    if len(np.unique(given)) < max(len(given), 2):
        raise ValueError("the breaks must be two or more distinct numbers")
    return np.sort(given)


def _intervals(edges: Floats, closed_right: bool, include_lowest: bool, digits: int) -> list[str]:
    for precision in range(digits, max(digits, 17) + 1):
        texts = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    if texts[0] == "-Inf" and texts[-1] == "Inf":  # R pads the two to one width
        texts[-1] = " Inf"
    names = [f"({a},{b}]" if closed_right else f"[{a},{b})" for a, b in pairwise(texts)]
    if include_lowest and closed_right:
        names[0] = "[" + names[0][1:]
    elif include_lowest:
        names[-1] = names[-1][:-1] + "]"
    return names


def _as_numeric(state: dict, x: Value) -> Value:
    """Text is read as numbers, and a factor gives its codes."""
    if not isinstance(x, Factor) or x.kind == "logical":
        return numbers(x).ravel()
    if x.kind == "text":
        read = pd.to_numeric(np.array(x.labels, dtype=object), errors="coerce")
        return x.lookup(list(read), np.nan)
    known = state.setdefault("levels", x.levels)
    x = x.on_levels(known, keep_others="lenient" not in state)
    if len(x.levels) > len(known):
        raise ValueError(f"the level {x.labels[len(known)]!r} was not seen in training")
    return np.where(x.codes < 0, np.nan, x.codes + 1.0)


FACTORS: dict[str, Function] = {
    "factor": _factor,
    "droplevels": lambda state, x: _factor(state, x),
    "as.factor": _as_factor,
    "ordered": partial(_factor, ordered=True),
    "as.ordered": partial(_factor, ordered=True),
    "C": _factor,
    "relevel": _relevel,
    "interaction": _interaction,
    "cut": _cut,
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": lambda state, x: np.trunc(numbers(_as_numeric(state, x))),
}
