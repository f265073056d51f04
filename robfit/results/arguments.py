"""The arguments of a Fit's methods, checked and put in the terms that the inference uses."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Ints
from robfit.design import Design, row_values
from robfit.errors import InputError, one_of, suggestion
from robfit.model.settings import Settings
from robfit.results.saved import INTERCEPT


def cluster_codes(design: Design, data: Any, cluster: Any) -> Ints | None:
    if cluster is None:
        return None
    if isinstance(data, pd.DataFrame) and not (
        len(data) == design.n_input and data.index[design.positions].equals(design.index)
    ):
        raise InputError("The data's rows have changed since the fit: fit again to cluster.")
    return pd.factorize(row_values(design, data, cluster, "cluster"))[0]


def named_columns(design: Design, parm: Any) -> Ints:
    """The columns, numbered as in a Solution, that names of coefficients or terms stand for."""
    found = []
    for name in map(str, parm if np.iterable(parm) and not isinstance(parm, str) else [parm]):
        if name == INTERCEPT and design.intercept:
            found.append(0)
        elif name in design.names:
            found.append(design.names.get_loc(name) + 1)
        elif name in design.term_names:
            found += list(np.flatnonzero(design.term_of == design.term_names.get_loc(name)) + 1)
        else:
            hint = suggestion(name, [*design.names, *[INTERCEPT] * design.intercept])
            raise InputError(f"parm names {name!r}, which is no coefficient or term.{hint}")
    return np.array(list(dict.fromkeys(found)), dtype=int)


def checked_method(given: Any, valid: Iterable[str], kind: str, cluster: Any) -> str:
    method = one_of("method", given, valid)
    if method != "wald" and (kind != "sandwich" or cluster is not None):
        raise InputError(f'kind and cluster need method="wald", not {method!r}: drop them.')
    return method


def settings_for(
    fitted: Settings, given: dict[str, Any], valid: tuple[str, ...], user: str
) -> dict[str, Any]:
    """The settings of a long computation; those that the fit has too default to the fit's."""
    for name in given.keys() - valid:
        raise InputError(f"{user} does not take {name!r}.{suggestion(name, valid)}")
    inherited = {name: vars(fitted)[name] for name in valid if name in vars(fitted)}
    settings = inherited | given
    replace(fitted, **{name: settings[name] for name in inherited})  # which checks them
    return settings
