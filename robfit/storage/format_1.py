"""Pickles of format 1, which hold the working state of robfit 0.1 and name its classes.

This is the only place that knows that release's layout. Its objects are read as bags of
attributes, whether their class is a stand-in or one that still exists.
"""

import sys
from dataclasses import fields, replace
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from robfit.call import Call
from robfit.design import Design
from robfit.design.encoder import FormulaEncoder
from robfit.design.source import variables
from robfit.errors import InputError
from robfit.estimate.record import Estimate
from robfit.matrix.columns import Standardization
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.leverage import Limit, Norm
from robfit.objective.trimmed import Cut
from robfit.options import Options
from robfit.storage.functions import make_runnable
from robfit.tuning.cross_validation import CV
from robfit.tuning.ebic import EBIC, RobEBIC
from robfit.tuning.rules import Fixed, Trace
from robfit.tuning.wlj import WLJ

# By module, the classes that are no longer there: today's equivalent, or None for a stand-in.
_GONE: dict[str, dict[str, Any]] = {
    "objective.leverage": {"_Limit": Limit, "_Norm": Norm},
    "results.call": {"Call": None},
    "selection": {},
    "selection.cross_validation": {"CV": CV},
    "selection.data": {"Data": None},
    "selection.ebic": {"EBIC": EBIC, "RobEBIC": RobEBIC},
    "selection.estimate": {"Estimate": None, "PathRecord": None},
    "selection.options": {"Options": None},
    "selection.quantile": {"WLJ": WLJ},
    "selection.rules": {"Fixed": Fixed, "Trace": None},
    "solvers.columns": {"Columns": None},
    "solvers.solution": {"Solution": Solution},
}


@cache
def supply_classes() -> None:
    # A user's functions name the copy of cloudpickle that joblib had before its version 1.6.
    sys.modules.setdefault("joblib.externals.cloudpickle.cloudpickle", cloudpickle.cloudpickle)
    for place, classes in _GONE.items():
        name = f"robfit.{place}"
        try:
            module = import_module(name)
        except ModuleNotFoundError:
            module = sys.modules[name] = ModuleType(name)
        vars(module).update({old: new or type(old, (), {}) for old, new in classes.items()})


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """The parts of a Fit or a Path, from its attributes in format 1."""
    make_runnable(design := _design(state["_design"]))
    if "_record" in state:
        return {"design": design, "trace": _trace(state["_record"])}
    estimate = _estimate(state["_estimate"])
    options = Options(estimate.settings, state["_estimate"].options.lam)
    call = _call(state["_call"], design)
    parts = {"call": call, "design": design, "options": options, "model": estimate}
    return parts | {"asymptotic": True}  # its Wald intervals stay those that it had


def _as(kind: Any, old: Any, **changes: Any) -> Any:
    """An object of today's class, from the old attributes that it has fields for."""
    same = {field.name: vars(old)[field.name] for field in fields(kind) if field.name in vars(old)}
    return kind(**same | changes)


def _design(old: Design) -> Design:
    """The encoder had the names of all the frame's columns."""
    encoder = old.encoder
    if isinstance(encoder, FormulaEncoder):
        plain = encoder.source_of >= 0
        names = encoder.data_names[encoder.source_of[plain]]
        source_of = np.where(plain, plain.cumsum() - 1, -1)
        encoder = _as(FormulaEncoder, encoder, data_names=names, source_of=source_of)
    return _as(Design, old, encoder=encoder)


def _call(old: Any, design: Design) -> Call:
    call = _as(Call, old)
    call = replace(call, options={"na_action": "drop"} | call.options)  # the default then
    try:
        call = call.made(design)
    except InputError, LookupError:  # the caller had changed the data before pickling the fit
        return call
    return replace(call, variables=variables(design))


def _trace(old: Any) -> Trace:
    solutions = [_as(Solution, solution) for solution in old.trace.solutions]
    columns, rule = _as(Standardization, old.columns), old.options.lam.label
    return _as(Trace, old.trace, solutions=solutions, columns=columns, family=old.family, rule=rule)


def _estimate(old: Any) -> Estimate:
    datafit, settings = vars(old.datafit), _as(Settings, old.options)
    for family in (settings.family, datafit["family"]):  # in place: the call may hold one too
        if vars(family).get("overdispersion") == "auto":
            vars(family)["overdispersion"] = "robust"
    data = _as(Data, old.data, units=vars(old.options.lam).get("_codes"))
    cut = Cut(datafit["rows"], datafit["_limit"], datafit["_slope"]) if "rows" in datafit else None
    slopes = data.whole_groups(old.coef.support)
    if settings.l1_bound is None:
        slopes = np.union1d(slopes, data.free)
    return _as(
        Estimate,
        old,
        settings=settings,
        family=datafit["family"],
        coef=_as(Solution, old.coef),
        penalized=_as(Solution, old.penalized),
        selected=np.append(np.zeros(int(data.intercept), int), np.setdiff1d(slopes, old.aliased)),
        nobs=len(old.eta),
        has_offset=bool(data.sample.offset.any()),
        data=data,
        sample=datafit["sample"],
        columns=_as(Standardization, old.columns),
        violation=old.breach,
        path=_trace(old.path),
        cut=cut,
    )
