"""Solvers for the check loss."""

from robfit.solvers.quantile import bounded, solver  # noqa: F401  (a solver registers itself)
