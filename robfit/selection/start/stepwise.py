"""Weighted forward selection and backward elimination, for many weightings at once."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.selection.start.cells import PADDING

PATIENCE = 6  # forward steps past the last one that gained more than noise would
_BLOCK = 2048


def term_charges(rows: Ints | int, candidates: int, terms: Ints) -> Floats:
    """What `terms` terms must gain in rows * log(variance).

    Each is charged log n + 2 log p, and more as the degrees of freedom run out, since noise then
    gains more too. Without that, a criterion on the log scale runs away to an exact fit.
    """
    used = -rows * np.log(np.maximum(1 - terms / rows, 1e-9))
    return (np.log(rows) + 2 * np.log(max(candidates, 1))) * used


def forward(z: Floats, weights: Floats, targets: Floats, given: Ints, most: int) -> Ints:
    """For each row of weights, the `given` columns and then those that lower the RSS most."""
    count, n = weights.shape
    root = np.sqrt(weights / weights.sum(axis=1, keepdims=True))
    residuals, basis = root * targets, np.zeros((count, most, n))
    left = _weighted_squares(z, np.square(root))
    floor, both = 1e-5 * left + 1e-30, np.empty((2, count, n), np.float32)
    chosen = np.full((count, most), PADDING)
    chosen[:, : given.shape[1]] = given[:, :most]
    rss = np.einsum("sn,sn->s", residuals, residuals) + 1e-300
    rows, lead, idle = np.count_nonzero(weights, axis=1), np.zeros(count), np.zeros(count)
    noise = 2 * np.log(len(z))
    for k in range(most):
        both[0] = root * basis[:, k - 1] if k else 0
        both[1] = root * residuals / np.sqrt(rss)[:, None]
        products = np.square(both.reshape(-1, n) @ z.T)
        left -= products[:count]
        free = chosen[:, k] == PADDING
        best = (products[count:] / np.maximum(left, floor)).argmax(axis=1)
        chosen[:, k] = np.where(free, best, chosen[:, k])
        basis[:, k], new = _orthonormal(root * z[chosen[:, k]], basis[:, :k])
        chosen[free & ~new, k] = PADDING
        residuals -= np.einsum("sn,sn->s", residuals, basis[:, k])[:, None] * basis[:, k]
        before, rss = rss, np.einsum("sn,sn->s", residuals, residuals) + 1e-300
        lead += free * ((rows - k) * np.log(before / rss) - noise)
        idle = np.where(lead >= 0, 0, idle + 1)
        lead = np.minimum(lead, 0)
        if idle.min() >= PATIENCE + k // 4:
            return chosen[:, : k + 1]
    return chosen


def _weighted_squares(z: Floats, weights: Floats) -> Floats:
    single = weights.astype(np.float32)
    blocks = [single @ np.square(z[at : at + _BLOCK]).T for at in range(0, len(z), _BLOCK)]
    return np.concatenate(blocks, axis=1)


def _orthonormal(vectors: Floats, basis: Floats) -> tuple[Floats, np.ndarray]:
    """Each vector's unit part outside its basis, or zero; and whether it has such a part."""
    before = np.einsum("sn,sn->s", vectors, vectors)
    vectors -= (np.swapaxes(basis @ vectors[..., None], 1, 2) @ basis)[:, 0]
    after = np.einsum("sn,sn->s", vectors, vectors)
    new = after > 1e-10 * before
    return vectors * (new / np.sqrt(after + 1e-300))[:, None], new


def backward(
    z: Floats, weights: Floats, targets: Floats, columns: Ints, fixed: int, candidates: int
) -> Ints:
    """Drop columns, never the first `fixed`, one at a time; return the best set met on the way."""
    count, k = columns.shape
    root, every = np.sqrt(weights), np.arange(count)
    data = np.concatenate([z[columns], targets[:, None]], axis=1) * root[:, None]
    data /= np.sqrt(np.einsum("skn,skn->sk", data, data) + 1e-300)[..., None]
    gram = data @ np.swapaxes(data, 1, 2)
    gram[:, range(k + 1), range(k + 1)] += 1e-12
    # In the inverse of the Gram matrix with the target, dropping a column is a rank-one update.
    inverse = np.linalg.inv(gram)
    held, order, rss = np.zeros((count, k)), [], [1 / inverse[:, k, k]]
    held[:, :fixed] = np.inf
    for _ in range(k - fixed):
        diagonal = np.maximum(inverse.diagonal(axis1=1, axis2=2)[:, :k], 1e-300)
        weakest = (np.square(inverse[:, k, :k]) / diagonal + held).argmin(axis=1)
        column = inverse[every, weakest]
        inverse -= column[:, :, None] * (column / diagonal[every, weakest, None])[:, None]
        held[every, weakest] = np.inf
        order.append(weakest)
        rss.append(1 / inverse[:, k, k])
    rows = np.count_nonzero(weights, axis=1)
    charges = term_charges(rows, candidates, np.arange(k - fixed, -1, -1)[:, None])
    dropped = (rows * np.log(np.maximum(rss, 1e-11)) + charges).argmin(axis=0)
    columns = columns.copy()
    for step, weakest in enumerate(order):
        columns[every[step < dropped], weakest[step < dropped]] = PADDING
    return packed(columns)


def packed(columns: Ints) -> Ints:
    """The same supports with the padding moved to the end and cut to the longest."""
    padding = columns == PADDING
    columns = np.take_along_axis(columns, padding.argsort(axis=1, kind="stable"), axis=1)
    return columns[:, : max(1, (~padding).sum(axis=1).max())]
