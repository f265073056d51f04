"""Coordinate descent on a penalized quadratic, finished by Newton steps on the active set.

The quadratic is given by its Hessian `gram` and its negative gradient at `coef`. Group g
holds the coefficients starts[g]:starts[g + 1]; with t their norm and S the function that
`pieces` tabulates, its penalty is

    factor S(unit t; lam) + ridge lam t^2 / 2,    where (factor, unit, ridge) = scales[g].
"""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.compiled import dpotrf, helper, kernel

FACTOR, UNIT, RIDGE = 0, 1, 2
_END, _SLOPE, _BEND = 0, 1, 2
_DONE, _TOO_BENT, _INDEFINITE = 0, 1, 2
_UPPER = ord("L")  # Fortran's lower triangle is C's upper one
_SLOW = 0.85  # sweeps give way to a factorization once they leave this share of the violation
_MOST_ENTRIES = 32  # that one factorization is extended by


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
    neg_gradient: Floats, coef: Floats, starts: Ints, pieces: Floats, scales: Floats, lam: float
) -> float:
    """The largest violation of the first-order conditions."""
    worst = 0.0
    for g in range(len(scales)):
        first, last = starts[g], starts[g + 1]
        t = _norm(coef, first, last)
        slope = _sparse_part(t, g, pieces, scales, lam)[1]
        rate = slope / t + scales[g, RIDGE] * lam if t > 0 else 0.0
        total = 0.0
        for j in range(first, last):
            total += (neg_gradient[j] - rate * coef[j]) ** 2
        violation = np.sqrt(total) - (0.0 if t > 0 else slope)
        if not violation <= worst:
            worst = violation if violation == violation else np.inf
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
def _move(gram: Floats, neg_gradient: Floats, j: int, step: float) -> None:
    for i in range(len(neg_gradient)):
        neg_gradient[i] -= step * gram[j, i]


