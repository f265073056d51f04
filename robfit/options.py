"""From the options that the user typed to settings and a rule, by explicit tables of names."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from robfit.arrays import Floats
from robfit.design import Design
from robfit.errors import InputError, one_of, require, require_number, suggestion
from robfit.model.data import response_of
from robfit.model.frequencies import tabulated
from robfit.model.limits import checked_limits
from robfit.model.settings import Settings
from robfit.objective.coupled import Cox, Multinomial
from robfit.objective.families import Family, Gaussian
from robfit.objective.glm import (
    Binomial,
    Gamma,
    NegativeBinomial,
    Poisson,
    QuasiBinomial,
    QuasiPoisson,
    Tweedie,
)
from robfit.objective.leverage import HillRyan, Leverage, Mallows, Schweppe
from robfit.objective.losses import Cauchy, Classical, Hampel, Huber, Loss, Tukey, Welsch
from robfit.objective.penalties import (
    MCP,
    SCAD,
    Adaptive,
    ElasticNet,
    Lasso,
    Learned,
    NoPenalty,
    Penalty,
    Ridge,
)
from robfit.objective.quantile import Quantile
from robfit.objective.trimmed import Trimmed
from robfit.spellings import advice
from robfit.tuning.automatic import Automatic, ByEvidence
from robfit.tuning.cross_validation import CV
from robfit.tuning.ebic import EBIC, RobEBIC
from robfit.tuning.rules import Fixed, Rule
from robfit.tuning.wlj import WLJ

LOSSES = {
    "tukey": Tukey,
    "bisquare": Tukey,
    "huber": Huber,
    "welsch": Welsch,
    "cauchy": Cauchy,
    "hampel": Hampel,
    "lad": Quantile,
    "lts": Trimmed,
    "classical": Classical,
    "ls": Classical,
}
PENALTIES = {
    "auto": SCAD,
    "learned": Learned,
    "scad": SCAD,
    "mcp": MCP,
    "lasso": Lasso,
    "adaptive": Adaptive,
    "enet": ElasticNet,
    "ridge": Ridge,
    "none": NoPenalty,
}
FAMILIES = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "logistic": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "negbin": NegativeBinomial,
    "quasipoisson": QuasiPoisson,
    "quasibinomial": QuasiBinomial,
    "tweedie": Tweedie,
    "multinomial": Multinomial,
    "cox": Cox,
}
LEVERAGES = {"mallows": Mallows, "hill-ryan": HillRyan, "schweppe": Schweppe}
RULES = {"ebic": EBIC, "robebic": RobEBIC, "cv": CV, "wlj": WLJ}

NAMES = ("lam", *(field.name for field in fields(Settings) if field.name != "adaptive_loss"))


@dataclass(frozen=True)
class Options:
    settings: Settings
    rule: Rule

    def in_worker(self, seed: int) -> Self:
        """For a fit that is itself one of many tasks."""
        return replace(self, settings=replace(self.settings.in_worker(), seed=seed))


def fit_options(given: Mapping[str, Any], design: Design) -> Options:
    """The design's response decides what loss="auto" means."""
    penalty = penalty_of(given)
    rule = _rule(penalty, given.get("lam"))
    settings = _settings(given, design, penalty, rule.relaxes and penalty.selects)
    if penalty.dense:
        _check_learned(settings)
    # One effect needs unshrunk controls, and a learned prior would fit the clusters' own errors.
    others = ("lam", "relax", "l1_bound", "treatment", "cluster")
    tuned = any(given.get(name) is not None for name in others)
    if _is_auto(given.get("penalty", "auto")) and settings.learns and not tuned:
        rule = Automatic()
    if isinstance(rule, Fixed):
        _require_one(penalty, 'a given lam chooses none. Give one, or a rule such as lam="cv"')
    return Options(settings, rule)


def path_options(given: Mapping[str, Any], design: Design) -> tuple[Settings, Floats | None]:
    """The settings, and the lambdas that were given: distinct, and in falling order."""
    relax, lam = given.get("relax"), given.get("lam")
    require(not relax, "relax", relax, "none here: a path holds the penalized solutions")
    settings = _settings(given, design, penalty_of(given), relax=False)
    if settings.penalty.dense:
        raise InputError('penalty="learned" has no lambda, so it has no path: use robfit.fit.')
    _require_one(settings.penalty, "a path chooses none. Trace one path for each")
    if lam is None:
        return settings, None
    values = list(lam) if np.ndim(lam) == 1 else [lam]
    numbers = values and all(isinstance(value, Real) for value in values)
    require(numbers, "lam", lam, "a grid of numbers; a path chooses nothing, robfit.fit does")
    for value in values:
        require_number("lam", value, ends="[)")
    return settings, np.unique(np.array(values, dtype=float))[::-1]


