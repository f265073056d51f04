"""Robust estimates of a dispersion that are consistent under the family's own distribution."""

from collections.abc import Callable
from functools import cache
from numbers import Real

import numpy as np
from scipy.optimize import brentq

from robfit.arrays import Floats, Ints
from robfit.errors import require
from robfit.objective.families import root_mean_square, typical_size
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.moments import expectations
from robfit.objective.losses import Tukey
from robfit.objective.sample import Sample

WINDOW = Tukey()  # rows count towards a dispersion by this weight of their residual
# Each fitted coefficient absorbs one row's worth of the squared residuals. This share of it shows
# within the window: var(u^2) / (2 E u^2) under the windowed normal.
WINDOW_SHARE = 0.81
WINDOWED_SQUARE = 0.83  # E u^2 under the windowed normal
DISPERSION_RANGE = (1e-24, 1000.0)  # of a row of median weight; the lowest means an exact fit

_MANY_ZEROS = 0.25  # fewer may be errors, and cannot take a robust fit over

Deviance = Callable[[Floats, Floats, Floats], Floats]  # of an outcome, its mean and its size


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

    def spread_with(self, other: Grid, heights: Floats) -> Floats:
        """A function of two values a row, from its heights at [own points, the other's points]."""
        heights = np.pad(heights, (0, 1), mode="edge")
        low, high = (
            (1 - other._share) * heights[left, other._left]
            + other._share * heights[left, other._left + 1]
            for left in (self._left, self._left + 1)
        )
        return low + self._share * (high - low)


def centred_score(
    family: GLMFamily,
    score: Callable[[Floats, Floats, Floats], tuple[Floats, Floats]],
    rows: tuple[Floats, Floats, Floats],
    grid: Grid,
    at_grid: tuple[Floats, Floats],
) -> tuple[Floats, Floats]:
    """The rows' scores and weights for a dispersion, centred to a weighted mean of 0 if it holds.

    `score` maps the rows' outcomes, means and sizes to the likelihood score of the dispersion and
    a weight. That is multiplied by a window on the residual, so far outliers add nothing. It takes
    the deviance residual where that is larger, since Pearson's is bounded below the mean.
    `at_grid` holds the positions and sizes that the grid's points stand for.
    """

    def weighted(outcome: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        value, weight = score(outcome, mean, size)
        residual = (outcome - mean) / np.sqrt(family.outcome_variance(mean, size))
        deviance = 2 * family.half_deviance(outcome, mean, size)
        return value, weight * WINDOW.weight(np.sqrt(np.fmax(residual**2, deviance)))

    def functions(residual: Floats, row: Ints) -> list[Floats]:
        mean, size = np.exp(at_grid[0][row, None]), at_grid[1][row, None]
        outcome = mean + residual * np.sqrt(family.outcome_variance(mean, size))
        value, weight = weighted(np.maximum(outcome, 0), mean, size)
        return [weight * value, weight]

    breaks = np.full((len(grid.points), 1), WINDOW.c)
    totals, weights = expectations(family, functions, *at_grid, breaks)
    value, weight = weighted(*rows)
    return value - grid.spread(totals / weights), weight


def windowed_excess(
    law: GLMFamily,
    deviance_of: Deviance,
    squares: Floats,
    deviance: Floats,
    position: Floats,
    size: Floats,
    prior: Floats,
    fitted: int,
) -> tuple[float, float]:
    """By how much the rows' deviances within the window exceed the law's, and a standard error.

    `squares` are their squared Pearson residuals. The excess falls as the dispersion grows.
    """

    def window(squares: Floats, deviance: Floats) -> Floats:
        return WINDOW.weight(np.sqrt(np.fmax(squares, deviance)))

    def functions(residual: Floats, row: Ints) -> list[Floats]:
        mean, sign = law.folded(positions[row, None], sizes[row, None])
        outcome = mean + sign * residual * np.sqrt(law.outcome_variance(mean, sizes[row, None]))
        outcome = np.clip(outcome, 0, law.largest(sizes[row, None]))
        value = deviance_of(outcome, mean, sizes[row, None])
        weight = window(residual**2, value)
        return [weight * value, weight]

    by_position, by_size = Grid(position), Grid(size, 10)
    positions, sizes = (v.ravel() for v in np.meshgrid(by_position.points, by_size.points))
    totals, weights = expectations(
        law, functions, positions, sizes, np.full((len(sizes), 1), WINDOW.c)
    )
    centre = by_size.spread_with(by_position, (totals / weights).reshape(len(by_size.points), -1))
    absorbed = fitted / len(size) * WINDOW_SHARE * centre
    terms = prior * window(squares, deviance) * (np.fmin(deviance, 1e6) - centre + absorbed)
    return float(terms.sum()), float(np.sqrt(terms @ terms))


def pearson_scale(
    family: GLMFamily, sample: Sample, eta: Floats, fitted: int, lowest: float
) -> float:
    """The root of Pearson's dispersion, as in R's summary of a glm, or of `lowest` if more."""
    pearson = root_mean_square(family.pearson_residuals(sample, eta), sample, fitted)
    return float(max(pearson, np.sqrt(lowest)))


def scale_of_zeros(y: Floats, weights: Floats, power: float) -> float:
    """The scale at which a variance of mean^power explains the zeros; 0 if they are few.

    Under a much smaller one, a robust fit could match the zeros exactly and reject all else.
    """
    share = float(np.mean(y == 0))
    if y.ndim > 1 or not _MANY_ZEROS <= share < 1:
        return 0.0
    mean = (1 - share) * typical_size(y)
    return float(
        np.sqrt(typical_size(weights) * mean ** (2 - power) / (2 - power) / -np.log(share))
    )


def estimates(overdispersion: float | str, robust: bool) -> bool:
    """Does this setting of a count family ask for an estimate, under such a loss?"""
    return overdispersion == "auto" or (overdispersion == "robust" and robust)


def fixed_overdispersion(given: object, lowest: float, highest: float) -> float | None:
    """The number that was given, or None if it is to be estimated."""
    if isinstance(given, str) and given in ("robust", "auto"):
        return None
    number = float(given) if isinstance(given, Real) and not isinstance(given, bool) else np.nan
    wanted = f'"robust", "auto", 0, or a number from {lowest:g} to {highest:g} (a link is link=)'
    require(number == 0 or lowest <= number <= highest, "overdispersion", given, wanted)
    return number


def nearest_root(
    excess: Callable[[float], float], start: float, lowest: float, highest: float
) -> float:
    """The dispersion nearest to `start` at which the excess falls through 0, or else a bound."""
    at = cache(lambda log: excess(float(np.exp(log))))
    bottom, top = np.log(lowest), np.log(highest)
    here = float(np.log(np.clip(np.nan_to_num(start), lowest, highest)))
    step = 0.4 if at(here) >= 0 else -0.4  # exactly 0 if no row is within the window yet
    while (there := float(np.clip(here + step, bottom, top))) != here:
        if (at(there) >= 0) != (step > 0):
            return float(np.exp(brentq(at, here, there, xtol=1e-8)))
        here, step = there, 1.5 * step
    return highest if step > 0 else lowest
