"""The variables of a formula on the training data: evaluated, checked and screened for gaps."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from robfit.design.diagnose import (
    check_text,
    is_identifier,
    listed,
    refuse_identifiers,
    refuse_unnamed,
)
from robfit.design.evaluate import Scope
from robfit.design.factors import FACTORS
from robfit.design.labels import check_spellings
from robfit.design.rows import RowFilter, rows_text
from robfit.design.terms import Terms
from robfit.design.tree import Node
from robfit.design.values import Value, as_factor, in_any_column, is_missing, length
from robfit.errors import InputError


def check_columns(
    scope: Scope, model: Terms, variables: dict[int, Node], formula: str
) -> list[str]:
    """Refuse columns that are not what they seem, all names and IDs in one error. Gives notes."""
    identifiers, notes = {}, []
    for node in variables.values():
        if node.kind == "name":
            value = scope.variable(node)
            check_text(value, node.value)
            if is_identifier(value, written=node in model.written):
                identifiers[node.value] = len(as_factor(value).used().levels)
    refuse_identifiers(identifiers, formula)
    for name in dict.fromkeys(filter(None, map(_labels_in, variables.values()))):
        notes += check_spellings(scope.evaluate(Node("name", name)), name)
    return notes


def _labels_in(node: Node) -> str | None:
    """The column whose labels are this variable's levels. factor(x) takes them as they are."""
    if node.kind == "call" and node.value in FACTORS and len(node.arguments) > 1:
        node = node.arguments[0]
        while node.kind == "call" and node.value in FACTORS:
            node = node.arguments[0]
    return node.value if node.kind == "name" else None


def check_names(scope: Scope, model: Terms, used: set[int], withheld: Collection[str]) -> list[str]:
    """Refuse unknown names in the removed terms, and nameless columns under `.`. Gives notes."""
    for node, number in model.written.items():
        if number not in used and number >= len(scope.table.names):
            look_up = scope.variable if node.kind == "name" else scope.evaluate
            for name in scope.names_in(node):
                if scope.table.position(name) is None and name not in withheld:
                    look_up(Node("name", name))
    names, implied = scope.table.names.tolist(), used - set(model.written.values())
    refuse_unnamed([names[position] for position in sorted(implied)])
    return [
        f"`.` takes in {name} as a predictor. If it only labels the rows, add - {name}."
        for name in ("id", "Id", "ID")
        if scope.table.position(name) in implied
    ]


def screened(node: Node, scope: Scope, rows: RowFilter) -> Value:
    """A variable's value. Its gaps are blamed on the columns that they come from."""
    value = scope.variable(node)
    gaps = unexplained = is_missing(value)
    for name in scope.names_in(node) if gaps.any() else ():
        source = scope.evaluate(Node("name", name))
        if length(source) == len(gaps):
            rows.add_gaps(name, gaps & is_missing(source))
            unexplained = unexplained & ~is_missing(source)
    if unexplained.any() and not any(_may_give_gaps(part, scope) for part in node.walk()):
        rows.add_fault(_undefined, node.text(), unexplained)
        unexplained = np.zeros_like(gaps)
    rows.add_value(node.text(), value, unexplained)
    return value


def _may_give_gaps(node: Node, scope: Scope) -> bool:
    """Does it make missing values on purpose, unlike log(-1) or 0/0?"""
    if node.kind != "call":
        return node == Node("literal", "NA")
    function = scope.memory.functions.get(node.value)
    return node.value in FACTORS if function is None else not isinstance(function, np.ufunc)


def _undefined(name: str, row: Any) -> InputError:
    return InputError(
        f"{name!r} is not a number in row {row}, as with log(-1) or 0/0. Correct the value or "
        "change the transform; to drop such rows, write for example log(ifelse(x > 0, x, NA))."
    )


def kept_unlike_r(scope: Scope, model: Terms, used: set[int], rows: RowFilter) -> list[str]:
    """A note if rows are kept that R drops for a gap in a column that the formula removes."""
    names, kept = [], np.zeros(len(rows.index), dtype=bool)
    for node, number in model.written.items():
        if number not in used and number < len(scope.table.names):
            gaps = in_any_column(np.asarray(pd.isna(scope.table.array(number))).T)
            gaps = (gaps if rows.live is None else gaps[rows.live]) & ~rows.incomplete
            names += [node.value] * bool(gaps.any())
            kept |= gaps
    if not names:
        return []
    return [
        f"Kept {rows_text(int(kept.sum()))} that R would drop for missing values in "
        f"{listed(names)}, which the formula removes."
    ]
