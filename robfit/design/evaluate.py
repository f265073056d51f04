"""Evaluates the variables of a formula, on training data or on new data."""

import inspect
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Ints
from robfit.design.arithmetic import FUNCTIONS, OPERATORS, SUMMARIES, bind_columns
from robfit.design.bases import BASES
from robfit.design.contrasts import Choice
from robfit.design.diagnose import check_text, infinite, unknown_column
from robfit.design.factors import FACTORS
from robfit.design.table import Table, require_aligned
from robfit.design.tree import LITERALS, Node
from robfit.design.values import (
    Factor,
    Matrix,
    Value,
    as_value,
    conform,
    is_label,
    is_missing,
    length,
    logical,
    numbers,
    single,
    take,
)
from robfit.errors import InputError, suggestion

_STATEFUL = BASES | FACTORS
_CONSTANTS = {"pi": np.pi, "Inf": np.inf, "T": True, "F": False}
_CONSTANT_KINDS = ("number", "string", "literal")
_NULL = Node("literal", "NULL")
_INSTEAD = {
    "Q": "Put the name in backticks.",
    "strata": "Add it to the formula as a term by itself, as in Surv(t, e) ~ x + strata(g).",
    "cluster": 'Give it as an option, as in cluster="id".',
    "s": "For a smooth term write ns(x, df = 4).",
    "center": "Write scale(x, scale = FALSE).",
    "standardize": "Write scale(x).",
}


@dataclass
class Memory:
    """What evaluation on the training data leaves for new data."""

    index: pd.Index  # of the training data
    types: dict[str, Factor] = field(default_factory=dict)  # the levels of non-numeric columns
    outside: dict[str, Value] = field(default_factory=dict)  # the caller's, with a value a row
    constants: dict[Node, Value] = field(default_factory=dict)  # k, mean(x), c(1, 2)
    states: dict[Node, dict] = field(default_factory=dict)  # knots, levels, centres
    functions: dict[str, Callable] = field(default_factory=dict)  # the caller's


