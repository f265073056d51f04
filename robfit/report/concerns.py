"""What is wrong with a fit: said in a warning when it is made, and again in its summary."""

from robfit.design import Design
from robfit.estimate.record import Estimate
from robfit.report.wording import some
from robfit.tuning.rules import Trace


def concerns(design: Design, estimate: Estimate) -> list[str]:
    found = (_unconverged(estimate), _separated(design, estimate))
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
