"""Cox's partial likelihood with strata and weights, and Efron's rule for ties.

Each death has a risk set. Of m that are tied, the l-th counts the dying rows by 1 - l / m, and
has their mean weight. Every formula below is a sum over the risk sets, or its transpose.
"""

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.compiled import kernel
from robfit.objective.coupled.base import Likelihood, Local

FARTHEST = 300.0  # of eta from its level, so that products of risks stay finite


def keys(strata: Ints | None, times: Floats) -> np.ndarray:
    """Complex numbers, which sort by stratum and then by time."""
    return (0 if strata is None else strata) + 1j * times


def last_moments(moments: np.ndarray, rows: np.ndarray) -> Ints:
    """For the rows' keys, the last of the sorted moments at which each is at risk; else -1."""
    places = np.searchsorted(moments, rows, side="right") - 1
    return np.where(np.append(moments.real, np.nan)[places] == rows.real, places, -1)


class RiskSets(Likelihood):
    """A *moment* is a time at which rows of one stratum die."""

    def __init__(self, rows: np.ndarray, events: Floats, weights: Floats) -> None:
        super().__init__(weights)
        self.strata, self.events = rows.real, events
        self.died = (events > 0) & (weights > 0)
        self.moments, counts = np.unique(rows[self.died], return_counts=True)
        self.places = last_moments(self.moments, rows)
        self.firsts: Bools = np.diff(self.moments.real, prepend=-1) != 0  # of a stratum
        self.deaths = np.flatnonzero(self.died)[np.argsort(self.places[self.died], kind="stable")]
        self.at_moment, self.starts = self.places[self.deaths], np.cumsum(counts) - counts
        ranks = np.arange(len(self.deaths)) - self.starts[self.at_moment]
        self.gone = ranks / counts[self.at_moment]
        totals = np.bincount(self.at_moment, weights[self.deaths])[self.at_moment]
        self.sizes = totals / counts[self.at_moment]
        self.least = np.log(totals * (1 - self.gone))  # of each risk set, if the others are safe
        self.saturated = -float(self.sizes @ self.least)

    def sums(self, values: Floats) -> Floats:
        """Over each death's risk set, along the last axis."""
        rows = np.ascontiguousarray(np.atleast_2d(values))
        sums = _sums(rows, self.places, self.died, self.firsts, self.at_moment, self.gone)
        return sums.reshape(*values.shape[:-1], len(self.deaths))

    def exposures(self, values: Floats) -> Floats:
        """The transpose: for each row, the sum over the deaths in whose risk sets it is."""
        deaths = np.ascontiguousarray(np.atleast_2d(values))
        sums = _exposures(deaths, self.places, self.died, self.firsts, self.at_moment, self.gone)
        return sums.reshape(*values.shape[:-1], len(self.places))

    def at(self, eta: Floats) -> LocalRisks:
        return LocalRisks(self, eta)


class LocalRisks(Local):
    def __init__(self, sets: RiskSets, eta: Floats) -> None:
        self._sets, weights, deaths = sets, sets.weights, sets.deaths
        self.level = float(np.partition(eta, len(eta) // 2)[len(eta) // 2])
        eta = np.clip(eta - self.level, -FARTHEST, FARTHEST)
        self._risks = np.exp(eta)
        self._weighted = weights * self._risks
        self.totals = sets.sums(self._weighted)
        self.hazards = sets.sizes / self.totals
        self.expected = self._risks * sets.exposures(self.hazards)  # deaths, at weight 1
        self.score = weights * (sets.events - self.expected)
        self.diagonal = weights * (sets.events + self.expected) / 2
        self.losses = np.zeros(len(eta))
        self.losses[deaths] = sets.sizes * (np.log(self.totals) - sets.least)
        self.losses[deaths] -= weights[deaths] * eta[deaths]

    def _means(self, z: Floats) -> Floats:
        return self._sets.sums(z * self._weighted) / self.totals

    def times(self, change: Floats) -> Floats:
        own = self._sets.weights * self.expected * change
        return own - self._weighted * self._sets.exposures(self.hazards * self._means(change))

    def hessian(self, z: Floats) -> Floats:
        own, means = z * np.sqrt(self._sets.weights * self.expected), self._means(z)
        return own @ own.T - means * self._sets.sizes @ means.T

    def factored(self, z: Floats) -> tuple[Floats, Floats]:
        masses = np.append(self._sets.weights * self.expected, -self._sets.sizes)
        return np.hstack([z, self._means(z)]).T, masses

    def row_scores(self, z: Floats) -> Floats:
        """The score residuals. A death that does not count is set against its own risk set."""
        sets, means = self._sets, self._means(z)
        centres = np.add.reduceat(means, sets.starts, axis=1) / np.bincount(sets.at_moment)
        first = np.searchsorted(sets.moments.real, sets.strata).clip(max=len(sets.moments) - 1)
        at_death = z - centres[:, np.where(sets.places < 0, first, sets.places)]
        exposed = z * self.expected - self._risks * sets.exposures(self.hazards * means)
        return (sets.events * at_death - exposed).T


@kernel
def _sums(
    values: Floats, places: Ints, died: Bools, firsts: Bools, at_moment: Ints, gone: Floats
) -> Floats:
    result = np.empty((len(values), len(gone)))
    for j in range(len(values)):
        later, dying = np.zeros(len(firsts) + 1), np.zeros(len(firsts) + 1)
        for i in range(len(places)):
            if died[i]:
                dying[places[i]] += values[j, i]
            else:
                later[places[i]] += values[j, i]
        for g in range(len(firsts) - 1, 0, -1):
            if not firsts[g]:
                later[g - 1] += later[g] + dying[g]
        for e in range(len(gone)):
            result[j, e] = later[at_moment[e]] + (1 - gone[e]) * dying[at_moment[e]]
    return result


@kernel
def _exposures(
    values: Floats, places: Ints, died: Bools, firsts: Bools, at_moment: Ints, gone: Floats
) -> Floats:
    result = np.empty((len(values), len(places)))
    for j in range(len(values)):
        living, dying = np.zeros(len(firsts) + 1), np.zeros(len(firsts) + 1)
        for e in range(len(gone)):
            living[at_moment[e]] += values[j, e]
            dying[at_moment[e]] += (1 - gone[e]) * values[j, e]
        for g in range(1, len(firsts)):
            if not firsts[g]:
                living[g] += living[g - 1]
                dying[g] += living[g - 1]
        for i in range(len(places)):
            result[j, i] = dying[places[i]] if died[i] else living[places[i]]
    return result
