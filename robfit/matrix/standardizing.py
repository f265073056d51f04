"""From the predictors as they are stored to the standardized design."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular
from scipy.sparse import coo_array, csc_array, hstack, issparse

from robfit import sparsity
from robfit.arrays import Floats, Ints
from robfit.matrix import kernels
from robfit.matrix.columns import Columns
from robfit.matrix.dense import Dense, weighted_gram
from robfit.matrix.sparse import Sparse, sparse_gram
from robfit.sparsity import Stored

_ALIASED = 1e-13  # share of a column's variance left by the earlier ones, below which it is theirs
_COPY_ROWS = 512

Rotation = tuple[Floats, Floats]


def standardize(
    x: Stored,
    weights: Floats,
    intercept: bool,
    starts: Ints | None = None,
    rotate: bool = True,
    excluded: Ints | None = None,
    margins: dict[int, Ints] | None = None,
) -> Columns:
    """Standardize under the weights; `starts` has the groups' bounds among the columns of x.

    A column or group that varies only in rows of weight 0 is standardized on all rows. Without
    `rotate` the columns of a group share one spread, so that their norm keeps the data's units.
    The `excluded` rows of z are set to 0. A group with `margins` stands for what those columns
    leave of it, so it cannot enter without them, and does not depend on their origin or baseline.
    """
    shares, excluded = weights / weights.sum(), np.zeros(0, int) if excluded is None else excluded
    z = (_Entries if issparse(x) else _Cells)(x, shares, intercept, excluded)
    bounds = np.arange(x.shape[1] + 2) if starts is None else np.concatenate(([0], starts + 1))
    rotations, nested = {}, {}
    for group, lower in sorted((margins or {}).items(), reverse=True):
        nested[group + 1] = lower, z.residualize(slice(*bounds[group + 1 : group + 3]), lower)
    for group in sorted({*np.flatnonzero(np.diff(bounds) > 1).tolist(), *nested}):
        block = slice(*bounds[group : group + 2])
        rotations[group] = (
            _orthonormal(partial(z.gram, block), shares) if rotate else _one_spread(z.spread[block])
        )
        z.rotate(block, rotations[group][1])
    return Columns(bounds, z.centre, z.spread, z.lengths, rotations, z.matrix(), margins=nested)


class _Cells:
    """A copy of a dense x, whose standardized columns are changed in place."""

    def __init__(self, x: Floats, shares: Floats, intercept: bool, excluded: Ints) -> None:
        n, p = x.shape
        self._z, self._shares = (z := np.empty((p + 1, n))), shares
        step = n if x.flags.f_contiguous else _COPY_ROWS
        for first in range(0, n, step):
            z[1:, first : first + step] = x[first : first + step].T
        z[0], z[excluded] = intercept, 0
        moments = np.empty((3, p + 1))
        moments[:, 0] = 0, 1, intercept * np.sqrt(n)
        moments[:, 1:] = kernels.standardize_in_place(z[1:], shares, intercept)
        if (flat := np.flatnonzero(moments[1] == 0)).size:
            again = z[flat]
            moments[:, flat] = kernels.standardize_in_place(again, np.full(n, 1 / n), intercept)
            z[flat] = again * (moments[1, flat, None] > 0)
            constant = moments[1, flat] == 0  # its coefficient in a start belongs to the intercept
            moments[0, flat[constant]] = intercept * again[constant, 0]
            moments[1, flat[constant]] = 1
        self.centre, self.spread, self.lengths = moments

    def gram(self, block: slice, weights: Floats) -> Floats:
        return weighted_gram(self._z[block], weights)

    def residualize(self, block: slice, lower: Ints) -> Floats:
        """Take the regression on the lower columns off the block, and return it."""
        own, others = self._z[block], self._z[lower]
        regression = _regression(weighted_gram(others, self._shares), others * self._shares @ own.T)
        own -= regression.T @ others
        own[np.square(own).mean(axis=1) < _ALIASED] = 0
        return regression

    def rotate(self, block: slice, back: Floats) -> None:
        """In place. `back` is upper triangular."""
        own = self._z[block]
        blas.dtrmm(1.0, back, own.T, side=True, overwrite_b=True)
        self.lengths[block] = np.sqrt(np.einsum("ji,ji->j", own, own))

    def matrix(self) -> Dense:
        return Dense(self._z, self.lengths)


class _Entries:
    """The same for a sparse x, whose entries are only scaled: the rest goes into their mixing.

    Columns that are mostly filled are centred at once, or their mean could round their spread away.
    The lengths of rotated columns are those that they would have under equal weights.
    """

    def __init__(self, x: Any, shares: Floats, intercept: bool, excluded: Ints) -> None:
        n, p = x.shape
        self._shares, self._equal = shares, np.full(n, 1 / n)
        sizes, counted = np.zeros(p), np.abs(x.data) * (shares[x.indices] > 0)
        np.maximum.at(sizes, sparsity.by_entry(x, np.arange(p)), counted)
        unit = np.where((sizes > 1e100) | ((sizes > 0) & (sizes < 1e-100)), sizes, 1)
        scaled = x.data / sparsity.by_entry(x, unit)  # so that their squares are finite
        x = sparsity.with_values(x, np.clip(scaled, -1e150, 1e150))
        centre, variance = sparsity.moments(x, shares, intercept)
        overall, total = sparsity.moments(x, self._equal, intercept)
        flat = variance <= 1e-26 * centre**2
        centre, variance = np.where(flat, overall, centre), np.where(flat, total, variance)
        included = ~np.isin(np.arange(1, p + 1), excluded)
        live = (variance > 1e-26 * centre**2) & included
        spread, full = np.where(live, np.sqrt(variance), np.inf), centre**2 > variance
        x = sparsity.shifted(x, centre * (full & live))
        x = sparsity.with_values(x, np.clip(x.data / sparsity.by_entry(x, spread), -1e60, 1e60))
        self._entries = hstack([csc_array(np.ones((n, 1))), x], "csc")
        self._shifts = np.append(0, centre * ~full / spread)
        self._single = np.append(intercept, live)
        self._blocks: dict[int, tuple[Ints, Floats | None]] = {}  # by first column
        self.centre = np.append(0, centre * unit * included)
        self.spread = np.append(1, np.where(live, spread * unit, 1))
        self.lengths = np.sqrt(
            n * np.append(intercept, (total + (overall - centre) ** 2) / spread**2)
        )

    def _centred_gram(self, sources: Ints, weights: Floats) -> Floats:
        entries, shifts = self._entries[:, sources], self._shifts[sources]
        gram, half = sparse_gram(entries, weights), weights @ entries - shifts * weights.sum() / 2
        gram -= np.column_stack([half, shifts]) @ np.vstack([shifts, half])
        return gram

    def _block(self, block: slice) -> tuple[Ints, Floats | None]:
        """The centred columns that make it up, and their mixing unless that is the identity."""
        return self._blocks.get(block.start, (np.arange(block.start, block.stop), None))

    def gram(self, block: slice, weights: Floats) -> Floats:
        sources, mixing = self._block(block)
        gram = self._centred_gram(sources, weights)
        return gram if mixing is None else mixing.T @ gram @ mixing

    def residualize(self, block: slice, lower: Ints) -> Floats:
        sources, k = np.append(lower, np.arange(block.start, block.stop)), len(lower)
        gram = self._centred_gram(sources, self._shares)
        regression = _regression(gram[:k, :k], gram[:k, k:])
        mixing = np.vstack([-regression, np.eye(len(sources) - k)])
        left = np.einsum("ij,ij->j", self._centred_gram(sources, self._equal) @ mixing, mixing)
        self._blocks[block.start] = sources, mixing * (left >= _ALIASED * len(sources))
        return regression

    def rotate(self, block: slice, back: Floats) -> None:
        sources, mixing = self._block(block)
        mixing = back if mixing is None else mixing @ back
        self._blocks[block.start] = sources, mixing
        used = self._single[block] & mixing.any(axis=0)
        self.lengths[block], self._single[block] = used * np.sqrt(len(self._equal)), False

    def matrix(self) -> Sparse:
        single, size = np.flatnonzero(self._single), len(self._single)
        triples = [
            (np.ones(len(single)), single, single),
            (-self._shifts[single], 0 * single, single),
        ]
        for first, (sources, mixing) in self._blocks.items():
            assert mixing is not None
            centred = np.vstack([-self._shifts[sources] @ mixing, mixing]).T
            columns, rows = np.nonzero(centred)
            triples.append((centred[columns, rows], np.append(0, sources)[rows], first + columns))
        data, rows, columns = map(np.concatenate, zip(*triples, strict=True))
        places = rows.astype(np.int32), columns.astype(np.int32)
        return Sparse(self._entries, coo_array((data, places), (size, size)).tocsc())


def _regression(gram: Floats, cross: Floats) -> Floats:
    return np.linalg.lstsq(gram, cross, 1e-12)[0]


def centred_spreads(columns: Columns, x: Stored, weights: Floats) -> Floats:
    """By group, the SD of a single column that was scaled without centring; 1 for the others.

    Without an intercept glmnet still penalizes a coefficient times its column's SD about the mean.
    """
    centred, first = standardize(x, weights, True), columns.starts[:-1]
    single = (np.diff(columns.starts) == 1) & (centred.lengths[first] > 0)
    return np.where(single, centred.spread[first] / columns.spread[first], 1.0)


def _one_spread(spread: Floats) -> Rotation:
    return np.diag(spread[0] / spread), np.diag(spread / spread[0])


def _orthonormal(gram_under: Callable[[Floats], Floats], shares: Floats) -> Rotation:
    """Matrices to and from an orthonormal basis of a block, in which aliased columns are 0."""
    gram = gram_under(shares)
    kept, factor = independent_columns(gram)
    if len(kept) == len(gram):
        return factor, lapack.dtrtri(factor)[0]
    if shares.min() == 0:
        overall = gram_under(np.full(len(shares), 1 / len(shares)))
        if len((found := independent_columns(overall))[0]) > len(kept):
            gram, (kept, factor) = overall, found
    back = np.zeros_like(gram)
    if len(kept):
        back[np.ix_(kept, kept)] = lapack.dtrtri(factor)[0]
    return back.T @ gram, back


def independent_columns(gram: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not span, and the upper Cholesky factor of their Gram.

    After a spanned column the factorization goes on with what the earlier ones leave of the rest.
    """
    own = np.diag(gram)
    rest, kept = np.flatnonzero(own > 0), np.zeros(0, dtype=int)
    left, rows = gram if len(rest) == len(gram) else gram[np.ix_(rest, rest)], np.zeros(gram.shape)
    while len(rest):
        factor, failed = lapack.dpotrf(left)
        tiny = np.diag(factor) ** 2 <= _ALIASED * (len(kept) + 1 + np.arange(len(rest))) * own[rest]
        tiny[failed - 1] |= bool(failed)
        count = int(np.argmax(np.append(tiny, True)))
        if count == len(gram):
            return rest, factor
        factor = (
            lapack.dpotrf(left[:count, :count])[0] if failed and count else factor[:count, :count]
        )
        border = solve_triangular(factor, left[:count, count:], trans="T") if count else left[:0]
        rows[np.ix_(rest[:count], rest)] = np.hstack([factor, border])
        kept, rest = np.append(kept, rest[:count]), rest[count:]
        left = left[count:, count:] - border.T @ border
        alive = np.diag(left) > _ALIASED * (len(kept) + 1) * own[rest]
        alive[:1] = False
        rest, left = rest[alive], left[np.ix_(alive, alive)]
    return kept, rows[np.ix_(kept, kept)]
