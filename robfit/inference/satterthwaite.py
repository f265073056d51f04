"""How a sandwich variance is distributed in a small sample, if the model's variances hold.

It is a quadratic form in the residuals, and is taken as a multiple of the chi-square that has the
same two moments. The multiple is its bias, and the degrees of freedom are Satterthwaite's, as in
Bell and McCaffrey's intervals. For several contrasts at once a Wishart matrix takes its place.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robfit.arrays import Floats
from robfit.inference.basis import root_of_inverse
from robfit.inference.units import SELF_FITTED, Units
from robfit.sparsity import stored


def _joint(units: Units, directions: Floats) -> tuple[Floats, float]:
    """For rows of directions, what `Wald.joint_reference` returns.

    It is NaN if the residuals say nothing of some combination of them.
    """
    sizes = np.abs(directions).max(axis=1, initial=1e-300)
    directions = directions / sizes[:, None]
    white = root_of_inverse(directions @ units.true @ directions.T)
    axes = directions.T @ white
    biases, vectors = np.linalg.eigh(axes.T @ units.expected @ axes)
    if len(biases) < len(directions) or not biases.min() > 1 - SELF_FITTED:
        return np.full((len(directions),) * 2, np.nan), np.nan
    unbias = (vectors / np.sqrt(biases)) @ vectors.T
    most, unit = max(units.count - units.rank, 1) + len(biases) - 1, axes @ unbias
    freedom = float(np.clip(units.freedom(unit), 1, most))
    return sizes[:, None] * np.linalg.solve(white.T, unbias @ white.T) / sizes, freedom


def _singly(units: Units, directions: Floats) -> tuple[Floats, Floats]:
    """For each row of directions, 1 over the root of the bias, and the degrees of freedom."""
    directions = directions / np.abs(directions).max(axis=1, initial=1e-300)[:, None]
    biases, freedoms = units.singly(directions)
    known = np.where(biases > 1 - SELF_FITTED, 1, np.nan)
    most = max(units.count - units.rank, 1)
    return known / np.sqrt(biases), known * np.clip(freedoms, 1, most)


@dataclass(frozen=True)
class Law:
    """The t references of contrasts, which are rows of a basis.

    So that predictions need no rows of the fit, their degrees of freedom are found along the
    principal axes of the bias, which set rare levels and heavy clusters apart. Between the axes
    they follow Welch's formula, in which the parts share the noise of the best-known axis.
    """

    root: Floats  # turns contrasts into directions
    axes: Floats  # turns directions into uncorrelated parts of variance 1
    biases: Floats  # along the axes
    freedoms: Floats
    coefficients: tuple[Floats, Floats]

    @cached_property
    def _to_parts(self) -> Floats:
        return self.root @ self.axes

    def at(self, z: Floats) -> tuple[Floats, Floats]:
        parts = z @ self._to_parts
        parts = np.square(parts / np.abs(parts).max(axis=1, keepdims=True, initial=1e-300))
        mean, total = parts @ self.biases, parts.sum(axis=1)
        stretch = np.where(mean > (1 - SELF_FITTED) * total, np.sqrt(total / mean), np.nan)
        squares = np.square(parts * self.biases / mean[:, None])
        shared = (1 - squares.sum(axis=1)) / self.freedoms.max(initial=1)
        freedom = 1 / (squares @ (1 / self.freedoms) + shared)
        return np.where(total == 0, 1, stretch), np.where(total == 0, np.inf, freedom)


@dataclass(frozen=True)
class RowsLaw:
    """The same while the rows are at hand, which finds each part when it is first needed."""

    units: Units
    root: Floats
    covariance: Floats  # the estimated one, which only settles ties between axes
    contrasts: Floats  # those of the coefficients

    @cached_property
    def coefficients(self) -> tuple[Floats, Floats]:
        return _singly(self.units, stored(self.contrasts) @ self.root)

    @cached_property
    def without_rows(self) -> Law:
        units, white = self.units, root_of_inverse(self.units.true)
        back = np.linalg.pinv(self.root @ white)
        observed = np.nan_to_num(back @ self.covariance @ back.T)
        nudge = 1e-6 * observed / np.abs(observed).max(initial=1e-300)
        axes = white @ np.linalg.eigh(white.T @ units.expected @ white + nudge)[1]
        biases = np.einsum("ij,ij->j", axes, units.expected @ axes).clip(0)
        freedoms = np.nan_to_num(_singly(units, axes.T)[1], nan=1)
        return Law(self.root, units.true @ axes, biases, freedoms, self.coefficients)

    def at(self, z: Floats) -> tuple[Floats, Floats]:
        return self.without_rows.at(z)

    def jointly(self, contrasts: Floats) -> tuple[Floats, float]:
        return _joint(self.units, contrasts @ self.root)
