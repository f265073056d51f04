"""The Fisher-consistency correction of the robust score: E psi times the residual's gain.

The gain is (d mean / d position) / sd. Rows that share a distribution read the correction from a
table of polynomials whose pieces end at its kinks; other rows compute it afresh.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.moments import psi_moments
from robfit.objective.glm.quadrature import ORDER, in_blocks, integral_rule
from robfit.objective.losses import SmoothLoss

FAR = 1000.0  # stands for the infinite position of a y on the boundary
_NEGLIGIBLE = 1e-12  # a correction this small at the last landmark is on its way to 0
_SIZES = np.append([1, 2, 3, 5, 8, 14], 25 * 2.5 ** np.arange(36)).round()
_STRETCHES = 1.5 ** np.arange(-20.0, 21)
# The nodes that a smooth piece needs for an error of 1e-9, up to each reach and beyond the last.
_REACHES, _ORDERS = np.array([0.01, 0.1, 0.3, 0.6]), np.array([2, 3, 4, 5, ORDER])
_DEGREE = 7
_POINTS = (1 - np.cos(np.linspace(0, np.pi, _DEGREE + 1))) / 2
_TO_POWERS = np.linalg.inv(np.vander(_POINTS))


class Consistency(ABC):
    """The moments of psi for a set of rows, as functions of their positions."""

    @abstractmethod
    def correction(self, position: Floats) -> tuple[Floats, Floats]:
        """The correction and its derivative."""

    @abstractmethod
    def integral(self, start: Floats, end: Floats) -> Floats:
        """The integral of the correction."""

    @abstractmethod
    def spread(self, position: Floats) -> tuple[Floats, Floats]:
        """E psi r, and the variance of psi."""


class Constant(Consistency):
    """For residuals whose distribution does not depend on the mean."""

    def __init__(self, correction: Floats, slope: Floats, variance: Floats) -> None:
        self._correction, self._spread = (correction, np.zeros(len(correction))), (slope, variance)

    def correction(self, position: Floats) -> tuple[Floats, Floats]:
        return self._correction

    def integral(self, start: Floats, end: Floats) -> Floats:
        return self._correction[0] * (end - start)

    def spread(self, position: Floats) -> tuple[Floats, Floats]:
        return self._spread


class Direct(Consistency):
    """Sums over each row's own distribution."""

    def __init__(self, family: GLMFamily, loss: SmoothLoss, size: Floats, stretch: Floats):
        self.family, self.loss, self.size, self.stretch = family, loss, size, stretch
        landmarks = family.landmarks(size)
        self._lowest, self._highest = landmarks.min(axis=1), landmarks.max(axis=1)
        self._known: tuple[Floats, Floats, Floats] | None = None  # the last integral, and its ends

    def terms(self, position: Floats, row: Ints | slice = slice(None)) -> tuple[Floats, ...]:
        """The correction, its derivative, E psi r and the variance of psi."""
        size, stretch = self.size[row], self.stretch[row]
        near = np.clip(position, self._lowest[row], self._highest[row])
        mean, product, square, slope, slope_product = psi_moments(
            self.loss, self.family, near, size, stretch
        )
        odds = np.exp(near)
        gain = self.family.standardized(np.zeros(1), odds, size)[1]
        sd_rate, gain_rate = self.family.rates(odds, size)
        change = gain * (product - stretch * slope) - stretch * sd_rate * slope_product
        correction, inside = gain * mean, near == position
        return (
            correction * (inside | (np.abs(correction) > _NEGLIGIBLE)),
            (gain * change + correction * gain_rate) * inside,
            product,
            np.maximum(square - mean**2, 0),
        )

    def correction(self, position: Floats) -> tuple[Floats, Floats]:
        correction, slope, _, _ = self.terms(position)
        return correction, slope

    def spread(self, position: Floats) -> tuple[Floats, Floats]:
        _, _, slope, variance = self.terms(position)
        return slope, variance

    def pieces(self, low: Floats, high: Floats, rows: Ints) -> tuple[Ints, Floats, Floats]:
        """The index, start and width of each range's pieces on which the correction is smooth."""
        landmarks = np.column_stack([low, self.family.landmarks(self.size[rows]), high])
        index, kinks = self.family.kinks(self.loss, low, high, self.size[rows], self.stretch[rows])
        index = np.append(index, np.repeat(np.arange(len(low)), landmarks.shape[1]))
        edges = np.clip(np.append(kinks, landmarks), low[index], high[index])
        order = np.lexsort((edges, index))
        index, edges = index[order], edges[order]
        gap = (np.diff(index) == 0) & (np.diff(edges) > 0)
        return index[:-1][gap], edges[:-1][gap], np.diff(edges)[gap]

    def integral(self, start: Floats, end: Floats) -> Floats:
        """A fit asks for many with one start and nearby ends, so each goes on from the last."""
        origin, area = start, np.zeros(len(start))
        if (known := self._known) is not None:
            nearer = (known[0] == start) & (np.abs(end - known[1]) < np.abs(end - start))
            origin, area = np.where(nearer, known[1], start), np.where(nearer, known[2], 0)
        low, high = np.minimum(origin, end), np.maximum(origin, end)
        area += np.sign(end - origin) * in_blocks(self._area, low, high, np.arange(len(low)))
        self._known = start.copy(), end.copy(), area.copy()
        return area

    def _area(self, low: Floats, high: Floats, rows: Ints) -> Floats:
        """By Gauss rules, with fewer nodes on pieces over which psi's argument moves little."""
        index, left, width = self.pieces(low, high, rows)
        row, area = rows[index], np.zeros(len(low))
        middle = np.clip(left + width / 2, self._lowest[row], self._highest[row])
        gain = self.family.standardized(np.zeros(1), np.exp(middle), self.size[row])[1]
        reach = width * np.maximum(gain * np.maximum(self.stretch[row], 1), 1)
        orders = _ORDERS[_REACHES.searchsorted(reach)]
        for order in np.unique(orders).tolist():
            at = np.flatnonzero(orders == order)
            nodes, weights = integral_rule(left[at], width[at], order)
            correction = self.terms(nodes.ravel(), np.repeat(row[at], order))[0]
            area += np.bincount(np.repeat(index[at], order), correction * weights.ravel(), len(low))
        return area


