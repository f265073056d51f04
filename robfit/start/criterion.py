"""What the search for a start minimizes: 2 n log(scale) + row charges + term charges."""

from collections.abc import Iterator

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.objective.scales import OUTLIER_CUTOFF
from robfit.start.cells import CLIP
from robfit.start.concentration import linear_predictors


def row_charges(squares: Floats) -> Floats:
    """The sum of squared residuals, in which the k-th largest of n costs no more than an outlier.

    That is 4 + 2 log((n - k) / k), and 9 at most: naming one more outlier says less when there
    are many, or a fit to the bulk could not outweigh a third of the rows.
    """
    n = squares.shape[-1]
    rank = np.arange(n, 0, -1)
    caps = np.clip(4 + 2 * np.log((n + 1 - rank) / rank), 4, OUTLIER_CUTOFF**2)
    return np.minimum(np.sort(squares, axis=-1), caps).sum(axis=-1)


def bounded_predictors(values: Floats, coef: Floats, agreeing: Bools) -> Iterator[Floats]:
    """Linear predictors with the centre in place of outlying cells; and of outlying predictions.

    A row is charged the least of its residuals under these. If it is x that is plainly wrong, the
    row says nothing against the model, and must not make it cheaper to drop the column.
    """
    if (outlying := np.abs(values) > CLIP).any():
        yield linear_predictors(values * ~outlying, coef)
    plain = linear_predictors(values, coef)
    outlying, centre = far_out(plain, agreeing)
    if outlying.any():
        yield np.where(outlying, centre, plain)


def far_out(values: Floats, agreeing: Bools) -> tuple[Bools, Floats]:
    """Which values are outlying beside those of the agreeing rows, and the mean of the latter."""
    count = np.maximum(agreeing.sum(axis=-1, keepdims=True), 1)
    centre = np.sum(values, axis=-1, where=agreeing, keepdims=True) / count
    squares = np.square(values - centre)
    variance = np.sum(squares, axis=-1, where=agreeing, keepdims=True) / count
    return squares > CLIP**2 * variance, centre


def term_charge(rows: Ints | int, candidates: int) -> Floats:
    """What the extended BIC asks of one term, in deviance."""
    return np.log(rows) + 2 * np.log(max(candidates, 1))


def term_charges(rows: Ints | int, candidates: int, terms: Ints) -> Floats:
    """What `terms` terms must gain in rows * log(variance).

    Each is charged log n + 2 log p, and more as the degrees of freedom run out, since noise then
    gains more too. Without that, a criterion on the log scale runs away to an exact fit.
    """
    used = -rows * np.log(np.maximum(1 - terms / rows, 1e-9))
    return term_charge(rows, candidates) * used
