"""Coordinate descent on a penalized quadratic, finished by Newton steps on the active set.

The quadratic is given by its Hessian `gram` and by `pull`, minus its gradient at `coef`. Group g
holds the coefficients starts[g]:starts[g + 1]; with t their norm and S the function that
`pieces` tabulates, its penalty is

    factor S(unit t; lam) + ridge lam t^2 / 2,    where (factor, unit, ridge) = scales[g].
"""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.solvers.compiled import dpotrf, helper, kernel

FACTOR, UNIT, RIDGE = 0, 1, 2
_END, _SLOPE, _BEND = 0, 1, 2
_LOWER = ord("U")  # Fortran's upper triangle is C's lower one


@helper
def _norm(values: Floats, first: int, last: int) -> float:
    total = 0.0
    for j in range(first, last):
        total += values[j] * values[j]
    return np.sqrt(total)


@helper
def _sparse_part(
    t: float, g: int, pieces: Floats, scales: Floats, lam: float
) -> tuple[float, float, float]:
    """A group's penalty without the ridge term, and its first two derivatives in t."""
    factor, unit = scales[g, FACTOR], scales[g, UNIT]
    t *= unit
    value, begin, slope, bend = 0.0, 0.0, 0.0, 0.0
    for k in range(len(pieces)):
        end = t if k == len(pieces) - 1 else min(t, pieces[k, _END] * lam)
        bend = pieces[k, _BEND]
        slope = pieces[k, _SLOPE] * lam + bend * end
        value += (slope - bend * (end - begin) / 2) * (end - begin)
        if end == t and (lam > 0 or t == 0):
            break
        begin = end
    return factor * value, factor * unit * slope, factor * unit * unit * bend


@kernel
def penalty(coef: Floats, starts: Ints, pieces: Floats, scales: Floats, lam: float) -> float:
    total = 0.0
    for g in range(len(scales)):
        t = _norm(coef, starts[g], starts[g + 1])
        total += _sparse_part(t, g, pieces, scales, lam)[0] + scales[g, RIDGE] * lam * t * t / 2
    return total


@kernel
def slopes(coef: Floats, starts: Ints, pieces: Floats, scales: Floats, lam: float) -> Floats:
    """Each group's slope without the ridge term: the weights of the lasso that is tangent here."""
    result = np.empty(len(scales))
    for g in range(len(scales)):
        t = _norm(coef, starts[g], starts[g + 1])
        result[g] = _sparse_part(t, g, pieces, scales, lam)[1]
    return result


@kernel
def violation(
    pull: Floats, coef: Floats, starts: Ints, pieces: Floats, scales: Floats, lam: float
) -> float:
    """The largest breach of the first-order conditions."""
    worst = 0.0
    for g in range(len(scales)):
        first, last = starts[g], starts[g + 1]
        t = _norm(coef, first, last)
        slope = _sparse_part(t, g, pieces, scales, lam)[1]
        rate = slope / t + scales[g, RIDGE] * lam if t > 0 else 0.0
        total = 0.0
        for j in range(first, last):
            total += (pull[j] - rate * coef[j]) ** 2
        breach = np.sqrt(total) - (0.0 if t > 0 else slope)
        if not breach <= worst:
            worst = breach if breach == breach else np.inf
    return worst


@kernel
def add_penalty_terms(
    gradient: Floats,
    hessian: Floats,
    active: Ints,
    coef: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
    concave: float,
) -> bool:
    """Add the penalty's derivatives for the `active` groups, its concave part times `concave`.

    Returns whether it has a concave part here.
    """
    at, bent = 0, False
    for g in active:
        first, size = starts[g], starts[g + 1] - starts[g]
        t = max(_norm(coef, first, first + size), 1e-150)
        _, slope, bend = _sparse_part(t, g, pieces, scales, lam)
        ridge, bent = scales[g, RIDGE] * lam, bent or bend < 0
        for i in range(size):
            gradient[at + i] += (slope / t + ridge) * coef[first + i]
            hessian[at + i, at + i] += ridge
            for j in range(size):
                along = (coef[first + i] / t) * (coef[first + j] / t)
                across = (i == j) - along if size > 1 else 0.0
                hessian[at + i, at + j] += concave * bend * along + slope / t * across
        at += size
    return bent


@helper
def _move(gram: Floats, pull: Floats, j: int, step: float) -> None:
    for i in range(len(pull)):
        pull[i] -= step * gram[j, i]


@helper
def _sweep(
    gram: Floats,
    pull: Floats,
    coef: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
    target: Floats,
) -> None:
    """Update each group in turn, under the penalty's tangent so that none jumps away from 0."""
    for g in range(len(scales)):
        first, last = starts[g], starts[g + 1]
        curvature = 1e-100
        for i in range(first, last):
            row = 0.0
            for j in range(first, last):
                row += abs(gram[i, j])
            curvature = max(curvature, row)
        for j in range(first, last):
            target[j] = pull[j] + curvature * coef[j]
        slope = _sparse_part(_norm(coef, first, last), g, pieces, scales, lam)[1]
        size = _norm(target, first, last)
        shrink = (1 - slope / size) / (curvature + scales[g, RIDGE] * lam) if size > slope else 0.0
        for j in range(first, last):
            if shrink * target[j] != coef[j]:
                _move(gram, pull, j, shrink * target[j] - coef[j])
                coef[j] = shrink * target[j]


