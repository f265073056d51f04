"""The independent parts of a sandwich variance, rows or clusters, and the moments of their sum."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, hstack, issparse

from robfit.arrays import Floats, Ints
from robfit.compiled import helper, kernel
from robfit.inference.basis import gram, quadratic
from robfit.matrix.sparse import parts, product_in_runs
from robfit.model.clustering import cluster_sums
from robfit.sparsity import dense

SELF_FITTED = 1 - 1e-8  # a row with more leverage than this has no residual but rounding error
_HEAVIEST = 100  # of so many rows or clusters, the residuals' correlations are counted
_MOST_CELLS = 1500  # clusters times contrasts
_LEAST_OWN = 0.02  # of a row's variance, so much at least is not its cluster's
_AMPLE = 300  # degrees of freedom beyond which those correlations change no interval
_SLIGHT = 0.02  # and the share of the degrees of freedom for which they are not counted
_BLOCK_CELLS, _LEAST_ROWS = 1 << 15, 128


def orthonormal(z: Any, root: Floats, weights: Floats) -> tuple[Any, Floats]:
    """As `Units` take them. Dense columns are rotated at once, which loses less to rounding."""
    roots = np.sqrt(weights)[:, None]
    return ((z * roots).tocsr(), root) if issparse(z) else (z @ root * roots, np.eye(root.shape[1]))


@dataclass(frozen=True)
class Units(ABC):
    """The weighted columns u = z root are orthonormal. A sparse z is never made dense.

    A direction d stands for the estimate a' errors, where a = u d.
    """

    z: Any  # an array, or a `csr_array`
    root: Floats

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @property
    def count(self) -> float:
        """Of the observations."""
        return int(self.z.shape[0])

    @cached_property
    def _inverse(self) -> Floats:
        return self.root @ self.root.T

    @property
    @abstractmethod
    def true(self) -> Floats:
        """The covariance of the directions."""

    @property
    @abstractmethod
    def expected(self) -> Floats:
        """The mean of its estimate."""

    @abstractmethod
    def freedom(self, directions: Floats) -> float:
        """Wishart's, for columns of directions whose estimated covariance has the mean I."""

    @abstractmethod
    def singly(self, directions: Floats) -> tuple[Floats, Floats]:
        """For each row of directions, its variance's mean over the true one, and its freedom."""


