"""Plots. Each module has a plain record of what is shown, and the functions that draw it.

This package imports matplotlib, so results import it only when they are asked for a plot.
"""

from robfit.extras import needing

with needing("matplotlib", "plot"):
    import matplotlib  # noqa: F401

from robfit.report.plots.kinds import FitPlots, Style, plot_path, plot_stability

__all__ = ["FitPlots", "Style", "plot_path", "plot_stability"]
