"""The solver that the path uses: the nearest raw fit, then the reweighted fit."""

from dataclasses import dataclass, field

import numpy as np

from robfit.errors import InputError
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.objective.trimmed import SubsetFit, TrimmedFit
from robfit.solvers.base import ON_PATH, Solver
from robfit.solvers.shrinkage import Shrinkage
from robfit.solvers.trimmed.concentration import Concentration


@dataclass(frozen=True)
class TrimmedSolution(Solution):
    """The fit to report, with the raw fit that chose its rows."""

    raw: Solution = field(default_factory=Solution)

    @staticmethod
    def raw_of(solution: Solution) -> Solution:
        return solution.raw if isinstance(solution, TrimmedSolution) else solution


class TrimmedSolver(Solver):
    """It stands at a raw fit; `eta` and `score` are those of the fit that it reports."""

    datafit: TrimmedFit
    final: SubsetFit  # the loss of the fit that it last reported

    def __init__(self, columns: Columns, datafit: TrimmedFit, shrinkage: Shrinkage) -> None:
        super().__init__(columns, datafit, shrinkage)
        self.steps = Concentration(columns, datafit, shrinkage)

    def restart(self, solution: Solution) -> None:
        self.raw = self.steps.candidate(TrimmedSolution.raw_of(solution), solution.lam)
        self.eta = self.raw.eta
        self.score = self.datafit.final(self.eta, 0).derivatives(self.eta)[0]

    def solve(self, lam: float, tolerance: float = ON_PATH) -> Solution:
        self.raw = self.steps.descend(self.raw.solution, self.raw.rows, lam, tolerance)
        raw = last = self.raw.solution
        if self.datafit.loss.reweight:
            self.final = self.datafit.final(self.raw.eta, self.unshrunk())
            last = self.steps.solve(raw, self.final, lam, tolerance)
        else:
            self.final = SubsetFit(self.steps.datafit(lam), self.raw.rows)
        self.eta, self.score = self.steps.smooth.eta, self.steps.smooth.score
        return TrimmedSolution(last.columns, last.values, lam, raw.converged & last.converged, raw)

    def require_rows(self) -> None:
        free = int(self.columns.ranks[self.shrinkage.free].sum())
        if self.datafit.h <= free:
            raise InputError(
                f"The trimmed loss keeps {self.datafit.h} rows, too few for {free} coefficients "
                "without a penalty. Raise keep or h, or penalize more terms."
            )

    def unshrunk(self) -> int:
        """The number of raw coefficients that the penalty leaves alone.

        Shrinkage already enlarges the residuals, so only these are charged to the scale. As in
        robustHD, an intercept beside none but shrunken slopes is not.
        """
        _, ridge, rest = self.steps.rates(self.raw.solution)
        count = int(np.count_nonzero(ridge + rest == 0))
        return count if count > 1 or count == len(ridge) else 0
