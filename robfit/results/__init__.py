"""Fit and Path, the objects that users hold. They label results and delegate the work."""

from robfit.results.fit import Fit
from robfit.results.path import Path
from robfit.results.several import compare
from robfit.results.stability import Stability

__all__ = ["Fit", "Path", "Stability", "compare"]
