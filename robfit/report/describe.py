"""From an estimate to its summary."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from robfit.arrays import Floats, Ints
from robfit.design import Design
from robfit.estimate.record import Estimate, Model
from robfit.inference.covariance import Wald
from robfit.inference.posterior import POSTERIOR
from robfit.inference.significance import coefficient_tests
from robfit.matrix.solution import Solution
from robfit.objective.families import Family
from robfit.report.findings import findings
from robfit.report.summary import Summary, strongest
from robfit.report.wording import counted, some

_LONGEST_FORMULA = 200
_NOTABLE_BIAS = 1.1
_ADJUSTMENTS = {"holm": "Holm", "bh": "Benjamini-Hochberg"}
_ERRORS = {"sandwich": "sandwich", "hc0": "uncorrected sandwich", "model": "model-based"}


@dataclass(frozen=True)
class Description:
    """What a summary says that takes the rows to find out."""

    heading: list[str]
    findings: list[str]
    sizes: Solution  # the standardized coefficients

    @classmethod
    def of(cls, design: Design, estimate: Estimate, cells: pd.DataFrame) -> Self:
        coef = estimate.coef
        values = coef.values if coef.values.ndim == 1 else np.hypot.reduce(coef.values)
        sizes = Solution(coef.columns, values * estimate.columns.spread[coef.columns])
        return cls(_heading(design, estimate), findings(design, estimate, cells), sizes)


def wald_summary(
    design: Design, model: Model, about: Description, wald: Wald, level: float, most: int | None
) -> Summary:
    columns = {"estimate": model.family.reported(model.coef.at(wald.columns))}
    if model.shrunk and wald.kind != POSTERIOR:
        columns["refit"] = wald.coef
    columns |= coefficient_tests(wald, level)
    remarks = [
        *_wald_remarks(model, wald, columns["std_error"], len(design.names)),
        model.settings.loss.remark,
    ]
    found = _summary(design, about, wald.numbers, columns, wald.references[1], level, most, remarks)
    return replace(found, names=model.family.named(found.names))


def debiased_summary(
    design: Design,
    model: Model,
    about: Description,
    numbers: Ints,
    table: pd.DataFrame,
    level: float,
    most: int | None,
    adjust: str | None,
) -> Summary:
    """`table` has the debiased estimates of these columns."""
    table = table.rename(columns={"estimate": "debiased", "p": "p_value"})
    freedom = table.pop("df").to_numpy() if "df" in table else np.full(len(table), np.inf)
    columns = {"estimate": model.coef.at(numbers)} | {c: table[c].to_numpy() for c in table}
    remarks = ["Tests and intervals are debiased: they do not take the selection as given."]
    if adjust is not None:
        tests = counted(int(table["p_value"].count()), "test")
        remarks.append(f"Adjusted p-values: {_ADJUSTMENTS[adjust.lower()]}, over {tests}.")
    return _summary(design, about, numbers, columns, freedom, level, most, remarks)


def _summary(
    design: Design,
    about: Description,
    numbers: Ints,
    columns: dict[str, Floats],
    freedom: Floats,
    level: float,
    most: int | None,
    remarks: list[str],
) -> Summary:
    tested = np.isfinite(columns["z"]).any()
    sizes = columns["z"] if tested else about.sizes.at(numbers)
    codes, terms = pd.factorize(np.array(term_names(design, numbers), dtype=object))
    shown = strongest(np.where(numbers > 0, np.abs(sizes), np.inf), codes, most)
    if len(shown) < len(numbers):
        left = np.bincount(np.delete(codes, shown))
        wide = [f"{terms[code]} ({left[code]:,})" for code in np.flatnonzero(left > 1)]
        by = "test statistics" if tested else "standardized estimates"
        which = f", among them all of {some(wide)}" if wide else f" with smaller {by}"
        remarks = [f"... and {len(numbers) - len(shown):,} more{which}: see .table.", *remarks]
    names, remarks = coefficient_names(design, numbers), [line for line in remarks if line]
    return Summary(
        about.heading, names, columns, level, shown, remarks, about.findings, freedom, ""
    )


def coefficient_names(design: Design, numbers: Ints) -> pd.Index:
    return pd.Index(_labelled(design.names[numbers[numbers > 0] - 1], numbers))


def term_names(design: Design, numbers: Ints) -> list[str]:
    """Of each coefficient."""
    return _labelled(design.term_names[design.term_of[numbers[numbers > 0] - 1]], numbers)


def _labelled(slopes: pd.Index, numbers: Ints) -> list[str]:
    names = iter(slopes.tolist())
    return [next(names) if number else "(Intercept)" for number in numbers]


def ratio_name(family: Family) -> str:
    """What exp(coefficient) is: a unit of eta multiplies the odds by e, or the mean, or neither."""
    if family.ratio:
        return family.ratio
    mean = family.mean(np.ones(1))[0]
    if np.isclose(mean, expit(1)):
        return "Odds ratio"
    if np.isclose(mean, np.exp(1)):
        return "Mean ratio" if family.has_scale and family.has_likelihood else "Rate ratio"
    return "exp(Estimate)"


def exponentiated(columns: dict[str, Floats]) -> dict[str, Floats]:
    """The standard error follows by the delta method; the tests stay those of the logarithm."""
    centres = [name for name in ("estimate", "refit", "debiased") if name in columns]
    ratios = {name: np.exp(columns[name]) for name in (*centres, "lower", "upper")}
    return columns | ratios | {"std_error": columns["std_error"] * ratios[centres[-1]]}


def as_ratios(summary: Summary, family: Family) -> Summary:
    remarks = [*summary.remarks, "Tests and intervals are made on the log scale: no effect is 1."]
    columns = exponentiated(summary.columns)
    return replace(summary, columns=columns, ratio=ratio_name(family), remarks=remarks)


def _heading(design: Design, estimate: Estimate) -> list[str]:
    settings, family = estimate.settings, estimate.datafit.family
    kind = (
        "Robust " * settings.loss.robust + "penalized " * settings.penalty.penalizes + "regression"
    )
    formula = design.formula or f"{design.response} on {counted(len(design.names), 'column')}"
    formula = " ".join(formula.split())
    lines = [
        f"{kind.capitalize()}: {formula[:_LONGEST_FORMULA]}"
        + " ..." * (len(formula) > _LONGEST_FORMULA),
        ""
        if family.linear
        else f"Family: {family.label}{'' if family.classes else _event(design)}",
        f"Loss: {settings.loss.label}   Penalty: {settings.penalty.label}",
        "" if settings.leverage is None else f"Leverage weights: {settings.leverage.label}",
        "" if settings.l1_bound is None else f"Bound: sum |beta| <= {settings.l1_bound:g}",
    ]
    if settings.penalty.penalizes:
        chosen = len(np.unique(design.term_of[estimate.coef.support - 1]))
        terms = f"{chosen:,} of {counted(len(design.term_names), 'term')} selected"
        tuning = f"lambda = {estimate.penalized.lam:.4g} {estimate.path.rule}"
        if settings.penalty.dense:
            tuning = "Refit on the terms that the prior picks" if settings.relax else "Shrunken fit"
        lines.append(f"{tuning}   {terms}")
    return [line for line in lines if line]


def _event(design: Design) -> str:
    return f"   Event: {design.y_levels[-1]}" if design.y_levels else ""


def _wald_remarks(model: Model, wald: Wald, errors: Floats, width: int) -> list[str]:
    if not len(wald.numbers):
        return ["The model has no coefficients."]
    if wald.obstacle:
        return [] if model.separated else [f"No Wald intervals: {wald.obstacle}."]
    if wald.kind == POSTERIOR:
        return ["Estimates are shrunk. The posterior's intervals hold on average over the terms."]
    settings, remarks = model.settings, []
    refit = "robust refit" if settings.loss.robust else "refit"
    if settings.penalty.penalizes and not len(model.coef.support):
        remarks.append("No term is selected.")
    elif model.shrunk:
        selects = settings.penalty.selects or (settings.penalty.dense and len(model.slopes) < width)
        remarks.append(
            f"Estimates are shrunk; tests and intervals are for the unpenalized {refit}."
        )
        remarks += ["They take the selection as given."] * selects
    elif settings.penalty.penalizes and model.coef.lam:
        given = "intervals take that selection as given"
        remarks.append(f"Estimates are the {refit} on the selected terms; {given}.")
    counts = " by ".join(f"{way.clusters:,}" for way in wald.ways or [wald])
    clusters = f", in {counts} clusters" if wald.clusters else ""
    if clusters or wald.kind != "sandwich":
        remarks.append(f"Standard errors: {_ERRORS[wald.kind]}{clusters}.")
    stretch = wald.references[0]
    if np.any(np.abs(np.log(stretch)) > np.log(_NOTABLE_BIAS)):
        remarks.append(
            "Tests and intervals allow for the small-sample bias of the standard errors."
        )
    if np.isnan(stretch[np.isfinite(errors)]).any():
        remarks.append("No test where a coefficient rests on single clusters.")
    if np.isnan(errors).any():
        remarks.append(
            "No standard error where a column is aliased, at a limit or rests on outliers alone."
        )
    return remarks
