"""The search among the trimmed objective's many local minima, at given lambdas."""

from collections.abc import Iterable, Iterator

import numpy as np

from robfit.arrays import Bools
from robfit.matrix.solution import Solution
from robfit.solvers.base import ON_PATH, ROUGH
from robfit.solvers.trimmed import moves
from robfit.solvers.trimmed.concentration import Candidate
from robfit.solvers.trimmed.solver import TrimmedSolution, TrimmedSolver

_MOST_SEARCHES = 8  # along one grid; the lambdas between inherit from their neighbours
_TRIED, _FINISHED = 12, 4  # drawn fits that get exact steps, and that get all they need
_EXCHANGES, _MOST_EXCHANGES = 3, 30  # tried in a round; rounds
_KICKS, _KICK = 12, 1.0
_MANY_ROWS = 500  # for each slope: beyond that, single rows no longer matter
_GAIN = 1e-9


def searched(
    solver: TrimmedSolver, traced: list[Solution], start: Solution, rng: np.random.Generator
) -> Iterator[Solution]:
    """For each solution of a path, that of the best raw fit to be found at its lambda."""
    search = _Search(solver, rng)
    fits = [solver.steps.candidate(TrimmedSolution.raw_of(s), s.lam) for s in traced]
    winners = [start]
    for at in np.unique(np.linspace(0, len(fits) - 1, _MOST_SEARCHES).round().astype(int)):
        fits[at] = search.run(fits[at], winners)
        winners = [start, fits[at].solution]
    down = [(at, at - 1) for at in range(1, len(fits))]
    for at, neighbour in down + [pair[::-1] for pair in reversed(down)]:
        inherited = search.moved(fits[neighbour].solution, fits[at].solution.lam)
        fits[at] = search.best([fits[at], inherited], 1)[0]
    for fit in fits:
        solver.restart(fit.solution)
        yield solver.solve(fit.solution.lam, ON_PATH)


class _Search:
    def __init__(self, solver: TrimmedSolver, rng: np.random.Generator) -> None:
        self._steps, self._columns, self._rng = solver.steps, solver.columns, rng
        self._explored: set[tuple[float, bytes]] = set()  # where exchanges have been tried

    def best(self, fits: Iterable[Candidate], count: int) -> list[Candidate]:
        """The best few with different subsets."""
        distinct: dict[bytes, Candidate] = {}
        for fit in sorted(fits, key=self._steps.merit):
            distinct.setdefault(fit.rows.tobytes(), fit)
        return list(distinct.values())[:count]

    def moved(self, solution: Solution, lam: float) -> Candidate:
        """The local minimum at this lambda that is nearest to the solution."""
        return self._steps.descend(solution, self._steps.candidate(solution, lam).rows, lam, ROUGH)

    def _from_rows(self, fit: Candidate, rows: Bools) -> Candidate:
        return self._steps.descend(fit.solution, rows, fit.solution.lam, ROUGH)

    def run(self, traced: Candidate, others: list[Solution]) -> Candidate:
        """A few steps for many starts, then exchanges for the best few, then random kicks."""
        lam = traced.solution.lam
        if traced.rows.all():
            return traced
        fits = [traced, *(self.moved(solution, lam) for solution in others)]
        fits += self._drawn(self.best(fits, 1)[0])
        if len(traced.rows) > _MANY_ROWS * max(len(traced.solution.support), 1):
            return self.best((self._from_rows(f, f.rows) for f in self.best(fits, _FINISHED)), 1)[0]
        best = self.best(map(self._exchanged, self.best(fits, _FINISHED)), 1)[0]
        for _ in range(_KICKS):
            kicked = self._exchanged(self._from_rows(best, self._kicked(best)))
            best = self.best([best, kicked], 1)[0]
        return best

    def _drawn(self, fit: Candidate) -> list[Candidate]:
        """Descents from the best of many random starts on the fit's columns."""
        steps, lam = self._steps, fit.solution.lam
        columns, ridge, rest = steps.rates(fit.solution)
        datafit = steps.datafit(lam)
        z, ridge = moves.compact(
            self._columns.matrix.block(columns), (ridge + rest) * datafit.total
        )
        subsets = moves.elemental_subsets(z, ridge, datafit, _TRIED, self._rng)
        return [steps.descend(fit.solution, rows, lam, ROUGH, steps=2) for rows in subsets]

    def _kicked(self, fit: Candidate) -> Bools:
        """The best rows under noise in the linear predictor, of about the residuals' size."""
        datafit = self._steps.datafit(fit.solution.lam)
        residuals = datafit.family.deviance_residuals(datafit.sample, fit.eta)
        size = np.abs(residuals / np.sqrt(datafit.sample.weights))[fit.rows].max()
        return datafit.subset(fit.eta + _KICK * size * self._rng.standard_normal(len(fit.eta)))

    def _exchanged(self, fit: Candidate) -> Candidate:
        """Exchange a kept row for a trimmed one while that helps."""
        steps, lam = self._steps, fit.solution.lam
        fit = fit if fit.solution.converged else self._from_rows(fit, fit.rows)
        datafit, merit = steps.datafit(lam), steps.merit(fit)
        for _ in range(_MOST_EXCHANGES):
            if (place := (lam, fit.rows.tobytes())) in self._explored:
                break
            self._explored.add(place)
            columns, ridge, _ = steps.rates(fit.solution)
            z, ridge = moves.compact(
                self._columns.matrix.block(columns), ridge * datafit.total * fit.rows.mean()
            )
            for rows in moves.exchanges(z, ridge, datafit, fit.eta, fit.rows, _EXCHANGES):
                other = self._from_rows(fit, rows)
                if (lower := steps.merit(other)) < merit * (1 - _GAIN):
                    fit, merit = other, lower
                    break
            else:
                break
        return fit


class SearchingSolver(TrimmedSolver):
    def improved(
        self, traced: list[Solution], start: Solution, rng: np.random.Generator
    ) -> list[Solution]:
        self.require_rows()
        return list(searched(self, traced, start, rng))
