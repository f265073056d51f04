"""Formula text to a tree: formulaic's parser, given R's tokens and R's table of operators."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

lazy from formulaic.parser.types import FormulaParser, Operator, OperatorResolver, Token

from robfit.design.tree import DOT, LITERALS, NAME, Node
from robfit.errors import InputError

_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#.*)
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?)
    |(?P<name>{NAME}(?:::{NAME})?)
    |(?P<quoted>`(?:\\.|[^`\\])*`)
    |(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    |(?P<refused><-)
    |(?P<operator>\*\*|[<>=!]=|%(?:in|/|)%|[-+*/^:~<>!&|,=()])
    |(?P<other>.)""",
    re.VERBOSE,
)
# From the loosest binding to the tightest. "u" marks a prefix, "e" a sign in an exponent.
_PRECEDENCE = (
    ", ; = ; ~ ; | ; & ; u! ; < > <= >= == != ; + - ; * / ; %in% %% %/% ; : ; u- u+ ; "
    "^ e- e+ ; call u("
)
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_MAX_DEPTH = 100
_ADVICE = {
    "$": "write the column's name alone, and pass its frame as data",
    "[": "write c(1, 2) for a list, and pick rows or columns before the fit",
    "{": "write I(...) for arithmetic",
    "%": "the operators with % are %in%, %% and %/%",
    "&": "write a single &",
    "|": "write a single |",
    "<-": "in R this assigns; for a comparison write < - with a space",
    "and": "write &",
    "or": "write |",
    "in": "write %in%",
    "!": "put the negation in brackets, as in x * (!flag)",
    ")": "an argument is missing or the brackets do not pair",
    **dict.fromkeys("`\"'", "the quote is not closed"),
}
_NAME_ADVICE = "join terms with +, and put backticks round an unusual name, as in `900 nm`"

_Token = Node | str  # an operand or an operator


def parse(formula: str) -> tuple[Node, Node]:
    """The two sides of a formula."""
    if not isinstance(formula, str):
        raise InputError(
            f"The formula must be text such as 'y ~ x1 + x2', not a {type(formula).__name__}. "
            "For arrays use fit_matrix(X, y)."
        )
    return _sides(formula)


@lru_cache(maxsize=64)
def _sides(formula: str) -> tuple[Node, Node]:
    if formula.lstrip().startswith("~") or "~" not in formula:
        raise InputError(f"The formula {formula!r} has no response: write it as 'y ~ x1 + x2'.")
    match list(_tokens(formula)):
        case [Node() as left, "~", Node() as right]:  # y ~ . is spared the import of formulaic
            return left, right
        case tokens:
            tree = _tree(tokens)
    if not tree.is_operator("~") or sum(node.is_operator("~") for node in tree.walk()) > 1:
        raise InputError(f"The formula {formula!r} must have one ~, outside any brackets.")
    return tree.arguments[0], tree.arguments[1]


def _tokens(formula: str) -> Iterator[_Token]:
    """Operands and operators in turn, with prefixes and calls told from their look-alikes."""
    previous: _Token = "("
    depth = 0
    for match in _TOKEN.finditer(formula):
        kind, text = match.lastgroup, match.group()
        if kind == "space":
            continue
        tokens = _read(str(kind), text, previous)
        depth += (text == "(") - (text == ")")
        if not tokens or depth < 0:
            raise InputError(
                f"The formula cannot be read at {formula[match.start() :][:30]!r}: "
                f"{_ADVICE.get(text, _NAME_ADVICE)}."
            )
        yield from tokens
        previous = tokens[-1]
    if depth or not (isinstance(previous, Node) or previous == ")"):
        raise InputError(f"The formula {formula!r} ends early: add the missing term or bracket.")


