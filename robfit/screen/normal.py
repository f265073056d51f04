"""Normal laws for standardized rows, which say what a row's hidden cells are, given its others.

`hidden` marks cells of `z`, in which z is 0. Results by cell come in the order of the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints

_RIDGES = np.append(np.geomspace(1e-7, 0.1, 19), [0.2, 0.35, 0.5, 0.7, 0.85, 0.95, 1])
_MOST_ROUNDS, _SETTLED = 12, 0.02  # the latter is a mean squared move, in conditional variances
_UNRELATED = 0.9  # a ridge from which the correlations are taken for chance
_SCALE_COLUMNS, _MEDIAN_SQUARE = 200, 0.455  # for a row's own scale; of a standard normal
_MOST_FACTORS, _FACTOR_COLUMNS = 40, 5000  # the latter suffice to find them
_BATCH_CELLS, _WORK = 1 << 20, 1 << 22


def rounds(cells: int, most: int) -> int:
    """How often to go over a table: the larger it is, the more one pass shows."""
    return int(np.clip(_WORK // cells, 1, most))


def cells_of(mask: Bools) -> tuple[Ints, Ints]:
    """np.nonzero, several times faster."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


@dataclass(frozen=True)
class Conditional:
    means: Floats  # by cell
    variances: Floats  # by cell
    along: Floats  # by row: the variance of the sum of slope times cell


