"""Cells so far out, such as a code for a missing value, that their rows can only ruin a fit."""

import numpy as np
from scipy.sparse import issparse

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Columns
from robfit.sparsity import Stored, dense, rows_outside

SATURATING = 100.0  # spreads, at which a link function has run to its limits
_OVERFLOW = 1e5  # spreads, at which the other rows' squares are lost in rounding
_MOST_ROWS = 1000  # from which a spread is estimated


def usual_range(values: Floats) -> tuple[Floats, Floats]:
    """The bounds, along the last axis, beyond which a value saturates a GLM's link.

    The spread is the distance from the median that holds nine tenths of the values off it.
    """
    values = values[..., :: values.shape[-1] // _MOST_ROWS + 1]
    centre, last = np.median(values, axis=-1, keepdims=True), values.shape[-1] - 1
    distances = np.sort(np.abs(values - centre))
    ties = np.sum(distances <= 1e-13 * np.abs(centre), axis=-1, keepdims=True)
    usual = np.take_along_axis(distances, np.minimum((ties + 9 * last) // 10, last), axis=-1)
    width = np.where(ties > last, np.inf, SATURATING * usual)
    return centre - width, centre + width


def saturating_rows(x: Stored, columns: Ints) -> Bools:
    """The rows with a saturating cell in these columns, which are numbered as in a Solution."""
    x = x if len(columns) == x.shape[1] else x[:, columns - 1]
    low, high = usual_range(dense(x[:: x.shape[0] // _MOST_ROWS + 1]).T)
    return rows_outside(x, low[:, 0], high[:, 0])


def overflowing_rows(columns: Columns) -> Bools:
    """The rejected rows with a cell whose square would round the other rows' away."""
    cells = columns.matrix.cells
    cells = cells if issparse(cells) else cells[:, columns.lengths > _OVERFLOW]
    return rows_outside(cells, *np.outer([-_OVERFLOW, _OVERFLOW], np.ones(cells.shape[1])))
