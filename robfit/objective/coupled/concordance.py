"""Harrell's concordance, as R's survival package counts it."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.compiled import kernel
from robfit.objective.sample import Sample


def concordance(sample: Sample, eta: Floats) -> float:
    """The share of pairs in which the row that dies first has the greater eta; a tie counts half.

    A pair is in one stratum, and one of its rows outlives the other's death. It counts by the
    product of its weights.
    """
    assert sample.times is not None
    strata = np.zeros(len(sample), dtype=int) if sample.strata is None else sample.strata
    order = np.lexsort((sample.y, -sample.times, strata))
    ranks = np.unique(strata + 1j * eta, return_inverse=True)[1]  # each stratum has a run of them
    rows = strata, sample.times, sample.y, sample.weights * sample.copies, ranks
    agreeing, total = _pairs(*(values[order] for values in rows))
    return float(agreeing / total) if total else np.nan


@kernel
def _pairs(
    strata: Ints, times: Floats, events: Floats, weights: Floats, ranks: Ints
) -> tuple[float, float]:
    """Back through time, with the weights of the rows that live longer in a Fenwick tree."""
    tree, tied = np.zeros(len(ranks) + 1), np.zeros(len(ranks))
    agreeing = total = earlier = later = 0.0
    added = 0
    for i in range(len(ranks)):
        new_stratum = i > 0 and strata[i] != strata[i - 1]
        if new_stratum or (i > 0 and (times[i] != times[i - 1] or not events[i - 1])):
            for j in range(added, i):
                later, at = later + weights[j], ranks[j] + 1
                tied[ranks[j]] += weights[j]
                while at < len(tree):
                    tree[at] += weights[j]
                    at += at & -at
            added = i
        if new_stratum:
            earlier, later = earlier + later, 0.0
        if events[i]:
            below, at = -earlier, ranks[i]
            while at > 0:
                below += tree[at]
                at -= at & -at
            agreeing += weights[i] * (below + tied[ranks[i]] / 2)
            total += weights[i] * later
    return agreeing, total
