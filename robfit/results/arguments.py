"""The arguments of a Fit's methods, checked and put in the terms that the inference uses."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Ints
from robfit.design import Design
from robfit.design.arguments import clusters_of
from robfit.errors import InputError, one_of, require, require_number, suggestion
from robfit.model.settings import Settings
from robfit.options import Options
from robfit.results.saved import INTERCEPT
from robfit.tuning.wlj import WLJ


def cluster_codes(design: Design, data: Any, cluster: Any) -> Ints | None:
    """A column of codes for each way; None for `cluster=False`."""
    if cluster is False:
        return None
    if isinstance(data, pd.DataFrame) and not (
        len(data) == design.n_input and data.index[design.positions].equals(design.index)
    ):
        raise InputError("The data's rows have changed since the fit: fit again to cluster.")
    return clusters_of(design, data, cluster)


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


def checked_method(given: Any, valid: Iterable[str], kind: str) -> str:
    method = one_of("method", given, valid)
    if method != "wald" and kind != "sandwich":
        raise InputError(f'kind needs method="wald", not {method!r}: drop it.')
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


def check_table_options(exponentiate: Any, max_rows: Any) -> None:
    require(
        isinstance(exponentiate, bool | np.bool_), "exponentiate", exponentiate, "True or False"
    )
    if max_rows is not None:
        require_number("max_rows", max_rows, whole=True)


def fit_names(given: Any, count: int) -> list[str]:
    if given is None:
        return [f"({place + 1})" for place in range(count)]
    names = list(map(str, given)) if isinstance(given, list | tuple) else []
    require(
        len(set(names)) == len(names) == count, "names", given, f"a list of {count} different names"
    )
    return names


def classical_options(options: Options) -> dict[str, Any]:
    """The changes that make a robust fit classical."""
    if not options.settings.loss.robust:
        raise InputError("This fit is classical already: use robfit.compare(a, b) with another.")
    changes = {"loss": "classical", "leverage": None, "scale": None}
    return changes | ({"lam": None} if isinstance(options.rule, WLJ) else {})
