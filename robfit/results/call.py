"""What the user asked for, kept so that it can be asked again with changes."""

import re
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from robfit.design import Design, from_formula, from_matrix, updated_formula
from robfit.errors import InputError
from robfit.objective.penalties import Penalty
from robfit.selection.options import Options, chosen_loss
from robfit.selection.rules import Rule

_FORMULA_OPTIONS = ("weights", "na_action")
_MATRIX_OPTIONS = (*_FORMULA_OPTIONS, "offset", "intercept")
_ALL_OPTIONS = {*Options.__dataclass_fields__, *_MATRIX_OPTIONS}

Context = Mapping[str, Any]


def caller() -> Context:
    """The variables of whoever called the function that calls this."""
    frame = sys._getframe(2)
    return ChainMap(frame.f_locals, frame.f_globals)


@dataclass(frozen=True)
class Call:
    """A formula and a frame, or else a matrix as `data` and a response `y`."""

    formula: str | None
    data: Any
    options: dict[str, Any]
    y: Any = None
    matrix: bool = False
    variables: dict[str, Any] = field(default_factory=dict)  # the caller's, if the formula uses any

    def __getstate__(self) -> dict[str, Any]:
        """The caller's variables may be modules or open files; predictions do not need them."""
        return vars(self) | {"variables": {}}

    def prepared(self, context: Context) -> tuple[Self, Design, Options]:
        names = _MATRIX_OPTIONS if self.matrix else _FORMULA_OPTIONS
        options = Options.parse(self.options, Rule, names)
        own = {name: self.options[name] for name in names if name in self.options}
        call, text = self, self.formula
        if self.matrix:
            design = from_matrix(self.data, self.y, **own)
        else:
            context = ChainMap(self.variables, context)  # type: ignore[arg-type]
            design = from_formula(text, self.data, context=context, **own)  # type: ignore[arg-type]
            words = set(re.findall(r"\w+", design.formula or ""))
            call = replace(
                self, variables={word: context[word] for word in words if word in context}
            )
        loss = chosen_loss(self.options, options.family.loss_for(design.y))
        lam = options.lam.for_design(design, self.data)
        return call, design, replace(options, loss=loss, lam=lam)

    def updated(self, formula: str | None, data: Any, changes: dict[str, Any]) -> Self:
        """The same call with changes; an option set to None goes back to its default."""
        call = self if data is None else replace(self, data=data)
        if self.matrix:
            if formula is not None:
                raise InputError("A fit to a matrix has no formula: give update() X= and y=.")
            call = replace(call, data=changes.pop("X", call.data), y=changes.pop("y", call.y))
        elif formula is not None:
            call = replace(call, formula=updated_formula(self.formula or "", formula))
        penalty = changes.get("penalty")
        if penalty is not None and not Penalty.parse("penalty", penalty).penalizes:
            changes = {"lam": None, "penalty_factor": None} | changes
        options = self.options | changes
        unset = {name for name in _ALL_OPTIONS if options.get(name) is None}
        return replace(call, options={name: options[name] for name in options if name not in unset})
