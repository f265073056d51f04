"""Robust estimates of a dispersion that are consistent under the family's own distribution."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import brentq

from robfit.arrays import Floats, Ints
from robfit.objective.glm.moments import expectations
from robfit.objective.losses import Tukey

if TYPE_CHECKING:
    from robfit.objective.glm.family import GLMFamily

_WINDOW = Tukey()  # rows count towards a dispersion by this weight of their residual


class Grid:
    """A few points among the values, from which to interpolate a smooth function of them."""

    def __init__(self, values: Floats, most: int = 24) -> None:
        ordered = np.sort(values)
        self.points = np.unique(ordered[np.linspace(0, len(values) - 1, most).astype(int)])
        distinct = ordered[np.append(True, np.diff(ordered) > 0)]
        if len(distinct) <= most:
            self.points = distinct
        place = np.interp(values, self.points, np.arange(len(self.points)))
        self._left = place.astype(int)
        self._share = place - self._left

    def spread(self, heights: Floats) -> Floats:
        """The function at every value, from its heights at the points."""
        steps = np.diff(heights, append=heights[-1])
        return heights[self._left] + self._share * steps[self._left]


def window_variance(family: "GLMFamily", position: Floats, size: Floats) -> Floats:
    """The mean of r^2 under the model, over positive outcomes and weighted by the window."""
    mean = family.folded(position, size)[0]
    at_zero = (-mean / np.sqrt(family.outcome_variance(mean, size))) * (1 - 1e-9)

    def functions(residual: Floats, row: Ints) -> list[Floats]:
        weight = _WINDOW.weight(residual) * (residual > at_zero[row, None])
        return [weight * residual**2, weight]

    breaks = np.full((len(position), 1), _WINDOW.c)
    squares, weights = expectations(family, functions, position, size, breaks)
    return np.divide(squares, weights, out=np.full(len(size), _WINDOW.c**2), where=weights > 0)


def window_excess(residuals: Floats, expected: Floats, weights: Floats) -> float:
    """By how much the squared residuals within the window exceed what is expected of them.

    Rows outside the window add nothing, so far outliers do not inflate the dispersion.
    """
    weights = weights * _WINDOW.weight(residuals)
    total = weights.sum()
    return float(weights @ (residuals**2 - expected) / total) if total > 0 else 1.0


def nearest_root(
    excess: Callable[[float], float], start: float, lowest: float, highest: float
) -> float:
    """The dispersion nearest to `start` at which the excess falls through 0, or else a bound."""
    at = cache(lambda log: excess(float(np.exp(log))))
    bottom, top = np.log(lowest), np.log(highest)
    here = float(np.log(np.clip(start, lowest, highest)))
    step = 0.4 if at(here) > 0 else -0.4
    while (there := float(np.clip(here + step, bottom, top))) != here:
        if (at(there) > 0) != (step > 0):
            return float(np.exp(brentq(at, here, there, xtol=1e-9)))
        here, step = there, 1.5 * step
    return highest if step > 0 else lowest
