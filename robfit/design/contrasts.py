"""R's contrasts: those of an ordered factor, and those that C(g, contr, how.many) chooses."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfit.arrays import Floats
from robfit.design.bases import orthogonal_polynomials
from robfit.design.tree import Node
from robfit.design.values import Matrix, Value, is_label, items, numbered, numbers, single
from robfit.errors import InputError

_MAX_DEGREE = 94  # as in R
_FACTOR_TAGS = ("object", "levels")


def _treatment(labels: list[str], base: float = 1) -> Matrix:
    if base not in range(1, len(labels) + 1):
        raise ValueError(f"base must be a level's position, from 1 to {len(labels)}")
    kept = np.delete(np.arange(len(labels)), int(base) - 1)
    return Matrix(np.eye(len(labels))[kept], [labels[level] for level in kept])


def _sum(labels: list[str]) -> Matrix:
    count = len(labels) - 1
    return numbered(np.column_stack([np.eye(count), -np.ones(count)]))


def _helmert(labels: list[str]) -> Matrix:
    count = len(labels)
    return numbered((np.diag(np.arange(count)) - np.tri(count, k=-1))[1:])


def polynomial(labels: list[str], scores: Floats | None = None) -> Matrix:
    count = len(labels)
    if count - 1 > _MAX_DEGREE:
        raise ValueError(f"{count} levels are too many for polynomial contrasts")
    scores = np.arange(float(count)) if scores is None else np.atleast_1d(scores)
    if len(np.unique(scores)) != count or len(scores) != count:
        raise ValueError(f"scores must be {count} distinct numbers")
    degrees = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count))][: count - 1]
    return Matrix(orthogonal_polynomials({}, scores, count - 1), degrees)


_KINDS: dict[str, Callable[..., Matrix]] = {
    "treatment": _treatment,
    "sum": _sum,
    "helmert": _helmert,
    "poly": polynomial,
    "SAS": lambda labels: _treatment(labels, len(labels)),
}


class Choice(NamedTuple):
    """A call of C(), taken apart."""

    factor: Node  # the call without what concerns the contrasts
    arguments: dict[str, Node]  # the rest, by R's names

    @classmethod
    def of(cls, call: Node) -> Choice:
        free = (tag for tag in ("object", "contr", "how.many") if tag not in call.tags)
        named = {
            tag or next(free, "..."): each
            for tag, each in zip(call.tags, call.arguments, strict=True)
        }
        own = {tag: named.pop(tag) for tag in _FACTOR_TAGS if tag in named}
        tags = tuple("" if tag == "object" else tag for tag in own)
        return cls(Node("call", call.value, tuple(own.values()), tags), named)

    def contrasts(self, labels: list[str], evaluate: Callable[[Node], Value]) -> Matrix:
        """As (columns, levels), with what R appends to the variable's name for each column."""
        given = dict(self.arguments)
        contr, most = given.pop("contr", Node("name", "contr.treatment")), given.pop("how.many", 0)
        kind = str(contr.value).removeprefix("contr.")
        if kind in _KINDS:
            names = labels
            if contr.kind == "call":
                names, given = _called(contr, labels, evaluate, given)
            options = {tag: numbers(evaluate(each)).squeeze()[()] for tag, each in given.items()}
            try:
                found = _KINDS[kind](names, **options)
            except TypeError:
                raise ValueError(f"contr.{kind} does not take {', '.join(options)}") from None
        elif contr.kind == "string" or kind != str(contr.value) or kind.lower() in _KINDS or given:
            raise ValueError(f"give a matrix, or one of contr.{', contr.'.join(_KINDS)}")
        else:
            found = _completed(evaluate(contr), len(labels))
        count = single(evaluate(most)) if isinstance(most, Node) else len(labels) - 1
        if count not in range(1, len(labels)):
            raise ValueError(f"how.many must be from 1 to {len(labels) - 1}")
        return Matrix(found.values[: int(count)], found.suffixes[: int(count)])


def _called(
    contr: Node, names: list[str], evaluate: Callable[[Node], Value], given: dict[str, Node]
) -> tuple[list[str], dict[str, Node]]:
    """The names and the further arguments of a call such as contr.treatment(3, base = 2)."""
    free = iter(("n", "scores" if contr.value == "contr.poly" else "base"))
    pairs = zip(contr.tags, contr.arguments, strict=True)
    given = given | {tag or next(free, "..."): each for tag, each in pairs}
    if "n" in given:
        n = evaluate(given.pop("n"))
        count = len(items(n)) if is_label(n) else single(n)
        if count != len(names):
            raise ValueError(f"the factor has {len(names)} levels in the rows used, not {count:g}")
        names = items(n) if is_label(n) else [str(level + 1) for level in range(len(names))]
    return names, given


def _completed(given: Value, levels: int) -> Matrix:
    """The user's contrasts, followed as in R by a basis of what they leave."""
    values = np.atleast_2d(numbers(given))
    if values.shape[1] != levels or not np.isfinite(values).all():
        raise ValueError(f"the contrasts need a row of numbers for each of the {levels} levels")
    values = values[: levels - 1]
    full = np.vstack([np.ones(levels), values]).T
    if np.linalg.matrix_rank(full) <= len(values):
        raise ValueError("the contrasts depend on each other or on the intercept")
    found = numbered(np.vstack([values, np.linalg.qr(full, "complete")[0].T[len(values) + 1 :]]))
    own = [*(given.suffixes if isinstance(given, Matrix) else ()), *[""] * levels]
    return Matrix(found.values, [a or b for a, b in zip(own, found.suffixes, strict=False)])


def chosen_contrasts(
    node: Node, labels: list[str], evaluate: Callable[[Node], Value]
) -> Matrix | None:
    """Those that a variable asks for; None if it leaves them to the default."""
    if node.kind != "call" or node.value != "C" or not (choice := Choice.of(node)).arguments:
        return None
    try:
        return choice.contrasts(labels, evaluate)
    except ValueError as error:
        raise InputError(f"{node.text()} cannot be coded: {str(error).rstrip('.')}.") from None
