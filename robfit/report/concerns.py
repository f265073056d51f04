"""What is wrong with a fit: said in a warning when it is made, and again in its summary."""

import numpy as np

from robfit.design import Design
from robfit.estimate.record import Estimate
from robfit.inference.outliers import Outliers
from robfit.report.wording import some
from robfit.tuning.rules import Trace


def concerns(design: Design, estimate: Estimate) -> list[str]:
    found = (_unconverged(estimate), _separated(design, estimate), _tied(design, estimate))
    return [message for message in (*found, estimate.concern) if message]


def path_concerns(trace: Trace) -> list[str]:
    failed = [f"{each.lam:.4g}" for each in trace.solutions if not each.converged]
    if not failed:
        return []
    return [f"The solver did not converge at lambda = {some(failed)}: see the path's `converged`."]


def _unconverged(estimate: Estimate) -> str:
    if estimate.converged or estimate.separated:  # which is then the cause, and is named
        return ""
    return (
        f"The solver did not converge at lambda = {estimate.penalized.lam:.4g}, so the estimates "
        "are not reliable. Try a larger lambda, or drop nearly collinear terms."
    )


def _separated(design: Design, estimate: Estimate) -> str:
    if not estimate.separated:
        return ""
    return (
        f"Separation: the selected terms predict {design.response} perfectly in some rows, so the "
        "unpenalized estimates are infinite. A weak ridge holds them finite: their sizes are "
        "arbitrary, and they have no Wald intervals."
    )


def _tied(design: Design, estimate: Estimate) -> str:
    """A robust scale is that of the best-fitted half of the rows, which ties bring to 0 or near."""
    settings, y = estimate.settings, estimate.data.sample.y
    if not (settings.loss.robust and settings.family.has_scale) or settings.scale is not None:
        return ""
    values, counts = np.unique(y, return_counts=True)
    share, mode = counts.max() / len(y), values[counts.argmax()]
    if not 0.25 <= share < 1 or counts.max() < 2:
        return ""
    if share < 0.5 and Outliers(estimate).flagged[y != mode].mean() <= 0.5:
        return ""
    return (
        f"{share:.0%} of {design.response} is tied at {mode:.10g}, so a robust "
        "fit can match those rows exactly and call the others outliers. For counts or classes "
        'use family="poisson" or "binomial"; otherwise fix scale=, or use loss="classical".'
    )
