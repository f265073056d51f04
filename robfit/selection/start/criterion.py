"""What the search for a start minimizes: 2 n log(scale) + row charges + term charges."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.objective.scales import OUTLIER_CUTOFF


def row_charges(squares: Floats) -> Floats:
    """The sum of squared residuals, in which the k-th largest of n costs no more than an outlier.

    That is 4 + 2 log((n - k) / k), and 9 at most: naming one more outlier says less when there
    are many, or a fit to the bulk could not outweigh a third of the rows.
    """
    n = squares.shape[-1]
    rank = np.arange(n, 0, -1)
    caps = np.clip(4 + 2 * np.log((n + 1 - rank) / rank), 4, OUTLIER_CUTOFF**2)
    return np.minimum(np.sort(squares, axis=-1), caps).sum(axis=-1)


def term_charges(rows: Ints | int, candidates: int, terms: Ints) -> Floats:
    """What `terms` terms must gain in rows * log(variance).

    Each is charged log n + 2 log p, and more as the degrees of freedom run out, since noise then
    gains more too. Without that, a criterion on the log scale runs away to an exact fit.
    """
    used = -rows * np.log(np.maximum(1 - terms / rows, 1e-9))
    return (np.log(rows) + 2 * np.log(max(candidates, 1))) * used
