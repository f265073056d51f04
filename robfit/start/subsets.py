"""Subsets of the rows, of which one should be nearly free of whatever has gone wrong."""

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.start.cells import Cells

_SCREENED = 20
_TAILS = (0.25, 0.4)
_LATER_TAILS = (0.15, 0.3)
_SHAKEN_TAILS, _SHAKES = (0.2, 0.3, 0.4), 8
RARE = 10


def subsample(x: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Random rows, and a few more for each column that hardly varies in those, as a rare dummy."""
    rows = np.sort(rng.choice(len(x), size, replace=False))
    head = x[rows[:31]]
    usual = np.partition(head, 15, axis=0)[15]
    chosen = [rows]
    for j in np.flatnonzero(np.mean(head == usual, axis=0) > 0.5):
        if np.count_nonzero(x[rows, j] != usual[j]) < RARE:
            chosen.append(rng.permutation(np.flatnonzero(x[:, j] != usual[j]))[:RARE])
    return np.unique(np.concatenate(chosen))


def first_subsets(cells: Cells | None, response: Floats, trim_response: bool) -> Bools:
    """All rows; and without the far rows, or either tail, in a few telling directions.

    They are the response and, given the cells, the column most like it and the principal
    components of the columns most like it and of those with the heaviest tails.
    """
    response = response - response.mean()
    response /= np.sqrt(np.mean(np.square(response))) + 1e-300
    distances = [np.abs(response - np.median(response))] if trim_response else []
    directions = [response] if trim_response else []
    if cells is None:
        return _trimmed(distances, directions, _TAILS[1:])
    z, inverse_sds = cells.clipped, cells.inverse_sds
    alike = _best(z, np.abs(z @ response.astype(np.float32)) * np.maximum(inverse_sds, 1))
    heavy = _best(z, (inverse_sds > 0) / (inverse_sds + 1e-9))
    directions += [alike[0], *_components(np.vstack([alike, response]), 2), *_components(heavy, 1)]
    return _trimmed([*distances, _squares(z), _squares(alike)], directions, _TAILS)


def around(columns: Floats, fitted: Floats, residuals: Floats) -> Bools:
    """All rows; and without those that a fit's columns, values or residuals single out."""
    distances = [_squares(columns), np.abs(residuals)]
    return _trimmed(distances, [fitted - np.median(fitted), residuals], _LATER_TAILS)


def shaken(response: Floats, rng: np.random.Generator) -> Floats:
    """All rows, and without either tail of the response, each under several random weightings."""
    kept = _trimmed([], [response], _SHAKEN_TAILS)
    return np.vstack([kept * rng.lognormal(0, 0.8, len(response)) for _ in range(_SHAKES)])


def _trimmed(distances: list[Floats], directions: list[Floats], tails: tuple[float, ...]) -> Bools:
    far = np.array([*distances, *directions, *(-direction for direction in directions)])
    return np.vstack([np.ones(far.shape[1], bool), *(_without_top(far, tail) for tail in tails)])


def _without_top(values: Floats, share: float) -> Bools:
    """Each row of values without its largest share. Ties stay together, so order is immaterial."""
    last = int(np.ceil((1 - share) * values.shape[1])) - 1
    edge = np.partition(values, last, axis=1)[:, last, None]
    slack = 1e-5 * np.abs(edge)
    below = values < edge - slack
    enough = below.sum(axis=1, keepdims=True) >= 0.55 * values.shape[1]
    tied = (values <= edge + slack).sum(axis=1, keepdims=True) > last + 1
    return np.where(tied & enough, below, values <= edge + slack)


def _best(z: Floats, merit: Floats) -> Floats:
    count = min(_SCREENED, len(z))
    best = np.argpartition(-merit, count - 1)[:count]
    return z[best[np.argsort(-merit[best])]]


def _components(cloud: Floats, count: int) -> Floats:
    cloud = cloud - cloud.mean(axis=1, keepdims=True, dtype=float)
    return np.linalg.eigh(cloud @ cloud.T)[1][:, : -count - 1 : -1].T @ cloud


def _squares(z: Floats) -> Floats:
    return np.einsum("ji,ji->i", z, z)