@helper
def _sweep(
    gram: Floats,
    neg_gradient: Floats,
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
            target[j] = neg_gradient[j] + curvature * coef[j]
        slope = _sparse_part(_norm(coef, first, last), g, pieces, scales, lam)[1]
        size = _norm(target, first, last)
        shrink = (1 - slope / size) / (curvature + scales[g, RIDGE] * lam) if size > slope else 0.0
        for j in range(first, last):
            if shrink * target[j] != coef[j]:
                _move(gram, neg_gradient, j, shrink * target[j] - coef[j])
                coef[j] = shrink * target[j]


@kernel
def clipped_sweep(
    gram: Floats,
    neg_gradient: Floats,
    coef: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
    limits: Floats,
) -> None:
    """A sweep in which each update is clipped to the limits, which only single columns have."""
    target = np.empty(len(coef))
    for g in range(len(scales)):
        _sweep(gram, neg_gradient, coef, starts[g : g + 2], pieces, scales[g : g + 1], lam, target)
        j = starts[g]
        clipped = min(max(coef[j], limits[0, j]), limits[1, j])
        if clipped != coef[j]:
            _move(gram, neg_gradient, j, clipped - coef[j])
            coef[j] = clipped


@helper
def _factorize(matrix: Floats, k: int) -> bool:
    """Overwrite the upper triangle of the first k rows by its Cholesky factor, if there is one."""
    numbers = np.empty(4, np.int32)
    numbers[0], numbers[1], numbers[2] = _UPPER, k, len(matrix)
    at = numbers.ctypes.data
    dpotrf(at, at + np.uintp(4), matrix.ctypes.data, at + np.uintp(8), at + np.uintp(12))
    return numbers[3] == 0


@helper
def _solve(factor: Floats, values: Floats, both: bool) -> None:
    """Divide by the factor's transpose and, if `both`, by the factor."""
    k = len(values)
    for i in range(k):
        solved, row, rest = values[i] / factor[i, i], factor[i, i + 1 : k], values[i + 1 :]
        values[i] = solved
        for j in range(len(row) if solved else 0):
            rest[j] -= row[j] * solved
    for i in range(k - 1 if both else -1, -1, -1):
        total, row, rest = values[i], factor[i, i + 1 : k], values[i + 1 :]
        for j in range(len(row)):
            total -= row[j] * rest[j]
        values[i] = total / factor[i, i]


@helper
def _drop(factor: Floats, k: int, gone: int) -> None:
    """Take a column out of the factor, and rotate it back into a triangle."""
    for i in range(k):
        row = factor[i, max(gone, i - 1) : k]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(gone, k - 1):
        upper, lower = factor[i, i : k - 1], factor[i + 1, i : k - 1]
        length = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@helper
def _extend(factor: Floats, columns: Ints, row: Floats, diagonal: float) -> None:
    """Add a column to the factor, given its row of the Gram matrix."""
    k, border, left = len(columns), np.empty(len(columns)), diagonal
    for i in range(k):
        border[i] = row[columns[i]]
    _solve(factor, border, False)
    for i in range(k):
        factor[i, k], left = border[i], left - border[i] ** 2
    factor[k, k] = np.sqrt(max(left, 1e-12 * diagonal) + 1e-100)


@helper
def _follow(
    factor: Floats, ascent: Floats, columns: Ints, signs: Floats, k: int, trial: Floats
) -> int:
    """Take the Newton step, dropping each signed coefficient that reaches 0; returns the new k."""
    step = np.empty(k)
    while True:
        for i in range(k):
            step[i] = ascent[i]
        _solve(factor, step[:k], True)
        share, hit = 1.0, -1
        for i in range(k):
            if signs[i] * (trial[columns[i]] - share * step[i]) < 0:
                share, hit = trial[columns[i]] / step[i], i
        for i in range(k):
            trial[columns[i]] -= share * step[i]
            ascent[i] *= 1 - share
        if hit < 0:
            return k
        trial[columns[hit]] = 0.0
        _drop(factor, k, max(hit, 0))  # not the literal -1, for which it would be compiled too
        k -= 1
        for i in range(hit, k):
            ascent[i], columns[i], signs[i] = ascent[i + 1], columns[i + 1], signs[i + 1]


@helper
def _neg_gradient_at(gram: Floats, neg_gradient: Floats, coef: Floats, trial: Floats) -> Floats:
    after = neg_gradient.copy()
    for j in range(len(coef)):
        if trial[j] != coef[j]:
            _move(gram, after, j, trial[j] - coef[j])
    return after


@helper
def _active_set(
    coef: Floats, starts: Ints, scales: Floats, lam: float
) -> tuple[Ints, Ints, Floats, int]:
    """The groups that are free to move; their k columns, and the signs that may not change."""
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
    return groups[:count], columns, signs, k


@helper
def _newton(
    gram: Floats,
    neg_gradient: Floats,
    coef: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
    concave: float,
    tolerance: float,
) -> int:
    """Newton steps on the active set, which single columns may join and leave on the way."""
    groups, columns, signs, k = _active_set(coef, starts, scales, lam)
    room = min(len(coef), k + _MOST_ENTRIES)
    factor, ascent, trial, after = np.empty((room, room)), np.empty(room), coef.copy(), neg_gradient
    for i in range(k):
        ascent[i], row = -neg_gradient[columns[i]], gram[columns[i]]
        for j in range(i, k):
            factor[i, j] = row[columns[j]]
        factor[i, i] = factor[i, i] * (1 + 1e-12) + 1e-100
    bent = add_penalty_terms(ascent, factor, groups, coef, starts, pieces, scales, lam, concave)
    if k == 0 or not _factorize(factor, k):
        return _DONE if k == 0 else _TOO_BENT if bent and concave else _INDEFINITE
    for entries in range(_MOST_ENTRIES + 1):
        k = _follow(factor, ascent, columns, signs, k, trial)
        after, best, excess = _neg_gradient_at(gram, neg_gradient, coef, trial), -1, tolerance
        for g in range(0 if bent or entries == _MOST_ENTRIES or k == room else len(scales)):
            j, slope = starts[g], scales[g, FACTOR] * scales[g, UNIT] * pieces[0, _SLOPE] * lam
            if trial[j] == 0 and starts[g + 1] == j + 1 and 0 < slope < abs(after[j]) - excess:
                best, excess = g, abs(after[j]) - slope
        if best < 0:
            break
        j = starts[best]
        _extend(factor, columns[:k], gram[j], gram[j, j] + scales[best, RIDGE] * lam)
        columns[k], signs[k] = j, 1.0 if after[j] > 0 else -1.0
        ascent[k], k = -signs[k] * excess, k + 1
    accepted = _accept(neg_gradient, coef, after, trial, starts, pieces, scales, lam)
    return _TOO_BENT if bent and concave and not accepted else _DONE


@helper
def _accept(
    neg_gradient: Floats,
    coef: Floats,
    after: Floats,
    trial: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
) -> bool:
    """Move towards `trial`, whose negative gradient is `after`, while the objective falls."""
    before = penalty(coef, starts, pieces, scales, lam) * (1 + 1e-14)
    for _ in range(4):
        gain = before - penalty(trial, starts, pieces, scales, lam)
        for j in range(len(coef)):
            gain += (trial[j] - coef[j]) * (neg_gradient[j] + after[j]) / 2
        for j in range(len(coef)):
            if gain >= 0:
                coef[j], neg_gradient[j] = trial[j], after[j]
            else:
                trial[j], after[j] = (trial[j] + coef[j]) / 2, (after[j] + neg_gradient[j]) / 2
        if gain >= 0:
            return True
    return False


@kernel
def minimize(
    gram: Floats,
    neg_gradient: Floats,
    coef: Floats,
    starts: Ints,
    pieces: Floats,
    scales: Floats,
    lam: float,
    tolerance: float,
) -> bool:
    """Move `coef`, and `neg_gradient` with it, to a stationary point, in a bounded amount of work.

    Returns False, early, if the quadratic has no minimum on the active set.
    """
    target, tables = np.empty(len(coef)), (starts, pieces, scales, lam)
    for _ in range(30):
        before = np.inf
        for _ in range(1 + len(coef) // 16):
            _sweep(gram, neg_gradient, coef, starts, pieces, scales, lam, target)
            worst = violation(neg_gradient, coef, *tables)
            if worst <= tolerance and len(coef) > 64:
                return True
            if worst > _SLOW * before:
                break
            before = worst
        for concave in (1.0, 0.0):
            outcome = _newton(
                gram, neg_gradient, coef, starts, pieces, scales, lam, concave, tolerance
            )
            if outcome != _TOO_BENT:
                break
        if outcome == _INDEFINITE:
            return False
        if not tolerance < violation(neg_gradient, coef, *tables) < np.inf:
            break
    return True


@kernel
def step_descends(
    before: Floats,
    after: Floats,
    eta: Floats,
    moved: Floats,
    weights: Floats,
    factor: float,
    longest: float,
) -> bool:
    """Did the scores move so nearly as the weights foretold that the step surely went down?

    That cannot be told of a step over the `longest`, which may have leapt a whole hump of the loss.
    """
    foretold, missed, leaps = 0.0, 0.0, 0
    for i in range(len(eta)):
        step = moved[i] - eta[i]
        foretold += weights[i] * step * step
        leaps += abs(step) > longest
        missed += max(0.0, step * (factor * (before[i] - after[i]) - weights[i] * step))
    return not leaps and missed <= 0.5 * foretold < np.inf
