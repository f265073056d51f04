"""The path of solutions over lambda, traced up and down from the start.

A bounded loss can collapse to the null fit at a large lambda and never come back, so the path
cannot be traced from the top as usual. It sets out from `start_lam`, which just keeps
out the terms that the start left out.
"""

from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from robfit.arrays import Floats
from robfit.matrix.solution import Solution
from robfit.parallel import with_bar, working
from robfit.solvers.base import ON_PATH, ROUGH, Solver
from robfit.solvers.descent import RIDGE
from robfit.solvers.table import solver_for
from robfit.tuning.problem import Problem

GRID_SIZE = 100
_LONGEST_STEP = 1.25  # a given grid with wider gaps is walked by way of the default one
_MOST_PROBES = 200
_FAINTEST = 1e-5  # of a usual score: the solver's tolerance would overlook a smaller lambda
_KEPT_SHARE = 0.85
_MARGIN = 1.001  # at the very lambda where a term enters, SCAD and MCP can jump either way


class Tracer:
    """Its solutions are in the standardized columns' units.

    A path that is traced on another's grid may take that one's `ends`, and spare their search.
    """

    def __init__(
        self, problem: Problem, tolerance: float = ON_PATH, ends: tuple[float, float] | None = None
    ) -> None:
        self.problem, self._tolerance = problem, tolerance
        self._start = problem.columns.from_data(problem.start.fit.coef)
        self.solver, self.ends = problem.solver(problem.start.fit.coef, path=True), ends
        shrinkage = problem.shrinkage
        self.penalized = ~shrinkage.free & ~shrinkage.barred & (problem.columns.ranks > 0)
        n, p = problem.data.x.shape
        if not self.penalized.any():
            self.top = self.start_lam = self.bottom = 1.0
        elif problem.settings.penalty.selects:
            self.start_lam = self._entry_level(self.solver, self._start) * _MARGIN
            faintest, self.top = self.ends = ends or self._ends()
            if len(self.terms(self._start)) < self.penalized.sum():
                # At a level that is 0 but for rounding, a term that gains nothing could enter.
                self.start_lam = max(self.start_lam, faintest)
            self.start_lam = min(self.top, self._start_lambda())
            usual = self.top * (0.05 if p >= n else 0.001)
            self.bottom = min(usual, self.start_lam / 2) if self.start_lam else usual
        else:
            steepness = problem.datafit.irls_weights(self.solver.eta).sum() / problem.datafit.total
            self.top = float(1e3 * steepness / np.median(shrinkage.scales[self.penalized, RIDGE]))
            self.start_lam = self.bottom = self.top * 1e-6

    def terms(self, solution: Solution) -> np.ndarray:
        """The penalized groups that are in the model."""
        groups = self.problem.columns.groups_in(solution.support)
        return groups[self.penalized[groups]]

    def _entry_level(self, solver: Solver, solution: Solution) -> float:
        """The lambda below which a group would join, with the solver at this solution."""
        outside = self.penalized.copy()
        outside[self.terms(solution)] = False
        levels = solver.gradient_norms()[outside] / self.problem.shrinkage.entry_slopes[outside]
        return float(levels.max(initial=0))

    def _ends(self) -> tuple[float, float]:
        """The faintest lambda that counts, and roughly the smallest at which any fit is empty."""
        problem, solver = self.problem, self.solver
        factors = np.where(problem.shrinkage.free[1:], 0, np.inf)
        free = problem.with_factors(factors).solver(problem.start.fit.coef)
        lam = self._entry_level(free, free.solve(0, self._tolerance)) * (1 + 1e-6)
        usual = np.sqrt(problem.datafit.expected(free.eta)[1]).sum() / problem.datafit.total
        slope = problem.shrinkage.entry_slopes[self.penalized].max()
        faintest = max(1e-300, float(_FAINTEST * usual / slope))
        lam = max(lam, faintest)
        for _ in range(_MOST_PROBES):
            if not len(self.terms(solver.solve(lam, ROUGH))):
                break
            lam = max(1.5 * lam, self.start_lam)
        return faintest, lam

    def _start_lambda(self) -> float:
        """The largest lambda at which the rows that the initial estimate keeps still have weight.

        The fit must keep the start's rows, or a bounded loss would follow a few of them all the way
        down. It should keep most of the start's terms too, unless that lets in many others.
        """
        solver, wanted, highest = self.solver, self.terms(self._start), None
        rows = self._rows_kept(self.problem.start.fit.eta)
        for lam in self.start_lam * 0.7 ** np.arange(12 if self.start_lam and len(wanted) else 0):
            solver.restart(self._start)
            found = self.terms(solver.solve(lam, ROUGH))
            if self._rows_kept(solver.eta) >= _KEPT_SHARE * rows:
                highest = highest or float(lam)
                if 2 * np.isin(wanted, found).sum() > len(wanted):
                    return float(lam)
                if len(found) > 2 * len(wanted) + 5:
                    break
        return highest or self.start_lam

    def _rows_kept(self, eta: Floats) -> float:
        datafit = self.problem.datafit
        return 1.0 if datafit.loss.convex else float(datafit.robustness_weights(eta).sum())

    def lattice(self, size: int = GRID_SIZE) -> Iterator[float]:
        """Evenly spaced in the logarithm: `size` from the top to the bottom, and on below."""
        ratio = min(0.999, (self.bottom / self.top) ** (1 / (size - 1)))
        return (self.top * ratio**step for step in count())

    def grid(self, size: int = GRID_SIZE, spanning: int | None = None) -> Floats:
        return np.fromiter(self.lattice(spanning or size), float, size)

    def walk(self, lams: Iterable[float], origin: Solution | None = None) -> Iterator[Solution]:
        """Solve at each lambda in turn, setting out from `origin` or the start."""
        self.solver.restart(origin or self._start)
        return map(self.onward, lams)

    def onward(self, lam: float) -> Solution:
        """Solve from where the last solution stands."""
        return self.solver.solve(lam, self._tolerance)

    def split(self, grid: Floats) -> int:
        """How many of a falling grid's lambdas are traced upwards from `start_lam`."""
        return int(np.sum(grid > self.start_lam))

    def trace(self, grid: Floats) -> list[Solution]:
        """The solutions on a falling grid."""
        above, progress = self.split(grid), self.problem.settings.progress
        solutions = []
        for wanted in (grid[:above][::-1], grid[above:]):
            route = self.route(wanted)
            walk = with_bar(self.walk(route), progress, "path", len(route))
            reached = {solution.lam: solution for solution in walk}
            solutions += [reached[lam] for lam in wanted]
        return solutions[:above][::-1] + solutions[above:]

    def best(self, grid: Floats) -> list[Solution]:
        """`trace`, followed by whatever wider search among local minima the solver has."""
        problem = self.problem
        solver = solver_for(problem.columns, problem.datafit, problem.shrinkage)
        rng = np.random.default_rng(problem.settings.seed)
        traced = self.trace(grid)
        with working(problem.settings.progress, "search"):
            return solver.improved(traced, self._start, rng)

    @property
    def _fills_gaps(self) -> bool:
        """Under a bound every step is a search, and a convex problem ends alike by any route."""
        settings = self.problem.settings
        return bool(self.penalized.any()) and not (
            settings.convex and settings.l1_bound is not None
        )

    def route(self, wanted: Floats) -> list[float]:
        """From `start_lam` through the wanted lambdas, filling any wide gap from the lattice."""
        route, filler, last = [], self.grid(), self.start_lam
        for lam in wanted.tolist():
            low, high = sorted((last, lam))
            if high > _LONGEST_STEP * low and self._fills_gaps:
                between = filler[(filler > low * (1 + 1e-9)) & (filler < high * (1 - 1e-9))]
                route += sorted(between.tolist(), reverse=lam < last)
            route.append(last := lam)
        return route
