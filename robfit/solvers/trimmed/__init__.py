"""Trimmed fits: concentration steps, reweighting, and the search among local minima."""

from robfit.solvers.trimmed.search import searched
from robfit.solvers.trimmed.solver import TrimmedSolution, TrimmedSolver

__all__ = ["TrimmedSolution", "TrimmedSolver", "searched"]
