"""The errors and warnings that robfit raises."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path


class RobfitError(Exception):
    """Base of every error that robfit raises.

    Examples
    --------
    >>> import robfit
    >>> try:
    ...     robfit.fit("y ~ x", {"y": [1, 2, 3]})
    ... except robfit.RobfitError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(RobfitError, ValueError):
    """The data, the formula or an option cannot be used; the message gives the remedy.

    Examples
    --------
    >>> import robfit
    >>> issubclass(robfit.InputError, ValueError)
    True
    """


class RobfitWarning(UserWarning):
    """Base of every warning that robfit gives.

    Examples
    --------
    >>> import warnings, robfit
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", robfit.RobfitWarning)
    """


def warn(message: str) -> None:
    """Give a RobfitWarning that points at the user's own line."""
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RobfitWarning, stacklevel=level)


def suggestion(given: object, valid: Iterable[object]) -> str:
    """A sentence that names the valid value nearest to `given`; empty if there is none."""
    names = {str(name).lower(): str(name) for name in valid}
    nearest = difflib.get_close_matches(str(given).lower(), names, n=1, cutoff=0.4)
    return f" Did you mean {names[nearest[0]]!r}?" if nearest else ""


def one_of(argument: str, given: object, valid: Iterable[str]) -> str:
    """`given` in lower case, if it is among the valid strings; otherwise an error."""
    choices = list(valid)
    if isinstance(given, str) and given.lower() in choices:
        return given.lower()
    listed = ", ".join(map(repr, choices))
    raise InputError(
        f"{argument}={given!r} is not valid.{suggestion(given, choices)} Choose from {listed}."
    )


def require(holds: object, argument: str, given: object, wanted: str) -> None:
    """Raise unless `holds`, saying what the argument should have been."""
    if not holds:
        raise InputError(f"{argument}={given!r} is not valid: give {wanted}.")


def require_number(
    argument: str,
    given: object,
    low: float = 0.0,
    high: float = float("inf"),
    ends: str = "()",
    whole: bool = False,
) -> None:
    """Raise unless `given` is a number in the interval; `ends` says which ends belong to it."""
    inside = (
        isinstance(given, Integral if whole else Real)
        and not isinstance(given, bool)
        and (low < float(given) or (ends[0] == "[" and float(given) == low))
        and (float(given) < high or (ends[1] == "]" and float(given) == high))
    )
    kind = "a whole number" if whole else "a number"
    require(inside, argument, given, f"{kind} in {ends[0]}{low:g}, {high:g}{ends[1]}")
