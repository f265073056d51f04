"""What the user asked for, kept so that it can be asked again with changes."""

import re
import sys
from collections import ChainMap
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from robfit.arrays import Ints
from robfit.design import Design, clusters_of, from_formula, from_matrix, updated_formula
from robfit.design.arguments import cluster_names
from robfit.design.source import Source, variables
from robfit.errors import InputError
from robfit.options import NAMES, check_names, penalty_of
from robfit.tuning.cross_validation import CV

_FORMULA_OPTIONS = ("weights", "frequencies", "subset", "offset", "na_action")
_MATRIX_OPTIONS = (*_FORMULA_OPTIONS, "intercept")

Context = Mapping[str, Any]


def caller() -> Context:
    """The variables of whoever called the function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


@dataclass(frozen=True)
class Call:
    """A formula and a frame, or else a matrix as `data` and a response `y`.

    Once made, it has a `source`: its own copy of what the design was built from. A formula's call
    still refers to the caller's frame and variables, for an update that names other columns, but
    those are never stored.
    """

    formula: str | None
    options: dict[str, Any]
    matrix: bool = False
    source: Source | None = None
    data: Any = field(default=None, metadata={"stored": False})
    y: Any = field(default=None, metadata={"stored": False})
    variables: Context = field(default_factory=dict, metadata={"stored": False})

    def design(self) -> Design:
        names = _MATRIX_OPTIONS if self.matrix else _FORMULA_OPTIONS
        check_names(self.options, [*NAMES, *names, "cluster"])
        own: dict[str, Any] = {name: self.options[name] for name in names if name in self.options}
        own.setdefault("na_action", "auto")
        own["penalized"] = penalty_of(self.options).penalizes
        if self.matrix:
            return from_matrix(self.data, self.y, **own)
        withheld = self.source.withheld if self.source else ()
        formula: Any = self.formula
        own["reserved"] = cluster_names(self.options.get("cluster"))
        return from_formula(formula, self.data, context=self.variables, withheld=withheld, **own)

    def clusters(self, design: Design) -> Ints | None:
        return clusters_of(design, self.data, self.options.get("cluster"))

    def made(self, design: Design) -> Self:
        """The call as a fit keeps it, safe from later changes to the caller's arrays."""
        options = {name: _owned(value) for name, value in self.options.items()}
        if self.matrix:
            return type(self)(None, options, True, Source.of_matrix(design, self.data, self.y))
        rule = options.get("lam")
        named = [*options.values(), *([rule.folds, rule.groups] if isinstance(rule, CV) else [])]
        named = [n for n in named if isinstance(n, str)] + cluster_names(options.get("cluster"))
        source = Source.of_frame(design, self.data, named, options.get("subset"))
        code = [design.formula, options.get("subset"), options.get("offset")]
        words = {
            word for text in code if isinstance(text, str) for word in re.findall(r"\w+", text)
        }
        used = {word: self.variables[word] for word in words if word in self.variables}
        return replace(self, options=options, source=source, variables=used)

    def without_rows(self) -> Self:
        """Enough to tell where the weights of new rows are, if the fit had any."""
        weights = self.options.get("weights")
        named = weights is None or isinstance(weights, str)
        return type(self)(self.formula, {"weights": weights if named else True}, self.matrix)

    def frame(self, design: Design) -> Any:
        """The frame in which to look up a column by its name; None for a matrix."""
        return None if self.matrix else self.with_data(design).data

    def with_data(self, design: Design) -> Self:
        """The call with its data at hand: the caller's frame, or else its own copy."""
        if self.data is not None or self.source is None:
            return self
        data, y = self.source.arrays(design) if self.matrix else (self.source.frame(design), None)
        return replace(self, data=data, y=y, variables=variables(design))

    def updated(
        self, formula: str | None, data: Any, changes: dict[str, Any], context: Context
    ) -> Self:
        """The same call with changes; an option set to None goes back to its default."""
        scope: Context = ChainMap(self.variables, context)  # type: ignore[arg-type]
        call = replace(self, data=self.data if data is None else data, variables=scope)
        if self.matrix:
            if formula is not None:
                raise InputError("A fit to a matrix has no formula: give update() X= and y=.")
            call = replace(call, data=changes.pop("X", call.data), y=changes.pop("y", call.y))
        elif formula is not None:
            call = replace(call, formula=updated_formula(self.formula or "", formula))
        if changes.get("penalty") is not None and not penalty_of(changes).penalizes:
            changes = {"lam": None, "penalty_factor": None} | changes
        options = self.options | changes
        unset = {
            name for name in (*NAMES, *_MATRIX_OPTIONS, "cluster") if options.get(name) is None
        }
        return replace(call, options={name: options[name] for name in options if name not in unset})


def _owned(value: Any) -> Any:
    mutable = np.ndarray | pd.Series | pd.DataFrame | list | tuple | dict | CV
    return deepcopy(value) if isinstance(value, mutable) else value
