"""Weighted forward selection and backward elimination among a pool of columns."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.compiled import helper, kernel

PADDING = -1  # fills out short lists of columns
_PATIENCE = 8  # forward steps past the last one that gained more than noise would
_EXACT_FIT = 1e-11  # the least share of the target that counts as unexplained


@helper
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper
def _gathered(z: Floats, limit: float, pool: Ints, weights: Floats, target: Floats) -> Floats:
    """The pool's columns, with 0 for cells at the limit, then the target; weighted, of length 1."""
    block, root = np.empty((len(pool) + 1, len(weights))), np.empty(len(weights))
    for i in range(len(root)):
        root[i] = np.sqrt(weights[i])
        block[len(pool), i] = root[i] * target[i]
    for a in range(len(block)):
        row = block[a]
        if a < len(pool):
            column = z[pool[a]]
            for i in range(len(root)):
                row[i] = root[i] * column[i] * (abs(column[i]) < limit)
        inverse = 1 / np.sqrt(_dot(row, row) + 1e-300)
        for i in range(len(root)):
            row[i] *= inverse
    return block


@helper
def _forward(
    block: Floats, given: int, rows: int, noise: float, order: Ints, factor: Floats
) -> int:
    """A Cholesky factorization that pivots on the `given` columns, then on the most useful ones.

    Fills `order` and a row of `factor` for each column taken, and returns their number.
    """
    m = len(block) - 1
    left, neg_gradient = np.empty(m + 1), np.empty(m + 1)
    for a in range(m + 1):
        left[a], neg_gradient[a] = _dot(block[a], block[a]), _dot(block[a], block[m])
    k, lead, idle = 0, 0.0, 0
    for step in range(m):
        best, gain = step, -1.0
        for a in range(m if step >= given else 0):
            if left[a] > 1e-9 and neg_gradient[a] * neg_gradient[a] > gain * left[a]:
                best, gain = a, neg_gradient[a] * neg_gradient[a] / left[a]
        if k == len(order) or idle >= _PATIENCE + k // 4 or (step >= given and gain < 0):
            break
        if left[best] <= 1e-9:
            continue
        row, inverse, before = factor[k], 1 / np.sqrt(left[best]), max(left[m], _EXACT_FIT)
        for a in range(m + 1):
            row[a] = _dot(block[a], block[best])
        for earlier in range(k):
            overlap = factor[earlier, best]
            for a in range(m + 1):
                row[a] -= overlap * factor[earlier, a]
        along = row[m] * inverse
        for a in range(m + 1):
            row[a] *= inverse
            left[a] -= row[a] * row[a]
            neg_gradient[a] -= row[a] * along
        order[k], left[best], k = best, 0.0, k + 1
        if step >= given:
            lead += (rows - k) * np.log(before / max(left[m], _EXACT_FIT)) - noise
            lead, idle = min(lead, 0.0), 0 if lead >= 0 else idle + 1
    return k


@helper
def _backward(factor: Floats, order: Ints, kept: int) -> Floats:
    """Sort `order` so that the column to drop next is always last; the first `kept` stay.

    Returns the share of the target that is unexplained by each number of columns.
    """
    k, target = len(order), factor.shape[1] - 1
    root, inverse = np.zeros((k, k)), np.empty((k, k))
    coef, unexplained, at = np.empty(k), np.ones(k + 1), np.empty(k)
    for a in range(k - 1, -1, -1):
        root[a, a], at[a] = 1.0, factor[a, target]
        for b in range(a + 1, k):
            for c in range(b, k):
                root[a, c] -= factor[a, order[b]] * root[b, c]
        for c in range(a, k):
            root[a, c] /= factor[a, order[a]]
    for a in range(k):
        coef[a] = _dot(root[a], at)
        for b in range(a + 1):
            inverse[a, b] = inverse[b, a] = _dot(root[a], root[b])
    unexplained[k] = 1 - _dot(at, at)
    for last in range(k - 1, kept - 1, -1):
        weakest, loss = last, np.inf
        for a in range(kept, last + 1):
            if coef[a] * coef[a] < loss * inverse[a, a]:
                weakest, loss = a, coef[a] * coef[a] / inverse[a, a]
        unexplained[last] = unexplained[last + 1] + loss
        order[weakest], order[last] = order[last], order[weakest]
        coef[weakest], coef[last] = coef[last], coef[weakest]
        for a in range(last + 1):
            inverse[a, weakest], inverse[a, last] = inverse[a, last], inverse[a, weakest]
        for a in range(last + 1):
            inverse[weakest, a], inverse[last, a] = inverse[last, a], inverse[weakest, a]
        for a in range(last):
            share = inverse[last, a] / inverse[last, last]
            coef[a] -= share * coef[last]
            for b in range(last):
                inverse[a, b] -= share * inverse[last, b]
    return unexplained


@kernel
def ranked(
    z: Floats,
    limits: Floats,
    weights: Floats,
    targets: Floats,
    pools: Ints,
    given: int,
    fixed: int,
    most: int,
    noise: float,
) -> tuple[Ints, Floats]:
    """For each row of weights, up to `most` columns of its pool in falling order of merit.

    A pool begins with `given` columns that are taken first; its `fixed` ones are never dropped,
    nor returned. Forward selection goes on while terms gain about `noise` in rows * log(variance).
    Also returns the target's unexplained share under each number of columns; inf past the end.
    """
    columns = np.empty((len(pools), most), np.int64)
    unexplained = np.empty((len(pools), most + 1))
    order, factor = np.empty(fixed + most, np.int64), np.empty((fixed + most, pools.shape[1] + 1))
    for s in range(len(pools)):
        rows = kept = len(order[:0])  # a literal 0 would compile each helper twice
        for weight in weights[s]:
            rows += weight > 0
        block, room = (
            _gathered(z, limits[s], pools[s], weights[s], targets[s]),
            max(rows - fixed, 0) // 2,
        )
        k = _forward(block, given, rows, noise, order[: fixed + min(most, room)], factor)
        for a in range(k):
            kept += order[a] < fixed
        shares = _backward(factor, order[:k], kept)
        for a in range(most + 1):
            unexplained[s, a] = max(shares[kept + a], _EXACT_FIT) if kept + a <= k else np.inf
        for a in range(most):
            columns[s, a] = pools[s, order[kept + a]] if kept + a < k else PADDING
    return columns, unexplained
