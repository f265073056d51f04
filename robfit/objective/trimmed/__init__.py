"""Trimmed losses: least trimmed squares, and the trimmed deviance of two classes."""

from robfit.objective.trimmed.binomial import TrimmedDeviance
from robfit.objective.trimmed.datafit import Cut, ReportedFit, SubsetFit, TrimmedFit
from robfit.objective.trimmed.linear import TrimmedSquares
from robfit.objective.trimmed.loss import Trimmed

__all__ = [
    "Cut",
    "ReportedFit",
    "SubsetFit",
    "Trimmed",
    "TrimmedDeviance",
    "TrimmedFit",
    "TrimmedSquares",
]
