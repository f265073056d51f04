"""R's scale(), poly(), bs() and ns(). `state` keeps what training found, for new data."""

from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline

from robfit.arrays import Floats
from robfit.design.arithmetic import Function
from robfit.design.values import Factor, Value, length, like, numbered, numbers, single
from robfit.sizes import require_size

_MAX_DEGREE = 25
_MAX_KNOTS = 1000


def observed(x: Value) -> Floats:
    """The values that are not missing, to take knots or moments from."""
    values = numbers(x)
    if values.ndim > 1:
        raise ValueError("it needs one column, but gets a matrix")
    if np.isinf(values).any():
        raise FloatingPointError(int(np.isinf(values).argmax()))
    values = values[~np.isnan(values)]
    if not len(values) or values.min() == values.max():
        raise ValueError("the variable is constant or has no values; leave the term out")
    return values


def _whole(value: Any, argument: str, low: int, high: int) -> int:
    if single(value) not in range(low, high + 1):
        raise ValueError(f"{argument} must be a whole number from {low} to {high}")
    return int(single(value))


def _scale(state: dict, x: Value, center: Any = True, scale: Any = True) -> Value:
    if not state:
        moments = [_moments(row, center, scale) for row in np.atleast_2d(numbers(x))]
        state["shift"], state["unit"] = np.array(moments).T[:, :, None]
    return like(x, ((numbers(x) - state["shift"]) / state["unit"]).reshape(numbers(x).shape))


def _moments(column: Floats, center: Any, scale: Any) -> tuple[float, float]:
    """TRUE asks for the mean or the root mean square, FALSE for none; a number is used as it is."""
    values = observed(column)
    shift, unit = single(center), single(scale)
    if isinstance(center, bool | Factor):
        shift = values.mean() if shift else 0.0
    if isinstance(scale, bool | Factor):
        unit = np.hypot.reduce(values - shift) / np.sqrt(len(values) - 1) if unit else 1.0
    return shift, unit


def orthogonal_polynomials(state: dict, x: Floats, degree: int) -> Floats:
    """Degrees 1 and up, orthonormal on the training values, by Arnoldi's recurrence."""
    if not state:
        values = observed(x)
        if degree >= len(np.unique(values)):
            raise ValueError("the degree must be less than the number of distinct values")
        state.update(middle=np.median(values), width=np.ptp(values), rows=len(values), steps=[])
    z, present = (x - state["middle"]) / state["width"], ~np.isnan(x)
    basis = np.full((degree + 1, len(x)), state["rows"] ** -0.5)
    for k in range(1, degree + 1):
        raised = z * basis[k - 1]
        if k > len(state["steps"]):
            lower = basis[:k, present]
            overlap = lower @ raised[present]
            state["steps"].append((overlap, np.linalg.norm(raised[present] - overlap @ lower)))
        overlap, norm = state["steps"][k - 1]
        basis[k] = (raised - overlap @ basis[:k]) / norm
    return basis[1:]


def _poly(state: dict, x: Value, degree: Any = 1, *, raw: Any = False) -> Value:
    if numbers(x).ndim > 1 or (isinstance(degree, np.ndarray) and length(degree) > 1):
        raise ValueError("poly() takes one variable: write poly(a, 2) * poly(b, 2)")
    highest = _whole(degree, "the degree", 1, _MAX_DEGREE)
    if single(raw):
        return numbered(numbers(x) ** np.arange(1.0, highest + 1)[:, None])
    return numbered(orthogonal_polynomials(state, numbers(x), highest))


def _knots(x: Value, df: Any, spent: int, knots: Any, boundary: Any, degree: int) -> Floats:
    """All knots, with the ends repeated; inner ones at quantiles unless they are given."""
    values = observed(x)
    ends = (
        np.array([values.min(), values.max()]) if boundary is None else np.sort(numbers(boundary))
    )
    if len(ends) != 2 or not 0 < np.ptp(ends) < np.inf:
        raise ValueError("Boundary.knots must be two different numbers")
    if knots is None:
        count = 0 if df is None else _whole(df, "df", spent, _MAX_KNOTS) - spent
        inside = values[(ends[0] <= values) & (values <= ends[1])]
        knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    inner = np.sort(numbers(knots))
    if not ((ends[0] < inner) & (inner < ends[1])).all():
        raise ValueError("a knot is not inside the boundary: lower df, or give knots = c(...)")
    require_size(length(x), len(inner) + degree)
    return np.concatenate([[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)])


def _b_splines(knots: Floats, degree: int) -> Any:
    """The basis as a function of x and the order of derivative. The end pieces extend outwards."""
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


def _bs(
    state: dict,
    x: Value,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> Value:
    power, first = _whole(degree, "the degree", 1, _MAX_DEGREE), int(not single(intercept))
    if not state:
        state["knots"] = _knots(x, df, power + 1 - first, knots, Boundary_knots, power)
    return numbered(_b_splines(state["knots"], power)(numbers(x)).T[first:])


def _ns(
    state: dict,
    x: Value,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> Value:
    """The cubic splines without curvature at the boundary, continued as straight lines."""
    first = int(not single(intercept))
    if not state:
        state["knots"] = _knots(x, df, 2 - first, knots, Boundary_knots, 3)
    low, high = state["knots"][[0, -1]]
    splines, z = (
        _b_splines((state["knots"] - low) / (high - low), 3),
        (numbers(x) - low) / (high - low),
    )
    inside = np.clip(z, 0, 1)
    basis = splines(inside) + splines(inside, 1) * (z - inside)[:, None]
    straight = np.linalg.qr(splines([0, 1], 2).T[first:], mode="complete").Q[:, 2:]
    return numbered((basis[:, first:] @ straight).T)


BASES: dict[str, Function] = {"scale": _scale, "poly": _poly, "bs": _bs, "ns": _ns}
