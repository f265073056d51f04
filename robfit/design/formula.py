"""A formula and a frame to a Design."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.design.arguments import expression, subset_of
from robfit.design.assembly import assembled
from robfit.design.coding import (
    Coding,
    coding,
    column_names,
    entries_a_row,
    response_levels,
    response_numbers,
    term_width,
)
from robfit.design.contrasts import chosen_contrasts
from robfit.design.diagnose import check_shift
from robfit.design.encoder import FormulaEncoder, copy_pieces, require_finite
from robfit.design.evaluate import Memory, Scope
from robfit.design.grouping import Grouping, dates, split, stratified, variables_in, without_filling
from robfit.design.labels import TOTAL_COLUMNS, check_spellings, check_totals
from robfit.design.parse import parse
from robfit.design.record import Design
from robfit.design.rows import RowFilter, named_or_given, one_number_a_row
from robfit.design.table import Table
from robfit.design.terms import Margins, Terms, lower_terms
from robfit.design.tree import Node, quoted
from robfit.design.values import Factor, Matrix, Value, numbers, take
from robfit.design.variables import check_columns, check_names, kept_unlike_r, screened
from robfit.errors import InputError
from robfit.sizes import require_size
from robfit.sparsity import Stored, is_sparse


def from_formula(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    frequencies: Any = None,
    subset: Any = None,
    offset: Any = None,
    na_action: str = "drop",
    penalized: bool = False,
    context: Mapping[str, Any],
    withheld: Collection[str] = (),
    reserved: Collection[str] = (),
) -> Design:
    """Build the design that R's model.frame() and model.matrix() would.

    `penalized` tells na_action="auto" what the rows are needed for.
    `context` holds the caller's variables; those that the formula uses are kept for new data.
    `withheld` are columns that a stored fit's frame lacks, and that the formula may still remove.
    `reserved` are columns that other options name, and that `.` leaves out.

    Examples
    --------
    >>> from robfit.design import from_formula
    >>> data = {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4], "g": ["a", "b", "a", "b"]}
    >>> from_formula("y ~ log(x) * g", data, context={}).names.tolist()
    ['log(x)', 'gb', 'log(x):gb']
    """
    left, right = parse(formula)
    right, absorbed = split(right)
    right, strata = stratified(right)
    na_action = without_filling(na_action) if absorbed else na_action
    table = Table(data)
    prior, name = (None, "") if weights is None else named_or_given(table, weights, "weights")
    memory = Memory(table.index)
    counts = None if frequencies is None else named_or_given(table, frequencies, "frequencies")[0]
    mask = subset_of(subset, table, memory, context)
    rows = RowFilter(table.index, prior, name, na_action, mask, counts)
    named = [each for each in (weights, frequencies, subset, offset) if isinstance(each, str)]
    builder = _Builder(formula.strip(), left, Scope(table, memory, context, rows.live), rows)
    groups = _group_values(absorbed + strata, builder.scope, rows)
    named += [name for node in groups for name in node.names()]
    design = builder.build(right, [*left.names(), *named, *reserved], withheld, offset, penalized)
    complete = np.flatnonzero(~rows.incomplete)
    if strata:
        design = replace(design, strata=Grouping.of(strata, groups, complete))
    if not absorbed:
        return design
    grouping = Grouping.of(absorbed, groups, complete)
    return replace(design, intercept=False, grouping=grouping)


def _group_values(terms: list[Node], scope: Scope, rows: RowFilter) -> dict[Node, Value]:
    """The variables of the fixed effects on the live rows, with their gaps noted."""
    values = {}
    for node in chain.from_iterable(map(variables_in, terms)):
        if (dated := dates(scope.table, node)) is None:
            values[node] = screened(node, scope, rows)
        else:
            values[node] = rows.of_live(dated)
            rows.add_value(node.text(), values[node])
    return values


class _Builder:
    """Plain terms, which are numeric columns as they stand, are only ever handled in bulk."""

    def __init__(self, formula: str, response: Node, scope: Scope, rows: RowFilter) -> None:
        self.formula, self.response, self.scope, self.rows = formula, response, scope, rows
        self.table = scope.table
        self.notes: list[str] = []

    def build(
        self,
        right: Node,
        outside_dot: list[str],
        withheld: Collection[str],
        offset: Any,
        penalized: bool,
    ) -> Design:
        self.notes += check_shift(self.table)
        y = self._response()
        self._find_terms(right, outside_dot)
        given = self._offset(offset)
        self.notes += check_names(self.scope, self.model, self.used, withheld)
        self.notes += check_columns(self.scope, self.model, self.variables, self.formula)
        values, offsets, pieces = self._screen()
        keep, fields = self.rows.finish(self._width(values), penalized)
        self.notes += kept_unlike_r(self.scope, self.model, self.used, self.rows)
        values = {number: _on_rows(value, keep) for number, value in values.items()}
        y, name = take(y, keep), self.response.text()
        encoder = self._encoder(values, len(fields["index"]), response_levels(y, name))
        self.notes += check_spellings(y, name) if self.response.kind == "name" else []
        self.notes += check_totals(
            self._summed(pieces), values.values(), self.table.index, fields["positions"]
        )
        fields["notes"] += tuple(self.notes)
        whole = len(fields["index"]) == len(self.table.index)
        rows = slice(None) if whole else fields["positions"]
        return Design(
            x=self._matrix(encoder, values, pieces, rows, fields["index"]),
            y=response_numbers(y, encoder.y_levels, name),
            offset=sum(offsets + given, np.zeros(len(self.rows.index)))[keep],
            intercept=self.model.intercept,
            names=encoder.names,
            term_names=encoder.term_names,
            term_of=encoder.term_of,
            response=name,
            y_levels=encoder.y_levels,
            formula=self.formula,
            encoder=encoder,
            margins=lower_terms(self.model.terms),
            given_offset=bool(given),
            matrices=self._matrix_terms(values),
            **fields,
        )

    def _response(self) -> Value:
        if self.response.kind in ("number", "string"):
            name = self.response.text().strip('"')
            raise InputError(f"The response is a constant. For a column write {quoted(name)} ~.")
        return screened(self.response, self.scope, self.rows)

    def _offset(self, given: Any) -> list[Floats]:
        """Text becomes an offset() term. Numbers are returned, on the live rows."""
        if isinstance(given, str):
            node = Node("call", "offset", (expression(given, self.table, "offset"),), ("",))
            self.model.offsets.append(node)
        if given is None or isinstance(given, str):
            return []
        value = self.rows.of_live(named_or_given(self.table, given, "offset")[0])
        self.rows.add_value("offset", shift := one_number_a_row(value, "offset"))
        return [shift]

    def _summed(self, pieces: list[Floats]) -> list[Floats]:
        """The first numeric columns behind the model, in which a row of totals would show."""
        table, plain = self.table, self.sources[:TOTAL_COLUMNS].tolist()
        columns = dict(zip(plain, chain.from_iterable(pieces), strict=False))
        first, others = (
            [table.position(name) for node in nodes for name in node.names()]
            for nodes in ([self.response], [*self.variables.values()][:TOTAL_COLUMNS])
        )
        found = dict.fromkeys([*first, *plain, *others])
        numeric = [place for place in found if place is not None and table.numeric[place]]
        return [columns[k] if k in columns else table.numbers(k) for k in numeric[:TOTAL_COLUMNS]]

    def _matrix_terms(self, values: dict[int, Value]) -> tuple[int, ...]:
        matrices = {
            number
            for number, node in self.variables.items()
            if node.kind == "name" and isinstance(values[number], Matrix)
        }
        return tuple(place for place in self.coded if matrices & {*self.model.terms[place]})

    def _find_terms(self, right: Node, outside_dot: list[str]) -> None:
        table, width = self.table, len(self.table.names)
        named = {name: table.position(name) for name in [*outside_dot, *right.names()]}
        positions = {name: position for name, position in named.items() if position is not None}
        dot = np.delete(np.arange(width), [positions[n] for n in outside_dot if n in positions])
        self.model = model = Terms(right, positions, width, dot.tolist(), len(self.rows.index))
        if (term := (model.written.get(self.response),)) in model.terms:
            model.terms.remove(term)  # type: ignore[arg-type]
            self.notes.append(f"The response {self.response.text()} is left out as a predictor.")
        terms = model.terms
        sole = np.array([term[0] if len(term) == 1 else width for term in terms], dtype=np.intp)
        self.plain: Bools = np.append(table.numeric, False)[np.minimum(sole, width)]
        self.sources, self.source_of = (
            sole[self.plain],
            np.where(self.plain, self.plain.cumsum() - 1, -1),
        )
        self.coded: list[int] = np.flatnonzero(~self.plain).tolist()
        nodes = {number: node for node, number in model.written.items()}
        self.variables = {
            number: nodes.get(number) or Node("name", table.names[number])
            for number in dict.fromkeys(*terms[place] for place in self.coded)
        }
        self.used = {*self.sources.tolist(), *self.variables}

    def _screen(self) -> tuple[dict[int, Value], list[Floats], list[Floats]]:
        """The coded variables, the offsets and the plain columns, with their gaps noted."""
        require_size(len(self.rows.index), len(self.plain))
        offsets = [numbers(screened(node, self.scope, self.rows)) for node in self.model.offsets]
        pieces, done = self.table.pieces(self.sources), 0
        self.rows.in_predictors = True
        for piece in pieces:
            self.rows.add_columns(piece, self.table.names, self.sources[done:])
            done += len(piece)
        values = {
            key: screened(node, self.scope, self.rows) for key, node in self.variables.items()
        }
        return values, offsets, pieces

    def _width(self, values: dict[int, Value]) -> int:
        """About how many columns the design will have."""
        widths = {
            key: len(value.used().levels) - 1
            if isinstance(value, Factor)
            else len(np.atleast_2d(numbers(value)))
            for key, value in values.items()
        }
        terms = (self.model.terms[place] for place in self.coded)
        return len(self.sources) + sum(prod(widths[key] for key in term) for term in terms)

    def _codings(self, values: dict[int, Value]) -> dict[int, tuple[Coding, ...]]:
        """Without an intercept, the first factor that would take contrasts takes every level."""
        terms, margins = self.model.terms, Margins(self.model.terms)
        ranks = self.model.ranks() if terms and len(terms[-1]) > 1 else {}
        ranks[self.model.written.get(self.response, -1)] = -1
        has_constant = self.model.intercept
        made: dict[tuple[int, bool], Coding] = {}
        codings = {}
        for place in self.coded:
            parts = []
            for number in sorted(terms[place], key=lambda number: ranks.get(number, 0)):
                is_factor = isinstance(values[number], Factor)
                contrast = is_factor and margins.covered(place, number)
                if is_factor and not has_constant:
                    contrast, has_constant = False, True
                if (number, contrast) not in made:
                    made[number, contrast] = self._coding(number, values[number], contrast)
                parts.append(made[number, contrast])
            codings[place] = tuple(parts)
        return codings

    def _coding(self, number: int, value: Value, contrast: bool) -> Coding:
        node, chosen = self.variables[number], None
        if (
            isinstance(value, Factor)
            and len(value.levels) > 1
            and "C" not in self.scope.memory.functions
        ):
            chosen = chosen_contrasts(node, value.labels, self.scope.evaluate)
        return coding(number, node.text(), value, contrast, chosen)

    def _encoder(self, values: dict[int, Value], rows: int, y_levels: Any) -> FormulaEncoder:
        codings = self._codings(values)
        widths = {place: term_width(parts) for place, parts in codings.items()}
        width = len(self.sources) + sum(widths.values())
        filled = len(self.sources) + sum(entries_a_row(parts, values) for parts in codings.values())
        require_size(rows, width, rows * filled if is_sparse(rows, width, rows * filled) else None)
        counts = np.ones(len(self.plain), dtype=np.intp)
        counts[self.coded] = list(widths.values())
        term_of = np.repeat(np.arange(len(counts)), counts)
        levels = {key: value.levels for key, value in values.items() if isinstance(value, Factor)}
        self.notes += [
            f"{self.variables[key].text()} has only one level in the rows used."
            for key in levels
            if len(levels[key]) == 1
        ]
        plain = self.table.names[self.sources].rename(None)
        names, term_names = self._names(plain, codings, term_of)
        return FormulaEncoder(
            names=names,
            term_names=term_names,
            term_of=term_of,
            data_names=plain,
            source_of=self.source_of,
            codings=codings,
            variables=self.variables,
            levels=levels,
            offsets=self.model.offsets,
            response=self.response,
            y_levels=y_levels,
            memory=self.scope.memory,
        )

    def _names(
        self, plain: pd.Index, codings: dict[int, tuple[Coding, ...]], term_of: Ints
    ) -> list[pd.Index]:
        """The names of the columns and of the terms."""
        if not codings and "(Intercept)" not in self.table.names:
            return [plain, plain]
        texts = {number: node.text() for number, node in self.variables.items()}
        terms = np.empty(len(self.plain), dtype=object)
        terms[self.plain] = plain
        terms[self.coded] = [":".join(texts[c.variable] for c in each) for each in codings.values()]
        columns = terms[term_of]
        columns[~self.plain[term_of]] = [*column_names(each) for each in codings.values()]
        return [
            self._distinct(columns.tolist(), "columns"),
            self._distinct(terms.tolist(), "terms"),
        ]

    def _distinct(self, names: list[str], what: str) -> pd.Index:
        """A factor x with the level 1 and a column x1 would share a name: number the later one."""
        taken, seen = {*names, "(Intercept)"}, {"(Intercept)"}
        for place, name in enumerate(names if len(taken) <= len(names) else ()):
            if name in seen:
                numbered = (f"{name}.{count}" for count in range(1, len(names) + 2))
                names[place] = next(each for each in numbered if each not in taken)
                taken.add(names[place])
                self.notes.append(f"Two {what} are named {name}: the later is {names[place]}.")
            seen.add(name)
        return pd.Index(names)

    def _matrix(
        self,
        encoder: FormulaEncoder,
        values: dict[int, Value],
        pieces: list[Floats],
        rows: Ints | slice,
        index: pd.Index,
    ) -> Stored:
        def copy_plain(x: Floats, places: Ints) -> None:
            copy_pieces(pieces, x, places, rows)

        terms = encoder.term_of
        within = np.arange(len(terms)) - np.searchsorted(terms, terms)
        with np.errstate(all="ignore"):
            x = assembled(len(index), terms, within, encoder.codings, values, copy_plain)
        crossed = np.flatnonzero(
            np.isin(terms, [t for t, p in encoder.codings.items() if len(p) > 1])
        )
        require_finite(x[:, crossed], encoder.names, crossed, index)
        return x


def _on_rows(value: Value, rows: Ints | slice) -> Value:
    kept = take(value, rows)
    return kept.used() if isinstance(kept, Factor) else kept
