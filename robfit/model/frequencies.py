"""Rows that stand for several observations each."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, issparse

from robfit.arrays import Ints
from robfit.design.record import Design
from robfit.model.data import Data
from robfit.objective.families import Family
from robfit.sparsity import by_columns

_MOST_ROWS, _MOST_GROWTH = 5000, 3  # rows are repeated up to the first, or that many times over
_SMALL_TABLE = 64  # cells, in which variables outside the model may still divide the rows


def repeated(data: Data) -> tuple[Data, Ints]:
    """The data with each row repeated as often as it counts, and the row that each came from.

    Medians, subsets and folds then see the observations as they are. Where that would take a
    fraction of a row, or too many rows, each copy carries the rest as a factor of its loss.
    """
    copies, n = data.sample.copies, len(data.sample)
    if not isinstance(copies, np.ndarray):
        return data, np.arange(n)
    share = min(1.0, max(_MOST_ROWS, _MOST_GROWTH * n) / copies.sum())
    times = np.maximum(np.rint(share * copies), 1).astype(int)
    origins = np.repeat(np.arange(n), times)
    data, rest = data.take(origins), (copies / times)[origins]
    sample = replace(data.sample, copies=1.0 if np.all(rest == 1) else rest)
    return replace(data, x=by_columns(data.x), sample=sample), origins


def tabulated(design: Design, family: Family) -> Design:
    """The design with frequencies for its weights, if those are the counts of a table of classes.

    Such a table lists the classes side by side, for each combination of the predictors.
    """
    y, weights = design.y, design.weights
    classes = family.are_labels(y)
    if not classes or design.frequencies is not None or np.any(weights % 1) or weights.max() == 1:
        return design
    direction = np.sqrt(np.pi + np.arange(design.x.shape[1]))
    if issparse(design.x):
        keys = design.x @ direction
    else:  # a matrix product may round equal rows differently
        keys = sum((column * by for column, by in zip(design.x.T, direction, strict=True)), 0 * y)
    pattern = np.unique(keys + design.offset, return_inverse=True)[1]
    codes = np.unique(y, return_inverse=True)[1]
    cells = coo_array((np.ones(len(y)), (codes, pattern))).toarray()
    paired = np.mean(np.count_nonzero(cells, axis=0)[pattern] > 1) > 0.5
    listed = cells.max() == 1 or (len(y) <= _SMALL_TABLE and np.ptp(weights) and cells.max() <= 8)
    if not ((len(cells) > 1 and np.all(cells == cells[0])) or (paired and listed)):
        return design
    note = f"The weights are read as the counts of a table of {weights.sum():,.0f} observations."
    notes = (*design.notes, note)
    return replace(design, weights=np.ones(len(y)), frequencies=weights, notes=notes)