def _read(kind: str, text: str, previous: _Token) -> list[_Token]:
    """The tokens that a piece of text stands for; none if it cannot follow `previous`."""
    if kind in ("refused", "other"):
        return []
    if isinstance(previous, Node) or previous == ")":
        if text == "(":
            return ["call", "("] if isinstance(previous, Node) and previous.kind == "name" else []
        return ["^" if text == "**" else text] if kind == "operator" and text != "!" else []
    if kind != "operator":
        return [_operand(kind, text)]
    if text in "+-":
        return [("e" if previous in ("^", "e-", "e+") else "u") + text]
    if text == "!" and previous in ("(", ",", "=", "~", "|", "&", "u!"):
        return ["u!"]
    return ["u(", "("] if text == "(" else []


def _operand(kind: str, text: str) -> Node:
    if kind == "number":
        return Node("number", float(text.rstrip("L")))
    if kind == "name":
        return DOT if text == "." else Node("literal" if text in LITERALS else "name", text)
    inner = re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), text[1:-1])
    return Node("name" if kind == "quoted" else "string", inner)


@cache
def _parser() -> Any:
    class Resolver(OperatorResolver):
        @property
        def operators(self) -> list[Operator]:
            return [
                Operator(
                    symbol,
                    arity=1 if symbol[0] in "ue" else 2,
                    fixity="prefix" if symbol[0] in "ue" else "infix",
                    precedence=rank,
                    associativity="right" if symbol[0] in "ue^" else "left",
                )
                for rank, group in enumerate(_PRECEDENCE.split(";"))
                for symbol in group.split()
            ]

    return FormulaParser(Resolver())


def _tree(tokens: list[_Token]) -> Node:
    """formulaic sees each operand as its position, so no name is ever run as code."""
    stream = [
        Token(str(position), kind="name")
        if isinstance(token, Node)
        else Token(token, kind="context" if token in ("(", ")") else "operator")
        for position, token in enumerate(tokens)
    ]
    return _node(_parser().get_ast_from_tokens(stream, context={}), tokens, 0)


def _node(branch: Any, tokens: list[Any], depth: int) -> Node:
    symbol = _symbol(branch)
    if not symbol:
        return tokens[int(branch.token)]
    if depth > _MAX_DEPTH:
        raise InputError(f"The formula is nested over {_MAX_DEPTH} deep: simplify it.")
    if symbol in (",", "="):
        raise InputError(f"The formula has {symbol!r} out of place: join terms with +.")
    if symbol in _COMPARISONS and _symbol(branch.args[0]) in _COMPARISONS:
        raise InputError("Comparisons cannot be chained: write (1 < x) & (x < 3).")

    def nodes(branches: list[Any]) -> tuple[Node, ...]:
        return tuple(_node(each, tokens, depth + 1) for each in branches)

    if symbol in ("+", "-"):
        signs, operands = _chain(branch, ("+", "-"))
        return Node("sum", None, nodes(operands), signs)
    if symbol == "call":
        name, items = nodes(branch.args[:1])[0].value, _chain(branch.args[1], (",",))[1]
        pairs = [nodes(item.args if _symbol(item) == "=" else [item]) for item in items]
        tags = tuple(pair[0].text().strip('"') if len(pair) == 2 else "" for pair in pairs)
        if len({*tags} - {""}) < len(tags) - tags.count(""):
            raise InputError(f"An argument of {name}() is given twice: remove one.")
        return Node("call", name, tuple(pair[-1] for pair in pairs), tags)
    return Node("operator", symbol.lstrip("ue"), nodes(branch.args))


def _symbol(branch: Any) -> str:
    return branch.operator.symbol if hasattr(branch, "operator") else ""


def _chain(branch: Any, symbols: tuple[str, ...]) -> tuple[tuple[str, ...], list[Any]]:
    """The symbols and operands of a + b - c ..., without recursion: it can be very long."""
    found, operands = [], []
    while _symbol(branch) in symbols:
        found.append(_symbol(branch))
        branch, last = branch.args
        operands.append(last)
    return (symbols[0], *found[::-1]), [branch, *operands[::-1]]
