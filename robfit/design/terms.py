"""R's algebra of model terms. A term is the sorted tuple of its variables' numbers."""

from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from math import comb

from robfit.design.tree import Node
from robfit.errors import InputError
from robfit.sizes import MAX_COLUMNS, require_size

Term = tuple[int, ...]
_PRODUCTS = (":", "*", "/", "%in%", "^")


class Terms:
    """The terms of a right-hand side, in R's order.

    A column of the data is numbered by its position, so `.` needs no names. Other
    variables are numbered from `width`, the number of columns, upwards.
    """

    def __init__(
        self,
        right: Node,
        positions: dict[str, int],
        width: int = 0,
        dot: Sequence[int] = (),
        rows: int = 1,
    ) -> None:
        self.intercept = True
        self.offsets: list[Node] = []
        self.written: dict[Node, int] = {}  # the variables that the text spells out
        self._positions, self._width, self._dot, self._rows = positions, width, dot, rows
        self._met: list[Iterable[int]] = []
        self.terms = sorted(self._expand(right, True), key=len)

    def ranks(self) -> dict[int, int]:
        """The order in which variables first appear, which is their order inside a term."""
        return {number: rank for rank, number in enumerate(dict.fromkeys(chain(*self._met)))}

    def _expand(self, node: Node, adding: bool) -> list[Term]:
        if node.kind == "dot":
            self._met.append(self._dot)
            return list(zip(self._dot))
        if node.kind == "sum" or node.is_operator("+", "-", "("):
            terms: dict[Term, None] = {}
            for sign, part in zip(node.tags or [node.value], node.arguments, strict=True):
                found = self._expand(part, adding == (sign != "-"))
                if sign != "-":
                    terms.update(dict.fromkeys(found))
                else:
                    for term in found:
                        terms.pop(term, None)
            return list(terms)
        if node.is_operator(*_PRODUCTS):
            return self._product(node, adding)
        if node.kind == "number" and node.value in (0, 1):
            self.intercept = adding == (node.value == 1)
            return []
        if node.is_offset():
            if not adding:
                _refuse_offset(node)
            self.offsets += [] if node in self.offsets else [node]
            return []
        return [(self._number(node),)]

    def _number(self, node: Node) -> int:
        if node.kind in ("number", "string", "literal"):
            raise InputError(
                f"{node.text()} is not a term. Put a column's name in backticks, as in "
                f"`{node.text().strip(chr(34))}`, and arithmetic inside I(), as in I(2 * x)."
            )
        if node.is_operator("|"):
            raise InputError(
                f"{node.text()}: random effects are not supported. Add the group as a fixed "
                "effect, as in y ~ x | g, or write I(a | b) for 'a or b'."
            )
        if node not in self.written:
            position = self._positions.get(node.value) if node.kind == "name" else None
            self.written[node] = self._width + len(self.written) if position is None else position
        self._met.append([self.written[node]])
        return self.written[node]

    def _product(self, node: Node, adding: bool) -> list[Term]:
        left = self._expand(node.arguments[0], adding)
        if node.value == "^":
            return self._power(left, node)
        right = self._expand(node.arguments[1], adding)
        nests = node.value in ("%in%", "/")
        if nests or not left or not right:
            _refuse_offset(node)
        if nests and len(left) * len(right) > MAX_COLUMNS:
            raise InputError(f"{node.text()} nests too many terms: name the few that you mean.")
        if not left or not right:
            raise InputError(f"One side of {node.text()} has no variable: remove it or use I().")
        if node.value == "%in%":
            return self._pairs(left, [_merged(right)])
        if node.value == "/":
            return list(dict.fromkeys(left + self._pairs([_merged(left)], right)))
        shared = len({*left} & {*right})  # a:b and b:a are one term
        require_size(self._rows, len(left) * len(right) - comb(shared, 2))
        main = left + right if node.value == "*" else []
        return list(dict.fromkeys(main + self._pairs(left, right)))

    def _power(self, terms: list[Term], node: Node) -> list[Term]:
        order = node.arguments[1]
        if order.kind != "number" or order.value < 2 or not order.value.is_integer():
            raise InputError(
                f"In {node.text()}, ^ crosses terms and takes a whole number from 2. "
                f"For a power write I({node.text()})."
            )
        variables = len(_merged(terms))
        steps = min(int(order.value), len(terms))
        count = sum(comb(len(terms), size) for size in range(1, min(steps, 30) + 1))
        require_size(self._rows, min(count, 2**variables - 1))
        crossed = terms
        for _ in range(steps - 1):
            crossed = self._pairs(terms, crossed)
        return crossed

    @staticmethod
    def _pairs(left: list[Term], right: list[Term]) -> list[Term]:
        return list(dict.fromkeys(tuple(sorted({*a, *b})) for a in left for b in right))


def _refuse_offset(node: Node) -> None:
    for offset in filter(Node.is_offset, node.walk()):
        raise InputError(f"{offset.text()} can only be added to a formula, with +.")


def _merged(terms: list[Term]) -> Term:
    return tuple(sorted(set(chain(*terms))))


def lower_terms(terms: list[Term]) -> dict[int, tuple[int, ...]]:
    """For each interaction's position, those of the other terms whose variables it has."""
    crossed = {place: term for place, term in enumerate(terms) if len(term) > 1}
    place_of = {term: place for place, term in enumerate(terms)} if crossed else {}
    found = {}
    for place, term in crossed.items():
        if 2 ** len(term) > len(terms):
            parts: Iterable[Term] = (other for other in terms if {*other} < {*term})
        else:
            parts = (*combinations(term, size) for size in range(1, len(term)))
        found[place] = tuple(sorted(place_of[part] for part in parts if part in place_of))
    return {place: lower for place, lower in found.items() if lower}


class Margins:
    """Says which factors of a term take contrasts: those whose margin is in an earlier term."""

    def __init__(self, terms: list[Term]) -> None:
        self._terms = terms
        self._place: dict[Term, int] = {}

    def covered(self, position: int, variable: int) -> bool:
        margin = tuple(other for other in self._terms[position] if other != variable)
        if not margin:
            return True
        self._place = self._place or {term: place for place, term in enumerate(self._terms)}
        if margin not in self._place:
            inside = (place for place, term in enumerate(self._terms) if {*margin} <= {*term})
            self._place[margin] = next(inside)
        return self._place[margin] < position
