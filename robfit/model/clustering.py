"""What a shared error in each cluster of rows means for the selection of terms.

Scores and information are in units of the log-likelihood. With their sums S and H in a cluster,
a normal error of variance v lowers the deviance by v S^2 / (1 + v H) - log(1 + v H). So a term
gains little by fitting the means of a few clusters, however many rows those have.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns
from robfit.sparsity import moments

_VARIANCES = np.append(0, np.geomspace(0.01, 1000, 40))  # over that of a usual cluster's mean


def cluster_sums(codes: Ints, values: Any, weights: Floats | float = 1.0) -> Floats:
    """Of the weighted rows of `values`."""
    return csr_array((weights * np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values


def between_shares(codes: Ints, x: Any, information: Floats) -> Floats:
    """The share of each column's variance that lies between the clusters, beyond chance."""
    sizes = np.bincount(codes, information)
    centre, variance = moments(x, information / information.sum())
    if not issparse(x):  # whose mean could round its variance away
        x, centre = x - centre, 0 * centre
    squares = (1 / (sizes + 1e-300)) @ cluster_sums(codes, x, information) ** 2
    between = (squares / information.sum() - centre**2) / (variance + 1e-300)
    between *= variance > 1e-20 * centre**2
    chance = (np.count_nonzero(sizes) - 1) / len(codes)
    return np.clip((between - chance) / (1 - chance), 0, 1)


class SharedErrors:
    """For one way of clustering the rows."""

    def __init__(self, codes: Ints, columns: Columns, information: Floats) -> None:
        self._codes, self._sizes = codes, np.bincount(codes, information)
        self._count, self._columns = np.count_nonzero(self._sizes), columns
        self._usual = self._sizes @ self._sizes / self._sizes.sum()
        self._between = between_shares(codes, columns.matrix.cells, information)

    def _gains(self, score: Floats) -> Floats:
        sums = np.array([np.bincount(self._codes, each) for each in np.atleast_2d(score)])
        variances, squares = _VARIANCES[:, None] / self._usual, np.square(sums).sum(axis=0)
        ratios = variances * self._sizes
        return np.sum(variances * squares / (1 + ratios) - len(sums) * np.log1p(ratios), axis=1)

    def design_effects(self, score: Floats) -> Floats:
        """By what share each group's score varies more than under independence."""
        columns, ratio = self._columns, _VARIANCES[np.argmax(self._gains(score))]
        return ratio * columns.group_sums(self._between) / np.maximum(columns.ranks, 1)

    def deviance(self, score: Floats, support: Ints, charge: float) -> float:
        """What they add to a criterion that has this charge for a term.

        Terms that vary between clusters use up their number, and noise then gains the more.
        """
        used = min(self._between[support].sum() / self._count, 1 - 1e-9)
        crowding = -self._count * (np.log1p(-used) + used)
        return float(charge * crowding - self._gains(score).max())
