"""R's operators and its functions on numbers."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from robfit.arrays import Floats
from robfit.design.values import (
    Factor,
    Matrix,
    Value,
    as_factor,
    is_label,
    is_missing,
    label,
    length,
    like,
    logical,
    numbered,
    numbers,
    single,
)

Function = Callable[..., Value]


def elementwise(function: Callable[..., Any]) -> Function:
    def apply(*arguments: Value) -> Value:
        if len(arguments) != getattr(function, "nin", len(arguments)):
            raise ValueError("the number of arguments is wrong")
        model = max(arguments, key=lambda argument: isinstance(argument, Matrix))
        return like(model, function(*map(numbers, arguments)))

    return apply


def _comparison(compare: np.ufunc) -> Function:
    def apply(left: Value, right: Value) -> Value:
        missing = is_missing(left) | is_missing(right)
        if not is_label(left) and not is_label(right):
            return logical(compare(_vector(left), _vector(right)), missing)
        sides = as_factor(left), as_factor(right)
        levels = sides[0].levels + sides[1].levels
        if compare not in (np.equal, np.not_equal):
            ordered = [side.levels for side in sides if side.kind == "ordered"]
            if not ordered or not set(map(label, levels)) <= set(map(label, ordered[0])):
                raise ValueError("< and > compare labels only within an ordered factor's levels")
            levels = ordered[0]
        return logical(compare(*(side.on_levels(levels).codes for side in sides)), missing)

    return apply


def _vector(value: Value) -> Floats:
    if numbers(value).ndim > 1:
        raise ValueError("it needs one column, but gets a matrix")
    return numbers(value)


def _not(x: Value) -> Value:
    return logical(_vector(x) == 0, is_missing(x))


def _and(left: Value, right: Value) -> Value:
    false = (_vector(left) == 0) | (_vector(right) == 0)  # false even if the other is missing
    return logical(~false, ~false & (is_missing(left) | is_missing(right)))


def _is_in(x: Value, table: Value) -> Value:
    if not is_label(x) and not is_label(table):
        found = np.isin(_vector(x), _vector(table))
    else:
        found = as_factor(x).on_levels(as_factor(table).used().levels).codes >= 0
    return logical(found | (is_missing(x) & is_missing(table).any()))


def _sequence(start: Value, to: Value, by: Any = None, length_out: Any = None) -> Value:
    first, last = single(start), single(to)
    step = single(by) if by is not None else 1.0 if last >= first else -1.0
    count = int((last - first) / step + 1e-10) + 1 if length_out is None else single(length_out)
    if not 0 < count <= 1e7:
        raise ValueError("a sequence must have from 1 to 10 million values")
    if length_out is not None:
        return np.linspace(first, last, int(count))
    return np.clip(first + step * np.arange(count), min(first, last), max(first, last))


def _combine(*parts: Value) -> Value:
    if not any(map(is_label, parts)):
        joined = np.concatenate([_vector(part) for part in parts])
        truths = all(isinstance(part, Factor) for part in parts)
        return logical(joined == 1, np.isnan(joined)) if truths else joined
    levels = sorted({text for part in parts for text in as_factor(part).used().labels})
    codes = np.concatenate([as_factor(part).on_levels(levels).codes for part in parts])
    return Factor(codes, tuple(levels), "text")


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    if any(is_label(side) and side.kind != "text" for side in (yes, no)):  # type: ignore[union-attr]
        raise ValueError("ifelse() would give a factor's codes: wrap it in as.character()")
    if {length(yes), length(no)} - {1, length(test)}:
        raise ValueError("yes and no must have one value, or as many as the test")
    rows = np.arange(length(test))
    source = np.where(_vector(test) != 0, rows % length(yes), length(yes) + rows % length(no))
    both = _combine(yes, no)
    if isinstance(both, Factor):
        return Factor(np.where(is_missing(test), -1, both.codes[source]), both.levels, both.kind)
    return np.where(is_missing(test), np.nan, numbers(both)[source])


def bind_columns(columns: list[Value], names: list[str]) -> Value:
    """R's cbind()."""
    values = np.array(np.broadcast_arrays(*map(_vector, columns)))
    return Matrix(values, names) if any(names) else numbered(values)


def _survival(time: Value, event: Value | None = None, *more: Value) -> Value:
    """R's Surv(), for right censoring. Without events, every time is one."""
    if more:
        raise ValueError("only right censoring is supported: give a time and an event")
    return bind_columns([time, np.ones(1) if event is None else event], ["time", "status"])


