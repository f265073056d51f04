"""Parts of log densities that stay accurate where differences of gammaln cancel."""

import numpy as np
from scipy.special import betaln, digamma, gammaln

from robfit.arrays import Floats


def stirling(count: Floats | float) -> Floats:
    """log(count!) - count log(count) + count."""
    count = np.maximum(count, 1e-300)
    log, inverse = np.log(count), 1 / np.maximum(count, 1)
    series = (log + np.log(2 * np.pi)) / 2 + inverse * (1 / 12 - inverse * inverse / 360)
    return np.where(count > 200, series, gammaln(count + 1) - count * (log - 1))


def digamma_remainder(x: Floats | float) -> Floats:
    """digamma(x) - log(x)."""
    return np.where(x > 1000, -(0.5 + 1 / (12 * x)) / x, digamma(x) - np.log(x))


def log_ratio_term(count: Floats | float, expected: Floats, excess: Floats) -> Floats:
    """count log(count / expected), given the excess = count - expected without rounding."""
    return count * np.log1p(np.maximum(excess / expected, -1 + 1e-16))


def log_ways(count: Floats, shape: Floats) -> Floats:
    """log choose(count + shape - 1, count)."""
    return -np.log(count + shape) - betaln(count + 1, shape)
