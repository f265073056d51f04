"""How a sandwich variance is distributed in a small sample, if the model's variances hold.

It is a quadratic form in the residuals, and is taken as a multiple of the chi-square that has the
same two moments. The multiple is its bias, and the degrees of freedom are Satterthwaite's, as in
Bell and McCaffrey's intervals. For several contrasts at once a Wishart matrix takes its place.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.inference.basis import gram, quadratic, root_of_inverse
from robfit.model.clustering import cluster_sums
from robfit.sparsity import Stored, dense

SELF_FITTED = 1 - 1e-8  # a row with more leverage than this has no residual but rounding error
_HEAVIEST = 100  # of so many rows or clusters, the residuals' correlations are counted
_MOST_CELLS = 1500  # clusters times contrasts
_LEAST_OWN = 0.02  # of a row's variance, so much at least is not its cluster's
_BATCH = 32  # directions for one pass over the rows
_SLIGHT = 0.02  # and the share of the degrees of freedom for which they are not counted
_AMPLE = 300  # degrees of freedom beyond which those correlations change no interval


@dataclass(frozen=True)
class Rows:
    """HC3 on independent rows. A direction d stands for the estimate (u d)' errors.

    The weighted columns u are orthonormal. They are z root, which is never formed.
    """

    z: Stored
    root: Floats
    noise: float = 1.0  # the variance of a squared error, over that of a normal one
    copies: Floats | float = 1.0  # how many observations each row stands for
    absorbed: Floats | float = 0.0  # the leverage that the rows have from fixed effects

    @cached_property
    def leverage(self) -> Floats:
        """Of one of a row's observations; of the whole row if it is less than one."""
        own = quadratic(self.z, self._inverse)
        return (own + self.absorbed) / np.maximum(self.copies, 1)

    @cached_property
    def _inverse(self) -> Floats:
        return self.root @ self.root.T

    @property
    def count(self) -> float:
        return float(np.sum(np.ones(self.z.shape[0]) * self.copies))

    def estimates(self, directions: Floats) -> Floats:
        """u d for each row d, as rows."""
        return np.ascontiguousarray((self.z @ (self.root @ directions.T)).T)

    @cached_property
    def _left(self) -> Floats:
        """Each residual's variance; infinite for a row whose square comes from the model."""
        return np.where(self.leverage < SELF_FITTED, 1 - self.leverage, np.inf)

    @cached_property
    def true(self) -> Floats:
        """The covariance of the directions."""
        return np.eye(self.root.shape[1])

    @cached_property
    def expected(self) -> Floats:
        """The mean of its estimate."""
        return self.root.T @ gram(self.z, 1 / np.minimum(self._left, 1)) @ self.root

    def freedom(self, directions: Floats, a: Floats) -> float:
        """For columns of directions whose estimated covariance has the mean I, and a = u @ them."""
        q, left = directions.shape[1], self._left
        shares = np.einsum("ij,ij->i", a, a) / left
        copies = np.broadcast_to(np.maximum(self.copies, 1), len(left))
        spread = shares / copies @ shares
        most = shares.max() * (shares @ (self.leverage / left))  # that the correlations can add
        if spread * _AMPLE > q and most > _SLIGHT * spread:
            rows = _largest(shares, _HEAVIEST)
            z, a = dense(self.z[rows]), a[rows] / (left[rows] * copies[rows])[:, None]
            used = np.flatnonzero(z.any(axis=0))
            hat = z[:, used] @ self._inverse[np.ix_(used, used)] @ z[:, used].T
            spread += 2 * np.square(np.triu(hat, 1) * (a @ a.T)).sum()
        return q * (q + 1) / 2 / (spread * self.noise)


