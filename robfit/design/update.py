"""R's update() on the text of a formula."""

from robfit.design.grouping import NONE, split
from robfit.design.parse import parse
from robfit.design.terms import Terms
from robfit.design.tree import DOT, Node


def updated_formula(old: str, new: str) -> str:
    """Change a formula as R's update() does: `.` in `new` is the same side of `old`.

    A `.` of `old` stays a `.`, so the names of the data's columns never become formula text.

    Examples
    --------
    >>> from robfit.design import updated_formula
    >>> updated_formula("y ~ a * b", "log(.) ~ . - a:b")
    'log(y) ~ a + b'
    >>> updated_formula("y ~ .", "~ . - x1")
    'y ~ . - x1'
    """
    one_sided = isinstance(new, str) and new.lstrip().startswith("~")
    (old_left, old_right), (left, right) = parse(old), parse("." + new if one_sided else new)
    (old_right, absorbed), bar = split(old_right), right.is_operator("|")
    if bar:  # without one, the fixed effects stay
        old_part = Node("sum", None, (NONE, *absorbed), ("+",) * (len(absorbed) + 1))
        part = _replace_dot(right.arguments[1], old_part)
        right, absorbed = split(right._replace(arguments=(right.arguments[0], part)))
    left = _replace_dot(left, old_left)
    freed = [Node("name", name) for name in old_left.names() if name not in left.names()]
    if freed:  # the old response does not slip in among the predictors
        signs = ("+",) + ("-",) * len(freed)
        old_right = _replace_dot(old_right, Node("sum", None, (DOT, *freed), signs))
    right = _replace_dot(right, old_right)
    text = right.text(backticks=True) if DOT in right.walk() else _simplified(right)
    if absorbed:
        text += " | " + " + ".join(term.text(backticks=True) for term in absorbed)
    return f"{left.text(backticks=True)} ~ {text}"


def _replace_dot(node: Node, by: Node, bare: bool = True) -> Node:
    """Put `by` for each dot, in brackets unless it stands where none are needed."""
    if node == DOT:
        compound = by.kind in ("sum", "operator") and not by.is_operator("(")
        return Node("operator", "(", (by,)) if compound and not bare else by
    enclosed = node.kind == "call" or node.is_operator("(")
    leads_sum = node.kind == "sum" and not (by.kind == "operator" and by.value[0] in "<>=!&|")
    arguments = (
        _replace_dot(argument, by, enclosed or (leads_sum and place == 0))
        for place, argument in enumerate(node.arguments)
    )
    return node._replace(arguments=tuple(arguments))


def _simplified(right: Node) -> str:
    model = Terms(right, {})
    texts = [
        f"({node.text(backticks=True)})" if node.kind == "operator" else node.text(backticks=True)
        for node in model.written
    ]
    parts = [":".join(texts[number] for number in term) for term in model.terms]
    parts += [offset.text(backticks=True) for offset in model.offsets]
    return (" + ".join(parts) or "1") + ("" if model.intercept else " - 1")
