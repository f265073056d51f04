"""Builds chosen columns of a formula's design from new data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robfit import sparsity
from robfit.arrays import Bools, Floats, Ints
from robfit.design.assembly import assembled
from robfit.design.coding import Coding, on_training_levels, response_numbers, term_column
from robfit.design.diagnose import infinite, unknown_column
from robfit.design.evaluate import Memory, Scope
from robfit.design.record import NewRows
from robfit.design.table import Table
from robfit.design.tree import Node
from robfit.design.values import Factor, Matrix, Value, as_factor, is_missing, numbers
from robfit.errors import InputError, one_of
from robfit.sizes import require_size
from robfit.sparsity import Stored

UNSEEN = ("raise", "nan")


@dataclass(frozen=True)
class FormulaEncoder:
    """A plain term is a numeric column of the data under its own name; the others have codings."""

    names: pd.Index
    term_names: pd.Index
    term_of: Ints
    data_names: pd.Index  # of the plain terms
    source_of: Ints  # each plain term's position in data_names; -1 for the others
    codings: dict[int, tuple[Coding, ...]]  # by term
    variables: dict[int, Node]
    levels: dict[int, tuple[Any, ...]]  # by variable
    offsets: list[Node]
    response: Node
    y_levels: tuple[Any, ...] | None
    memory: Memory

    def encode(
        self, data: Any, columns: Ints, response: bool = False, unseen: str = "raise"
    ) -> NewRows:
        """Build only the given columns, from only the variables that they need."""
        table, columns = Table(data, "newdata"), np.asarray(columns, dtype=np.intp)
        lenient = one_of("unseen", unseen, UNSEEN) == "nan"
        scope, terms = Scope(table, self.memory, lenient=lenient), self.term_of[columns]
        plain = self.source_of[terms] >= 0
        require_size(len(table.index), int(plain.sum()))
        numeric, offset = np.empty((plain.sum(), len(table.index))), np.zeros(len(table.index))
        sources = self.data_names[self.source_of[terms[plain]]]
        copy_by_name(table, sources, numeric, np.arange(len(sources)))
        with np.errstate(all="ignore"):
            for node in self.offsets:
                offset += _finite(numbers(scope.variable(node)), node.text(), table.index)
            x: Stored = numeric.T
            if not plain.all():
                x = self._coded(numeric, columns, scope, np.isnan(offset))
        require_finite(x, self.names, columns, table.index)
        y = None
        if response:
            name = self.response.text()
            y = response_numbers(scope.variable(self.response), self.y_levels, name)
            _finite(y, name, table.index)
        return NewRows(x, offset, table.index, y)

    def with_gaps(self, data: Any, needed: Ints, unseen: str) -> tuple[Floats, Bools]:
        table, wanted = Table(data, "newdata"), set(self.term_of[needed].tolist())
        require_size(len(table.index), len(self.names))
        x, new = (
            np.full((len(self.names), len(table.index)), np.nan),
            np.zeros(len(table.index), bool),
        )
        positions = table.names.get_indexer(self.data_names)
        plain = np.flatnonzero(self.source_of[self.term_of] >= 0)
        usable = np.append(table.numeric, False)[positions] | np.isin(plain, needed)
        copy_by_name(table, self.data_names[usable], x, plain[usable])
        scope = Scope(table, self.memory, lenient=True)
        for term, parts in self.codings.items():
            try:
                values = {p.variable: scope.variable(self.variables[p.variable]) for p in parts}
            except InputError:  # new data need only the variables of the selected terms
                continue
            for number in values.keys() & self.levels.keys():
                factor, levels = as_factor(values[number]), self.levels[number]
                if term in wanted and unseen == "raise":
                    on_training_levels(factor, levels, self.variables[number].text())
                values[number] = factor.on_levels(levels)
                new |= (is_missing(values[number]) & ~is_missing(factor)) & (term in wanted)
            for which, column in enumerate(np.flatnonzero(self.term_of == term)):
                x[column] = term_column(parts, values, which)
        return np.where(np.isinf(x), np.nan, x).T, new

    def without_rows(self) -> FormulaEncoder:
        return replace(self, memory=replace(self.memory, index=pd.RangeIndex(0), outside={}))

    def _coded(self, numeric: Floats, columns: Ints, scope: Scope, incomplete: Bools) -> Stored:
        """With the plain columns. A row that is incomplete anyway may have any level."""
        terms, incomplete = self.term_of[columns], incomplete | np.isnan(numeric).any(axis=0)
        places = np.flatnonzero(self.source_of[terms] < 0)
        needed = {each.variable for term in set(terms[places]) for each in self.codings[term]}
        values = {number: scope.variable(self.variables[number]) for number in sorted(needed)}
        for number in needed & self.levels.keys() if scope.lenient else ():
            values[number] = as_factor(values[number]).on_levels(self.levels[number])
        for value in values.values():
            incomplete = incomplete | is_missing(value)
        for number in needed & self.levels.keys():
            factor = as_factor(values[number])
            factor = replace(factor, codes=np.where(incomplete, -1, factor.codes))
            name = self.variables[number].text()
            values[number] = on_training_levels(factor, self.levels[number], name)
        for each in (each for term in set(terms[places]) for each in self.codings[term]):
            _require_width(values[each.variable], each, self.variables[each.variable])
        within = columns - np.searchsorted(self.term_of, terms)

        def copy_plain(x: Floats, places: Ints) -> None:
            x[places] = numeric

        return assembled(
            len(incomplete), terms, within, self.codings, values, copy_plain, incomplete
        )


def _require_width(value: Value, coding: Coding, node: Node) -> None:
    """A matrix of new data needs the columns that it had in training."""
    if isinstance(value, Factor):
        return
    names = [node.text() + each for each in (value.suffixes if isinstance(value, Matrix) else [""])]
    if len(names) != len(coding.names):
        raise InputError(
            f"{node.text()!r} has {len(names)} columns in the new data, but the fit had "
            f"{len(coding.names)}. Give them all, as a matrix with a row for each case."
        )
    if names != list(coding.names) and set(names) == set(coding.names):
        raise InputError(f"The columns of {node.text()!r} are in another order: use the fit's.")


def copy_by_name(table: Table, names: pd.Index, x: Floats, places: Ints) -> None:
    """Copy numeric columns of new data to the given rows of `x`, which is (columns, rows)."""
    positions = table.names.get_indexer(names)
    if (positions < 0).any():
        raise unknown_column(names[int(positions.argmin())], table, "the new data")
    copy_pieces(table.pieces(positions), x, places, slice(None))


def copy_pieces(pieces: list[Floats], x: Floats, places: Ints, rows: Ints | slice) -> None:
    done = 0
    for piece in pieces:
        x[places[done : done + len(piece)]] = piece[:, rows]
        done += len(piece)


def require_finite(x: Stored, names: pd.Index, columns: Ints, index: pd.Index) -> None:
    """Refuse an infinite cell of `x`, which holds the given columns of the design."""
    if np.isinf(sparsity.values(x)).any():
        row, place = min(zip(*(abs(x) == np.inf).nonzero(), strict=True))
        raise infinite(names[columns[place]], index[row])


def _finite(values: Floats, name: str, index: pd.Index) -> Floats:
    if np.isinf(values).any():
        raise infinite(name, index[np.argwhere(np.isinf(values))[0, 0]])
    return values
