"""The codes of dependent rows, with a column for each way in which they are clustered."""

import numpy as np

from robfit.arrays import Ints
from robfit.errors import InputError

_FEWEST_TO_RESAMPLE = 8


def ways(clusters: Ints | None) -> list[Ints]:
    """Each way's codes as 0, 1, ..., the way with the fewest clusters first."""
    if clusters is None:
        return []
    found: list[Ints] = sorted(
        (np.unique_inverse(codes).inverse_indices for codes in clusters.T), key=np.max
    )
    if not found[0].any():
        raise InputError("cluster has one value only: give two or more clusters.")
    return found


def crossed(first: Ints, second: Ints) -> Ints:
    """The codes of the cells that two ways form."""
    return np.unique_inverse(first * (second.max() + 1) + second).inverse_indices


def ways_to_resample(clusters: Ints | None, user: str) -> list[Ints]:
    found = ways(clusters)
    if found and (count := found[0].max() + 1) < _FEWEST_TO_RESAMPLE:
        raise InputError(
            f"{user} needs {_FEWEST_TO_RESAMPLE} clusters or more, but there are {count}. Use the "
            "Wald intervals, which are wide enough for so few, or make the clusters a factor."
        )
    return found
