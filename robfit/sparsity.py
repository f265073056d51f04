"""The two ways in which predictors are stored, and what must be done differently to each.

A large design that is nearly all zeros is a `csc_array`, and any other a NumPy array. Its content
decides, not the type that it came in. Both have `shape`, `x[rows]`, `x[:, columns]` and `x @ v`.
"""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array, hstack, issparse, vstack

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError
from robfit.sizes import MAX_CELLS, require_size

type Stored = Floats | csc_array

MOST_FILLED = 0.05  # beyond this share of cells, dense products are the faster
_LEAST_CELLS, _LEAST_COLUMNS = 1_000_000, 50  # a smaller design costs little either way
_BLOCK_CELLS = 1 << 20


def is_sparse(rows: int, columns: int, entries: float) -> bool:
    large = rows * columns >= _LEAST_CELLS and columns >= _LEAST_COLUMNS
    return large and entries <= MOST_FILLED * rows * columns


def stored(x: Any) -> Stored:
    """In the storage that suits it. An array that stays one is not copied."""
    n, p = x.shape
    if issparse(x):
        require_size(n, p, x.nnz)
        x = csc_array(x, dtype=float, copy=True)
        x.sum_duplicates()
        x.eliminate_zeros()
        if is_sparse(n, p, x.nnz):
            return x
        require_size(n, p)
        return x.toarray(order="F")
    entries = 0
    for block in blocks(x.T if x.flags.f_contiguous else x):
        if not is_sparse(n, p, entries := entries + int(np.count_nonzero(block))):
            return x
    return csc_array(x) if x.size else x


def selected(x: Stored, columns: Ints) -> Stored:
    """x[:, columns], as an array if those of a sparse x are few or full."""
    return stored(x[:, columns]) if issparse(x) else x[:, columns]


def dense(x: Any) -> Floats:
    """As an array, if it is within the size limit of one."""
    if not issparse(x):
        return x
    if prod(x.shape) > MAX_CELLS:
        raise InputError(
            f"This needs {x.shape[0]:,} rows by {x.shape[1]:,} columns of the sparse design in "
            f"full, and the limit is {MAX_CELLS:,} cells. Use fewer rows or columns, or a penalty "
            "that selects fewer."
        )
    return x.toarray(order="F")


def by_columns(x: Any) -> Stored:
    """With each column's cells side by side in memory."""
    return x if issparse(x) else np.asfortranarray(x)


def column(x: Any, place: int) -> Floats:
    return x[:, [place]].toarray()[:, 0] if issparse(x) else x[:, place]


def blocks(x: Any) -> Iterator[Floats]:
    """Runs of rows, each a small array."""
    step, x = max(1, _BLOCK_CELLS // max(x.shape[1], 1)), x.tocsr() if issparse(x) else x
    return (dense(x[first : first + step]) for first in range(0, x.shape[0], step))


def values(x: Any) -> Floats:
    """The cells that are stored."""
    return x.data if issparse(x) else x


def entry_counts(x: Any) -> Ints:
    """How many cells of each column are not 0."""
    return np.diff(x.indptr) if issparse(x) else np.count_nonzero(x, axis=0)


def entry_sizes(x: Any) -> Floats:
    """The median size of each sparse column's entries; infinite if it has none."""
    places = np.arange(x.shape[1])
    medians = pd.Series(np.abs(x.data)).groupby(by_entry(x, places)).median()
    return medians.reindex(places, fill_value=np.inf).to_numpy()


def by_entry(x: Any, by_column: np.ndarray) -> np.ndarray:
    """A value for each column of a sparse x, repeated for each of its entries."""
    return np.repeat(by_column, np.diff(x.indptr))


def with_values(x: Any, data: np.ndarray) -> Any:
    """A sparse x with other values in its entries."""
    return csc_array((data, x.indices, x.indptr), x.shape)


def shifted(x: Any, shifts: Floats) -> Any:
    """A sparse x less a number for each column. Those that it is not 0 for become full."""
    return x - csc_array(np.ones((x.shape[0], 1))) @ csc_array(shifts[None]) if shifts.any() else x


def moments(x: Any, shares: Floats, centred: bool = True) -> tuple[Floats, Floats]:
    """Each column's mean and variance, under shares that sum to 1."""
    x = x if shares.all() else x[np.flatnonzero(shares)]
    shares = shares[shares > 0]
    centre = shares @ x * centred
    if not issparse(x):
        return centre, shares @ np.square(x - centre)
    off = shares @ with_values(x, np.square(x.data - by_entry(x, centre)))
    zeros = np.where(entry_counts(x) < len(shares), 1 - shares @ with_values(x, x.data != 0), 0)
    return centre, off + np.maximum(zeros, 0) * centre**2


def rows_outside(x: Any, low: Floats, high: Floats) -> Bools:
    """The rows with a cell beyond its column's bounds."""
    if not issparse(x):
        return np.asarray(((x < low) | (x > high)).any(axis=1))
    full = (low > 0) | (high < 0)
    outside = rows_outside(dense(x[:, full]), low[full], high[full])
    outside[x.indices[(x.data < by_entry(x, low)) | (x.data > by_entry(x, high))]] = True
    return outside


def two_valued(x: Any) -> Bools:
    """Which columns have no value between their least and their greatest."""
    low, high = (np.ravel(dense(end)) for end in (x.min(axis=0), x.max(axis=0)))
    if not issparse(x):
        return np.asarray(((x == low) | (x == high)).all(axis=0))
    between = with_values(x, (x.data > by_entry(x, low)) & (x.data < by_entry(x, high)))
    return (between.sum(axis=0) == 0) & ((low * high >= 0) | (entry_counts(x) == x.shape[0]))


def changed_cells(given: Any, used: Any) -> tuple[Ints, Ints]:
    """The rows and columns of those that differ or are NaN, row by row."""
    rows, columns = (csr_array(given != used) if issparse(given) else given != used).nonzero()
    return rows, columns


def with_gaps_at(x: Any, cells: Bools | tuple[Ints, Ints]) -> Any:
    """A copy with NaN in these cells."""
    if issparse(x):
        return x + csc_array((np.full(len(cells[0]), np.nan), cells), x.shape)
    x = x.copy(order="K")
    x[cells] = np.nan
    return x


def with_cells_at(x: Any, cells: tuple[Ints, Ints], new: Floats) -> Stored:
    """A copy of an x without gaps, with other values in some cells, which are listed row by row."""
    x = with_gaps_at(x, cells)
    if not issparse(x):
        x[cells] = new
        return x
    x = csr_array(x).sorted_indices()
    x.data[np.isnan(x.data)] = new
    return x.tocsc()


def cells_at(x: Any, rows: Ints, columns: Ints) -> Floats:
    return np.asarray(x[rows, columns]).reshape(-1) if len(rows) else np.zeros(0)


def with_columns(x: Any, columns: Ints, block: Floats) -> Any:
    """A sparse x with other values in some of its columns."""
    kept = np.delete(np.arange(x.shape[1]), columns)
    return hstack([x[:, kept], csc_array(block)], "csc")[:, np.argsort(np.append(kept, columns))]


def with_rows(x: Any, rows: Ints, changed: Callable[[Floats, slice], Floats]) -> Any:
    """A sparse x in which some rows are changed, a run of them at a time, as an array."""
    kept, parts, done = np.delete(np.arange(x.shape[0]), rows), [], 0
    for block in blocks(x[rows]):
        parts.append(csr_array(changed(block, slice(done, done := done + len(block)))))
    return vstack([csr_array(x)[kept], *parts], "csr")[np.argsort(np.append(kept, rows))].tocsc()