@dataclass(frozen=True)
class Rows(Units):
    """HC3 on independent rows."""

    noise: float = 1.0  # the variance of a squared error, over that of a normal one
    copies: Floats | float = 1.0  # how many observations each row stands for
    absorbed: Floats | float = 0.0  # the leverage that the rows have from fixed effects

    @cached_property
    def leverage(self) -> Floats:
        """Of one of a row's observations; of the whole row if it is less than one."""
        return (quadratic(self.z, self._inverse) + self.absorbed) / self._copies

    @cached_property
    def _copies(self) -> Floats:
        return np.maximum(self.copies, np.ones(self.z.shape[0]))

    @property
    def count(self) -> float:
        return float(np.sum(np.ones(self.z.shape[0]) * self.copies))

    @cached_property
    def _left(self) -> Floats:
        """Each residual's variance; infinite for a row whose square comes from the model."""
        return np.where(self.leverage < SELF_FITTED, 1 - self.leverage, np.inf)

    @cached_property
    def true(self) -> Floats:
        return np.eye(self.rank)

    @cached_property
    def expected(self) -> Floats:
        return self.root.T @ gram(self.z, 1 / np.minimum(self._left, 1)) @ self.root

    def freedom(self, directions: Floats) -> float:
        a, q = self.z @ (self.root @ directions), directions.shape[1]
        _, _, spread, most = self._sums([np.linalg.norm(a, axis=1, keepdims=True)], 1)
        if _correlations_matter(spread / q, most / q)[0]:
            spread += self._correlations(a)
        return float(q * (q + 1) / 2 / (spread[0] * self.noise))

    def singly(self, directions: Floats) -> tuple[Floats, Floats]:
        weights = self.root @ directions.T
        step = max(_BLOCK_CELLS // max(len(directions), 1), 1 if issparse(self.z) else _LEAST_ROWS)
        blocks = product_in_runs(self.z, weights, step)
        true, mean, spread, most = self._sums(blocks, len(directions))
        for j in np.flatnonzero(_correlations_matter(spread / mean**2, most / mean**2)):
            spread[j] += self._correlations(self.z @ weights[:, [j]])
        return mean / true, mean**2 / (spread * self.noise)

    def _sums(self, blocks: Iterable[Floats], width: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Of each column a, given in runs of rows: a'a; its estimate's mean; half its variance, if
        the residuals were independent; and the most that their correlations can add to that."""
        sums, done = np.zeros((5, width)), 0
        for block in blocks:
            rows = slice(done, done := done + len(block))
            _add_shares(block, self._left[rows], self.leverage[rows], self._copies[rows], sums)
        return sums[0], sums[1], sums[2], sums[3] * sums[4]

    def _correlations(self, a: Floats) -> float:
        rows = _largest(np.einsum("ij,ij->i", a, a) / self._left, _HEAVIEST)
        z, a = dense(self.z[rows]), a[rows] / (self._left[rows] * self._copies[rows])[:, None]
        used = np.flatnonzero(z.any(axis=0))
        hat = z[:, used] @ self._inverse[np.ix_(used, used)] @ z[:, used].T
        return 2 * float(np.square(np.triu(hat, 1) * (a @ a.T)).sum())


def _correlations_matter(spread: Floats, most: Floats) -> np.ndarray:
    return (spread * _AMPLE > 1) & (most > _SLIGHT * spread)


@kernel
def _add_shares(a: Floats, left: Floats, leverage: Floats, copies: Floats, sums: Floats) -> None:
    true, mean, spread, largest, levered = sums[0], sums[1], sums[2], sums[3], sums[4]
    for i in range(len(a)):
        row, inverse, each = a[i], 1 / left[i], 1 / copies[i]
        raised, lever = max(inverse, 1.0), leverage[i] * inverse
        for j in range(len(row)):
            square = row[j] * row[j]
            share = square * inverse
            true[j] += square
            mean[j] += square * raised
            spread[j] += share * share * each
            largest[j] = share if share > largest[j] else largest[j]
            levered[j] += share * lever


@dataclass(frozen=True)
class Clusters(Units):
    """`factor` times the sum of the squares of the clusters' scores.

    As Imbens and Kolesar propose, a row's error is its own, of variance 1, plus `shared` times
    that of its cluster. With v = u'shared in a cluster, and S the sum of v v', an estimate a'errors
    has there the parts m = a'shared and t = u'a. The scores of two clusters have the covariance
    [g = h] (a'a + m m) - t_g' (I - S) t_h - m_g v_g't_h - t_g'v_h m_h.
    The code has v and t for z in place of u, so that they stay sparse.
    """

    codes: Ints  # 0, 1, ...
    factor: float
    shared: Floats

    @classmethod
    def of(
        cls, z: Any, root: Floats, codes: Ints, factor: float, score: Floats, weights: Floats
    ) -> Self:
        """The clusters' variance is estimated from the products of scores within them."""
        sums = cluster_sums(codes, np.column_stack([score, score**2, weights, weights**2]))
        total, squares, mass, masses = sums[sums[:, 2] > 0].T
        between = np.sum((total**2 - squares) / mass) / np.sum(mass - masses / mass)
        between = max(np.nan_to_num(between, posinf=0), 0)
        within = max(squares.sum() - between * masses.sum(), _LEAST_OWN * squares.sum())
        ratio = np.nan_to_num(between / (within / mass.sum()))
        return cls(z, root, codes, factor, np.sqrt(weights * ratio))

    @cached_property
    def _members(self) -> Any:
        """(clusters, rows)."""
        return csr_array((np.ones(len(self.codes)), (self.codes, np.arange(len(self.codes)))))

    @cached_property
    def _v(self) -> Any:
        return cluster_sums(self.codes, self.z, self.shared)

    @cached_property
    def true(self) -> Floats:
        return np.eye(self.rank) + self.root.T @ (self._v.T @ self._v @ self.root)

    @cached_property
    def _kept(self) -> Floats:
        """I - S."""
        return self.root @ (2 * np.eye(self.rank) - self.true) @ self.root.T

    @cached_property
    def expected(self) -> Floats:
        sizes, order = np.bincount(self.codes), np.argsort(self.codes, kind="stable")
        if issparse(self.z):
            rows = *parts(self.z[order]), self.shared[order], np.append(0, np.cumsum(sizes))
            half = _sparse_fitted(*rows, self._kept, self._inverse)
        else:
            firsts, half = np.cumsum(sizes) - sizes, np.zeros(self._kept.shape)
            for size in np.unique(sizes):  # clusters of one size are stacked
                z = self.z[order[firsts[sizes == size, None] + np.arange(size)]]
                v, kept = self._v[sizes == size], z @ (self._kept / 2)
                fitted = (kept @ z.mT) @ z if size < z.shape[2] else kept @ (z.mT @ z)
                half += np.tensordot(z, fitted, ((0, 1), (0, 1)))
                half += v.T @ (z.mT @ (z @ (v @ self._inverse)[..., None]))[..., 0]
        return self.factor * (self.true - self.root.T @ (half + half.T) @ self.root)

    def singly(self, directions: Floats) -> tuple[Floats, Floats]:
        true, means = (quadratic(directions, each) for each in (self.true, self.expected))
        weights, freedoms = directions @ self.root.T, np.full(len(true), np.nan)
        for j in np.flatnonzero(means > (1 - SELF_FITTED) * true):
            freedoms[j] = self._freedom(weights[j, :, None] / np.sqrt(means[j]))
        return means / true, freedoms

    def freedom(self, directions: Floats) -> float:
        return self._freedom(self.root @ directions)

    def _freedom(self, weights: Floats) -> float:
        """Of the estimates with a = z weights."""
        weights, q = weights * np.sqrt(self.factor), weights.shape[1]
        a, m = self.z @ weights, self._v @ weights
        shares = np.square(m).sum(axis=1) + np.bincount(self.codes, np.einsum("ij,ij->i", a, a))
        if shares @ shares * _AMPLE < q:
            return q * (q + 1) / 2 / (shares @ shares)
        heavy = _largest(shares, max(1, min(_HEAVIEST, _MOST_CELLS // q)))
        members, m = self._members[heavy], m[heavy, :, None]
        sums = [
            csr_array((each[members.indices], members.indices, members.indptr), members.shape)
            for each in a.T
        ]
        own, products = np.stack([each @ a for each in sums], 1), [each @ self.z for each in sums]
        t = np.stack([dense(each) for each in products], 1)
        half = np.stack([each @ self._kept for each in products], 1) / 2
        half += m * (self._v[heavy] @ self._inverse)[:, None]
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
        new = a - self.z @ (self._inverse @ (a @ self.z))
        wider = self._with_column(new / size) if (size := np.linalg.norm(new)) > 1e-6 else self
        weights, t = wider._inverse @ (a @ wider.z), cluster_sums(self.codes, wider.z, a)
        m = wider._v @ weights
        true = a @ (wider.z @ weights) + m @ m
        cross = dense(t.T @ (wider._v * m[:, None])) * wider._inverse
        mean = self.factor * (true - quadratic(t, wider._kept).sum() - 2 * cross.sum())
        if not mean > (1 - SELF_FITTED) * true:
            return np.nan, np.nan
        return float(mean / true), wider._freedom(weights[:, None] / np.sqrt(mean))

    def _with_column(self, unit: Floats) -> Self:
        root = block_diag(self.root, 1.0)
        if issparse(self.z):
            return replace(self, z=hstack([self.z, csr_array(unit[:, None])], "csr"), root=root)
        return replace(self, z=np.column_stack([self.z, unit]), root=root)


@kernel
def _sparse_fitted(
    ends: Ints,
    columns: Ints,
    data: Floats,
    shared: Floats,
    bounds: Ints,
    kept: Floats,
    inverse: Floats,
) -> Floats:
    """The sum of B (kept B / 2 + inverse v v') over the clusters, with B = z'z in each.

    The rows are sorted by cluster, and each cluster works on the columns that it has.
    """
    total, place = np.zeros(kept.shape), np.full(len(kept), -1)
    used = np.empty(len(kept), np.int64)
    for g in range(len(bounds) - 1):
        own, count, v = ends[bounds[g] : bounds[g + 1] + 1], 0, np.zeros(len(kept))
        for i in range(len(own) - 1):
            for at in range(own[i], own[i + 1]):
                if place[columns[at]] < 0:
                    place[columns[at]], used[count], count = count, columns[at], count + 1
                v[place[columns[at]]] += shared[bounds[g] + i] * data[at]
        local = np.empty((count, count))
        for a in range(count):
            for b in range(count):
                local[a, b] = kept[used[a], used[b]] / 2
        once = _gram_times(own, columns, data, place, local)
        for a in range(count):
            pulled = 0.0
            for b in range(count):
                pulled += inverse[used[a], used[b]] * v[b]
            for b in range(count):
                local[a, b] = once[b, a] + pulled * v[b]
        twice = _gram_times(own, columns, data, place, local)
        for a in range(count):
            place[used[a]] = -1
            for b in range(count):
                total[used[a], used[b]] += twice[a, b]
    return total


@helper
def _gram_times(ends: Ints, columns: Ints, data: Floats, place: Ints, matrix: Floats) -> Floats:
    """z'z matrix, for some rows of z whose columns stand at `place`."""
    result, row = np.zeros(matrix.shape), np.empty(len(matrix))
    for i in range(len(ends) - 1):
        for b in range(len(row)):
            row[b] = 0.0
        for at in range(ends[i], ends[i + 1]):
            source, value = matrix[place[columns[at]]], data[at]
            for b in range(len(row)):
                row[b] += value * source[b]
        for at in range(ends[i], ends[i + 1]):
            target, value = result[place[columns[at]]], data[at]
            for b in range(len(row)):
                target[b] += value * row[b]
    return result


def _largest(values: Floats, count: int) -> Ints:
    if len(values) <= count:
        return np.argsort(-values)
    return np.argpartition(-values, count)[:count]