class Table(Consistency):
    """Piecewise polynomials in the position, for one size and stretch."""

    def __init__(self, family: GLMFamily, loss: SmoothLoss, size: float, stretch: float):
        direct = Direct(family, loss, np.array([size]), np.array([stretch]))
        far = np.array([FAR])
        _, self._start, self._width = direct.pieces(-far, far, np.zeros(1, int))
        nodes = self._start[:, None] + self._width[:, None] * _POINTS
        nodes[[0, -1]] = [[-FAR], [FAR]]
        points, where = np.unique(nodes.round(14), return_inverse=True)
        correction, _, slope, variance = direct.terms(points, np.zeros(len(points), int))
        self._correction, self._slope, self._variance = (
            _TO_POWERS @ values[where.reshape(nodes.shape)].T
            for values in (correction, slope, variance)
        )
        areas = self._width * self._correction / np.arange(_DEGREE + 1, 0, -1)[:, None]
        self._area = np.vstack([areas, np.cumsum(areas.sum(axis=0)) - areas.sum(axis=0)])

    def _locate(self, position: Floats) -> tuple[Ints, Floats]:
        piece = self._start[1:].searchsorted(position)
        return piece, (position - self._start[piece]) / self._width[piece]

    def _read(self, powers: Floats, position: Floats) -> Floats:
        piece, place = self._locate(position)
        return np.asarray(np.polyval(powers.take(piece, axis=1), place), float)

    def correction(self, position: Floats) -> tuple[Floats, Floats]:
        piece, place = self._locate(position)
        slope, *powers = self._correction.take(piece, axis=1)
        value = slope * place + powers[0]
        for coefficient in powers[1:]:
            slope *= place
            slope += value
            value *= place
            value += coefficient
        return value, slope / self._width[piece]

    def integral(self, start: Floats, end: Floats) -> Floats:
        return self._read(self._area, end) - self._read(self._area, start)

    def spread(self, position: Floats) -> tuple[Floats, Floats]:
        variance = np.maximum(self._read(self._variance, position), 0)
        return self._read(self._slope, position), variance


class Grouped(Consistency):
    """Each group of rows has its own source."""

    def __init__(self, groups: list[tuple[Ints, Consistency]]) -> None:
        self._groups = groups
        self._order = np.argsort(np.concatenate([rows for rows, _ in groups]))

    def _joined(self, parts: list) -> Floats:
        return np.concatenate(parts, axis=-1)[..., self._order]

    def correction(self, position: Floats) -> tuple[Floats, Floats]:
        correction, slope = self._joined(
            [part.correction(position[rows]) for rows, part in self._groups]
        )
        return correction, slope

    def integral(self, start: Floats, end: Floats) -> Floats:
        return self._joined([part.integral(start[rows], end[rows]) for rows, part in self._groups])

    def spread(self, position: Floats) -> tuple[Floats, Floats]:
        slope, variance = self._joined([part.spread(position[rows]) for rows, part in self._groups])
        return slope, variance


