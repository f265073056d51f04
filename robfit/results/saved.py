"""What a Fit and a Path share: a design, names for its coefficients, and a versioned pickle."""

from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from robfit.design import Design
from robfit.storage import format_1, record
from robfit.storage.functions import make_runnable

INTERCEPT = "(Intercept)"


def restore(kind: type, version: int) -> Any:
    """An empty result. A pickle calls this before it loads any of the result's parts."""
    record.require_readable(version)
    if version == 1:
        format_1.supply_classes()
    return object.__new__(kind)


class Result:
    _parts: ClassVar[tuple[str, ...]]  # the attributes that are stored, without their underscore
    _design: Design

    @cached_property
    def _names(self) -> pd.Index:
        """By column of a Solution, so with the intercept even if the model has none."""
        return self._design.names.insert(0, INTERCEPT)

    @property
    def _first(self) -> int:
        """The first column of a Solution that the model has."""
        return 1 - self._design.intercept

    def _state(self) -> dict[str, Any]:
        return {part: getattr(self, f"_{part}") for part in self._parts}

    def __reduce__(self) -> tuple[Any, ...]:
        state = record.encoded(self._state(), pickling=True)
        return restore, (type(self), record.FORMAT_VERSION), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:
            self._take(format_1.migrated(state))
            return
        self._take(record.decoded(state))
        make_runnable(self._design)

    def _take(self, parts: dict[str, Any]) -> None:
        vars(self).update({f"_{name}": part for name, part in parts.items()})
