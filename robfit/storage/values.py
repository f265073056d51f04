"""The values of pandas, NumPy and Python that are not plain data, taken apart and put together.

Each has a name, a function that gives its parts, and one that makes it from those parts.
"""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, sparray

_HARMLESS = ("clip", "round", "where")  # with the ufuncs, what a loaded formula may call


def numpy_function(name: str) -> Any:
    """NumPy's function of that name, if it does no more than compute; else None."""
    found = vars(np).get(name)
    return found if isinstance(found, np.ufunc) or name in _HARMLESS else None


def _index_parts(index: pd.Index) -> list[Any]:
    dtype = index.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return [index.array, None, index.name]
    numeric = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
    return [index.to_numpy() if numeric else index.tolist(), str(dtype), index.name]


def _dates_parts(index: pd.DatetimeIndex) -> list[Any]:
    instants = index.tz_convert(None) if index.tz else index
    return [instants.to_numpy(), _zone(index), index.freqstr, index.name]


def _zone(moment: Any) -> str | None:
    return None if moment.tz is None else str(moment.tz)


def _dates(instants: np.ndarray, zone: str | None, step: str | None, name: Any) -> pd.Index:
    index = pd.DatetimeIndex(instants)
    return pd.DatetimeIndex(
        index.tz_localize("UTC").tz_convert(zone) if zone else index, step, name=name
    )


def _sparse(data: np.ndarray, rows: np.ndarray, ends: np.ndarray, shape: list[int]) -> csc_array:
    """Checked, since the compiled products trust its indices."""
    x = csc_array((data, rows, ends), tuple(shape))
    x.check_format()
    return x


# The first that a value is an instance of describes it.
VALUES: dict[str, tuple[Any, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "tuple": (tuple, lambda v: [list(v)], tuple),
    "set": (set | frozenset, lambda v: [list(v)], set),
    "range": (range, lambda v: [v.start, v.stop, v.step], range),
    "mapping": (
        dict,
        lambda v: [list(v), list(v.values())],
        lambda k, v: dict(zip(k, v, strict=True)),
    ),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "missing": (type(pd.NA), lambda v: [], lambda: pd.NA),
    "missing time": (type(pd.NaT), lambda v: [], lambda: pd.NaT),
    "timestamp": (
        pd.Timestamp,
        lambda v: [v.isoformat(), _zone(v)],
        lambda text, zone: pd.Timestamp(text, tz=zone),
    ),
    "datetime": (datetime, lambda v: [v.isoformat()], datetime.fromisoformat),
    "date": (date, lambda v: [v.isoformat()], date.fromisoformat),
    "time": (time, lambda v: [v.isoformat()], time.fromisoformat),
    "duration": (timedelta, lambda v: [pd.Timedelta(v).isoformat()], pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], pd.Period),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "row numbers": (
        pd.RangeIndex,
        lambda v: [v.start, v.stop, v.step, v.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "nested labels": (
        pd.MultiIndex,
        lambda v: [[v.get_level_values(level) for level in range(v.nlevels)]],
        pd.MultiIndex.from_arrays,
    ),
    "dates": (pd.DatetimeIndex, _dates_parts, _dates),
    "labels": (
        pd.Index,
        _index_parts,
        lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    ),
    "categorical": (
        pd.Categorical,
        lambda v: [v.codes, v.categories, v.ordered],
        pd.Categorical.from_codes,
    ),
    "series": (
        pd.Series,
        lambda v: [pd.Index(v, tupleize_cols=False), v.index],
        lambda values, index: values.to_series(index),
    ),
    "sparse": (
        sparray,
        lambda v: [(v := v.tocsc()).data, v.indices, v.indptr, list(v.shape)],
        _sparse,
    ),
    "objects": (
        np.ndarray,
        lambda v: [v.ravel().tolist(), list(v.shape)],
        lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    ),
}
