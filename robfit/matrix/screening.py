"""The search among all columns for those that violate the first-order conditions.

Two bounds spare nearly every exact product. With the sizes under a reference score u0 known,
|z'u| <= |a z'u0| + |z| |u - a u0| for any a. The columns that this leaves in doubt are tried in
16 bits, and only those that are still in doubt are read in full.
"""

from collections.abc import Callable

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.compiled import helper, kernel
from robfit.matrix.kernels import LEVELS


class Screen:
    """`sizes` has the lambda at which each group would enter: exact wherever it matters."""

    def __init__(
        self,
        z: Floats,
        coarse: Callable[[], Ints],
        lengths: Floats,
        starts: Ints,
        inverse_slopes: Floats,
    ) -> None:
        self._z, self._coarse, self._starts = z, coarse, starts
        self._steps, self._inverse_slopes = lengths / LEVELS, inverse_slopes
        self._reach = np.sqrt(np.add.reduceat(lengths**2, starts[:-1])) * inverse_slopes
        self._reference = np.zeros(z.shape[1])
        self.sizes: Floats = np.zeros(len(inverse_slopes))
        self._bounds = np.zeros(len(inverse_slopes))

    def update(self, score: Floats, outside: Bools, level: float) -> None:
        _screen(
            *(self._z, self._coarse(), self._steps, self._starts, LEVELS),
            *(self._inverse_slopes, self._reach, self._reference, self._bounds, self.sizes),
            *(score, outside, level),
        )


@helper
def _compare(score: Floats, reference: Floats) -> tuple[float, float, float, float]:
    """The score's two norms, its multiple of the reference, and its distance from that."""
    absolute = square = overlap = base = distance = 0.0
    for i in range(len(score)):
        absolute, square = absolute + abs(score[i]), square + score[i] ** 2
        overlap, base = overlap + score[i] * reference[i], base + reference[i] ** 2
    along = overlap / max(base, 1e-300)
    for i in range(len(score)):
        distance += (score[i] - along * reference[i]) ** 2
    return absolute, np.sqrt(square), abs(along), np.sqrt(distance)


@kernel
def _screen(
    z: Floats,
    coarse: Ints,
    steps: Floats,
    starts: Ints,
    levels: int,
    inverse_slopes: Floats,
    reach: Floats,
    reference: Floats,
    bounds: Floats,
    sizes: Floats,
    score: Floats,
    outside: Bools,
    level: float,
) -> None:
    """When the reference spares too few groups, the score becomes the reference."""
    absolute, length, along, distance = _compare(score, reference)
    error, doubtful = absolute / (2 * levels) + 1e-4 * length, 0
    for g in range(len(sizes)):
        doubtful += outside[g] & (along * bounds[g] + reach[g] * distance > level)
    renew, single = 5 * doubtful > len(sizes), np.empty(len(score), np.float32)
    for i in range(len(score)):
        single[i] = score[i] / (length + 1e-300)
        reference[i] = score[i] if renew else reference[i]
    for g in range(len(sizes)):
        if not (renew or (outside[g] and along * bounds[g] + reach[g] * distance > level)):
            sizes[g] = min(along * bounds[g], sizes[g])
            continue
        total = 0.0
        for j in range(starts[g], starts[g + 1]):
            rough = np.float32(0)
            for i in range(len(single)):
                rough += np.float32(coarse[j, i]) * single[i]
            total += (rough * steps[j]) ** 2
        sizes[g] = np.sqrt(total) * length * inverse_slopes[g]
        most = sizes[g] + reach[g] * error
        bounds[g] = most if renew else bounds[g]
        if outside[g] and most > level:
            total = 0.0
            for j in range(starts[g], starts[g + 1]):
                exact = 0.0
                for i in range(len(score)):
                    exact += z[j, i] * score[i]
                total += exact**2
            sizes[g] = np.sqrt(total) * inverse_slopes[g]
