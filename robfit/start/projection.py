"""The terms that reproduce a dense fit, in the order in which they help."""

from itertools import chain

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.start.held_out import Judged

_MOST_TERMS = 1000  # among which the steps choose
_SPANNED = 1e-9  # of a column's variance


def nested_supports(
    fit: Judged, first: Ints, most: int, enough: float
) -> tuple[list[Ints], Floats]:
    """Forward selection on the fitted values: each step's new columns, and the distance left.

    The first step has the free columns and the groups `first`. It ends once the weighted squared
    distance from the fit is `enough`, or before it would pass `most` columns.
    """
    model, columns = fit.model, fit.model.columns
    sizes = columns.group_sums(fit.coef.dense(len(columns)) ** 2)
    free = columns.groups_in(model.active[~fit.mixture.prior.penalized])
    first = columns.with_margins(np.union1d(free, first).astype(int))
    count = min(np.count_nonzero(sizes), 4 * most, _MOST_TERMS)
    largest = np.argsort(-sizes, kind="stable")[:count]
    groups = np.unique(columns.with_margins(np.union1d(first, largest)))
    pool, starts = columns.members(groups)
    gram, fitted = columns.gram(pool, model.weights), fit.fitted
    cross, distance = (
        np.atleast_2d(columns.matrix.correlate(model.weights * fitted, pool)),
        np.sum(fitted**2 @ model.weights),
    )
    left, factor = np.diag(gram).copy(), np.empty((len(pool), len(pool)))
    least, taken, rank = _SPANNED * left + 1e-300, np.zeros(len(groups), bool), 0
    steps: list[Ints] = []
    distances: list[float] = []
    joining = first
    while True:
        places = np.unique(np.searchsorted(groups, joining))
        places, added = places[~taken[places]], []
        for j in chain.from_iterable(map(range, starts[places], starts[places + 1], strict=True)):
            if left[j] > least[j]:
                row = factor[rank] = (gram[j] - factor[:rank, j] @ factor[:rank]) / np.sqrt(left[j])
                along = cross[:, j, None] / row[j]
                cross, left, distance = (
                    cross - along * row,
                    left - row**2,
                    distance - np.sum(along**2),
                )
                rank += 1
                added.append(pool[j])
        if steps and rank > most + 1:
            return steps, np.array(distances)
        taken[places] = True
        steps.append(np.array(added, dtype=int))
        distances.append(float(distance))
        gains = np.where(left > least, np.square(cross).sum(axis=0) / np.maximum(left, least), 0)
        gains = np.add.reduceat(gains, starts[:-1]) / np.sqrt(np.maximum(columns.ranks[groups], 1))
        if distance <= enough or not np.any(gains * ~taken):
            return steps, np.array(distances)
        joining = columns.with_margins(groups[[np.argmax(gains * ~taken)]])