@dataclass(frozen=True)
class FullNormal:
    """The covariance is (1 - r) S + r I, with the r under which left-out rows are likeliest."""

    mean: Floats
    precision: Floats
    relates: bool  # do the columns say anything of each other?

    @classmethod
    def of(cls, z: Floats, hidden: Bools) -> Self:
        """By the EM algorithm."""
        p, filled, lost = z.shape[1], z.copy(), np.diag(hidden.sum(axis=0).astype(float))
        for _ in range(_MOST_ROUNDS):
            law = cls._shrunken(filled, lost)
            found, lost = law.given(z, hidden), np.zeros(p * p)
            move = np.square(found.means - filled[hidden]) / found.variances
            if move.sum() <= _SETTLED * len(move):
                break
            filled[hidden] = found.means
            for _, _, columns, covariance in law._blocks(hidden):
                pairs = columns[:, :, None] * p + columns[:, None]
                lost += np.bincount(pairs.ravel(), covariance.ravel(), p * p)
            lost = lost.reshape(p, p)
        return law

    @classmethod
    def _shrunken(cls, filled: Floats, lost: Floats) -> Self:
        n, centred = len(filled), filled - (mean := filled.mean(axis=0))
        values, vectors = np.linalg.eigh((centred.T @ centred + lost) / n)
        spectra = (1 - _RIDGES) * np.maximum(values, 0)[:, None] + _RIDGES
        lengths = np.square(centred @ vectors) @ (1 / spectra)
        left = np.maximum(1 - (1 - _RIDGES) * lengths / (n - 1), 1e-12)  # Sherman and Morrison
        # A row's part is that of a t law, or a few far rows would decide.
        parts = np.log(left) + (len(values) + 8) * np.log1p(lengths / left / 8)
        best = np.argmin(np.log(spectra).sum(axis=0) + parts.mean(axis=0))
        return cls(mean, (vectors / spectra[:, best]) @ vectors.T, bool(_RIDGES[best] < _UNRELATED))

    def _blocks(self, hidden: Bools) -> Iterator[tuple[Ints, Ints, Ints, Floats]]:
        """Rows that hide equally many cells: with those cells' places, columns and covariance."""
        counts, columns = hidden.sum(axis=1), cells_of(hidden)[1]
        firsts = counts.cumsum() - counts
        for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, len(alike) * count**2 // _BATCH_CELLS + 1):
                own = columns[places := firsts[rows, None] + np.arange(count)]
                block = self.precision[own[:, :, None], own[:, None]]
                yield rows, places, own, 1 / block if count == 1 else np.linalg.inv(block)

    def given(self, z: Floats, hidden: Bools, slopes: Floats | None = None) -> Conditional:
        pulls = (np.where(hidden, 0, z - self.mean) @ self.precision)[hidden]
        means, variances, along = np.empty(len(pulls)), np.empty(len(pulls)), np.zeros(len(z))
        for rows, places, columns, covariance in self._blocks(hidden):
            means[places] = self.mean[columns] - np.einsum("ijk,ik->ij", covariance, pulls[places])
            variances[places] = np.einsum("ijj->ij", covariance)
            if slopes is not None:
                along[rows] = np.einsum("ij,ijk,ik->i", slopes[places], covariance, slopes[places])
        return Conditional(means, variances, along)

    def residuals(self, z: Floats, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
        """These cells less their means given all the rest of their rows, and the variances."""
        variances = 1 / self.precision[columns, columns]
        return ((z - self.mean) @ self.precision)[rows, columns] * variances, variances


@dataclass(frozen=True)
class FactorNormal:
    """For many columns: a row is mean + loadings f + noise, with few standard normal factors f."""

    mean: Floats
    loadings: Floats  # (p, factors)
    noise: Floats  # each column's own variance

    @classmethod
    def independent(cls, width: int) -> Self:
        return cls(np.zeros(width), np.empty((width, 0)), np.ones(width))

    @property
    def relates(self) -> bool:
        return bool(self.loadings.size)

    @classmethod
    def of(cls, z: Floats, hidden: Bools) -> Self:
        """By principal components of the rows, which are filled anew in each round."""
        centred, mean, counts = z.copy(), np.zeros(z.shape[1]), len(z) - hidden.sum(axis=0)
        filled = z
        for turn in range(rounds(z.size, _MOST_ROUNDS // 2)):
            if turn:
                centred = filled - (mean := filled.mean(axis=0))
            scores = _components(centred)
            if not (factors := scores.shape[1]):
                return cls.independent(len(mean))
            loadings = centred.T @ scores / (len(z) if turn else np.maximum(counts, 1)[:, None])
            centred -= scores @ loadings.T
            errors, centred[hidden] = centred[hidden], 0
            noise = np.square(centred).sum(axis=0) + np.square(centred).mean() + 1e-9
            noise /= np.maximum(counts - factors, 1)
            filled = filled.copy()
            filled[hidden] -= errors
            if errors @ errors <= _SETTLED * (len(z) - counts) @ noise:
                break
        return cls(mean, loadings, noise)

    def given(self, z: Floats, hidden: Bools, slopes: Floats | None = None) -> Conditional:
        rows, columns = cells_of(hidden)
        means, variances = self.mean[columns], self.noise[columns]
        slopes = np.zeros(len(rows)) if slopes is None else slopes
        along = np.bincount(rows, slopes**2 * variances, len(z)).astype(float)
        weighted = self.loadings / self.noise[:, None]
        whole = np.eye(weighted.shape[1]) + self.loadings.T @ weighted
        firsts = np.searchsorted(rows, np.arange(len(z) + 1))
        for row in np.unique(rows) if len(whole) else ():
            own = columns[cells := slice(firsts[row], firsts[row + 1])]
            loadings = self.loadings[own]
            spread = loadings @ np.linalg.inv(whole - loadings.T @ weighted[own])
            means[cells] += spread @ (np.where(hidden[row], 0, z[row] - self.mean) @ weighted)
            variances[cells] += np.einsum("jk,jk->j", spread, loadings)
            along[row] += (slopes[cells] @ spread) @ (slopes[cells] @ loadings)
        return Conditional(means, variances, along)

    def residuals(self, z: Floats, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
        """These cells less their means given all the rest of their rows, and the variances.

        A row that the factors fit badly throughout has variances that are larger in proportion.
        """
        weighted = self.loadings / self.noise[:, None]
        inverse = np.linalg.inv(np.eye(weighted.shape[1]) + self.loadings.T @ weighted)
        factors = (z @ weighted - self.mean @ weighted) @ inverse
        left = np.maximum(1 - np.einsum("jk,jk->j", weighted @ inverse, self.loadings), 1e-9)
        fitted = self.mean[columns] + np.einsum("ik,ik->i", factors[rows], self.loadings[columns])
        some = slice(None, None, len(left) // _SCALE_COLUMNS + 1)
        errors = z[:, some] - self.mean[some] - factors @ self.loadings[some].T
        own = np.median(errors**2 / self.noise[some], axis=1) / _MEDIAN_SQUARE
        variances = (self.noise / left)[columns] * np.maximum(own, 1)[rows]
        return (z[rows, columns] - fitted) / left[columns], variances


def _components(centred: Floats) -> Floats:
    """The standardized scores of those that stand out from what is left, were that noise."""
    (n, p), short = centred.shape, centred if len(centred) <= centred.shape[1] else centred.T
    short = short[:, :: short.shape[1] // _FACTOR_COLUMNS + 1] if n <= p else short
    p = short.shape[1] if n <= p else p
    short = np.ascontiguousarray(short)
    values, vectors = np.linalg.eigh(short @ short.T)
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
    taken = np.arange(min(_MOST_FACTORS, len(values) // 3))
    rest = (values.sum() - values.cumsum()[taken]) / ((n - taken - 2) * (p - taken - 1))
    edge = 1.1 * rest * (np.sqrt(n) + np.sqrt(p)) ** 2  # Marchenko and Pastur's, with a margin
    count = np.argmin(np.append(values[taken] > edge + 1e-12 * values[0], False))
    if n <= p:
        return vectors[:, :count] * np.sqrt(n)
    return centred @ vectors[:, :count] * np.sqrt(n / values[:count])
