"""The pivots of the simplex method, for a sum of costs that are linear on either side of 0.

The variables are the n residuals, then the coefficients, tied by residuals + coef @ z = y.
Variable v costs above[v] for each unit above 0 and below[v] for each unit below. side[v] is the
side of 0 that it is on, or 0 if it is pinned there.

At a vertex k residuals (`rows`) are pinned and k coefficients (`active`) are not. Only the inverse
of that k x k block is kept: inverse[a, i] is the change in coefficient active[a] that raises the
fit by 1 in rows[i] and leaves it in the other pinned rows. A start that is no vertex has `loose`
coefficients, neither active nor pinned; the first pivots make each of them one or the other.
"""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.compiled import helper, kernel

_SMALLEST_PIVOT = 1e-10  # as a share of the length of the edge
_SHORTLIST = 4  # coefficients whose edges are measured before one is chosen


@helper
def _product(z: Floats, j: int, prices: Floats) -> float:
    total = 0.0
    for i in range(z.shape[1]):
        total += z[j, i] * prices[i]
    return total


@helper
def _set_prices(
    z: Floats, slopes: Floats, side: Floats, rows: Ints, active: Ints, inverse: Floats, out: Floats
) -> None:
    """Each row's score, then each coefficient's negative gradient: the vertex's multipliers."""
    n, k = z.shape[1], len(rows)
    for v in range(len(out)):
        out[v] = side[v] * slopes[0 if side[v] > 0 else 1, v]
    pinned = np.zeros(k)
    for a in range(k):
        unmet = out[n + active[a]] - _product(z, active[a], out)
        for i in range(k):
            pinned[i] += unmet * inverse[a, i]
    for i in range(k):
        out[rows[i]] = pinned[i]
    for j in range(len(z)):
        if side[n + j] == 0:
            out[n + j] = _product(z, j, out)


@helper
def _edge(z: Floats, v: int, rows: Ints, inverse: Floats, out: Floats) -> float:
    """How fast the active coefficients fall as v rises. Returns the length of that edge."""
    n, k = z.shape[1], len(rows)
    column = np.empty(k)
    for i in range(k):
        column[i] = z[v - n, rows[i]] if v >= n else 1.0 * (rows[i] == v)
    length = 1.0 * (v >= n)
    for a in range(k):
        total = 0.0
        for i in range(k):
            total += inverse[a, i] * column[i]
        out[a] = total
        length += total * total
    return np.sqrt(length)


@helper
def _steepest(
    z: Floats, gains: Floats, rows: Ints, inverse: Floats, edge: Floats, tolerance: float
) -> int:
    """The pinned variable whose release gains most for the length of its edge; -1 if none does."""
    n, k = z.shape[1], len(rows)
    best, steepest, squares = -1, tolerance, np.zeros(k)
    for a in range(k):
        for i in range(k):
            squares[i] += inverse[a, i] ** 2
    for i in range(k):
        if gains[rows[i]] > steepest * np.sqrt(squares[i]):
            best, steepest = rows[i], gains[rows[i]] / np.sqrt(squares[i])
    for _ in range(_SHORTLIST if len(gains) > n else 0):
        v = n
        for other in range(n, len(gains)):
            v = other if gains[other] > gains[v] else v
        if not gains[v] > steepest:
            break
        rate, gains[v] = gains[v] / _edge(z, v, rows, inverse, edge), 0.0
        if rate > steepest:
            best, steepest = v, rate
    return best


@helper
def _set_rates(z: Floats, v: int, sign: float, active: Ints, edge: Floats, out: Floats) -> None:
    """How fast every variable moves as v moves by `sign`."""
    n = z.shape[1]
    for u in range(len(out)):
        out[u] = 0.0
    for a in range(len(active) + (v >= n)):
        j, rate = (active[a], -sign * edge[a]) if a < len(active) else (v - n, sign)
        out[n + j] = rate
        for i in range(n):
            out[i] -= rate * z[j, i]
    out[v] = sign


@helper
def _turning_point(times: Floats, jumps: Floats, order: Ints, gain: float) -> int:
    """Select the kink at which the jumps in slope use up the gain; earlier ones come before it."""
    low, high = 0, len(order) - 1
    while low < high:
        middle = (low + high) // 2
        order[middle], order[high] = order[high], order[middle]
        split, passed = low, 0.0
        for at in range(low, high):
            u = order[at]
            if times[u] < times[order[high]] or (times[u] == times[order[high]] and at % 2):
                order[at], order[split] = order[split], u
                split, passed = split + 1, passed + jumps[u]
        order[split], order[high] = order[high], order[split]
        if split > low and passed >= gain:
            high = split - 1
        elif split == high or passed + jumps[order[split]] >= gain:
            return split
        else:
            low, gain = split + 1, gain - passed - jumps[order[split]]
    return low


