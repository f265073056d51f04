"""Fits with fixed effects, which stand in the offset and are moved in turn with the slopes.

The columns are demeaned under weights near the loss's curvature, so a step in the effects hardly
changes the best slopes, and few turns are needed.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.groups import Equations, Groups
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.refit import Refit, Refitter
from robfit.objective.datafit import DataFit
from robfit.solvers.base import EXACT

_MOST_TURNS, _MOST_STEPS = 200, 50
_SETTLED, _NEARLY = 1e-9, 3e-3  # a level's score, over its rows' typical ones: the worst, the mean
_REACH = 0.5  # of a first step: in residual scales, or on the link's scale
_LEAST_CURVATURE = 0.02  # that a level is given if its rows' cancel, as a share of their sizes
_FEW = 0.1  # the share of the rows that is worth stepping on by itself
_MANY_ROWS = 50_000  # with fewer, a step on all of them is cheap too


class Steps:
    """Newton steps in the effects, each level's within a trust region of its own."""

    def __init__(self, groups: Groups, datafit: DataFit, eta: Floats) -> None:
        self._groups, self._datafit, family = groups, datafit, datafit.family
        self._counts, self._last = groups.sums(np.ones(len(eta))), np.zeros(groups.sizes.sum())
        self._widest = np.full(len(self._last), np.inf if family.linear else 2 * _REACH)
        self._reach = self._widest
        if datafit.loss.robust:
            precision = groups.sums(datafit.sample.weights) / self._counts if family.linear else 1
            self._reach = self._reach.clip(max=_REACH * family.scale / np.sqrt(precision))
            self._widest = self._widest if datafit.loss.convex else 2 * self._reach

    def __call__(self, eta: Floats, unit: float = 0.0) -> tuple[Floats, Floats, float]:
        """The change in eta; each level's score before it, in units; and the unit."""
        groups, (score, curvature) = self._groups, self._datafit.derivatives(eta)
        pull, held = groups.sums(score), groups.sums(curvature)
        slow = np.abs(pull) > np.abs(self._last) / 2
        self._reach = self._reach * np.where(pull * self._last < 0, 1 - slow / 2, 1 + slow / 2)
        self._reach, self._last = np.minimum(self._reach, self._widest), pull
        least = np.abs(pull) / self._reach
        if curvature.min() < 0:
            floor = _LEAST_CURVATURE * groups.sums(np.abs(curvature))
            least = np.maximum(least, floor * (held < floor / 100))
        equations = Equations(groups, curvature, np.maximum(least - held, 0))
        unit = unit or self._typical(score, curvature, eta)
        gaps = np.abs(pull) / (unit * self._counts)
        pull = pull * (gaps > _SETTLED / 100)  # or a level whose counts are all 0 would run on
        rounding = (_SETTLED / 100 * unit) ** 2 * len(pull) / (np.abs(held).mean() + 1e-300)
        missed = 1e-6 * equations.inverse @ pull**2 + rounding
        step = equations.solve(pull[:, None], np.array([missed]))[:, 0]
        change = groups.indicators @ step
        if len(groups.sizes) > 1:  # levels that move together can outrun their own regions
            bound = groups.indicators @ self._reach
            change *= 1 / np.max(np.abs(change) / (2 * bound), initial=1)
        return change, gaps, unit

    def _typical(self, score: Floats, curvature: Floats, eta: Floats) -> float:
        """A typical row's score, but so large that rounding errors count as settled."""
        sizes = np.abs(eta) + (not self._datafit.family.linear)
        noise = 4e-15 * np.abs(curvature) @ sizes / len(eta)
        return float(np.abs(score).mean() + noise / _SETTLED + 1e-300)


def _stragglers(groups: Groups, datafit: DataFit, eta: Floats, gaps: Floats, unit: float) -> Floats:
    """The change that settles the few levels of the largest factor that are furthest behind."""
    change, codes, gaps = np.zeros(len(eta)), groups.codes[groups.order[0]], gaps[groups.largest]
    rows = np.flatnonzero((gaps > max(np.quantile(gaps, 1 - _FEW), _SETTLED))[codes])
    if len(rows):
        part = Groups(np.unique(codes[rows], return_inverse=True)[1][None])
        steps = Steps(part, datafit.on(datafit.sample.take(rows)), near := eta[rows])
        for _ in range(_MOST_STEPS):
            step, left, _ = steps(near, unit)
            near = near + step
            if left.max() < _SETTLED:
                break
        change[rows] = near - eta[rows]
    return change


def with_offset(datafit: DataFit, offset: Floats) -> DataFit:
    """Its functions are of an eta that includes the offset, so its tables stay as they are."""
    moved = copy(datafit)
    moved.sample = replace(datafit.sample, offset=offset)
    return moved


def alternated(
    groups: Groups,
    datafit: DataFit,
    solve: Callable[[DataFit, Solution, float], Refit],
    coef: Solution,
    eta: Floats,
    tolerance: float,
) -> tuple[Refit, Floats]:
    """The fit that is stationary in the effects too, from `coef` and its `eta`; and its offset."""
    steps, offset = Steps(groups, datafit, eta), datafit.sample.offset
    change, gaps, unit = steps(eta)
    for _ in range(_MOST_TURNS):
        if datafit.loss.robust and tolerance <= EXACT and len(eta) > _MANY_ROWS:
            change += _stragglers(groups, datafit, eta + change, gaps, unit)
        offset, rough = offset + change, max(tolerance, min(gaps.mean() / 100, 1e-3))
        fit = solve(with_offset(datafit, offset), coef, rough)
        coef, eta = fit.coef, fit.eta
        change, gaps, unit = steps(eta)
        if tolerance > EXACT and gaps.mean() < _NEARLY:
            return fit, offset
        if gaps.max() < _SETTLED and rough <= _SETTLED:
            return fit, offset
    return replace(fit, coef=replace(coef, converged=False)), offset


class AbsorbingRefitter(Refitter):
    """Fits the effects of `data.groups` too, from where it last left them. `rank` counts them."""

    def __init__(self, data: Data, columns: Ints, weights: Floats) -> None:
        super().__init__(data, columns, weights)
        assert data.groups is not None
        self._groups, self._x, self._offset = data.groups, data.x, data.sample.offset
        self.rank += data.groups.rank

    def finite(self, datafit: DataFit, fit: Refit) -> Refit:
        return super().finite(datafit, fit) if self.rank > self._groups.rank else fit

    def _fit(self, datafit: DataFit, start: Solution, ridge: float, tolerance: float) -> Refit:
        def solve(datafit: DataFit, start: Solution, tolerance: float) -> Refit:
            return Refitter._fit(self, datafit, start, ridge, tolerance)

        datafit, eta = with_offset(datafit, self._offset), start.predict(self._x) + self._offset
        fit, self._offset = alternated(self._groups, datafit, solve, start, eta, tolerance)
        return fit


def refitter_for(data: Data, columns: Ints, weights: Floats) -> Refitter:
    return (Refitter if data.groups is None else AbsorbingRefitter)(data, columns, weights)


def holding_weights(groups: Groups, datafit: DataFit, eta: Floats) -> Floats:
    """The loss's curvature, under which demeaned columns give the slopes' part of its inverse.

    A level whose rows all lie where psi is flat or falling takes their IRLS weights.
    """
    curvature, safe = datafit.derivatives(eta)[1], datafit.irls_weights(eta)
    flat = groups.sums(curvature) < 1e-6 * groups.sums(safe)
    return np.where(groups.indicators @ flat > 0, safe, curvature)
