"""The arguments that say something of each row: subset, offset and cluster."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Ints
from robfit.design.evaluate import Memory, Scope
from robfit.design.frames import is_frame
from robfit.design.parse import parse
from robfit.design.record import Design
from robfit.design.rows import named_or_given, row_values
from robfit.design.table import Table
from robfit.design.tree import Node
from robfit.design.values import Factor, Value
from robfit.errors import InputError


def expression(text: str, table: Table, argument: str) -> Node:
    """A column's name as it stands, or else an expression as in a formula."""
    if table.position(text) is not None:
        return Node("name", text)
    try:
        return parse(f"y ~ {text}")[1]
    except InputError as error:
        raise InputError(f"{argument}={text!r} is no column or expression. {error}") from None


def subset_of(given: Any, table: Table, memory: Memory, context: Mapping[str, Any]) -> Bools | None:
    """The rows that `subset` picks. `memory` learns the caller's variables that it uses."""
    if given is None:
        return None
    if not isinstance(given, str):
        return as_mask(named_or_given(table, given, "subset")[0])
    # A mean or a break of all the rows must not pass for that of the formula's rows.
    own = Memory(table.index, outside=memory.outside, functions=memory.functions)
    value = Scope(table, own, context).variable(expression(given, table, "subset"))
    memory.constants |= {node: v for node, v in own.constants.items() if node.kind == "name"}
    return as_mask(value)


def as_mask(value: Value) -> Bools:
    """As in R, a row for which it is missing is left out."""
    if not isinstance(value, Factor) or value.kind != "logical":
        raise InputError(
            "subset must be True or False for each row, as in subset='age > 30' or "
            "subset=data['age'] > 30. For row labels write data.index.isin(labels)."
        )
    if not (value.codes == 1).any():
        raise InputError("subset is True for no row: check its spelling and its values.")
    return value.codes == 1


def cluster_ways(given: Any) -> list[Any]:
    """The groupings in `cluster`, each the name of a column or a value for each row."""
    if given is None:
        return []
    if is_frame(given):
        table = Table(given, "cluster")
        if isinstance(given, pd.DataFrame):  # with its row labels, which are checked
            return [column for _, column in given.items()]
        return [table.array(position) for position in range(len(table.names))]
    if isinstance(given, np.ndarray) and given.ndim == 2:
        return list(given.T)
    several = isinstance(given, list | tuple) and (
        len(given) <= 2 or all(hasattr(each, "shape") and np.ndim(each) for each in given)
    )
    return list(given) if several else [given]


def cluster_names(given: Any) -> list[str]:
    return [way for way in cluster_ways(given) if isinstance(way, str)]


def clusters_of(design: Design, data: Any, given: Any) -> Ints | None:
    """(rows, ways): the cluster of each row of the design, numbered from 0 in each way."""
    if given is None:
        return None
    ways = cluster_ways(given)
    listed = len(ways) == 1 and isinstance(ways[0], list | tuple) and len(ways[0]) != design.n_input
    if len(ways) not in (1, 2) or listed:
        raise InputError(
            "cluster takes one grouping or two, each a column's name or a value for each of the "
            f"{design.n_input} rows of the data."
        )
    codes = [pd.factorize(row_values(design, data, way, "cluster"))[0] for way in ways]
    if not all(each.any() for each in codes):
        raise InputError("cluster has one value only: give two or more clusters.")
    return np.column_stack(codes)