@helper
def _advance(
    values: Floats, side: Floats, slopes: Floats, rates: Floats, v: int, gain: float, least: float
) -> int:
    """Move along the edge, through kinks, while the cost falls. Returns the variable then pinned.

    If no kink is met the edge is flat, and v itself is taken to 0.
    """
    size, count = len(values), 0
    times, jumps, order = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for u in range(size):
        jumps[u] = (slopes[0, u] + slopes[1, u]) * abs(rates[u])
        times[u] = max(-values[u] / rates[u], 0.0)
        order[count] = u
        count += (side[u] * rates[u] < -least) & (jumps[u] > 0)
    pinned, step = v, -values[v] / rates[v]
    if count:
        last = _turning_point(times, jumps, order[:count], gain)
        pinned, step = order[last], times[order[last]]
        for at in range(last):
            side[order[at]] = -side[order[at]]
    for u in range(size):
        values[u] += step * rates[u]
    values[pinned] = side[pinned] = 0.0
    return pinned


@helper
def _place(items: Ints, item: int) -> int:
    at = 0
    while items[at] != item:
        at += 1
    return at


@helper
def _eliminate(inverse: Floats, k: int, column: Floats, row: Floats, pivot: float) -> None:
    for a in range(k):
        factor = column[a] / pivot
        for i in range(k):
            inverse[a, i] -= factor * row[i]


@helper
def _exchange(
    z: Floats, v: int, pinned: int, rows: Ints, active: Ints, inverse: Floats, k: int, edge: Floats
) -> int:
    """Update the block and its inverse as v is released and another is pinned; returns its size.

    A released coefficient first joins the block along with its own constraint "is 0". Then one
    constraint is exchanged for the new one, and a pinned coefficient leaves with its constraint.
    """
    n = z.shape[1]
    if v >= n:
        for a in range(k):
            edge[a] = inverse[a, k] = -edge[a]
            inverse[k, a] = 0.0
        edge[k] = inverse[k, k] = 1.0
        active[k], rows[k], k = v - n, v, k + 1
    slot, row = _place(rows, v), np.zeros(k)
    for a in range(k):
        entry = z[active[a], pinned] if pinned < n else 1.0 * (active[a] == pinned - n)
        for i in range(k if entry else 0):
            row[i] += entry * inverse[a, i]
    pivot, row[slot], rows[slot] = row[slot], row[slot] - 1, pinned
    _eliminate(inverse, k, edge, row, pivot)
    if pinned >= n:
        gone, k = _place(active, pinned - n), k - 1
        active[gone], rows[slot] = active[k], rows[k]
        for i in range(k + 1):
            inverse[gone, i] = inverse[k, i]
        for a in range(k):
            inverse[a, slot] = inverse[a, k]
    return k


@kernel
def descend(
    z: Floats,
    slopes: Floats,
    values: Floats,
    side: Floats,
    loose: Ints,
    rows: Ints,
    active: Ints,
    inverse: Floats,
    k: int,
    prices: Floats,
    tolerance: float,
    most: int,
) -> tuple[int, int]:
    """Pivot until no edge descends, or `most` times. Returns k and the number of pivots.

    `slopes` has the rows above and below. `rows`, `active` and `inverse` have room to grow.
    """
    n, size = z.shape[1], len(values)
    edge, gains, rates = np.empty(len(rows)), np.empty(size), np.empty(size)
    for pivots in range(most):
        _set_prices(z, slopes, side, rows[:k], active[:k], inverse, prices)
        if pivots < len(loose):
            v = n + loose[pivots]
            excess = _product(z, loose[pivots], prices) - prices[v]
            gain, sign = abs(excess), np.sign(excess) if abs(excess) > tolerance else -side[v]
        else:
            for u in range(size):
                gains[u] = max(prices[u] - slopes[0, u], -prices[u] - slopes[1, u])
            v = _steepest(z, gains, rows[:k], inverse, edge, tolerance)
            if v < 0:
                return k, pivots
            side[v] = sign = np.sign(prices[v])
            gain = abs(prices[v]) - slopes[0 if sign > 0 else 1, v]
        length = _edge(z, v, rows[:k], inverse, edge)
        _set_rates(z, v, sign, active[:k], edge, rates)
        pinned = _advance(values, side, slopes, rates, v, gain, _SMALLEST_PIVOT * length)
        if pinned != v:
            k = _exchange(z, v, pinned, rows, active, inverse, k, edge)
    return k, most
