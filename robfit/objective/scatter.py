"""Robust distances of rows from the bulk of the predictors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import issparse
from scipy.special import chdtr, chdtri, fdtri

from robfit.arrays import Bools, Floats, Ints
from robfit.objective.scales import NORMAL_MEDIAN, OUTLIER_CUTOFF
from robfit.sparsity import Stored, dense, entry_counts, entry_sizes

MOST_ROWS = 2000  # larger data are described by a random subsample
_FARTHEST = 1e100
_TAIL, _GROWTH_TAIL = 0.01, 0.005  # of normal rows beyond the cutoff, and left out of the scatter
_ROWS_A_COLUMN = 3  # with fewer, correlations are not estimated
_FEW_VALUES, _TIED_SHARE = 12, 0.25
_RIDGE = 1e-4
_MOST_STEPS = 8


@dataclass(frozen=True)
class Distance:
    """The norm of robustly standardized columns, the continuous ones also decorrelated.

    Dummies and other discrete columns stay out of the scatter matrix, since half of the rows
    would make it singular and every rare level infinitely far.
    """

    columns: Ints
    centre: Floats
    spread: Floats
    joint: Ints  # the places among `columns` of those in the scatter matrix
    whitening: Floats
    cutoff: float = np.inf

    @classmethod
    def of(cls, x: Stored, columns: Ints, trusted: Bools | None = None) -> Self:
        """The scatter is estimated from the `trusted` rows; if they are not given, none is."""
        rows, (rare, spread, ties) = np.arange(x.shape[0]), _rare_columns(x, columns)
        if len(rows) > (most := max(MOST_ROWS, 10 * int(np.sum(~rare)) * (trusted is not None))):
            rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
        ordered = np.sort(_cells(x, rows, columns[~rare]).T, axis=1)
        centre, distinct = np.zeros((2, len(columns)))
        centre[~rare], spread[~rare], ties[~rare] = _centre_and_spread(ordered)
        distinct[~rare] = 1 + np.count_nonzero(np.diff(ordered, axis=1), axis=1)
        discrete = (ties > _TIED_SHARE) | (distinct <= min(_FEW_VALUES, len(rows) / 4))
        freedom = max(1.0, float(np.where(discrete, 1 - ties, 1).sum()))
        cutoff = float(np.sqrt(chdtri(freedom, _TAIL)))
        distance = cls(columns, centre, spread, columns[:0], np.eye(0), cutoff)
        joint = np.flatnonzero(~discrete)
        if trusted is not None and 0 < _ROWS_A_COLUMN * len(joint) <= trusted[rows].sum():
            middle, whitening = _scatter(distance._standardized(x, rows[trusted[rows]], joint))
            centre[joint] += middle * spread[joint]
            return replace(distance, centre=centre, joint=joint, whitening=whitening)
        # Correlations spread the norms more widely than a chi-square's.
        return replace(distance, cutoff=max(cutoff, upper_fence(distance(x, rows))))

    def _standardized(self, x: Stored, rows: Ints, places: Ints) -> Floats:
        z = (_cells(x, rows, self.columns[places]) - self.centre[places]) / self.spread[places]
        return np.clip(z, -_FARTHEST, _FARTHEST, out=z)

    def __call__(self, x: Stored, rows: Ints | None = None) -> Floats:
        """For the rows of a matrix with all the design's columns."""
        rows = np.arange(x.shape[0]) if rows is None else rows
        full = np.union1d(np.flatnonzero((self.centre != 0) | (not issparse(x))), self.joint)
        joint, squares = np.searchsorted(full, self.joint), []
        for block in np.array_split(rows, len(rows) // MOST_ROWS + 1):
            z = self._standardized(x, block, full)
            z[:, joint] = z[:, joint] @ self.whitening
            squares.append(np.einsum("ij,ij->i", z, z))
        rare = np.delete(np.arange(len(self.columns)), full)
        rest = (x[:, self.columns[rare]] ** 2 @ self.spread[rare] ** -2.0)[rows] if len(rare) else 0
        return np.sqrt(np.concatenate(squares) + rest)


def _cells(x: Stored, rows: Ints, columns: Ints) -> Floats:
    return dense(x[:, columns][rows]) if issparse(x) else x[np.ix_(rows, columns)]


def _rare_columns(x: Stored, columns: Ints) -> tuple[Bools, Floats, Floats]:
    """Which columns of a sparse x are mostly 0; and for those, as `_centre_and_spread` has them."""
    if not issparse(x):
        return np.zeros(len(columns), dtype=bool), np.ones(len(columns)), np.ones(len(columns))
    x = x[:, columns]
    ties = 1 - entry_counts(x) / x.shape[0]
    return ties > 0.5, entry_sizes(x) / NORMAL_MEDIAN, ties


def upper_fence(norms: Floats) -> float:
    """The norm beyond which a row is an outlier, found on the scale where norms are near normal."""
    powers = norms ** (2 / 3)
    middle = np.median(powers)
    spread = np.median(np.abs(powers - middle)) / NORMAL_MEDIAN
    return float((middle + OUTLIER_CUTOFF * spread) ** 1.5)


def _centre_and_spread(ordered: Floats) -> tuple[Floats, Floats, Floats]:
    """Each sorted row's median, its MAD among the values off the median, and the share on it."""
    n, every = ordered.shape[1], np.arange(len(ordered))
    centre = ordered[:, (n - 1) // 2] / 2 + ordered[:, n // 2] / 2
    deviations = np.sort(np.abs(ordered - centre[:, None]), axis=1)
    ties = np.count_nonzero(deviations == 0, axis=1)
    spread = deviations[every, np.minimum((n + ties) // 2, n - 1)] / NORMAL_MEDIAN
    return centre, np.where(spread > 0, spread, np.inf), ties / n


def _scatter(z: Floats) -> tuple[Floats, Floats]:
    """A centre and a whitening matrix: the tightest half of the rows, regrown to all that fit it.

    The half is sought as for the minimum covariance determinant, from the rows nearest the
    median in the columns' axes and in the principal axes.
    """
    n, k = z.shape
    half, norms = (n + k + 1) // 2, np.einsum("ij,ij->i", z, z)
    signs = z / np.sqrt(np.maximum(norms, 1))[:, None]
    turned = z @ np.linalg.eigh(signs.T @ signs)[1]
    centre, spread, _ = _centre_and_spread(np.sort(turned.T, axis=1))
    turned_norms = np.square((turned - centre) / spread).sum(axis=1)
    starts = [np.argsort(each)[:half] for each in (norms, turned_norms)]
    halves = (_Ellipsoid(z, rows).tightened(half).tightened(half) for rows in starts)
    ellipsoid = min(halves, key=lambda each: each.volume)
    for _ in range(_MOST_STEPS):
        size = ellipsoid.size
        limit = k * (size + 1) / (size - k) * fdtri(k, size - k, 1 - _GROWTH_TAIL)
        rows = np.flatnonzero(ellipsoid.squares <= limit * _shortfall(k, size / n))
        if len(rows) == size or len(rows) < half:
            break
        ellipsoid = _Ellipsoid(z, rows)
    return ellipsoid.centre, ellipsoid.whitening / np.sqrt(_shortfall(k, 1 - _GROWTH_TAIL))


def _shortfall(k: int, share: float) -> float:
    """The variance of a k-variate normal over that of its innermost share."""
    return share / chdtr(k + 2, chdtri(k, 1 - share))


class _Ellipsoid:
    """The mean and covariance of some rows, and every row's squared distance under them."""

    def __init__(self, z: Floats, rows: Ints) -> None:
        self._z, self.size, self.centre = z, len(rows), z[rows].sum(axis=0) / len(rows)
        centred = z - self.centre
        inside = centred[rows]
        covariance = inside.T @ inside / (self.size - 1)
        covariance.flat[:: z.shape[1] + 1] += _RIDGE * np.maximum(covariance.diagonal(), 1)
        factor = lapack.dpotrf(covariance)[0]
        self.volume = float(np.log(factor.diagonal()).sum())  # its logarithm
        self.whitening = lapack.dtrtri(factor)[0]
        whitened = centred @ self.whitening
        self.squares = np.einsum("ij,ij->i", whitened, whitened)

    def tightened(self, size: int) -> _Ellipsoid:
        """That of the nearest rows."""
        return _Ellipsoid(self._z, np.argpartition(self.squares, size - 1)[:size])
