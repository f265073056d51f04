"""The options of a fit, parsed and checked once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from robfit.errors import InputError, require, require_number, suggestion
from robfit.objective.families import Family
from robfit.objective.leverage import Leverage
from robfit.objective.losses import Loss
from robfit.objective.penalties import Penalty
from robfit.parallel import Progress, check_workers

if TYPE_CHECKING:
    from robfit.selection.rules import Rule

_R_SPELLINGS = {"lambda": "lam", "lambda_": "lam", "alpha": "penalty=ElasticNet(alpha)"}


@dataclass(frozen=True)
class Options:
    """Everything that decides the estimate, given the design. `robfit.fit` explains each."""

    loss: Loss
    penalty: Penalty
    family: Family
    lam: "Rule"
    relax: bool
    leverage: Leverage | None = None
    scale: float | None = None
    standardize: bool = True
    unpenalized: tuple[str, ...] = ()
    penalty_factor: Mapping[str, float] | None = None
    group_terms: bool = True
    l1_bound: float | None = None
    seed: int = 0
    n_jobs: int = 1
    progress: Progress = "auto"

    @classmethod
    def parse(cls, given: Mapping[str, Any], rules: type["Rule"], others: Iterable[str]) -> Self:
        """`others` are the options that the caller has dealt with itself."""
        _check_names(given, [*(field.name for field in fields(cls)), *others])
        values = {name: value for name, value in given.items() if name not in others}
        family = Family.parse("family", values.get("family", "gaussian"))
        loss = chosen_loss(given, family.default_loss)
        penalty = Penalty.parse("penalty", values.get("penalty", "scad"))
        rule = rules.for_penalty(penalty, values.get("lam"))
        if values.get("relax") is None:
            values["relax"] = rule.relaxes and penalty.selects
        if values.get("leverage") is not None:
            values["leverage"] = Leverage.parse("leverage", values["leverage"])
        values |= {"loss": loss, "penalty": penalty, "family": family, "lam": rule}
        values["unpenalized"] = _names(values.get("unpenalized"))
        values["penalty_factor"] = _factors(values.get("penalty_factor"))
        options = cls(**values)
        options._check()
        return options

    def _check(self) -> None:
        for name in ("relax", "standardize", "group_terms"):
            value = getattr(self, name)
            require(isinstance(value, bool | np.bool_), name, value, "True or False")
        check_workers(self.n_jobs, self.progress)
        require_number("seed", self.seed, ends="[)", whole=True)
        if self.l1_bound is not None:
            require_number("l1_bound", self.l1_bound, ends="(]")
        if self.scale is not None:
            require_number("scale", self.scale)
            wanted = f"none, since the {self.family.label} family has no scale to fix"
            require(self.family.has_scale, "scale", self.scale, wanted)
        if self.penalty_factor and not self.penalty.penalizes:
            raise InputError('penalty_factor has no effect with penalty="none": drop one of them.')

    @property
    def convex(self) -> bool:
        """Is the objective so, and its minimum the same from any start?"""
        return self.loss.convex and self.family.linear and len(self.penalty.pieces) == 1

    def in_worker(self) -> Self:
        """For a fit that is itself one of many tasks."""
        return replace(self, n_jobs=1, progress=False)


def chosen_loss(given: Mapping[str, Any], default: str) -> Loss:
    loss = given.get("loss", "auto")
    automatic = isinstance(loss, str) and loss.lower() == "auto"
    return Loss.parse("loss", default if automatic else loss)


def _check_names(given: Iterable[str], valid: list[str]) -> None:
    for name in given:
        if name not in valid:
            hint = f" Write {_R_SPELLINGS[name]}." if name in _R_SPELLINGS else ""
            raise InputError(
                f"{name!r} is not an option.{hint or suggestion(name, valid)} "
                f"The options are {', '.join(valid)}."
            )


def _names(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if several else [given]))


def _factors(given: Any) -> dict[str, float] | None:
    if given is None:
        return None
    require(hasattr(given, "items"), "penalty_factor", given, 'a mapping such as {"x1": 0.5}')
    for name, factor in given.items():
        require_number(f"penalty_factor[{name!r}]", factor, ends="[)")
    return {str(name): float(factor) for name, factor in given.items()}
