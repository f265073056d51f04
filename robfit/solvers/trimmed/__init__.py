"""Trimmed fits: concentration steps, reweighting, and the search among local minima."""

from robfit.solvers.trimmed.search import SearchingSolver
from robfit.solvers.trimmed.solver import TrimmedSolver

__all__ = ["SearchingSolver", "TrimmedSolver"]
