"""Columns that repeat others. Their coefficients are held at 0."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns


def duplicates(columns: Columns, slopes: Floats, preferred: Ints) -> Ints:
    """The single columns that equal another up to shift and scale.

    Of equal ones, that with the least penalty `slopes` stays; then a preferred one; then the first.
    """
    z, sizes = columns.matrix, np.diff(columns.starts)
    single = columns.starts[:-1][(sizes == 1) & (columns.ranks > 0)]
    keys = np.abs(z.correlate(np.random.default_rng(0).uniform(-1, 1, z.rows)))[single]
    order = np.argsort(keys)
    close = np.diff(keys[order]) <= 1e-10 * columns.lengths[single[order[1:]]]
    repeated = []
    edges = np.flatnonzero(np.diff(close, prepend=False, append=False))
    for begin, end in edges.reshape(-1, 2):
        run = single[order[begin : end + 1]]
        slope = np.log(slopes[columns.group_of[run]] + 1e-300).round(9)
        run = run[np.lexsort((run, ~np.isin(run, preferred), slope))]
        first, others = z.block(run[:1]), z.block(run[1:])
        gaps = [np.abs(others - sign * first).max(axis=1) for sign in (1, -1)]
        repeated += list(run[1:][np.minimum(*gaps) < 1e-9])
    return np.array(repeated, dtype=int)
