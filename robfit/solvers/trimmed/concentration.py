"""Concentration steps: fit h rows, take the h rows that this fit suits best, and so on."""

from dataclasses import dataclass, replace

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.trimmed import SubsetFit, TrimmedFit
from robfit.solvers.base import EXACT
from robfit.solvers.bounded import smooth_solver
from robfit.solvers.descent import FACTOR, RIDGE
from robfit.solvers.shrinkage import Shrinkage, tangent_scales

MOST_STEPS = 300
_FEW = 1e-3  # short of full precision, the steps end once only this share of the rows moves


@dataclass(frozen=True)
class Candidate:
    """A raw fit, and the rows that it suits best."""

    solution: Solution
    eta: Floats
    rows: Bools


class Concentration:
    """No step raises the objective. All share one smooth solver, and so its working set."""

    def __init__(self, columns: Columns, datafit: TrimmedFit, shrinkage: Shrinkage) -> None:
        self.columns, self.shrinkage = columns, shrinkage
        self._plain, self._soft = datafit, datafit.softened()
        everything = SubsetFit(datafit, np.ones(len(datafit.sample), dtype=bool))
        self.smooth = smooth_solver(columns, everything, shrinkage)
        self._at: Solution | None = None
        self._holds = shrinkage.bounds_slopes(columns)

    def datafit(self, lam: float) -> TrimmedFit:
        """Softened unless the penalty holds every slope finite."""
        return self._plain if self._holds and lam > 0 else self._soft

    def candidate(self, solution: Solution, lam: float) -> Candidate:
        eta = self.columns.predict(solution, self._plain.sample.offset)
        return Candidate(solution, eta, self.datafit(lam).subset(eta))

    def solve(self, origin: Solution, datafit: SubsetFit, lam: float, tolerance: float) -> Solution:
        """The penalized fit to fixed rows."""
        if origin is not self._at:
            self.smooth.datafit = datafit
            self.smooth.restart(origin)
        else:
            self.smooth.reweigh(datafit)
        self._at = self.smooth.solve(lam, tolerance)
        return self._at

    def descend(
        self, origin: Solution, rows: Bools, lam: float, tolerance: float, steps: int = MOST_STEPS
    ) -> Candidate:
        """Fit these rows first, and go on until the rows stay the same."""
        datafit, seen = self.datafit(lam), {rows.tobytes()}
        few = _FEW * len(rows) * (tolerance > EXACT)
        for _ in range(steps):
            origin = self.solve(origin, SubsetFit(datafit, rows), lam, tolerance)
            rows, before = datafit.subset(self.smooth.eta), rows
            # Earlier rows can return only through ties.
            if rows.tobytes() in seen or np.count_nonzero(rows != before) <= few:
                return Candidate(origin, self.smooth.eta, rows)
            seen.add(rows.tobytes())
        self._at = replace(origin, converged=False)
        return Candidate(self._at, self.smooth.eta, rows)

    def objective(self, fit: Candidate) -> float:
        loss = SubsetFit(self.datafit(fit.solution.lam), fit.rows).value(fit.eta)
        return loss + self.shrinkage.value(self.columns, fit.solution)

    def merit(self, fit: Candidate) -> float:
        """What local minima are ranked by."""
        loss = self.datafit(fit.solution.lam).merit(fit.eta)
        return float(np.fmin(loss + self.shrinkage.value(self.columns, fit.solution), np.inf))

    def rates(self, solution: Solution) -> tuple[Ints, Floats, Floats]:
        """The columns in use; for each, the ridge term and the rest's slope over its size."""
        columns, shrinkage = self.columns, self.shrinkage
        free = np.flatnonzero(shrinkage.free & (columns.ranks > 0))
        groups = np.union1d(free, columns.groups_in(solution.support))
        members, starts = columns.members(groups)
        coef, sizes = solution.at(members), np.diff(starts)
        tables = (starts, shrinkage.pieces, shrinkage.scales[groups], float(solution.lam))
        tangent = np.repeat(tangent_scales(coef, *tables), sizes, axis=0)
        norms = np.repeat(np.sqrt(np.add.reduceat(coef**2, starts[:-1])), sizes)
        used = columns.lengths[members] > 0
        return members[used], tangent[used, RIDGE], (tangent[:, FACTOR] / (norms + 1e-300))[used]