def _require_one(penalty: Penalty, reason: str) -> None:
    if len(penalty.candidates) > 1:
        raise InputError(f"The penalty has several alphas, but {reason}.")


def family_of(given: Mapping[str, Any]) -> Family:
    """The built-in names come last, so that a user's class cannot take one over."""
    return _chosen("family", given.get("family", "gaussian"), Family, Family.custom | FAMILIES)


def suited(design: Design, family: Family) -> Design:
    """The design as the family reads it; an error if it has a part that the family cannot use."""
    timed = re.match(r"(survival::)?Surv\(", design.response) and design.y.ndim > 1
    if family.has_level and (timed or design.strata is not None):
        part = design.response if timed else "strata()"
        raise InputError(f'{part} belongs to a survival model: add family="cox".')
    if design.offset.any():
        family.refuse("offset")
    return tabulated(design if family.has_level else replace(design, intercept=False), family)


def penalty_of(given: Mapping[str, Any]) -> Penalty:
    return _chosen("penalty", given.get("penalty", "auto"), Penalty, PENALTIES)


def _settings(given: Mapping[str, Any], design: Design, penalty: Penalty, relax: bool) -> Settings:
    values = {name: given[name] for name in NAMES if name in given and name != "lam"}
    family = family_of(given).for_labels(response_of(design)).for_response(design.y, design.weights)
    loss = given.get("loss", "auto")
    values["adaptive_loss"] = _is_auto(loss)
    values.setdefault("hierarchy", True)
    if _is_auto(loss):
        loss = family.auto_loss
    values["loss"] = _chosen("loss", loss, Loss, Loss.custom | LOSSES)
    if values.get("relax") is None:
        values["relax"] = relax
    if values.get("leverage") is not None:
        values["leverage"] = _chosen("leverage", values["leverage"], Leverage, LEVERAGES)
    values["unpenalized"] = _names(values.get("unpenalized"))
    values["treatment"] = _names(values.get("treatment"))
    values["penalty_factor"] = _factors(values.get("penalty_factor"))
    values["limits"] = checked_limits(values.get("limits"))
    values["penalty"], values["family"] = penalty, family
    return Settings(**values)


def _is_auto(given: object) -> bool:
    return isinstance(given, str) and given.lower() == "auto"


def _check_learned(settings: Settings) -> None:
    wanted = 'with penalty="learned"'
    require(settings.limits is None, "limits", settings.limits, f"none {wanted}")
    require(settings.learns, "loss", settings.loss, f'a smooth loss, such as "tukey", {wanted}')
    require(not settings.relax, "relax", True, f"none {wanted}, which selects nothing")
    require(settings.l1_bound is None, "l1_bound", settings.l1_bound, f"none {wanted}")


def _chosen[T](argument: str, given: object, kind: type[T], table: Mapping[str, Any]) -> T:
    """The object itself, or the one that a class or a name stands for, with default settings."""
    if isinstance(given, kind):
        return given
    if isinstance(given, type) and issubclass(given, kind):
        return given()
    return table[one_of(argument, given, table)]()


def _rule(penalty: Penalty, given: Any) -> Rule:
    if not penalty.penalizes:
        unset = given is None or (isinstance(given, Real) and given == 0)
        require(unset, "lam", given, 'no lam with penalty="none", or choose a penalty')
        return Fixed(0.0)
    if penalty.dense:
        require(given is None, "lam", given, 'no lam with penalty="learned", which tunes itself')
        return ByEvidence()
    if given is None:
        return EBIC() if penalty.selects else CV()
    if isinstance(given, Real):
        require_number("lam", given, ends="[)")
        return Fixed(float(given))
    if isinstance(given, list | tuple | np.ndarray):
        raise InputError("lam takes one number or a rule here: use robfit.path for a grid.")
    return _chosen("lam", given, Rule, RULES)


def check_names(given: Iterable[str], valid: list[str]) -> None:
    for name in given:
        if name not in valid:
            raise InputError(
                f"{name!r} is not an option.{advice(name) or suggestion(name, valid)} "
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
