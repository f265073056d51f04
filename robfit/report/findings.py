"""The lines at the foot of a summary: the scale, the rows and the outliers."""

import numpy as np
import pandas as pd

from robfit.arrays import Bools, Ints
from robfit.design import Design
from robfit.design.coding import Coding
from robfit.design.encoder import FormulaEncoder
from robfit.design.values import label
from robfit.estimate.record import Estimate
from robfit.inference.outliers import KINDS, Outliers, r_squared
from robfit.report.concerns import concerns
from robfit.report.wording import counted, some
from robfit.sparsity import Stored, column

_ONE_SIDED = 0.02  # of the rows: the excess of outliers on one side that is worth a line
_CLEARLY = 0.1


def findings(design: Design, estimate: Estimate, cells: pd.DataFrame) -> list[str]:
    outliers = Outliers(estimate)
    lines = [
        _goodness(design, estimate, outliers.flagged),
        _cells(cells),
        _uneven(estimate),
        _outliers(design, outliers),
        _one_sided(design, estimate, outliers),
        _flagged_levels(design, outliers.flagged),
        _leverage(design, estimate),
        _aliased(design, estimate),
        _at_limits(design, estimate),
        _forgone(estimate),
        *design.notes,
        *concerns(design, estimate),
    ]
    return [line for line in lines if line]


def _goodness(design: Design, estimate: Estimate, flagged: Bools) -> str:
    family, robust = estimate.datafit.family, estimate.settings.loss.robust
    rows = counted(len(flagged), "row") + _dropped(design)
    if design.frequencies is not None:
        rows += f", for {counted(estimate.nobs, 'observation')}"
    if family.linear:
        share = r_squared(estimate, ~flagged if robust else np.ones(len(flagged), dtype=bool))
        name = "Robust R-squared" if robust else "R-squared"
        name += " (within)" * bool(design.grouping)
        explained = f"   {name}: {round(share, 2) + 0:.2f}" if np.isfinite(share) else ""
        return f"Residual scale: {family.scale:.4g} on {rows}{explained}"
    deviance = 2 * estimate.datafit.losses(estimate.eta).sum()
    name = family.robust_deviance if robust else "Deviance"
    fitted = counted(len(estimate.selected) * family.dimensions, "coefficient")
    remarks = family.remarks(estimate.sample, estimate.eta)
    return f"{name}: {deviance:.5g} with {fitted} on {rows}   {remarks}".rstrip()


def _cells(cells: pd.DataFrame) -> str:
    parts = []
    for reason, own in cells.groupby("reason", observed=True):
        what = reason
        if reason == "missing-value code":
            what = f"coded as {some([label(code) for code in own['given'].unique()], 3)}"
        parts.append(f"{len(own):,} {what} ({some(own['column'].value_counts().index, 3)})")
    rows = counted(cells["row"].nunique(), "row")
    return f"Cells replaced in {rows}: {', '.join(parts)}. See .cells()." if parts else ""


def _uneven(estimate: Estimate) -> str:
    if estimate.spread is None:
        return ""
    low, high = estimate.family.scale * np.quantile(estimate.sample.spread, [0.05, 0.95])
    return f"The noise is uneven: rows are judged on scales from {low:.3g} to {high:.3g}."


def _one_sided(design: Design, estimate: Estimate, outliers: Outliers) -> str:
    """Many outliers on one side move the observed mean, which the user may be after."""
    signs, sample = np.sign(outliers.scores[outliers.flagged]), estimate.sample
    if (
        not estimate.settings.loss.robust
        or estimate.family.coupled
        or abs(signs.sum()) < max(_ONE_SIDED * len(sample), 5)
    ):
        return ""
    means = estimate.family.mean(estimate.eta), sample.y
    fitted, observed = (np.average(values, weights=sample.weights) for values in means)
    side = "above" if signs.sum() > 0 else "below"
    return (
        f"The outliers lie mostly {side} the fit: the fitted mean of {design.response} is "
        f"{fitted:.4g}, and the observed one {observed:.4g}."
    )


def _forgone(estimate: Estimate) -> str:
    assessment = estimate.assessment
    if assessment is None or estimate.settings.penalty.dense or assessment.forgone < _CLEARLY:
        return ""
    return (
        'More terms, shrunk, would predict better: penalty="auto" should lower the mean squared '
        f"error by about {assessment.forgone:.0%}."
    )


def _dropped(design: Design) -> str:
    if not design.n_incomplete:
        return ""
    blamed = sorted(design.missing, key=design.missing.__getitem__, reverse=True)
    return f" ({design.n_incomplete:,} dropped: {some(blamed, 4)} missing)"


def _outliers(design: Design, outliers: Outliers) -> str:
    rows = np.flatnonzero(outliers.flagged)
    if not len(rows):
        return "No outliers"
    kinds = outliers.placed(rows)[1]
    groups = ((KINDS[kind], rows[kinds == kind]) for kind in np.unique(kinds)[::-1])
    parts = (f"{len(own):,} {kind} ({some(design.index[own[:11]], 10)})" for kind, own in groups)
    return f"{counted(len(rows), 'outlier')}: {', '.join(parts)}"


def _flagged_levels(design: Design, flagged: Bools) -> str:
    encoder, found = design.encoder, []
    if not (isinstance(encoder, FormulaEncoder) and flagged.any()):
        return ""
    for term, (coding, *others) in encoder.codings.items():
        if not others and len(levels := encoder.levels.get(coding.variable, ())) > 1:
            if len(coding.names) < len(levels) - 1:  # its columns need not tell the levels apart
                continue
            x = design.x[:, design.term_of == term]
            known = ~np.isnan(column(x, 0))
            codes = _level_codes(x[known], coding)
            rows, bad = np.bincount(codes), np.bincount(codes, flagged[known])
            found += [
                f"{design.term_names[term]} = {label(levels[code])} "
                f"({bad[code]:.0f} of {counted(rows[code], 'row')})"
                for code in np.flatnonzero(2 * bad > rows)
            ]
    advice = "Such a level may be a real group that the model does not fit."
    return f"Mostly flagged: {some(found)}. {advice}" if found else ""


def _level_codes(x: Stored, coding: Coding) -> Ints:
    """Each row's level of a factor, read back from its columns."""
    if coding.contrasts is None:
        return (x @ (coding.first + np.arange(len(coding.names)))).astype(int)
    closeness = x @ coding.contrasts
    return np.argmax(2 * closeness - (coding.contrasts**2).sum(axis=0), axis=1)


def _leverage(design: Design, estimate: Estimate) -> str:
    if estimate.settings.leverage is None:
        rows = design.index[estimate.datafit.sample.leverage == 0]
        return (
            f"Left out, as too extreme for the loss to reject: {some(rows[:7])}"
            if len(rows)
            else ""
        )
    light = int(np.sum(estimate.datafit.sample.leverage < 0.5))
    return f"Leverage weight below 0.5 in {counted(light, 'row')}"


def _at_limits(design: Design, estimate: Estimate) -> str:
    held = estimate.held(estimate.coef)
    return f"At a limit, and taken as fixed: {some(design.names[held[:7] - 1])}" * bool(len(held))


def _aliased(design: Design, estimate: Estimate) -> str:
    if not len(aliased := estimate.aliased):
        return ""
    return (
        f"{counted(len(aliased), 'column')} held at 0 as constant or aliased with others: "
        + some(design.names[aliased[:7] - 1])
    )
