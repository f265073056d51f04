"""Subsets of the rows, of which one should be nearly free of whatever has gone wrong."""

import numpy as np

from robfit.arrays import Bools, Floats

_SCREENED = 20
_TAIL = 0.3


def first_subsets(z: Floats, response: Floats, trim_response: bool) -> Bools:
    """All rows; and without the far rows, or either tail, in a few telling directions."""
    response = response - response.mean()
    response /= np.sqrt(np.mean(np.square(response))) + 1e-300
    single = response.astype(np.float32)
    centres, squares = z @ np.full(len(single), 1 / len(single), np.float32), _squares(z, "j")
    strength = np.abs(z @ single) / np.sqrt(np.maximum(squares / len(single) - centres**2, 1e-3))
    count = min(_SCREENED, len(z))
    best = np.argpartition(-strength, count - 1)[:count]
    screened = z[best[np.argsort(-strength[best])]]
    cloud = np.vstack([screened - screened.mean(axis=1, keepdims=True), response])
    axes = np.linalg.eigh(cloud @ cloud.T)[1][:, :-3:-1].T
    directions = [*(axes @ cloud), screened[0], *([response] if trim_response else [])]
    distances = [_squares(z, "i"), _squares(screened, "i")]
    distances += [np.abs(response - np.median(response))] if trim_response else []
    far = np.array([*distances, *directions, *(-d for d in directions)])
    return np.vstack([np.ones(len(response), dtype=bool), without_top(far)])


def without_top(values: Floats, share: float = _TAIL) -> Bools:
    """Each row of values without its largest share. Ties stay together, so order is immaterial."""
    last = int(np.ceil((1 - share) * values.shape[1])) - 1
    edge = np.partition(values, last, axis=1)[:, last, None]
    slack = 1e-5 * np.abs(edge)
    below = values < edge - slack
    enough = below.sum(axis=1, keepdims=True) >= 0.55 * values.shape[1]
    tied = (values <= edge + slack).sum(axis=1, keepdims=True) > last + 1
    return np.where(tied & enough, below, values <= edge + slack)


def _squares(z: Floats, keep: str) -> Floats:
    return np.einsum(f"ji,ji->{keep}", z, z)
