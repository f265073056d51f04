"""Predictions along a path, from solutions at only as many lambdas as its bends require."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.solution import Solution
from robfit.objective.scales import median_scale
from robfit.tuning.tracing import Tracer

_PRECISION = 0.003  # of an interpolated prediction, as a share of the fit's own error
_LEEWAY = 2.0  # times that, beyond which a stride is taken again
_KINKED = 0.15  # a change in the number of terms by this share makes corners, not a curve
_LONGEST_STRIDE = 8  # lambdas


@dataclass(frozen=True)
class Drawn:
    """The predictions at the first lambdas of a falling grid, and the solution to go on from."""

    etas: list[Floats]
    last: Solution | None = None


@dataclass(frozen=True)
class Sketch:
    tracer: Tracer
    predict: Callable[[Solution], Floats]  # from coefficients in the data's units
    reference: Floats  # the start's predictions

    def on(self, grid: Floats, drawn: Drawn, most: float) -> Drawn:
        """Go on down the grid, until a solution has over `most` coefficients."""
        above = self.tracer.split(grid := grid[len(drawn.etas) :])
        up = self._walked(grid[:above][::-1], None, np.inf)
        down = self._walked(grid[above:], drawn.last, most)
        return Drawn(drawn.etas + up.etas[::-1] + down.etas, down.last or drawn.last)

    def _walked(self, lams: Floats, origin: Solution | None, most: float) -> Drawn:
        """Stride over the lambdas, and interpolate linearly between the ends of each stride.

        The change of slope from one stride to the next measures the error of that. If it is too
        large, as at a jump to another local minimum, the stride is taken again in shorter ones.
        """
        if not len(lams):
            return Drawn([])
        tracer, to_data = self.tracer, self.tracer.problem.columns.to_data
        *_, solution = tracer.walk(lams[:1] if origin else tracer.route(lams[:1]), origin)
        etas, stride, slope, behind = [self.predict(to_data(solution))], 1, np.array(np.inf), 0
        while (here := len(etas) - 1) < len(lams) - 1 and len(solution.support) <= most:
            there = min(here + stride, len(lams) - 1)
            reached, step = tracer.onward(lams[there]), lams[there] - lams[here]
            eta = self.predict(to_data(reached))
            chord = (eta - etas[here]) / step
            turn = np.sqrt(np.mean(np.square((chord - slope) * step)))
            error = turn * step / (lams[there] - lams[behind]) / 4  # under a constant curvature
            terms, before = np.count_nonzero(reached.values), np.count_nonzero(solution.values)
            if abs(terms - before) > _KINKED * max(terms, before):
                error = turn  # the most that one corner can make it
            excess = float(error / (_PRECISION * self._own_error(int(terms) + 1, eta)))
            if there > here + 1 and not excess <= _LEEWAY:
                tracer.walk((), solution)
                stride = 1
                continue
            etas += [etas[here] + chord * (lam - lams[here]) for lam in lams[here + 1 : there]]
            etas.append(eta)
            solution, slope, behind = reached, chord, here
            growth = max(excess, 0.25) ** -0.5 if excess < np.inf else 0
            stride = min(max(int(stride * growth), 1), _LONGEST_STRIDE)
        return Drawn(etas, solution)

    def _own_error(self, terms: int, eta: Floats) -> float:
        """The distance from the start stands for the bias, and each term adds a mean's variance."""
        terms = min(terms, len(self.tracer.problem.data.sample))
        bias = float(median_scale(np.ravel(eta - self.reference)))
        return float(np.sqrt(bias**2 + terms * self._mean_variance))

    @cached_property
    def _mean_variance(self) -> float:
        """That of an intercept alone."""
        start, sample = self.tracer.problem.start, self.tracer.problem.data.sample
        return start.family.scale**2 / start.family.working(sample, start.fit.eta)[0].sum()
