"""A result's parts as a record of plain data, which names no class and needs no pandas version.

A record holds None, booleans, numbers, text, lists, NumPy arrays of numbers, and dicts whose
"is" names one of the kinds in `schema` or `values`. Saved files and pickles both hold one.
"""

import json
import pickle
from typing import Any

import cloudpickle
import numpy as np

from robfit.errors import InputError, RobfitError
from robfit.storage.schema import KINDS, NAMES, stored_fields
from robfit.storage.values import VALUES, numpy_function

FORMAT_VERSION = 2
_LONG = 100  # a list of this many names is stored as one array of bytes


def require_readable(version: int) -> None:
    if version > FORMAT_VERSION:
        raise RobfitError(
            f"This result was saved in format {version}, but this version of robfit reads "
            f"formats up to {FORMAT_VERSION}. Upgrade robfit, or fit the model again."
        )


def encoded(parts: dict[str, Any], pickling: bool = False) -> dict[str, Any]:
    """Only the record of a pickle can hold the user's own functions and classes, as they are."""
    encoder = _Encoder(pickling)
    return {"format": FORMAT_VERSION, "parts": {k: encoder.plain(v) for k, v in parts.items()}}


def decoded(record: dict[str, Any]) -> dict[str, Any]:
    require_readable(record["format"])
    return {name: _built(part) for name, part in record["parts"].items()}


class _Encoder:
    def __init__(self, pickling: bool) -> None:
        self._pickling = pickling
        self._seen: dict[int, tuple[Any, Any]] = {}  # so that shared parts are stored once

    def plain(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "fiubU":
            return value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._compound(value)
        return self._seen[id(value)][1]

    def _compound(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value
        if isinstance(value, list):
            if len(value) < _LONG or {*map(type, value)} != {str}:
                return list(map(self.plain, value))
            return {"is": "names", "json": np.frombuffer(json.dumps(value).encode(), np.uint8)}
        if type(value) in NAMES:
            named = {name: self.plain(getattr(value, name)) for name in stored_fields(type(value))}
            return {"is": NAMES[type(value)], "fields": named}
        if isinstance(value, type) and value in NAMES:  # an option with its default settings
            return self._compound(value())
        for name, (kind, parts, _) in VALUES.items():
            if isinstance(value, kind):
                return {"is": name, "parts": list(map(self.plain, parts(value)))}
        if callable(value) and numpy_function(getattr(value, "__name__", "")) is value:
            return {"is": "numpy function", "name": value.__name__}
        if hasattr(value, "__array__"):  # a column of another library, given as an option
            return self.plain(np.asarray(value))
        return self._users_own(value)

    def _users_own(self, value: Any) -> dict[str, Any]:
        if not self._pickling:
            what = getattr(value, "__name__", type(value).__name__)
            raise InputError(
                f"save() stores plain data only, and this fit rests on {what!r}, which is code "
                "from outside robfit. Pickle the fit, or compute such a term's column beforehand."
            )
        if callable(value) and not isinstance(value, type):  # by value, as a lambda must be
            value = _ByValue(value)
        return {"is": "object", "object": value}


class _ByValue:
    """A function that is pickled with its code. It unpickles as the function itself."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (cloudpickle.dumps(self._function),)


def _built(plain: Any) -> Any:
    if isinstance(plain, list):
        return list(map(_built, plain))
    if not isinstance(plain, dict):
        return plain
    match plain["is"]:
        case "names":
            return json.loads(plain["json"].tobytes())
        case "numpy function":
            return numpy_function(plain["name"])
        case "object":
            return plain["object"]
        case name if name in VALUES:
            return VALUES[name][2](*_built(plain["parts"]))
        case name:
            return KINDS[name](**{key: _built(part) for key, part in plain["fields"].items()})
