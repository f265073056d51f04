"""Products with some of the design's columns, which are the rows of z."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.compiled import dgemm, helper, kernel

LEVELS = 32000
_BLOCK = 256  # rows of the data gathered for one matrix product
_PLAIN, _TRANSPOSED = ord("N"), ord("T")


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
    """Add the weighted outer products of some rows of the data."""
    k, m = len(columns), len(rows)
    plain, weighted = np.empty((k, m)), np.empty((k + 1, m))
    for a in range(k):
        column = z[columns[a]]
        for b in range(m):
            plain[a, b] = column[rows[b]]
            weighted[a, b] = plain[a, b] * weights[b]
    weighted[k, 0] = 1.0
    numbers = np.empty(5, np.int32)
    numbers[0], numbers[1], numbers[2] = _TRANSPOSED, _PLAIN, k
    numbers[3], numbers[4] = m, gram.shape[1]
    size, depth, one = numbers[2:].ctypes.data, numbers[3:].ctypes.data, weighted[k].ctypes.data
    dgemm(
        *(numbers.ctypes.data, numbers[1:].ctypes.data, size, size, depth, one),
        *(plain.ctypes.data, depth, weighted.ctypes.data, depth, one),
        *(gram.ctypes.data, numbers[4:].ctypes.data),
    )
    weighted[k, 0] = plain[0, 0] + numbers[0]  # keeps the arrays alive until BLAS is done


@kernel
def update_gram(
    gram: Floats, z: Floats, columns: Ints, known: int, used: Floats, weights: Floats, slack: float
) -> None:
    """Bring the Gram matrix of the first `known` columns under weights `used` up to date.

    Rows whose weight is within the share `slack` of the used one are left as they are.
    """
    k, n = len(columns), len(used)
    if known == 0:
        known = k
        for a in range(k):
            for b in range(k):
                gram[a, b] = 0.0
        for i in range(n):
            used[i] = 0.0
    rows, changes, m = np.empty(_BLOCK, np.int64), np.empty(_BLOCK), 0
    for i in range(n):
        if abs(weights[i] - used[i]) > slack * abs(weights[i]):
            rows[m], changes[m], used[i], m = i, weights[i] - used[i], weights[i], m + 1
        if m == _BLOCK or (m > 0 and i == n - 1):
            _add_rows(gram, z, columns[:known], rows[:m], changes)
            m = 0
    weighted = np.empty((4, n if known < k else 0))
    for first in range(known, k, 4):
        new = (first, min(first + 1, k - 1), min(first + 2, k - 1), min(first + 3, k - 1))
        for step in range(4):
            column, row = z[columns[new[step]]], weighted[step]
            for i in range(n):
                row[i] = used[i] * column[i]
        for b in range(new[3] + 1):
            products = _four_dots(weighted, z[columns[b]])
            for step in range(4):
                gram[new[step], b] = gram[b, new[step]] = products[step]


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