class Scope:
    """The names in reach of a formula. `context`, the caller's variables, is None for new data."""

    def __init__(
        self,
        table: Table,
        memory: Memory,
        context: Mapping[str, Any] | None = None,
        rows: Ints | None = None,
        lenient: bool = False,
    ) -> None:
        self.lenient = lenient  # does a new level give NaN rather than an error?
        self.table, self.memory, self.context = table, memory, context
        self.training = context is not None
        self._rows = slice(None) if rows is None else rows
        self.index = table.index if rows is None else table.index[rows]
        self._columns: dict[str, Value] = {}

    def variable(self, node: Node) -> Value:
        """The value of a whole variable: one entry for each row."""
        with np.errstate(all="ignore"):
            value = self.evaluate(node)
        if length(value) != len(self.index):
            if node.kind == "name":
                raise self._not_a_column(node.value, f"has length {length(value)}")
            raise InputError(
                f"{node.text()} has length {length(value)}, but the data has {len(self.index)} "
                "rows. A term needs one value for each row."
            )
        if isinstance(value, Matrix) and len(value.values) == 1:
            return value.values[0]
        return value

    def evaluate(self, node: Node) -> Value:
        if node in self.memory.constants:
            return self.memory.constants[node]
        if node.kind == "name":
            if node.value not in self._columns:
                self._columns[node.value] = self._lookup(node.value)
            return self._columns[node.value]
        if node.kind == "dot":
            raise InputError("`.` stands for the other columns only as a term, as in y ~ . - x.")
        if node.kind in _CONSTANT_KINDS:
            entry = LITERALS[node.value] if node.kind == "literal" else node.value
            return logical(False, True) if entry is None else as_value(entry, node.text())
        value = self._apply(node)
        if self.training and (length(value) != len(self.index) or node.value in SUMMARIES):
            self.memory.constants[node] = value
        return value

    def names_in(self, node: Node) -> list[str]:
        """The variables that its value rests on, which the name of a contrast is not."""
        if node.kind == "call" and node.value == "C" and "C" not in self.memory.functions:
            node = Choice.of(node).factor
        inner = (name for argument in node.arguments for name in self.names_in(argument))
        return [node.value] if node.kind == "name" else list(dict.fromkeys(inner))

    def _lookup(self, name: str) -> Value:
        position = self.table.position(name)
        if position is None:
            return self._from_caller(name) if self.training else self._remembered(name)
        value = self.table.value(position)
        if not self.training:
            return conform(value, self.memory.types.get(name), name, self.lenient)
        return self._learn(name, value)

    def _learn(self, name: str, value: Value) -> Value:
        if isinstance(value, Factor):
            self.memory.types[name] = replace(value, codes=np.empty(0, dtype=int))
        return take(value, self._rows)

    def _from_caller(self, name: str) -> Value:
        found = self._find(name)
        if found is None or callable(found) or inspect.ismodule(found):
            found = _CONSTANTS.get(name)
        if found is None:
            raise unknown_column(name, self.table)
        require_aligned(found, self.table.index if self.table.labelled else None, name)
        try:
            value = deepcopy(as_value(found, name))
        except ValueError:
            raise self._not_a_column(name, f"is a {type(found).__name__}") from None
        if length(value) != len(self.table.index):
            self.memory.constants[Node("name", name)] = value
            return value
        self.memory.outside[name] = value
        return self._learn(name, value)

    def _remembered(self, name: str) -> Value:
        if name in self.memory.outside and self.index.equals(self.memory.index):
            return self.memory.outside[name]
        raise unknown_column(name, self.table, "the new data")

    def _not_a_column(self, name: str, fact: str) -> InputError:
        return InputError(
            f"{unknown_column(name, self.table)} (Your variable {name} {fact}, where a number or "
            "a label for each row is needed.)"
        )

    def _find(self, name: str) -> Any:
        """The caller's variable, following dots as in np.log; None if there is none."""
        assert self.context is not None
        root, *path = name.split(".")
        found = self.context.get(root, np if root == "np" else None)
        if path and isinstance(found, pd.DataFrame | pd.Series | np.ndarray):
            return None  # x.mean and df.x would stay tied to the training data
        return reduce(lambda owner, part: getattr(owner, part, None), path, found)

    def _function(self, node: Node) -> Callable[..., Value]:
        """R's function, unless the caller has defined one of that name; else the caller's."""
        name = node.value.split("::")[-1]
        if self.context is not None:
            found = self._find(node.value)
            own = inspect.isfunction(found) and found.__module__ == self.context.get("__name__")
            if own or (callable(found) and name not in (*FUNCTIONS, *_STATEFUL, "cbind")):
                self.memory.functions[node.value] = found
        if node.value in self.memory.functions:
            return partial(self._call_python, node)
        if name in _STATEFUL:
            state = self.memory.states.setdefault(node, {})
            return partial(_STATEFUL[name], state | {"lenient": True} if self.lenient else state)
        if name == "cbind":
            pairs = zip(node.tags, node.arguments, strict=True)
            names = [tag or (each.value if each.kind == "name" else "") for tag, each in pairs]
            return lambda *columns: bind_columns(list(columns), names)
        if name in FUNCTIONS:
            return FUNCTIONS[name]
        advice = _INSTEAD.get(name) or (
            "Define a Python function of that name, or compute the column beforehand."
            + suggestion(name, [*FUNCTIONS, *_STATEFUL])
        )
        raise InputError(f"The function {name}() in {node.text()} is not known. {advice}")

    def _apply(self, node: Node) -> Value:
        if node.kind == "sum":
            function: Callable[..., Value] = partial(_signed_sum, node.tags)
        elif node.kind == "operator":
            function = OPERATORS[node.value, len(node.arguments)]
        else:
            function = self._function(node)
            if node.value == "C" and "C" not in self.memory.functions:
                node = Choice.of(node).factor
        has_keywords = node.kind == "call" and node.value != "cbind"
        tags = node.tags if has_keywords else [""] * len(node.arguments)
        pairs = [
            (tag.replace(".", "_"), None if tag and each == _NULL else self.evaluate(each))
            for tag, each in zip(tags, node.arguments, strict=True)
        ]
        try:
            return function(*(v for tag, v in pairs if not tag), **{t: v for t, v in pairs if t})
        except InputError:
            raise
        except FloatingPointError as error:
            raise infinite(node.arguments[0].text(), self.index[error.args[0]]) from None
        except (ValueError, TypeError, ArithmeticError, IndexError, AttributeError) as error:
            for name in self.names_in(node):
                check_text(self.evaluate(Node("name", name)), name)
            raise InputError(f"{node.text()} cannot be evaluated: {_reason(error)}.") from None

    def _call_python(self, node: Node, *arguments: Value, **keywords: Value) -> Value:
        """Call a function of the caller's on NumPy arrays and Python scalars."""
        pairs = sorted(zip(node.tags, node.arguments, strict=True), key=lambda pair: bool(pair[0]))
        given = [
            _to_python(value, each in self.memory.constants or each.kind in _CONSTANT_KINDS)
            for value, (_, each) in zip([*arguments, *keywords.values()], pairs, strict=True)
        ]
        named = dict(zip(keywords, given[len(arguments) :], strict=True))
        try:
            result = self.memory.functions[node.value](*given[: len(arguments)], **named)
            return as_value(result, node.text())
        except Exception as error:
            raise InputError(f"{node.text()} failed: {type(error).__name__}: {error}") from error


def _reason(error: Exception) -> str:
    """In place of Python's and NumPy's wording, which speaks of robfit's insides."""
    if keyword := re.search(r"unexpected keyword argument '(.*?)'", str(error)):
        return f"the argument {keyword[1].replace('_', '.')} is not supported; check its spelling"
    if "broadcast" in str(error):
        return "its parts differ in length; each must have one value, or one for each row"
    if isinstance(error, ValueError):
        return str(error).rstrip(".")
    return "an argument is missing, surplus or out of range"


def _signed_sum(signs: tuple[str, ...], first: Value, *others: Value) -> Value:
    for sign, other in zip(signs[1:], others, strict=True):
        first = OPERATORS[sign, 2](first, other)
    return first


def _to_python(value: Value | None, constant: bool) -> Any:
    if value is None:
        return None
    if constant and length(value) == 1:
        entry = single(value)
        return int(entry) if isinstance(entry, float) and entry.is_integer() else entry
    if isinstance(value, Factor) and (is_label(value) or not is_missing(value).any()):
        array = np.array([*value.levels, None], dtype=object)[value.codes]
        return array if is_label(value) else array.astype(bool)
    return numbers(value).T.copy()
