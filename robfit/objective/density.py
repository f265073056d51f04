"""The density of the errors at a quantile, which sets the precision of quantile regression."""

import numpy as np
from scipy.special import ndtri

from robfit.arrays import Floats

_WIDEST = 0.2  # in probability, on each side
_OF_TAIL = 0.5  # the band takes in at most this share of the shorter tail
_CREDIT = 0.5  # errors at 0 count half: fitting has drawn them in, but from near by
_MOST_LOPSIDED = 3.0  # a side that is sparser than the other by more has run into outliers


def normal_density(u: Floats) -> Floats:
    return np.exp(-np.square(np.clip(u, -30, 30)) / 2) / np.sqrt(2 * np.pi)


def hall_sheather(tau: float, n: int) -> float:
    """The half-width, in probability, over which to estimate the density for 95% intervals."""
    z = ndtri(tau)
    cube = 1.5 * ndtri(0.975) ** 2 * normal_density(z) ** 2 / (2 * z**2 + 1) / n
    return float(cube ** (1 / 3))


def density_at_zero(errors: Floats, tau: float, n: int) -> tuple[float, float]:
    """The density at 0, the tau-th quantile of n errors, from those that are not 0.

    It is the slope of their normal quantile plot across Hall and Sheather's band, so it has no
    smoothing bias if they are normal. Also returns the band's half-width, in the errors' units.
    """
    band = min(hall_sheather(tau, n), _WIDEST, _OF_TAIL * min(tau, 1 - tau)) * n
    hidden = _CREDIT * max(n - len(errors) - 1, 0) / 2
    sides = [(errors[errors > 0], tau), (-errors[errors < 0], 1 - tau)]
    rises, runs = np.transpose([_reach(*side, band, hidden, n) for side in sides if len(side[0])])
    rises = np.minimum(rises, _MOST_LOPSIDED * runs * np.min(rises / runs))
    return float(normal_density(ndtri(tau)) * runs.sum() / rises.sum()), float(rises.mean())


def _reach(sizes: Floats, tau: float, band: float, hidden: float, n: int) -> tuple[float, float]:
    """How far out the band's last row lies on one side, and how far it would if normal."""
    values, counts = np.unique(sizes, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2  # tied rows share their middle rank
    rank = min(band, ranks[-1])
    rise, rows = np.interp(rank, np.append(0, ranks), np.append(0, values)), rank + hidden
    share = min(rows / (n + 1), (1 - tau) * rows / (rows + 0.5))
    return float(rise), float(ndtri(tau + share) - ndtri(tau))
