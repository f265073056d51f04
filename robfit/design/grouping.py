"""The fixed effects of a formula: what stands after the bar in `y ~ x | firm + year`."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.design.evaluate import Memory, Scope
from robfit.design.table import Table
from robfit.design.tree import Node
from robfit.design.values import Factor, Matrix, Value, is_missing, label, numbers
from robfit.errors import InputError, one_of

NONE = Node("number", 0.0)
_DATES = ("datetime64", "datetime", "date", "period")


def split(right: Node) -> tuple[Node, list[Node]]:
    """The right side of a formula without its fixed effects, and those."""
    if not right.is_operator("|"):
        return right, []
    if right.arguments[0].is_operator("|"):
        raise InputError(
            "The formula has two bars, but instruments are not supported. Write the fixed effects "
            "after one, as in y ~ x | firm + year."
        )
    return right.arguments[0], _listed(right.arguments[1])


def stratified(right: Node) -> tuple[Node, list[Node]]:
    """The right side of a formula without its strata() terms; and if it has any, their crossing."""
    signs, parts = (right.tags, right.arguments) if right.kind == "sum" else (("+",), (right,))
    own = [part.kind == "call" and part.value.split("::")[-1] == "strata" for part in parts]
    signed = [(sign, part) for sign, part, flag in zip(signs, parts, own, strict=True) if flag]
    added = [part for sign, part in signed if sign == "+" and ("-", part) not in signed]
    if not signed:
        return right, []
    rest = tuple(
        Node("number", 1.0) if flag else part for part, flag in zip(parts, own, strict=True)
    )
    right = Node(
        "sum", None, rest, tuple("+" if flag else s for s, flag in zip(signs, own, strict=True))
    )
    variables = [
        each if each.kind in ("name", "call") else Node("call", "I", (each,), ("",))
        for part in added
        for each in part.arguments
    ]
    return right, [
        reduce(lambda *pair: Node("operator", ":", pair), variables)
    ] if variables else []


def _listed(node: Node) -> list[Node]:
    if node.is_operator("("):
        return _listed(node.arguments[0])
    if node.kind != "sum":
        return [] if node == NONE else [node]
    found: list[Node] = []
    for sign, part in zip(node.tags, map(_listed, node.arguments), strict=True):
        found = [each for each in found if each not in part] + part * (sign == "+")
    return found


def without_filling(na_action: str) -> str:
    action = one_of("na_action", na_action, ("auto", "fill", "drop", "raise"))
    if action == "fill":
        raise InputError(
            "With fixed effects, gaps are not filled, as a stand-in would not know its row's "
            'groups. Use na_action="drop", or fill them in beforehand.'
        )
    return "drop" if action == "auto" else action


def variables_in(term: Node) -> list[Node]:
    """`a^b`, or `a:b`, has a level for each pair that occurs."""
    if term.is_operator("^", ":"):
        return [variable for part in term.arguments for variable in variables_in(part)]
    if term.kind not in ("name", "call") or term.is_offset():
        raise InputError(
            f"{term.text()} cannot be a fixed effect. After the bar, join columns with +, or "
            "cross them with ^, as in y ~ x | firm + industry^year."
        )
    return [term]


@dataclass(frozen=True)
class Grouping:
    terms: list[Node]
    levels: list[list[Factor]]  # by term and variable: its value at each of the term's levels
    codes: Ints  # (terms, rows)

    @classmethod
    def of(cls, terms: list[Node], values: dict[Node, Value], rows: Ints) -> Self:
        """On these rows of the variables' values, in which none is missing."""
        levels, codes = [], []
        for term in terms:
            factors = [_factor(values[node], node) for node in variables_in(term)]
            key = factors[0].codes[rows]
            for factor in factors[1:]:
                key = pd.factorize(key * len(factor.levels) + factor.codes[rows], sort=True)[0]
            key = (np.cumsum(np.bincount(key) > 0) - 1)[key]
            examples = np.empty(key.max() + 1, dtype=int)
            examples[key] = rows
            levels.append([replace(factor, codes=factor.codes[examples]) for factor in factors])
            codes.append(key)
        return cls(terms, levels, np.array(codes))

    @property
    def names(self) -> list[str]:
        return [term.text() for term in self.terms]

    @property
    def variables(self) -> list[Node]:
        return [node for term in self.terms for node in variables_in(term)]

    def take(self, rows: Bools) -> Self:
        """Without the levels that these rows lack."""
        levels, codes = [], self.codes[:, rows]
        for place, factors in enumerate(self.levels):
            present = np.bincount(codes[place], minlength=len(factors[0].codes)) > 0
            levels.append([replace(factor, codes=factor.codes[present]) for factor in factors])
            codes[place] = (np.cumsum(present) - 1)[codes[place]]
        return replace(self, levels=levels, codes=np.ascontiguousarray(codes))

    def without_rows(self) -> Self:
        return replace(self, codes=self.codes[:, :0])

    def labelled(self, effects: list[Floats]) -> dict[str, pd.Series]:
        found = {}
        for term, factors, values in zip(self.terms, self.levels, effects, strict=True):
            names = [node.text() for node in variables_in(term)]
            index = pd.MultiIndex.from_arrays([*map(_labels, factors)], names=names)
            found[term.text()] = pd.Series(
                values, index if len(names) > 1 else index.get_level_values(0), copy=True
            )
        return found

    def added(self, effects: list[Floats], data: Any, memory: Memory, unseen: str) -> Floats:
        """The sum of the effects of each new row's levels, or with None of the fit's own rows."""
        codes = self.encoded(data, memory, unseen)
        return np.sum([np.append(e, np.nan)[c] for e, c in zip(effects, codes, strict=True)], 0)

    def encoded(self, data: Any, memory: Memory, unseen: str) -> Ints:
        """The codes of new rows, with -1 for a gap; or with None those of the fit's own."""
        if data is None:
            return self.codes
        table, codes = Table(data, "newdata"), []
        scope = Scope(table, memory, lenient=unseen == "nan")
        for term, known in zip(self.terms, self.levels, strict=True):
            nodes = variables_in(term)
            given = [dates(table, node) or _factor(scope.variable(node), node) for node in nodes]
            keys = [new.on_levels(old.levels).codes for new, old in zip(given, known, strict=True)]
            levels = pd.MultiIndex.from_arrays([factor.codes for factor in known])
            codes.append(levels.get_indexer(pd.MultiIndex.from_arrays(keys)))
            new = (codes[-1] < 0) & ~np.any([*map(is_missing, given)], axis=0)
            if unseen != "nan" and new.any():
                level = ", ".join(label(each.levels[each.codes[new.argmax()]]) for each in given)
                raise InputError(
                    f"{term.text()!r} has the level {level!r}, which no row of the fit had, so it "
                    "has no estimate. Leave such rows out, or predict with unseen='nan'."
                )
        return np.array(codes)


def dates(table: Table, node: Node) -> Factor | None:
    """A column of dates or periods, which no other term can take, as labels in order of time."""
    position = table.position(node.value) if node.kind == "name" else None
    if position is None or pd.api.types.infer_dtype(column := table.array(position)) not in _DATES:
        return None
    codes, levels = pd.factorize(column, sort=True)
    return Factor(codes, tuple(map(str, pd.Index(levels))))


def _factor(value: Value, node: Node) -> Factor:
    if isinstance(value, Matrix):
        raise InputError(f"{node.text()} groups the rows, but has several columns: give it one.")
    if isinstance(value, Factor):
        return value
    codes, levels = pd.factorize(numbers(value), sort=True)
    whole = np.all((levels % 1 == 0) & (np.abs(levels) < 1e18))
    return Factor(codes, tuple((levels.astype(int) if whole else levels).tolist()))


def _labels(factor: Factor) -> pd.Index:
    return pd.Index(factor.levels)[factor.codes]
