"""Trimmed losses: least trimmed squares, and the trimmed deviance of two classes."""

from robfit.objective.trimmed import binomial, linear  # noqa: F401  (a data fit registers itself)
from robfit.objective.trimmed.datafit import SubsetFit, TrimmedFit
from robfit.objective.trimmed.loss import Trimmed

__all__ = ["SubsetFit", "Trimmed", "TrimmedFit"]
