"""Cross-validation without folds: each row is left out by one Newton step from the whole fit."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.solution import Solution
from robfit.objective.losses import SmoothLoss
from robfit.parallel import with_bar
from robfit.solvers.base import Solver
from robfit.solvers.descent import RIDGE
from robfit.solvers.ridge import RotatedSolver
from robfit.solvers.table import normal_model
from robfit.start.held_out import ROWS_A_COLUMN
from robfit.tuning.problem import Problem
from robfit.tuning.tracing import Tracer

_LEAST_CELLS = 100_000
_NEAR, _ALIKE = 0.5, 0.1  # relative changes in lambda and in the degrees of freedom
_FLAT = 1e-9  # the least precision of a coefficient's prior, as a share of what the rows give


class LeaveOneOut:
    """It answers as `Folds` does, and keeps the whole data's solutions."""

    def __init__(self) -> None:
        self._found: dict[float, tuple[Solution, Floats]] = {}
        self._last: tuple[float, float, Floats] | None = None  # lambda, freedom and reach

    @staticmethod
    def suits(problem: Problem) -> bool:
        """A step cannot undo a choice of terms, and so flatters a lasso unless rows are plenty.

        On small data, exact folds cost little.
        """
        data, settings, (n, p) = problem.data, problem.settings, problem.data.x.shape
        convex = len(settings.penalty.pieces) == 1 and not settings.penalty.adaptive
        smooth = isinstance(settings.loss, SmoothLoss) and settings.family.linear
        others = data.units, data.clusters, data.limits, settings.l1_bound
        plain = all(each is None for each in others) and not settings.relax
        ridge = RotatedSolver.suits(problem.columns, problem.shrinkage, path=True)
        large = n * p >= _LEAST_CELLS and (ridge or n >= ROWS_A_COLUMN * p)
        return convex and smooth and plain and large

    def errors(self, tracer: Tracer, grid: Floats, most: float) -> tuple[Floats, Floats]:
        """The mean prediction loss at each lambda, and its standard error over the rows."""
        found, progress = self._found, tracer.problem.settings.progress
        last = found[min(found)][0] if found else None
        above = tracer.split(lams := grid[len(found) :])
        for wanted, origin, limit in (
            (lams[:above][::-1], None, np.inf),
            (lams[above:], last, most),
        ):
            for solution in with_bar(tracer.walk(wanted, origin), progress, "path", len(wanted)):
                found[solution.lam] = solution, self._held_out_eta(tracer.solver, solution)
                if len(solution.support) > limit:
                    break
        etas = np.array([found[lam][1] for lam in grid[: len(found)]])
        losses = tracer.problem.datafit.validation_losses(etas)
        error, spread = np.transpose([(each.mean(), each.std(ddof=1)) for each in losses])
        return np.nan_to_num(error, nan=np.inf), spread / np.sqrt(etas.shape[1])

    def solutions(self, tracer: Tracer, grid: Floats) -> list[Solution]:
        return [self._found[lam][0] for lam in grid]

    def _held_out_eta(self, solver: Solver, solution: Solution) -> Floats:
        """eta - score v, with v the variance of a row's eta under the other rows' curvature."""
        weights = np.maximum(solver.datafit.derivatives(solver.eta)[1], 0)
        if isinstance(solver, RotatedSolver):
            weights, reach = solver.reach(weights, solution.lam)
        else:
            reach = self._reach(solver, solution, weights)
        reach = reach / np.maximum(solver.datafit.sample.copies, 1)
        return solver.eta - solver.score * reach / np.maximum(1 - weights * reach, 1e-8)

    def _reach(self, solver: Solver, solution: Solution, weights: Floats) -> Floats:
        """Each row's z' H^-1 z. Near the last lambda it only follows the degrees of freedom."""
        active, precision = _priors(solver, solution)
        freedom = float(np.sum(1 / (1 + precision / weights.sum())))  # were the columns orthogonal
        if not freedom:
            return np.zeros(len(weights))
        if self._last is not None:
            lam, before, reach = self._last
            if abs(np.log(solution.lam / lam)) < _NEAR and abs(before / freedom - 1) < _ALIKE:
                return reach * (freedom / before)
        model = normal_model(solver.columns, active, weights, np.zeros(len(weights)))
        variance = 1 / np.maximum(precision, _FLAT * weights.sum())
        model.posterior(np.zeros(len(active)), variance, 1.0)
        self._last = solution.lam, freedom, model.row_variances()
        return self._last[2]


def _priors(solver: Solver, solution: Solution) -> tuple[Ints, Floats]:
    """The active columns, and the penalty's curvature in each. A norm bends across its group."""
    columns, shrinkage = solver.columns, solver.shrinkage
    groups = np.union1d(np.flatnonzero(shrinkage.free), columns.groups_in(solution.support))
    active = columns.members(groups)[0]
    group = columns.group_of[active := active[columns.lengths[active] > 0]]
    norms = np.sqrt(columns.group_sums(solution.dense(len(columns)) ** 2)[group]) + 1e-300
    bend = shrinkage.entry_slopes[group] * (1 - 1 / columns.ranks[group]) / norms
    return active, (shrinkage.scales[group, RIDGE] + bend) * solution.lam * solver.datafit.total
