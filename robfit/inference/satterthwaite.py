"""How a sandwich variance is distributed in a small sample, if the model's variances hold.

It is a quadratic form in the residuals, and is taken as a multiple of the chi-square that has the
same two moments. The multiple is its bias, and the degrees of freedom are Satterthwaite's, as in
Bell and McCaffrey's intervals. For several contrasts at once a Wishart matrix takes its place.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from robfit.arrays import Floats, Ints

SELF_FITTED = 1 - 1e-8  # a row with more leverage than this has no residual but rounding error
_HEAVIEST = 100  # of so many rows or clusters, the residuals' correlations are counted
_MOST_CELLS = 1500  # clusters times contrasts
_AMPLE = 300  # degrees of freedom beyond which those correlations change no interval


def root_of_inverse(matrix: Floats) -> Floats:
    """R with R R' the inverse of a positive semi-definite matrix, and a column for each rank."""
    size = np.sqrt(np.abs(np.diag(matrix)))
    size[size == 0] = 1
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix / size / size[:, None]))
    regular = values > 1e-14 * values.max(initial=0)
    return vectors[:, regular] / size[:, None] / np.sqrt(values[regular])


def cluster_sums(codes: Ints, values: Floats) -> Floats:
    """Of the rows of `values`."""
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values


@dataclass(frozen=True)
class Rows:
    """HC3 on independent rows. A direction d stands for the estimate (u d)' errors."""

    u: Floats  # the weighted columns, orthonormal

    @cached_property
    def _left(self) -> Floats:
        """Each residual's variance; infinite for a row whose square comes from the model."""
        leverage = np.einsum("ij,ij->i", self.u, self.u)
        return np.where(leverage < SELF_FITTED, 1 - leverage, np.inf)

    @cached_property
    def expected(self) -> Floats:
        """The mean of the estimated covariance of the directions, whose true one is I."""
        return (self.u.T / np.minimum(self._left, 1)) @ self.u

    def freedom(self, directions: Floats) -> float:
        """For columns of directions whose estimated covariance has the mean I."""
        a, q, left = self.u @ directions, directions.shape[1], self._left
        shares = np.einsum("ij,ij->i", a, a) / left
        spread = shares @ shares
        if spread * _AMPLE > q:
            rows = _largest(shares, _HEAVIEST)
            u, a = self.u[rows], a[rows] / left[rows, None]
            spread += 2 * np.square(np.triu(u @ u.T, 1) * (a @ a.T)).sum()
        return q * (q + 1) / 2 / spread


