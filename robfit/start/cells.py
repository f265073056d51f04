"""The design as the search for a start sees it: robustly standardized, outlying cells pulled in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.solution import Solution

CLIP = 5.0  # robust SDs
_BLOCK_CELLS = 1 << 16
_MOMENT_ROWS = 256


@dataclass(frozen=True)
class Cells:
    """Column 0 is the intercept, j + 1 is the design's j, and the last, all 0, is the padding."""

    x: Floats
    clipped: Floats  # (p + 2, n) in single precision: good enough to rank columns
    centre: Floats
    spread: Floats
    intercept: bool
    numbers: Ints | None = None  # of the columns of x in the design, unless it has them all
    unseen: int = 0  # the design's other columns

    @classmethod
    def of(cls, x: Floats, intercept: bool, clip: bool, rough: bool = False) -> Self:
        """If `rough`, the centres and spreads come from a few hundred of the rows."""
        n, p = x.shape
        clipped, moments = np.zeros((p + 2, n), np.float32), np.ones((2, p + 2))
        clipped[0], moments[0] = intercept, 0
        limit = CLIP if clip else 1e15
        rows = np.random.default_rng(0).permutation(n)[: _MOMENT_ROWS if rough and clip else n]
        step = max(8, _BLOCK_CELLS // n)
        for first in range(0, p, step):
            block = np.array(x[:, first : first + step].T, order="C")
            at = slice(first + 1, first + 1 + len(block))
            centre, spread = moments[:, at] = _sampled_moments(block, rows, intercept, clip)
            block -= centre[:, None]
            block *= 1 / spread[:, None]
            np.clip(block, -limit, limit, out=clipped[at], casting="same_kind")
        return cls(x, clipped, moments[0], moments[1], intercept)

    @cached_property
    def inverse_sds(self) -> Floats:
        """Of the clipped columns; 0 for a constant one."""
        z, n = self.clipped, len(self.x)
        variances = np.einsum("ji,ji->j", z, z) / n - self.intercept * np.square(z.mean(axis=1))
        return (variances > 0) / np.sqrt(np.maximum(variances, 1e-12))

    def bounded(self, columns: Ints, limits: Floats) -> Floats:
        """Lists of clipped columns, with 0 for the cells that reach each list's limit."""
        values = self.clipped[columns].astype(float)
        return values * (np.abs(values) < limits[:, None, None])

    def exact(self, columns: Ints) -> Floats:
        """The columns as they are, standardized in double precision; rows are on the last axis."""
        flat, n = columns.ravel(), len(self.x)
        values, real = np.empty((len(flat), n)), np.flatnonzero(flat > 0)
        values[flat <= 0] = self.clipped[flat[flat <= 0]]
        for at in np.array_split(real, len(real) * n // _BLOCK_CELLS + 1):
            chosen = flat[at]
            scaled = (self.x.T[chosen - 1] - self.centre[chosen, None]) / self.spread[chosen, None]
            values[at] = np.clip(scaled, -1e30, 1e30)
        return values.reshape(*columns.shape, n)

    def to_data(self, columns: Ints, values: Floats) -> Solution:
        slopes = values[columns > 0] / self.spread[columns[columns > 0]]
        intercept = values[columns == 0].sum() - slopes @ self.centre[columns[columns > 0]]
        own = (
            columns[columns > 0] if self.numbers is None else self.numbers[columns[columns > 0] - 1]
        )
        return Solution(np.append(0, own), np.append(intercept, slopes))


def _sampled_moments(block: Floats, rows: Ints, centred: bool, clip: bool) -> Floats:
    """From some of the rows, unless a column does not vary in those."""
    if len(rows) == block.shape[1]:
        return np.array(_moments(block, centred, clip))
    moments = np.array(_moments(block.take(rows, axis=1), centred, clip))
    if (flat := np.isinf(moments[1])).any():
        moments[:, flat] = _moments(block[flat], centred, clip)
    return moments


def _moments(block: Floats, centred: bool, clip: bool) -> tuple[Floats, Floats]:
    """The median and a 50% breakdown spread of each row of the block."""
    ordered, n = np.sort(block, axis=1), block.shape[1]
    median, half = (ordered[:, (n - 1) // 2] + ordered[:, n // 2]) / 2, n // 2
    spread = (ordered[:, half:] - ordered[:, : n - half]).min(axis=1) / 1.349  # shortest half
    whole = ordered[:, -1] - ordered[:, 0]
    centre = median if centred else np.zeros(len(block))
    rounding = 1e-13 * np.abs(median)
    for j in np.flatnonzero((spread <= rounding) & (whole > rounding)):
        # Mostly one value, as in a dummy: the unit is the typical step away from it.
        steps = np.abs(ordered[j] - median[j])
        spread[j] = np.median(steps[steps > rounding[j]])
    spread = np.where(whole > rounding, spread, 0) + np.abs(median - centre)
    if not clip:
        spread = np.maximum(spread, whole * 1e-6)
    return centre, np.where(spread > 0, spread, np.inf)