def _log(x: Value, base: Value | None = None) -> Value:
    if base is None:
        return like(x, np.log(numbers(x)))
    exact = {2: np.log2, 10: np.log10}.get(single(base))
    return like(x, exact(numbers(x)) if exact else np.log(numbers(x)) / np.log(single(base)))


def _round(x: Value, digits: Any = 0) -> Value:
    """To the nearer decimal as float64 measures it, and to the even one on a tie."""
    values, unit = numbers(x), 10.0 ** int(single(digits))
    below = np.floor(values * unit)
    down, up = below / unit, np.ceil(values * unit) / unit
    gap = (up - values) - (values - down)
    return like(x, np.where((gap < 0) | ((gap == 0) & (below % 2 == 1)), up, down))


def _parallel(keep_missing: np.ufunc, skip_missing: np.ufunc) -> Function:
    def apply(*parts: Value, na_rm: Any = False) -> Value:
        return reduce(elementwise(skip_missing if single(na_rm) else keep_missing), parts)

    return apply


def _complete(x: Value, na_rm: Any) -> Floats:
    values = numbers(x).ravel()
    if np.isnan(values).any() and not single(na_rm):
        raise ValueError("the variable has missing values: add na.rm = TRUE")
    if np.isnan(values).all():
        raise ValueError("the variable has no values")
    return values[~np.isnan(values)]


def _summary(statistic: Callable[[Floats], Any]) -> Function:
    def apply(x: Value, *others: Value, na_rm: Any = False) -> Value:
        if others:
            raise ValueError("it sums up one variable; pmax() and pmin() work row by row")
        return np.atleast_1d(statistic(_complete(x, na_rm)))

    return apply


def _quantile(x: Value, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: Any = False) -> Value:
    return np.quantile(_complete(x, na_rm), probs)


def _as_character(x: Value) -> Value:
    factor = as_factor(x)
    return Factor(factor.codes, factor.levels, "text").on_levels(sorted(factor.labels))


def _seq(*arguments: Value, **named: Value) -> Value:
    start = [named.pop("from")] if "from" in named else []
    return _sequence(*start, *arguments, **named)


OPERATORS: dict[tuple[str, int], Function] = {
    ("(", 1): lambda x: x,
    ("+", 1): elementwise(np.positive),
    ("-", 1): elementwise(np.negative),
    ("!", 1): _not,
    ("+", 2): elementwise(np.add),
    ("-", 2): elementwise(np.subtract),
    ("*", 2): elementwise(np.multiply),
    ("/", 2): elementwise(np.divide),
    ("^", 2): elementwise(np.power),
    ("%%", 2): elementwise(np.mod),
    ("%/%", 2): elementwise(np.floor_divide),
    ("<", 2): _comparison(np.less),
    (">", 2): _comparison(np.greater),
    ("<=", 2): _comparison(np.less_equal),
    (">=", 2): _comparison(np.greater_equal),
    ("==", 2): _comparison(np.equal),
    ("!=", 2): _comparison(np.not_equal),
    ("&", 2): _and,
    ("|", 2): lambda left, right: _not(_and(_not(left), _not(right))),
    ("%in%", 2): _is_in,
    (":", 2): _sequence,
}

# A summary is taken once, from the training rows.
SUMMARIES: dict[str, Function] = {
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sum": _summary(np.sum),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "var": _summary(lambda x: np.square(x - x.mean()).sum() / (len(x) - 1.0)),
    "sd": _summary(lambda x: np.sqrt(np.square(x - x.mean()).sum() / (len(x) - 1.0))),
    "mad": _summary(lambda x: 1.4826 * np.median(abs(x - np.median(x)))),
    "IQR": _summary(lambda x: np.ptp(np.quantile(x, [0.25, 0.75]))),
    "quantile": _quantile,
}

_IN_NUMPY = (
    "abs sqrt exp expm1 log1p log2 log10 sign floor trunc "
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"
)
FUNCTIONS: dict[str, Function] = {
    **{name: elementwise(getattr(np, name)) for name in _IN_NUMPY.split()},
    **SUMMARIES,
    "I": lambda x: x,
    "offset": lambda x: _vector(x),
    "c": _combine,
    "seq": _seq,
    "Surv": _survival,
    "log": _log,
    "round": _round,
    "ceiling": elementwise(np.ceil),
    "plogis": elementwise(special.expit),
    "qlogis": elementwise(special.logit),
    "pnorm": elementwise(special.ndtr),
    "qnorm": elementwise(special.ndtri),
    "pmax": _parallel(np.maximum, np.fmax),
    "pmin": _parallel(np.minimum, np.fmin),
    "ifelse": _ifelse,
    "is.na": lambda x: logical(is_missing(x)),
    "as.logical": lambda x: _not(_not(x)),
    "as.character": _as_character,
}
