"""What a Fit and a Path share: a design, names for its coefficients, and a versioned pickle."""

from functools import cached_property
from typing import Any

import pandas as pd

from robfit.design import Design
from robfit.errors import RobfitError

FORMAT_VERSION = 1
INTERCEPT = "(Intercept)"


def restore(kind: type, version: int) -> Any:
    """An empty result. A pickle calls this before it loads any of the result's parts."""
    if version > FORMAT_VERSION:
        raise RobfitError(
            f"This {kind.__name__} was saved in format {version}, but this version of robfit reads "
            f"formats up to {FORMAT_VERSION}. Upgrade robfit, or fit the model again."
        )
    return object.__new__(kind)


class Result:
    _design: Design

    @cached_property
    def _names(self) -> pd.Index:
        """By column of a Solution, so with the intercept even if the model has none."""
        return self._design.names.insert(0, INTERCEPT)

    @property
    def _first(self) -> int:
        """The first column of a Solution that the model has."""
        return 1 - self._design.intercept

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}
        return restore, (type(self), FORMAT_VERSION), state
