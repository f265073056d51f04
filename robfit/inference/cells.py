"""The cells that the screen replaced, in terms of the user's variables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from robfit.arrays import Ints
from robfit.design import Design
from robfit.design.encoder import FormulaEncoder
from robfit.design.layout import Layout, sources
from robfit.design.source import Source
from robfit.design.tree import Node
from robfit.design.values import Factor, label, numbers
from robfit.inference.predictors import variables_of
from robfit.screen.new_rows import codes_read
from robfit.sparsity import Stored, cells_at, changed_cells, dense

REASONS = ("missing", "missing-value code", "outlying")


def replaced_cells(design: Design, source: Source | None, used: Stored) -> pd.DataFrame:
    """`row` (its place in the design), `column`, `given`, `used` and `reason`, by row.

    A term in one variable is listed under that variable, with its likeliest level or with the
    observed value whose columns are nearest to those used. A product follows its parts, unlisted.
    """
    if used is design.x:
        none = np.zeros(0, dtype=int)
        return _frame(none, design.names[:0], np.zeros(0), np.zeros(0), none)
    rows, columns = changed_cells(design.x, used)
    listed = np.isin(columns, list(Layout.of(design).products))
    parts, encoder = [], design.encoder
    for term, names in sources(encoder).items() if isinstance(encoder, FormulaEncoder) else ():
        own = np.flatnonzero(design.term_of == term)
        cells = (design.term_of[columns] == term) & ~listed
        if source is None or len(names) > 1 or not cells.any():
            continue
        values = variables_of(design, source, [Node("name", name) for name in names])
        if len(values) == 1 and np.ndim(values[names[0]]) == 1:
            assert isinstance(encoder, FormulaEncoder)
            levels = encoder.codings[term][0].variable in encoder.levels
            places, given = np.unique(rows[cells]), values[names[0]]
            donors = _donors(used[:, own], places, levels)
            reasons = np.where(np.isnan(design.x[:, own][places].sum(axis=1)), 0, 2)
            parts.append(_frame(places, names[0], given[places], given[donors], reasons))
            listed |= cells
    rows, columns = rows[~listed], columns[~listed]
    given = cells_at(design.x, rows, columns)
    reasons = np.where(np.isnan(given), 0, 2)
    for column, codes in codes_read(design.x, used).items() if len(rows) else ():
        reasons[(columns == column) & np.isin(given, codes)] = 1
    plain = _frame(rows, design.names[columns], given, cells_at(used, rows, columns), reasons)
    if not parts:
        return plain
    cells = pd.concat([plain, *parts] if len(plain) else parts).drop_duplicates(["row", "column"])
    return cells.sort_values("row", kind="stable")


def _frame(rows: Ints, names: Any, given: Any, used: Any, reasons: Ints) -> pd.DataFrame:
    given, used = (np.asarray(v, float if v.dtype == float else object) for v in (given, used))
    reason = pd.Categorical.from_codes(reasons, list(REASONS))
    return pd.DataFrame(
        {"row": rows, "column": names, "given": given, "used": used, "reason": reason}
    )


def _donors(x: Stored, replaced: Ints, levels: bool) -> Ints:
    """For each replaced row of a term's columns, the other row that is most like it."""
    others = np.delete(np.arange(x.shape[0]), replaced)
    keys = x[others] if isinstance(x, np.ndarray) else x[others] @ np.cos(np.arange(x.shape[1]))
    first = np.unique(keys, axis=0, return_index=True)[1]
    distinct, x = dense(x[others[first]]), dense(x[replaced])
    if levels:  # the stand-in is a mixture of the levels' rows
        pure, mixed = (np.column_stack([each, np.ones(len(each))]).T for each in (distinct, x))
        return others[first[np.linalg.lstsq(pure, mixed)[0].argmax(axis=0)]]
    return others[first[KDTree(distinct).query(x)[1]]]


def labelled_cells(design: Design, cells: pd.DataFrame) -> pd.DataFrame:
    labels = design.index.to_flat_index()[cells["row"]]
    index = pd.MultiIndex.from_arrays([labels, cells["column"]], names=["row", "column"])
    return cells[["given", "used", "reason"]].set_axis(index)


def source_as_used(design: Design, source: Source, cells: pd.DataFrame) -> Source:
    """With the listed stand-ins in the variables of the coded terms."""
    encoder, values = design.encoder, dict(source.values)
    if not isinstance(encoder, FormulaEncoder):
        return source
    known = encoder.memory.outside | values
    for name, own in cells[cells["column"].isin(list(known))].groupby("column"):
        value, rows = known[name], design.positions[own["row"]]
        if isinstance(value, Factor):
            codes = value.codes.copy()
            codes[rows] = pd.Index(value.labels).get_indexer(own["used"].map(label))
            values[name] = replace(value, codes=codes)
        else:
            values[name] = column = numbers(value).copy()
            column[rows] = own["used"]
    return replace(source, values=values)
