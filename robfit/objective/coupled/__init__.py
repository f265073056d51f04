"""Families whose loss has a Hessian in eta that is not diagonal: several classes, and survival."""

from robfit.objective.coupled.base import CoupledFamily, CoupledFit
from robfit.objective.coupled.cox import Cox
from robfit.objective.coupled.multinomial import Multinomial, TwoClasses

__all__ = ["CoupledFamily", "CoupledFit", "Cox", "Multinomial", "TwoClasses"]
