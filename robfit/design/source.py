"""A fit's own copy of the columns that it was made from, and of no others."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse, vstack

from robfit.arrays import Ints
from robfit.design.arguments import expression
from robfit.design.encoder import FormulaEncoder, copy_pieces
from robfit.design.grouping import dates
from robfit.design.matrix import MatrixEncoder, as_matrix
from robfit.design.parse import parse
from robfit.design.record import Design
from robfit.design.table import Table, one_a_row
from robfit.design.values import Factor, Matrix, Value, as_cells, items, length, single, take
from robfit.sparsity import Stored, dense


@dataclass(frozen=True)
class Source:
    """Plain terms stand in the design as they came, so only their left-out rows are here."""

    index: pd.Index  # of all the input rows
    left_out: Stored  # (plain terms, rows that are not in the design)
    values: dict[str, Value]  # the other columns
    order: Ints  # of the plain terms and then the other columns, in the frame
    withheld: tuple[str, ...] = ()  # columns that the formula names only to remove them

    @classmethod
    def of_frame(cls, design: Design, data: Any, named: Iterable[str], subset: Any = None) -> Self:
        """`named` may be columns that options refer to, and `subset` an expression in some."""
        table, encoder, rows = Table(data), design.encoder, _left_out(design)
        assert isinstance(encoder, FormulaEncoder) and design.formula is not None
        plain = table.names.get_indexer(encoder.data_names)
        nodes = [encoder.response, *encoder.variables.values(), *encoder.offsets]
        groups = [
            node for each in (design.grouping, design.strata) if each for node in each.variables
        ]
        nodes += groups
        dated = {node.value: dates(table, node) for node in groups}
        nodes += [expression(subset, table, "subset")] if isinstance(subset, str) else []
        used = dict.fromkeys(name for node in nodes for name in node.names())
        values = {
            name: dated.get(name) or _copied(table, position, name in used)
            for name in dict.fromkeys([*used, *named])
            if (position := table.position(name)) is not None and name not in encoder.data_names
        }
        left_out = np.empty((len(plain), len(rows)))
        if len(rows):
            copy_pieces(table.pieces(plain), left_out, np.arange(len(plain)), rows)
        order = np.argsort(np.append(plain, table.names.get_indexer(list(values))))
        withheld = (
            name
            for name in parse(design.formula)[1].names()
            if name in table.names and name not in values and name not in encoder.data_names
        )
        return cls(table.index, left_out, values, order, tuple(withheld))

    @classmethod
    def of_matrix(cls, design: Design, X: Any, y: Any) -> Self:
        rows, n = _left_out(design), design.n_input
        left_out = as_matrix(X, "X")[0][rows].T if len(rows) else np.empty((len(design.names), 0))
        labels = [each.index for each in (X, y) if isinstance(each, pd.DataFrame | pd.Series)]
        response = take(one_a_row(y, n, design.response), np.arange(n))
        index = labels[0] if labels else pd.RangeIndex(n)
        return cls(index, left_out, {design.response: response}, np.zeros(0, dtype=int))

    def frame(self, design: Design) -> pd.DataFrame:
        """The frame of a formula, as far as the fit used it."""
        encoder = design.encoder
        assert isinstance(encoder, FormulaEncoder)
        plain = self._whole(design, dense(design.x[:, encoder.source_of[encoder.term_of] >= 0]))
        others = pd.DataFrame({name: as_cells(_column(v)) for name, v in self.values.items()})
        frame = pd.concat([pd.DataFrame(plain, columns=encoder.data_names), others], axis=1)
        return frame.iloc[:, self.order].set_axis(self.index)

    def arrays(self, design: Design) -> tuple[Any, pd.Series | pd.DataFrame]:
        """X and y of a fit to a matrix."""
        assert isinstance(design.encoder, MatrixEncoder)
        names = design.names if design.encoder.named else None
        X = self._whole(design, design.x)
        if not issparse(X):
            X = pd.DataFrame(X, self.index, names, copy=False)
        elif names is not None:
            X = pd.DataFrame.sparse.from_spmatrix(X, self.index, names).fillna(0)
        y = _column(self.values[design.response])
        if np.ndim(y) > 1:
            return X, y.set_axis(self.index)
        return X, pd.Series(y, self.index, name=design.response)

    def _whole(self, design: Design, kept: Stored) -> Stored:
        if kept.shape[0] == design.n_input:
            return kept
        if issparse(kept):
            order = np.argsort(np.append(design.positions, _left_out(design)))
            return vstack([kept, csr_array(self.left_out.T)], "csr")[order]
        whole = np.empty((design.n_input, kept.shape[1]))
        whole[design.positions], whole[_left_out(design)] = kept, self.left_out.T
        return whole


def variables(design: Design) -> dict[str, Any]:
    """What a formula took from the caller."""
    if not isinstance(design.encoder, FormulaEncoder):
        return {}
    memory = design.encoder.memory
    constants = {
        node.value: single(value) if length(value) == 1 else as_cells(_column(value))
        for node, value in memory.constants.items()
        if node.kind == "name"
    }
    outside = {name: as_cells(_column(value)) for name, value in memory.outside.items()}
    return constants | outside | memory.functions


def _left_out(design: Design) -> Ints:
    return np.delete(np.arange(design.n_input), design.positions)


def _copied(table: Table, position: int, in_formula: bool) -> Value:
    """A column that only an option names is a number or a grouping, which may be by dates."""
    if in_formula or table.numeric[position]:
        return take(table.value(position), np.arange(len(table.index)))
    codes, levels = pd.factorize(table.array(position))
    if pd.api.types.infer_dtype(levels) in (
        "integer",
        "floating",
        "boolean",
        "mixed-integer-float",
    ):
        return table.value(position)
    return Factor(codes, tuple(map(str, levels)), "text")


def _column(value: Value) -> Any:
    """The array that `as_value` turns into this value."""
    if not isinstance(value, Factor):
        return (
            pd.DataFrame(value.values.T, columns=value.suffixes)
            if isinstance(value, Matrix)
            else value
        )
    if value.kind in ("text", "logical"):
        return np.array(items(value), dtype=object)
    return pd.Categorical.from_codes(value.codes, list(value.levels), value.kind == "ordered")
