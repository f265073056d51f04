"""Arrays in, a Solution out. The only package that imports numba."""

from robfit.solvers import bounded, irls, quantile, trimmed  # noqa: F401  (a solver registers itself)