@dataclass(frozen=True)
class Clusters:
    """`factor` times the sum of the squares of the clusters' scores."""

    u: Floats
    codes: Ints  # 0, 1, ...
    factor: float

    @cached_property
    def expected(self) -> Floats:
        """The factor times the sum of H - H^2, with H = u'u in a cluster."""
        sizes, order = np.bincount(self.codes), np.argsort(self.codes, kind="stable")
        firsts, k = np.cumsum(sizes) - sizes, self.u.shape[1]
        total = np.eye(k)
        for size in np.unique(sizes):
            u = self.u[order[firsts[sizes == size, None] + np.arange(size)]]
            fitted = (u @ u.mT) @ u if size < k else u @ (u.mT @ u)
            total -= np.tensordot(u, fitted, ((0, 1), (0, 1)))
        return self.factor * total

    def freedom(self, directions: Floats) -> float:
        a, q = self.u @ directions * np.sqrt(self.factor), directions.shape[1]
        shares = np.bincount(self.codes, np.einsum("ij,ij->i", a, a))
        if shares @ shares * _AMPLE < q:
            return q * (q + 1) / 2 / (shares @ shares)
        heavy = _largest(shares, max(1, min(_HEAVIEST, _MOST_CELLS // q)))
        place = np.full(len(shares), len(heavy))
        place[heavy] = np.arange(len(heavy))
        place = place[self.codes]
        # With t = u'a in a cluster, two clusters' scores have the covariance [g = h] a'a - t_g't_h.
        t, own = (
            np.stack(
                [cluster_sums(place, values * column[:, None])[: len(heavy)] for column in a.T], 1
            )
            for values in (self.u, a)
        )
        pairs = -np.tensordot(t, t, (2, 2)).transpose(0, 2, 1, 3)
        pairs[np.diag_indices(len(heavy))] += own
        exact = (
            np.einsum("ghst,ghts->", pairs, pairs) + np.square(np.einsum("ghss->gh", pairs)).sum()
        )
        light = np.delete(shares, heavy)
        left = max(q - np.einsum("ggss->", pairs), 0)  # the mean of the other clusters' parts
        rest = 2 * left**2 * (light @ light) / light.sum() ** 2 if light.any() else 0
        return min(q * (q + 1) / (exact + rest), len(shares) - 1)

    def along(self, a: Floats) -> tuple[float, float]:
        """The bias and the degrees of freedom for the estimate a' errors, which is fitted too."""
        a = np.nan_to_num(a / np.linalg.norm(a))
        new = a - self.u @ (a @ self.u)
        size = np.linalg.norm(new)
        u = np.column_stack([self.u, new / size]) if size > 1e-6 else self.u
        bias = self.factor * (1 - np.square(cluster_sums(self.codes, u * a[:, None])).sum())
        if not (a.any() and bias > 1 - SELF_FITTED):
            return np.nan, np.nan
        return bias, replace(self, u=u).freedom((a @ u)[:, None] / np.sqrt(bias))


Units = Rows | Clusters


def _largest(values: Floats, count: int) -> Ints:
    return (
        np.argsort(-values)[:count]
        if len(values) <= count
        else np.argpartition(-values, count)[:count]
    )


def _joint(units: Units, directions: Floats) -> tuple[Floats, float]:
    """For rows of directions, what `Wald.joint_reference` returns.

    It is NaN if the residuals say nothing of some combination of them.
    """
    sizes = np.abs(directions).max(axis=1, initial=1e-300)
    directions = directions / sizes[:, None]
    white = root_of_inverse(directions @ directions.T)
    axes = directions.T @ white
    biases, vectors = np.linalg.eigh(axes.T @ units.expected @ axes)
    if len(biases) < len(directions) or not biases.min() > 1 - SELF_FITTED:
        return np.full((len(directions),) * 2, np.nan), np.nan
    unbias = (vectors / np.sqrt(biases)) @ vectors.T
    most = max(units.u.shape[0] - units.u.shape[1], 1) + len(biases) - 1
    freedom = float(np.clip(units.freedom(axes @ unbias), 1, most))
    return sizes[:, None] * np.linalg.solve(white.T, unbias @ white.T) / sizes, freedom


def _singly(units: Units, directions: Floats) -> tuple[Floats, Floats]:
    """For each row of directions, 1 over the root of the bias, and the degrees of freedom."""
    laws = [_joint(units, direction[None]) for direction in directions]
    return np.array([law[0].item() for law in laws]), np.array([law[1] for law in laws])


@dataclass(frozen=True)
class Law:
    """The t references of contrasts, which are rows of a basis.

    So that predictions need no rows of the fit, their degrees of freedom are found along the
    principal axes of the bias, which set rare levels and heavy clusters apart. Between the axes
    they follow Welch's formula, in which the parts share the noise of the best-known axis.
    """

    root: Floats  # turns contrasts into directions
    axes: Floats
    biases: Floats  # along the axes
    freedoms: Floats
    coefficients: tuple[Floats, Floats]
    units: Units | None = field(default=None, metadata={"stored": False})

    @classmethod
    def of(cls, units: Units, root: Floats, covariance: Floats, coefficients: Floats) -> Self:
        """The estimated `covariance` only settles ties between axes."""
        back = np.linalg.pinv(root)
        observed = np.nan_to_num(back @ covariance @ back.T)
        nudge = 1e-6 * observed / np.abs(observed).max(initial=1e-300)
        axes = np.linalg.eigh(units.expected + nudge)[1]
        biases = np.einsum("ij,ij->j", axes, units.expected @ axes).clip(0)
        freedoms = np.nan_to_num(_singly(units, axes.T)[1], nan=1)
        return cls(root, axes, biases, freedoms, _singly(units, coefficients @ root), units)

    def at(self, z: Floats) -> tuple[Floats, Floats]:
        parts = z @ (self.root @ self.axes)
        parts = np.square(parts / np.abs(parts).max(axis=1, keepdims=True, initial=1e-300))
        mean, total = parts @ self.biases, parts.sum(axis=1)
        stretch = np.where(mean > (1 - SELF_FITTED) * total, np.sqrt(total / mean), np.nan)
        squares = np.square(parts * self.biases / mean[:, None])
        shared = (1 - squares.sum(axis=1)) / self.freedoms.max(initial=1)
        freedom = 1 / (squares @ (1 / self.freedoms) + shared)
        return np.where(total == 0, 1, stretch), np.where(total == 0, np.inf, freedom)

    def jointly(self, contrasts: Floats) -> tuple[Floats, float]:
        assert self.units is not None
        return _joint(self.units, contrasts @ self.root)
