"""Parts of log densities that stay accurate where differences of gammaln cancel."""

import numpy as np
from scipy.special import betaln, digamma, gammaln

from robfit.arrays import Floats

_SERIES, _SERIES_FROM = 1 / np.array([1188, -1680, 1260, -360, 12]), 12  # Stirling's, to 3e-15


def stirling(count: Floats | float) -> Floats:
    """log(count!) - count log(count) + count."""
    counts = np.maximum(count, 1e-300).ravel()
    log, inverse = np.log(counts), 1 / np.maximum(counts, 1)
    result = inverse * np.polyval(_SERIES, inverse * inverse) + (log + np.log(2 * np.pi)) / 2
    small = np.flatnonzero(counts < _SERIES_FROM)  # only these pay for gammaln
    result[small] = gammaln(counts[small] + 1) - counts[small] * (log[small] - 1)
    return result.reshape(np.shape(count))


def digamma_remainder(x: Floats | float) -> Floats:
    """digamma(x) - log(x)."""
    return np.where(x > 1000, -(0.5 + 1 / (12 * x)) / x, digamma(x) - np.log(x))


def log_ratio_term(count: Floats | float, expected: Floats, excess: Floats) -> Floats:
    """count log(count / expected), given the excess = count - expected without rounding."""
    return count * np.log1p(np.maximum(excess / expected, -1 + 1e-16))


def log_ways(count: Floats, shape: Floats) -> Floats:
    """log choose(count + shape - 1, count)."""
    return -np.log(count + shape) - betaln(count + 1, shape)
