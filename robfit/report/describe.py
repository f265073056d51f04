"""From an estimate to its summary."""

import numpy as np
import pandas as pd

from robfit.arrays import Floats, Ints
from robfit.design import Design
from robfit.inference.basis import is_shrunk
from robfit.inference.covariance import Wald
from robfit.inference.significance import coefficient_tests
from robfit.report.findings import findings
from robfit.report.summary import Summary, strongest
from robfit.report.wording import counted
from robfit.selection.estimate import Estimate

_LONGEST_FORMULA = 200
_ADJUSTMENTS = {"holm": "Holm", "bh": "Benjamini-Hochberg"}
_ERRORS = {"sandwich": "sandwich", "hc0": "uncorrected sandwich", "model": "model-based"}


def wald_summary(
    design: Design, estimate: Estimate, wald: Wald, level: float, most: int | None
) -> Summary:
    columns = {"estimate": estimate.coef.at(wald.numbers)}
    if is_shrunk(estimate):
        columns["refit"] = wald.coef
    columns |= coefficient_tests(wald, level)
    remarks = [*_wald_remarks(estimate, wald, columns["std_error"]), estimate.options.loss.remark]
    return _summary(design, estimate, wald.numbers, columns, level, most, remarks)


def debiased_summary(
    design: Design,
    estimate: Estimate,
    numbers: Ints,
    table: pd.DataFrame,
    level: float,
    most: int | None,
    adjust: str | None,
) -> Summary:
    """`table` has the debiased estimates of these columns."""
    table = table.rename(columns={"estimate": "debiased", "p": "p_value"})
    columns = {"estimate": estimate.coef.at(numbers)} | {c: table[c].to_numpy() for c in table}
    remarks = ["Tests and intervals are debiased: they do not take the selection as given."]
    if adjust is not None:
        tests = counted(int(table["p_value"].count()), "test")
        remarks.append(f"Adjusted p-values: {_ADJUSTMENTS[adjust.lower()]}, over {tests}.")
    return _summary(design, estimate, numbers, columns, level, most, remarks)


def _summary(
    design: Design,
    estimate: Estimate,
    numbers: Ints,
    columns: dict[str, Floats],
    level: float,
    most: int | None,
    remarks: list[str],
) -> Summary:
    tested = np.isfinite(columns["z"]).any()
    sizes = columns["z"] if tested else columns["estimate"] * estimate.columns.spread[numbers]
    shown = strongest(np.where(numbers > 0, np.abs(sizes), np.inf), most)
    if len(shown) < len(numbers):
        by = "z values" if tested else "standardized estimates"
        omitted = f"... and {len(numbers) - len(shown):,} more with smaller {by}: see .table."
        remarks = [omitted, *remarks]
    slopes = iter(design.names[numbers[numbers > 0] - 1].tolist())
    names = pd.Index([next(slopes) if number else "(Intercept)" for number in numbers])
    heading, remarks = _heading(design, estimate), [line for line in remarks if line]
    return Summary(heading, names, columns, level, shown, remarks, findings(design, estimate))


def _heading(design: Design, estimate: Estimate) -> list[str]:
    options, family = estimate.options, estimate.datafit.family
    kind = "Robust " * options.loss.robust + "penalized " * options.penalty.penalizes + "regression"
    formula = design.formula or f"{design.response} on {counted(len(design.names), 'column')}"
    formula = " ".join(formula.split())
    lines = [
        f"{kind.capitalize()}: {formula[:_LONGEST_FORMULA]}"
        + " ..." * (len(formula) > _LONGEST_FORMULA),
        "" if family.linear else f"Family: {family.label}{_event(design)}",
        f"Loss: {options.loss.label}   Penalty: {options.penalty.label}",
        "" if options.leverage is None else f"Leverage weights: {options.leverage.label}",
        "" if options.l1_bound is None else f"Bound: sum |beta| <= {options.l1_bound:g}",
    ]
    if options.penalty.penalizes:
        chosen = len(np.unique(design.term_of[estimate.coef.support - 1]))
        terms = f"{chosen:,} of {counted(len(design.term_names), 'term')} selected"
        lines.append(f"lambda = {estimate.penalized.lam:.4g} {options.lam.label}   {terms}")
    return [line for line in lines if line]


def _event(design: Design) -> str:
    return f"   Event: {design.y_levels[-1]}" if design.y_levels else ""


def _wald_remarks(estimate: Estimate, wald: Wald, errors: Floats) -> list[str]:
    if not len(wald.numbers):
        return ["The model has no coefficients."]
    if wald.obstacle:
        return [] if estimate.separated else [f"No Wald intervals: {wald.obstacle}."]
    options, remarks = estimate.options, []
    refit = "robust refit" if options.loss.robust else "refit"
    if options.penalty.penalizes and not len(estimate.coef.support):
        remarks.append("No term is selected.")
    elif is_shrunk(estimate):
        remarks.append(
            f"Estimates are shrunk; tests and intervals are for the unpenalized {refit}."
        )
        remarks += ["They take the selection as given."] * options.penalty.selects
    elif options.penalty.penalizes and estimate.coef.lam:
        given = "intervals take that selection as given"
        remarks.append(f"Estimates are the {refit} on the selected terms; {given}.")
    clusters = "" if wald.clusters is None else f", in {wald.clusters.max() + 1:,} clusters"
    if clusters or wald.kind != "sandwich":
        remarks.append(f"Standard errors: {_ERRORS[wald.kind]}{clusters}.")
    if np.isnan(errors).any():
        remarks.append("No standard error where a column is aliased or rests on outliers alone.")
    return remarks
