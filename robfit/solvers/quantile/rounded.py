"""The check loss with a rounded corner, and Newton's method for it.

Only the few rows within the corner have curvature, so a plain Newton step runs past many others,
and must be cut so short that it brings in about one row. Primal-dual steps (Hintermueller and
Stadler) also follow the score that each step foretold. A row whose score came out otherwise, since
it crossed the fit, gets the slope of the secant between the two as its weight. So all the rows that
stood in the way of one step are allowed for in the next.
"""

from functools import cached_property

import numpy as np

from robfit.arrays import Floats
from robfit.compiled import kernel
from robfit.objective.datafit import DataFit
from robfit.objective.quantile import QuantileFit
from robfit.solvers import descent
from robfit.solvers.irls import SmoothSolver

# Every row has a little weight, in units of its cost over the scale, or the step might not exist.
_LEAST_FLOOR, _FIRST_FLOOR, _MOST_FLOOR = 1e-9, 1e-2, 1e9
_SHORT = 0.01  # a step that is cut to this share had too low a floor
_SLOW = 0.5  # a full step that leaves this share of the violation had too high a one
_MOST_TRIALS = 50


class RoundedFit(DataFit):
    """The augmented Lagrangian: a lopsided Huber loss whose score at r = 0 is the multiplier."""

    def __init__(self, exact: QuantileFit, multipliers: Floats, width: float) -> None:
        super().__init__(exact.family, exact.loss, exact.sample)
        self.exact, self.multipliers, self.steepness = exact, multipliers, exact.costs / width

    def scores(self, eta: Floats) -> tuple[Floats, Floats]:
        """The score that the rounded corner would have if it went on, and the true one."""
        linear = self.multipliers + self.steepness * (self.sample.y - eta)
        return linear, self.clipped(linear)

    def clipped(self, scores: Floats) -> Floats:
        return np.minimum(np.maximum(scores, -self.exact.below), self.exact.above)

    def losses(self, eta: Floats) -> Floats:
        linear, score = self.scores(eta)
        return score * (linear - score / 2) / self.steepness

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        linear, score = self.scores(eta)
        return score, self.steepness * (linear == score)

    def irls_weights(self, eta: Floats) -> Floats:
        return self.steepness * self.robustness_weights(eta)

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        return self.exact.expected(eta)

    def robustness_weights(self, eta: Floats) -> Floats:
        linear, score = self.scores(eta)
        return self.exact.costs / (self.exact.costs + np.abs(linear - score))


class RoundedSolver(SmoothSolver):
    datafit: RoundedFit
    _floor = _FIRST_FLOOR

    def reweigh(self, datafit: DataFit) -> None:
        super().reweigh(datafit)
        self._foretold = self.datafit.multipliers
        self._before = np.inf  # the violation, before a full step that went as foretold

    @cached_property
    def _base(self) -> Floats:
        return self.datafit.exact.costs / self.datafit.exact.typical_scale

    def _step(self, neg_gradient: Floats, lam: float, tolerance: float) -> bool:
        datafit, work = self.datafit, self._set
        violation = self._violation(neg_gradient, self._tables(lam))
        if violation > _SLOW * self._before:
            self._floor = max(self._floor / 10, _LEAST_FLOOR)
        linear = datafit.scores(self.eta)[0]
        secant = (self.score - self._foretold) / (linear - self._foretold)
        curvature = datafit.steepness * np.where(linear == self.score, 1, secant)
        while self._floor < _MOST_FLOOR:
            coef, weights = self._model_minimum(
                neg_gradient, curvature * self._per_row, lam, tolerance
            )
            move = self.columns.matrix.combine(
                work.columns, coef - work.coef, np.zeros(len(linear))
            )
            foreseen = descent.step_descends(
                *(self.score, datafit.clipped(linear - datafit.steepness * move)),
                *(self.eta, self.eta + move, weights, self._per_row, np.inf),
            )
            share = 1.0 if foreseen else self._share(coef, linear, move, lam)
            self._floor *= 10 if share < _SHORT else 1
            if share:
                self._foretold = datafit.clipped(self.score - curvature * move)
                self._before = violation if foreseen else np.inf
                work.coef = coef if share == 1 else work.coef + share * (coef - work.coef)
                self.eta = self.eta + share * move
                self.score, self._curvature = datafit.derivatives(self.eta)
                return True
        self._floor = _FIRST_FLOOR
        return False

    def _model_minimum(
        self, neg_gradient: Floats, weights: Floats, lam: float, tolerance: float
    ) -> tuple[Floats, Floats]:
        """With the floor on the Gram matrix's diagonal: as weights, it would involve every row."""
        work, floor = self._set, self._floor * self._base * self._per_row
        if self._is_wide:
            return super()._model_minimum(neg_gradient, weights + floor, lam, tolerance)
        (gram, weights), coef, k = work.gram(weights), work.coef.copy(), len(work.coef)
        gram = gram[:k, :k].copy()
        gram.flat[:: k + 1] += floor.sum()
        descent.minimize(gram, neg_gradient.copy(), coef, *self._tables(lam), tolerance)
        return coef, weights

    def _share(self, coef: Floats, linear: Floats, move: Floats, lam: float) -> float:
        """How far to go towards `coef`: to the minimum of the loss plus the penalty's chord.

        A concave penalty lies above its chord. If that undoes the gain, the share is 0.
        """
        datafit, origin, tables = self.datafit, self._set.coef, self._tables(lam)
        before = descent.penalty(origin, *tables)
        chord = (descent.penalty(coef, *tables) - before) * datafit.total
        rows = (linear, move, datafit.steepness, datafit.exact.below, datafit.exact.above)
        share, saved = line_minimum(*rows, chord)
        rise = (descent.penalty(origin + share * (coef - origin), *tables) - before) * datafit.total
        return share if rise < saved else 0.0


@kernel
def line_minimum(
    linear: Floats, move: Floats, steepness: Floats, below: Floats, above: Floats, rate: float
) -> tuple[float, float]:
    """The t in [0, 1] that minimizes the losses at eta + t move, plus rate t; and their fall.

    The slope is piecewise linear in t. Newton's method finds its root, within a bracket.
    """
    low, high, t, saved = 0.0, 1.0, 1.0, 0.0
    for trial in range(_MOST_TRIALS):
        slope, bend, saved = rate, 0.0, 0.0
        for i in range(len(move)):
            there = linear[i] - t * steepness[i] * move[i]
            first = min(max(linear[i], -below[i]), above[i])
            last = min(max(there, -below[i]), above[i])
            slope -= last * move[i]
            bend += (last == there) * steepness[i] * move[i] * move[i]
            saved += last * t * move[i]
            saved += (first - last) * (linear[i] - (first + last) / 2) / steepness[i]
        low, high = (t, high) if slope <= 0 else (low, t)
        newton = t - slope / bend
        if low == 1 or abs(newton - t) <= 1e-6 * t or trial == _MOST_TRIALS - 1:
            break
        t = newton if low < newton < high else (low + high) / 2
    return t, saved
