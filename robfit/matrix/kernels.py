"""Products with some of the design's columns, which are the rows of z."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.compiled import dsyrk, helper, kernel

LEVELS = 32000
_BLOCK = 256  # rows of the data gathered for one matrix product
_RUN = 1024  # rows of which four weighted columns stay in the cache
_FEW = 16  # columns, whose Gram matrix costs less by inner products than by gathering many rows
_LOWER, _TRANSPOSED = ord("U"), ord("T")  # Fortran's upper triangle is C's lower one


@helper
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper
def _four_dots(rows: Floats, values: Floats) -> tuple[float, float, float, float]:
    """In one pass over the values, since fetching them is what costs."""
    first = second = third = fourth = 0.0
    for i in range(len(values)):
        first += rows[0, i] * values[i]
        second += rows[1, i] * values[i]
        third += rows[2, i] * values[i]
        fourth += rows[3, i] * values[i]
    return first, second, third, fourth


@kernel
def correlate(z: Floats, columns: Ints, values: Floats, factor: float) -> Floats:
    """factor * z[columns] @ values."""
    result = np.empty(len(columns))
    for a in range(len(columns)):
        result[a] = factor * _dot(z[columns[a]], values)
    return result


@kernel
def combine(z: Floats, columns: Ints, coef: Floats, base: Floats) -> Floats:
    """base + coef @ z[columns]."""
    result = base.copy()
    for a in range(len(columns)):
        if coef[a] != 0:
            column, size = z[columns[a]], coef[a]
            for i in range(len(result)):
                result[i] += size * column[i]
    return result


@helper
def _add_rows(gram: Floats, z: Floats, columns: Ints, rows: Ints, weights: Floats) -> None:
    """Add the outer products of some rows to the lower triangle. The weights have one sign."""
    k, m = len(columns), len(rows)
    block = np.empty((k + 1, m + 1))
    roots = block[k]
    for b in range(m):
        roots[b] = np.sqrt(abs(weights[b]))
    for a in range(k):
        column, row = z[columns[a]], block[a]
        for b in range(m):
            row[b] = column[np.uintp(rows[b])] * roots[b]
    roots[0], roots[1] = 1.0 if weights[0] > 0 else -1.0, 1.0
    numbers = np.empty(6, np.int32)
    numbers[0], numbers[1], numbers[2] = _LOWER, _TRANSPOSED, k
    numbers[3], numbers[4], numbers[5] = m, m + 1, gram.shape[1]
    at, factors = numbers.ctypes.data, roots.ctypes.data
    dsyrk(
        *(at, at + np.uintp(4), at + np.uintp(8), at + np.uintp(12), factors, block.ctypes.data),
        *(at + np.uintp(16), factors + np.uintp(8), gram.ctypes.data, at + np.uintp(20)),
    )
    roots[0] = numbers[0]  # keeps the arrays alive until BLAS is done


@helper
def _reweigh(
    gram: Floats, z: Floats, columns: Ints, used: Floats, weights: Floats, slack: float
) -> None:
    """Add the change in each row whose weight has moved by more than the share `slack`."""
    rows, changes = np.empty((2, _BLOCK), np.int64), np.empty((2, _BLOCK))
    rising = falling = 0
    for i in range(len(used)):
        change = weights[i] - used[i]
        if abs(change) > slack * abs(weights[i]):
            side = int(change < 0)
            m = falling if side else rising
            rows[side, m], changes[side, m], used[i] = i, change, weights[i]
            rising, falling = rising + 1 - side, falling + side
        if i == len(used) - 1 or rising == _BLOCK or falling == _BLOCK:
            for side in range(2):
                m = falling if side else rising
                if m > 0:
                    _add_rows(gram, z, columns, rows[side, :m], changes[side, :m])
            rising = falling = 0


@helper
def _add_columns(gram: Floats, z: Floats, columns: Ints, known: int, weights: Floats) -> None:
    """Add the lower triangle's rows from `known` on: four at a time, over runs of the data."""
    k, n = len(columns), len(weights)
    weighted = np.empty((4, min(n, _RUN)))
    for first in range(known, k, 4):
        count = min(4, k - first)
        for begin in range(0, n, _RUN):
            run = weights[begin : begin + _RUN]
            for step in range(4):
                column, row = z[columns[first + min(step, count - 1)]][begin:], weighted[step]
                for i in range(len(run)):
                    row[i] = run[i] * column[i]
            for b in range(first + count):
                products = _four_dots(weighted, z[columns[b]][begin : begin + _RUN])
                for step in range(count):
                    gram[first + step, b] += products[step]


@kernel
def update_gram(
    gram: Floats, z: Floats, columns: Ints, known: int, used: Floats, weights: Floats, slack: float
) -> None:
    """Bring the Gram matrix of the first `known` columns under weights `used` up to date.

    Rows whose weight is within the share `slack` of the used one may be left as they are.
    """
    k, moved = len(columns), 0
    for i in range(len(used) if known > 0 and k <= _FEW else 0):
        moved += abs(weights[i] - used[i]) > slack * abs(weights[i])
    known = 0 if 4 * moved > len(used) else known
    for a in range(known, k):
        for b in range(k):
            gram[a, b] = 0.0
    if known == 0:
        for i in range(len(used)):
            used[i] = 0.0 if k > _FEW else weights[i]
        known = k if k > _FEW else 0
    if known > 0:
        _reweigh(gram, z, columns[:known], used, weights, slack)
    _add_columns(gram, z, columns, known, used)
    for a in range(k):
        for b in range(a):
            gram[b, a] = gram[a, b]


@kernel
def coarsened(z: Floats, lengths: Floats) -> Ints:
    """Each row of z in whole steps of its length over LEVELS."""
    result = np.empty(z.shape, np.int16)
    for j in range(len(z)):
        column, row, inverse = z[j], result[j], LEVELS / max(lengths[j], 1e-300)
        for i in range(len(row)):
            row[i] = np.int32(np.rint(column[i] * inverse))
    return result


@kernel
def standardize_in_place(z: Floats, shares: Floats, centred: bool) -> Floats:
    """Give each column mean 0 and variance 1 under `shares`, which sum to 1.

    Returns each column's centre, spread and length. One that is constant up to rounding is left
    as it is, with spread 0.
    """
    n, result = len(shares), np.zeros((3, len(z)))
    for j in range(len(z)):
        column = z[j]
        centre = _dot(shares, column) if centred else 0.0
        unit, variance = 1.0, 0.0
        for attempt in range(3):  # the later attempts are for squares that overflow or vanish
            unit, variance = (1.0, 1e-200, 1e200)[attempt], 0.0
            for i in range(n):
                deviation = (column[i] - centre) * unit if shares[i] > 0 else 0.0
                variance += shares[i] * deviation * deviation
            if 1e-250 < variance < 1e250:
                break
        spread = np.sqrt(variance) / unit
        if spread > 1e-13 * abs(centre) and spread > 1e-300:
            inverse, length = 1 / spread, 0.0
            for i in range(n):
                column[i] = min(max((column[i] - centre) * inverse, -1e60), 1e60)
                length += column[i] * column[i]
            result[0, j], result[1, j], result[2, j] = centre, spread, np.sqrt(length)
    return result
