"""The four functions that users call."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robfit.design import Design, from_formula, from_matrix
from robfit.parallel import numerics
from robfit.results import Fit, Path
from robfit.selection.data import Data
from robfit.selection.estimate import estimate, trace_path
from robfit.selection.options import Options
from robfit.selection.rules import Rule, parse_grid

_FORMULA_OPTIONS = ("weights", "na_action")
_MATRIX_OPTIONS = (*_FORMULA_OPTIONS, "offset", "intercept")


def _caller() -> Mapping[str, Any]:
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


def _only(options: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _fit(design: Design, frame: Any, options: Options) -> Fit:
    options = replace(options, lam=options.lam.for_design(design, frame))
    with numerics():
        return Fit(design, estimate(Data.of(design, options), options))


def _path(design: Design, options: Options, grid: Any) -> Path:
    with numerics():
        return Path(design, trace_path(Data.of(design, options), options, grid))


def fit(formula: str, data: Any, **options: Any) -> Fit:
    parsed = Options.parse(options, Rule, _FORMULA_OPTIONS)
    design = from_formula(formula, data, context=_caller(), **_only(options, _FORMULA_OPTIONS))
    return _fit(design, data, parsed)


def fit_matrix(X: Any, y: Any, **options: Any) -> Fit:
    parsed = Options.parse(options, Rule, _MATRIX_OPTIONS)
    return _fit(from_matrix(X, y, **_only(options, _MATRIX_OPTIONS)), X, parsed)


def path(formula: str, data: Any, **options: Any) -> Path:
    grid = parse_grid(options.pop("lam", None))
    parsed = Options.parse(options | {"lam": 0}, Rule, _FORMULA_OPTIONS)
    design = from_formula(formula, data, context=_caller(), **_only(options, _FORMULA_OPTIONS))
    return _path(design, parsed, grid)


def path_matrix(X: Any, y: Any, **options: Any) -> Path:
    grid = parse_grid(options.pop("lam", None))
    parsed = Options.parse(options | {"lam": 0}, Rule, _MATRIX_OPTIONS)
    return _path(from_matrix(X, y, **_only(options, _MATRIX_OPTIONS)), parsed, grid)
