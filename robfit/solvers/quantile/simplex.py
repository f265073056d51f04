"""The simplex method, on a working set of columns."""

import numpy as np
from scipy.linalg import lapack

from robfit.arrays import Floats, Ints
from robfit.solvers.quantile import pivots
from robfit.solvers.quantile.program import Program

_MOST_ROUNDS = 500
_PIVOTS_A_ROUND = 100  # and two for each active column; then the inverse is computed anew
_CELLS_A_CALL = 1 << 27  # pivots times cells: compiled code does not answer Ctrl-C
_NEWCOMERS = 30  # columns priced beside the active ones, and one more for every two of those
_FLAT = 1e-13  # an edge that falls by less than this share of all the costs is level
_ROUNDING = 1e-14


class Simplex:
    """Stands at a vertex of the program, from which it sets out for the next penalty."""

    def __init__(self, program: Program, coef: Floats) -> None:
        self._program, self._tolerance = program, _FLAT * float(program.slopes.sum())
        self._restart(coef)

    def _restart(self, coef: Floats) -> None:
        program, self.coef = self._program, coef.copy()  # for the jittered response
        self.score = program.score(program.jittered - coef @ program.z)
        self._row_side, self._coef_side = np.sign(self.score), np.sign(coef)
        self._rows: Ints = np.zeros(0, dtype=int)
        self._active: Ints = np.zeros(0, dtype=int)
        self._neg_gradient: Floats | None = None

    def solve(self, slopes: Floats) -> bool:
        """Minimize under these lasso weights; infinite ones bar their columns."""
        barred = np.isinf(slopes)
        self.coef[barred] = self._coef_side[barred] = 0
        for _ in range(_MOST_ROUNDS):
            if self._neg_gradient is None:
                self._neg_gradient = np.abs(self._program.z @ self.score)
            before, coef = self.score, self.coef.copy()
            moved = self._round(self._working_set(self._neg_gradient - slopes), slopes)
            if not np.isfinite(self.coef.sum() + self.score.sum()):  # singular, to rounding
                self._restart(coef)
                break
            if not moved and np.abs(self.score - before).max() <= self._tolerance:
                return True
            self._neg_gradient = None
        return False

    def exact(self) -> Floats:
        """The coefficients of the vertex for the response itself."""
        coef = self.coef.copy()
        if len(self._active):
            coef[self._active] = self._through(self._program.y)
        return coef

    def _working_set(self, excess: Floats) -> Ints:
        """The active columns, the loose ones by size, and those most likely to join."""
        loose = self._coef_side != 0
        excess[loose] = -np.inf
        loose[self._active] = False
        inactive = np.flatnonzero(loose)
        others, room = np.flatnonzero(excess > -np.inf), _NEWCOMERS + len(self._active) // 2
        if len(others) > room:
            others = others[np.argpartition(-excess[others], room)[:room]]
        return np.concatenate(
            (self._active, inactive[np.argsort(-np.abs(self.coef[inactive]))], others)
        )

    def _factorize(self) -> None:
        block = self._program.z[self._active[None, :], self._rows[:, None]]
        self._factors = lapack.dgetrf(block)[:2] if len(block) else ()
        self._inverse = lapack.dgetri(*self._factors)[0] if len(block) else block

    def _through(self, y: Floats) -> Floats:
        """The active coefficients that put the fit through y in the pinned rows."""
        return lapack.dgetrs(*self._factors, y[self._rows])[0] if self._factors else np.zeros(0)

    def _round(self, columns: Ints, slopes: Floats) -> bool:
        """Pivot among these columns, from freshly computed values. Returns whether it moved."""
        program, k, n = self._program, len(self._active), len(self.score)
        z, room = program.z[columns], min(n, len(columns)) + 1
        rows, active, inverse = np.zeros(room, int), np.arange(room), np.empty((room, room))
        if k:
            rows[:k], inverse[:k, :k] = self._rows, self._inverse
        values, side = self._values(z, columns)
        loose = k + np.flatnonzero(side[n + k :])
        costs, prices = np.hstack((program.slopes, [slopes[columns]] * 2)), np.empty(len(side))
        count, most = 0, _PIVOTS_A_ROUND + 2 * k + len(loose)
        while allowed := min(most - count, 1 + _CELLS_A_CALL // max(z.size, 1)):
            k, done = pivots.descend(
                *(z, costs, values, side, loose[count:], rows, active, inverse, k, prices),
                *(self._tolerance, allowed),
            )
            count += done
            if done < allowed:
                break
        self.score, self._row_side, self._coef_side[columns] = prices[:n], side[:n], side[n:]
        self._rows, self._active = rows[:k], columns[active[:k]]
        if count or not k:
            self._factorize()
            self.coef[columns] = 0
            self.coef[self._active] = self._through(program.jittered)
        return count > 0

    def _values(self, z: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """The residuals and coefficients, and their sides: as they were where rounding blurs 0."""
        y, coef = self._program.jittered, self.coef[columns]
        values = np.concatenate((y - coef @ z, coef))
        values[self._rows] = 0
        side = np.concatenate((self._row_side, self._coef_side[columns]))
        noise = np.full(len(side), _ROUNDING * np.abs(coef).sum())
        noise[: len(y)] += _ROUNDING * np.abs(y)
        return values, np.where(side * values < -noise, -side, side)
