"""Limits on the slopes: lower <= beta <= upper in the data's units, with 0 between the two."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from robfit.errors import InputError, require

Pair = tuple[float, float]
Limits = Pair | Mapping[str, Pair]


def checked_limits(given: Any) -> Limits | None:
    """With infinities for None; None if nothing is limited."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        pairs = {str(name): _pair(f"limits[{name!r}]", pair) for name, pair in given.items()}
        return pairs or None
    pair = _pair("limits", given)
    return pair if np.isfinite(pair).any() else None


def _pair(argument: str, given: Any) -> Pair:
    given = (None, None) if given is None else given
    paired = isinstance(given, list | tuple | np.ndarray) and np.iterable(given) and len(given) == 2
    wanted = '(lower, upper), each a number or None; or such pairs by term, as in {"x": (0, None)}'
    require(
        paired and all(e is None or isinstance(e, Real) for e in given), argument, given, wanted
    )
    lower = -np.inf if given[0] is None else float(given[0])
    upper = np.inf if given[1] is None else float(given[1])
    if not lower <= 0 <= upper:
        raise InputError(
            f"{argument}={given!r} must have lower <= 0 <= upper, as in glmnet, since a term that "
            "is left out has the coefficient 0. To keep a slope above 2, add offset(2 * x) to "
            "the formula and limit x to (0, None)."
        )
    return lower, upper
