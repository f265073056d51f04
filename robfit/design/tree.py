"""A parsed R expression, and its text as R would print it."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
LITERALS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NA": None, "NULL": None}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}


class Node(NamedTuple):
    """One expression. Two nodes are equal when R takes them for the same variable."""

    kind: str  # name, number, string, literal, dot, call, operator or sum
    value: Any = None  # the name, number or text; the function; the operator, "(" for brackets
    arguments: tuple[Node, ...] = ()
    tags: tuple[str, ...] = ()  # each argument's keyword or "" in a call, and its sign in a sum

    def walk(self) -> Iterator[Node]:
        """This node and all inside it, in the order of the text."""
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    def names(self) -> list[str]:
        """The variables named inside, each once."""
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    def is_operator(self, *symbols: str) -> bool:
        return self.kind == "operator" and self.value in symbols

    def is_offset(self) -> bool:
        return self.kind == "call" and self.value == "offset"

    def text(self, backticks: bool = False) -> str:
        """R's deparse(). With backticks it parses back to this node."""
        parts = [argument.text(backticks) for argument in self.arguments]
        tagged = zip(self.tags, parts, strict=True)
        match self.kind:
            case "name":
                return quoted(self.value) if backticks else self.value
            case "string":
                return json.dumps(self.value, ensure_ascii=False)
            case "sum":
                return " ".join(f"{sign} {part}" for sign, part in tagged)[2:]
            case "call":
                listed = (f"{quoted(tag)} = {part}" if tag else part for tag, part in tagged)
                return f"{self.value}({', '.join(listed)})"
            case "operator" if len(parts) == 1:
                return f"({parts[0]})" if self.value == "(" else self.value + parts[0]
            case "operator":
                return (self.value if self.value in _UNSPACED else f" {self.value} ").join(parts)
            case "number":
                return number_text(self.value, exact=backticks)
        return self.value


DOT = Node("dot", ".")


def quoted(name: str) -> str:
    """A name as it must be typed in a formula."""
    if re.fullmatch(NAME, name) and name != "." and name not in LITERALS:
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def number_text(number: float, exact: bool = False) -> str:
    """A number as R prints it: to 15 digits, fixed or scientific, whichever is shorter."""
    if not math.isfinite(number):
        return "Inf" if number > 0 else "-Inf"
    digits = 17 if exact and float(f"{number:.15g}") != number else 15
    mantissa, exponent = f"{number + 0.0:.{digits - 1}e}".split("e")
    mantissa = mantissa.rstrip("0")
    decimals = max(len(mantissa.split(".")[1]) - int(exponent), 0)
    return min(f"{number + 0.0:.{decimals}f}", f"{mantissa.rstrip('.')}e{exponent}", key=len)
