"""Cheap guesses at better subsets, from least squares on the columns that a fit uses."""

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.objective.trimmed.datafit import TrimmedFit, smallest

_BORDER = 60  # rows on either side of the cut that may be exchanged
_MOST_DRAWS, _LEAST_DRAWS, _DRAW_WORK = 500, 20, 2e7
_DRAW_ROWS, _DRAW_STEPS = 1500, 4
_HOPELESS = 3.0  # times the cost of the best draw
_BLOCK_CELLS = 1 << 20


def compact(z: Floats, ridge: Floats) -> tuple[Floats, Floats]:
    """Columns and ridge terms with the same fits, of which at most n have a ridge term."""
    ridged = ridge > 0
    if ridged.sum() <= z.shape[1]:
        return z, ridge
    sizes, axes = np.linalg.eigh((z[ridged].T / ridge[ridged]) @ z[ridged])
    basis = (axes * np.sqrt(np.maximum(sizes, 0))).T
    return np.vstack([z[~ridged], basis]), np.append(ridge[~ridged], np.ones(len(basis)))


def _gram(z: Floats, weights: Floats, ridge: Floats) -> Floats:
    """For each row of weights; slightly raised, since a subset may not inform every column."""
    rooted = z * np.sqrt(weights)[..., None, :]
    gram = rooted @ rooted.swapaxes(-1, -2)  # NumPy halves the work of a symmetric product
    diagonal = np.einsum("...kk->...k", gram)
    diagonal += ridge + 1e-11 * diagonal + 1e-11 * weights.sum(axis=-1, keepdims=True) + 1e-300
    return gram


def exchanges(
    z: Floats, ridge: Floats, datafit: TrimmedFit, eta: Floats, rows: Bools, count: int
) -> list[Bools]:
    """The subsets, one exchange of rows away, in which a quadratic model promises most gain.

    A concentration step judges rows by their residuals alone. This also counts how the fit would
    move, which matters once there are many coefficients.
    """
    score, curvature = datafit.classical.derivatives(eta)[0], datafit.classical.irls_weights(eta)
    root = np.sqrt(curvature)
    residuals = np.divide(score, root, out=np.zeros(len(root)), where=root > 0)
    solved = np.linalg.inv(_gram(z, curvature * rows, ridge)) @ z
    hat = curvature * np.einsum("ki,ki->i", z, solved)
    room = np.where(rows, np.maximum(1 - hat, 1e-9), 1 + hat)
    order = np.argsort(residuals**2 / room)
    leaving, joining = order[rows[order]][-_BORDER:], order[~rows[order]][:_BORDER]
    out, new = residuals[leaving, None], residuals[joining]
    cross = (z[:, leaving] * root[leaving]).T @ (solved[:, joining] * root[joining])
    left = room[leaving, None]
    change = new**2 * left - out**2 * room[joining] + 2 * out * new * cross
    change /= left * room[joining] + cross**2
    strata = datafit.family.strata(datafit.sample)
    hopeless = ~(change < np.mean(residuals[rows] ** 2))
    change[hopeless | (strata[leaving, None] != strata[joining])] = np.inf
    subsets = []
    for pair in np.argsort(change, axis=None)[: min(count, np.isfinite(change).sum())]:
        subsets.append(rows.copy())
        subsets[-1][[leaving[pair // len(joining)], joining[pair % len(joining)]]] = False, True
    return subsets


def elemental_subsets(
    z: Floats, ridge: Floats, datafit: TrimmedFit, count: int, rng: np.random.Generator
) -> list[Bools]:
    """The best few different subsets that fits to a handful of random rows lead to."""
    part, n = datafit, z.shape[1]
    chosen = np.sort(rng.permutation(n)[: max(_DRAW_ROWS, 10 * len(z))])
    if len(chosen) < n:
        part, ridge = datafit.on(datafit.sample.take(chosen)), ridge * len(chosen) / n
    few = z[:, chosen]
    draws = int(np.clip(_DRAW_WORK / (few.size * len(z) + 1), _LEAST_DRAWS, _MOST_DRAWS))
    blocks = np.array_split(range(draws), min(draws, 1 + draws * few.size // _BLOCK_CELLS))
    fits = [_concentrated(few, ridge, part, len(block), rng) for block in blocks]
    coef, costs = (np.concatenate(parts) for parts in zip(*fits, strict=True))
    order = np.argsort(costs)
    order = order[costs[order] <= _HOPELESS * costs[order[0]]]
    best = order[np.diff(costs[order], prepend=-np.inf) > 1e-9 * costs[order]][:count]
    return list(datafit.subset(coef[best] @ z + datafit.sample.offset))


def _concentrated(
    z: Floats, ridge: Floats, datafit: TrimmedFit, draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The coefficients and costs of random elemental fits after a few concentration steps."""
    sample, family = datafit.sample, datafit.family
    targets = family.initial_eta(sample.y, sample.weights) - sample.offset
    size = min(max(int(np.sum(ridge == 0)), 3), datafit.h)
    rows = smallest(rng.random((draws, len(sample))), size)
    for _ in range(_DRAW_STEPS):
        weights = rows * sample.weights / rows.mean()
        gradients = (weights * targets) @ z.T
        coef = np.linalg.solve(_gram(z, weights, ridge), gradients[..., None])[..., 0]
        eta = coef @ z + sample.offset
        rows = datafit.subset(eta)
    deviance = np.where(rows, sample.weights * family.deviance(sample.y, eta), 0)
    return coef, deviance.sum(axis=1) / rows.mean() + coef**2 @ ridge