@dataclass(frozen=True)
class Clusters:
    """`factor` times the sum of the squares of the clusters' scores.

    As Imbens and Kolesar propose, a row's error is its own, of variance 1, plus `shared` times
    that of its cluster. With v = u'shared in a cluster, and S the sum of v v', an estimate a'errors
    has there the parts m = a'shared and t = u'a. The scores of two clusters have the covariance
    [g = h] (a'a + m m) - t_g' (I - S) t_h - m_g v_g't_h - t_g'v_h m_h.
    """

    u: Floats
    codes: Ints  # 0, 1, ...
    factor: float
    shared: Floats

    @classmethod
    def of(cls, u: Floats, codes: Ints, factor: float, score: Floats, weights: Floats) -> Self:
        """The clusters' variance is estimated from the products of scores within them."""
        sums = cluster_sums(codes, np.column_stack([score, score**2, weights, weights**2]))
        total, squares, mass, masses = sums[sums[:, 2] > 0].T
        between = max(
            np.nan_to_num(
                np.sum((total**2 - squares) / mass) / np.sum(mass - masses / mass), posinf=0
            ),
            0,
        )
        within = (
            max(squares.sum() - between * masses.sum(), _LEAST_OWN * squares.sum()) / mass.sum()
        )
        return cls(u, codes, factor, np.sqrt(weights * np.nan_to_num(between / within)))

    @property
    def count(self) -> float:
        return len(self.u)

    def estimates(self, directions: Floats) -> Floats:
        return directions @ self.u.T

    @cached_property
    def _v(self) -> Floats:
        return cluster_sums(self.codes, self.u * self.shared[:, None])

    @cached_property
    def true(self) -> Floats:
        return np.eye(self.u.shape[1]) + self._v.T @ self._v

    @cached_property
    def _kept(self) -> Floats:
        """I - S."""
        return 2 * np.eye(len(self.true)) - self.true

    @cached_property
    def expected(self) -> Floats:
        sizes, order = np.bincount(self.codes), np.argsort(self.codes, kind="stable")
        firsts, total = np.cumsum(sizes) - sizes, self.true.copy()
        for size in np.unique(sizes):  # clusters of one size are stacked
            u = self.u[order[firsts[sizes == size, None] + np.arange(size)]]
            v, kept = self._v[sizes == size], u @ self._kept
            fitted = (kept @ u.mT) @ u if size < u.shape[2] else kept @ (u.mT @ u)
            cross = v.T @ (u.mT @ (u @ v[..., None]))[..., 0]
            total -= np.tensordot(u, fitted, ((0, 1), (0, 1))) + cross + cross.T
        return self.factor * total

    def freedom(self, directions: Floats, a: Floats) -> float:
        directions, q = directions * np.sqrt(self.factor), directions.shape[1]
        a, m = a * np.sqrt(self.factor), self._v @ directions
        shares = np.square(m).sum(axis=1) + np.bincount(self.codes, np.einsum("ij,ij->i", a, a))
        if shares @ shares * _AMPLE < q:
            return q * (q + 1) / 2 / (shares @ shares)
        heavy = _largest(shares, max(1, min(_HEAVIEST, _MOST_CELLS // q)))
        t, own = (
            np.stack([cluster_sums(self.codes, values * each[:, None])[heavy] for each in a.T], 1)
            for values in (self.u, a)
        )
        m = m[heavy, :, None]
        half = t @ self._kept / 2 + m * self._v[heavy, None]
        pairs = -np.tensordot(half, t, (2, 2)).transpose(0, 2, 1, 3)
        pairs = pairs + pairs.transpose(1, 0, 3, 2)
        pairs[np.diag_indices(len(heavy))] += own + m * m.mT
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
        wider = replace(self, u=np.column_stack([self.u, new / size])) if size > 1e-6 else self
        direction, t = a @ wider.u, cluster_sums(self.codes, wider.u * a[:, None])
        m, true = wider._v @ direction, direction @ wider.true @ direction
        mean = self.factor * (true - np.sum((t @ wider._kept + 2 * m[:, None] * wider._v) * t))
        if not mean > (1 - SELF_FITTED) * true:
            return np.nan, np.nan
        unit = direction[:, None] / np.sqrt(mean)
        return float(mean / true), wider.freedom(unit, wider.u @ unit)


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
    white = root_of_inverse(directions @ units.true @ directions.T)
    axes = directions.T @ white
    biases, vectors = np.linalg.eigh(axes.T @ units.expected @ axes)
    if len(biases) < len(directions) or not biases.min() > 1 - SELF_FITTED:
        return np.full((len(directions),) * 2, np.nan), np.nan
    unbias = (vectors / np.sqrt(biases)) @ vectors.T
    most, unit = max(units.count - len(units.true), 1) + len(biases) - 1, axes @ unbias
    freedom = float(np.clip(units.freedom(unit, units.estimates(unit.T).T), 1, most))
    return sizes[:, None] * np.linalg.solve(white.T, unbias @ white.T) / sizes, freedom


def _singly(units: Units, directions: Floats) -> tuple[Floats, Floats]:
    """For each row of directions, 1 over the root of the bias, and the degrees of freedom."""
    directions = directions / np.abs(directions).max(axis=1, initial=1e-300)[:, None]
    true, means = (quadratic(directions, each) for each in (units.true, units.expected))
    known, freedoms = np.flatnonzero(means > (1 - SELF_FITTED) * true), np.full(len(true), np.nan)
    for batch in np.array_split(known, len(known) // _BATCH + 1):
        unit = directions[batch] / np.sqrt(means[batch, None])
        pairs = zip(unit, units.estimates(unit), strict=True)
        freedoms[batch] = [units.freedom(direction[:, None], a[:, None]) for direction, a in pairs]
    stretches = np.where(np.isnan(freedoms), np.nan, np.sqrt(true / means))
    return stretches, np.clip(freedoms, 1, max(units.count - len(units.true), 1))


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
        return _singly(self.units, self.contrasts @ self.root)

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