class Blended(Consistency):
    """Interpolates between the tables of a few sizes and stretches."""

    def __init__(self, family: GLMFamily, loss: SmoothLoss, size: Floats, stretch: Floats):
        self._count, self._parts = len(size), []
        for (one_size, by_size), (one_stretch, by_stretch) in product(
            _shares(size, _SIZES), _shares(stretch, _STRETCHES)
        ):
            if len(rows := np.flatnonzero(share := by_size * by_stretch)):
                self._parts.append((_table(family, loss, one_size, one_stretch), rows, share[rows]))

    def _sum(self, method: Callable[..., Any], width: int, *positions: Floats) -> Floats:
        total = np.zeros((width, self._count))
        for table, rows, share in self._parts:
            total[:, rows] += share * np.array(method(table, *(each[rows] for each in positions)))
        return total

    def correction(self, position: Floats) -> tuple[Floats, Floats]:
        correction, slope = self._sum(Table.correction, 2, position)
        return correction, slope

    def integral(self, start: Floats, end: Floats) -> Floats:
        return self._sum(Table.integral, 1, start, end)[0]

    def spread(self, position: Floats) -> tuple[Floats, Floats]:
        slope, variance = self._sum(Table.spread, 2, position)
        return slope, variance


def _shares(values: Floats, lattice: Floats) -> list[tuple[float, Floats]]:
    """Points, each with its share in every value: the values themselves if they are few."""
    points = np.unique(values)
    if len(points) > 2:
        points = lattice
    logs, places = np.log(values), np.log(points)
    units = np.eye(len(points))
    low, high = places.searchsorted([logs.min(), logs.max()])
    near = range(max(low - 1, 0), min(high + 1, len(points)))
    return [(points[i], np.interp(logs, places, units[i])) for i in near]


class Moved(Consistency):
    """Another law's moments, at the position `rate` times a row's own plus its shift."""

    def __init__(self, source: Consistency, rate: float, shift: Floats) -> None:
        self._source, self._rate, self._shift = source, rate, shift

    def _moved(self, position: Floats) -> Floats:
        return self._rate * position + self._shift

    def correction(self, position: Floats) -> tuple[Floats, Floats]:
        correction, slope = self._source.correction(self._moved(position))
        return correction, self._rate * slope

    def integral(self, start: Floats, end: Floats) -> Floats:
        return self._source.integral(self._moved(start), self._moved(end)) / self._rate

    def spread(self, position: Floats) -> tuple[Floats, Floats]:
        return self._source.spread(self._moved(position))


_table = lru_cache(maxsize=128)(Table)


def consistency_for(
    family: GLMFamily, loss: SmoothLoss, size: Floats, stretch: Floats
) -> Consistency:
    """Tables for the sizes and stretches that many rows share, and direct sums for the rest."""
    if (reduced := family.reduced(size)) is not None:
        law, size, shift = reduced
        return Moved(consistency_for(law, loss, size, stretch), family.boundary_power, shift)
    if family.interpolated:
        return Blended(family, loss, size, stretch)
    if (gain := family.constant_gain(size)) is not None:
        kinds, kind = np.unique(gain**2 + 1j * stretch, return_inverse=True)
        moments = psi_moments(loss, family, np.zeros(len(kinds)), kinds.real, kinds.imag)
        mean, slope, square, _, _ = moments[:, kind]
        return Constant(mean * gain, slope, square - mean**2)
    if np.ptp(size) == 0 == np.ptp(stretch):
        return _table(family, loss, size[0], stretch[0])
    kinds, kind, counts = np.unique(size + 1j * stretch, return_inverse=True, return_counts=True)
    common = counts >= np.clip(len(size) / 4, 20, 500)
    groups: list[tuple[Ints, Consistency]] = [
        (np.flatnonzero(kind == i), _table(family, loss, kinds[i].real, kinds[i].imag))
        for i in np.flatnonzero(common)
    ]
    rest = np.flatnonzero(~common[kind])
    if len(rest):
        groups.append((rest, Direct(family, loss, size[rest], stretch[rest])))
    return Grouped(groups)