@helper
def _factorize(matrix: Floats) -> bool:
    """Overwrite the lower triangle by its Cholesky factor, if there is one."""
    numbers = np.empty(3, np.int32)
    numbers[0], numbers[1] = _LOWER, len(matrix)
    at = numbers.ctypes.data
    dpotrf(at, at + np.uintp(4), matrix.ctypes.data, at + np.uintp(4), at + np.uintp(8))
    return numbers[2] == 0


@helper
def _solve(factor: Floats, values: Floats) -> None:
    for i in range(len(values)):
        total = values[i]
        for j in range(i):
            total -= factor[i, j] * values[j]
        values[i] = total / factor[i, i]
    for i in range(len(values) - 1, -1, -1):
        solved = values[i] / factor[i, i]
        values[i] = solved
        for j in range(i):
            values[j] -= factor[i, j] * solved


@helper
def _follow(factor: Floats, ascent: Floats, values: Floats, signed: Floats) -> None:
    """Take the Newton step, holding at 0 each `signed` value that gets there on the way."""
    k = len(values)
    held = np.zeros((min(k, 16), k))
    for count in range(len(held) + 1):
        share, hit = 1.0, -1
        for i in range(k):
            if signed[i] * (values[i] - share * ascent[i]) < 0:
                share, hit = values[i] / ascent[i], i
        for i in range(k):
            values[i] -= share * ascent[i]
            ascent[i] *= 1 - share
        if hit < 0:
            return
        values[hit], signed[hit] = 0.0, 0.0
        if count == len(held):
            return
        # Project the inverse Hessian, and with it the rest of the step, on the held values.
        column = held[count]
        column[hit] = 1.0
        _solve(factor, column)
        for earlier in range(count):
            overlap = held[earlier, hit]
            for i in range(k):
                column[i] -= overlap * held[earlier, i]
        root, rest = np.sqrt(column[hit]), ascent[hit]
        for i in range(k):
            column[i] = column[i] / root if values[i] != 0 or i == hit else 0.0
            ascent[i] -= column[i] * rest / root
        ascent[hit] = 0.0


@helper
def _try_step(
    gram: Floats,
    pull: Floats,
    coef: Floats,
    trial: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
) -> bool:
    """Move to `trial` unless that raises the objective."""
    before = penalty(coef, starts, pieces, scales, lam)
    gain, after = before * (1 + 1e-14) - penalty(trial, starts, pieces, scales, lam), pull.copy()
    for j in range(len(coef)):
        if trial[j] != coef[j]:
            _move(gram, after, j, trial[j] - coef[j])
    for j in range(len(coef)):
        gain += (trial[j] - coef[j]) * (pull[j] + after[j]) / 2
    if not gain >= 0:
        return False
    for j in range(len(coef)):
        coef[j], pull[j] = trial[j], after[j]
    return True


@helper
def _active_set(
    coef: Floats, starts: Ints, scales: Floats, lam: float
) -> tuple[Ints, Ints, Floats]:
    """The groups that are free to move, their columns, and the signs that may not change."""
    groups, columns = np.empty(len(scales), np.int64), np.empty(len(coef), np.int64)
    signs, count, k = np.zeros(len(coef)), 0, 0
    for g in range(len(scales)):
        first, last = starts[g], starts[g + 1]
        kinked = scales[g, FACTOR] * lam > 0
        if not kinked or _norm(coef, first, last) > 0:
            groups[count], count = g, count + 1
            if kinked and last - first == 1:
                signs[k] = 1.0 if coef[first] > 0 else -1.0
            for j in range(first, last):
                columns[k], k = j, k + 1
    return groups[:count], columns[:k], signs[:k]


@helper
def _newton(
    gram: Floats,
    pull: Floats,
    coef: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
    concave: float,
) -> bool:
    """One Newton step on the active set; returns whether it failed for the penalty's concavity."""
    groups, columns, signs = _active_set(coef, starts, scales, lam)
    k = len(columns)
    hessian, ascent, values = np.empty((k, k)), np.empty(k), np.empty(k)
    for i in range(k):
        ascent[i], values[i], row = -pull[columns[i]], coef[columns[i]], gram[columns[i]]
        for j in range(i + 1):
            hessian[i, j] = row[columns[j]]
        hessian[i, i] = hessian[i, i] * (1 + 1e-12) + 1e-100
    bent = add_penalty_terms(ascent, hessian, groups, coef, starts, pieces, scales, lam, concave)
    if k == 0 or not _factorize(hessian):
        return bent
    _solve(hessian, ascent)
    _follow(hessian, ascent, values, signs)
    trial = coef.copy()
    for _ in range(4):
        for i in range(k):
            trial[columns[i]] = values[i]
            values[i] = (values[i] + coef[columns[i]]) / 2
        if _try_step(gram, pull, coef, trial, starts, pieces, scales, lam):
            return False
    return bent


@kernel
def minimize(
    gram: Floats,
    pull: Floats,
    coef: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
    tolerance: float,
) -> None:
    """Move `coef`, and `pull` with it, to a stationary point, in a bounded amount of work."""
    target = np.empty(len(coef))
    for _ in range(30):
        # Sweeps are given about the time of the factorization that might replace them.
        for _ in range(1 + len(coef) // 32):
            _sweep(gram, pull, coef, starts, pieces, scales, lam, target)
            if len(coef) > 64 and violation(pull, coef, starts, pieces, scales, lam) <= tolerance:
                return
        concave = 1.0
        while _newton(gram, pull, coef, starts, pieces, scales, lam, concave) and concave:
            concave = 0.0
        if not tolerance < violation(pull, coef, starts, pieces, scales, lam) < np.inf:
            return
