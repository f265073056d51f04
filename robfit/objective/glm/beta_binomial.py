"""Successes out of trials whose probability varies from row to row as a Beta variable."""

import numpy as np

from robfit.arrays import Floats
from robfit.objective.glm.quadrature import ORDER, in_blocks, panels, sum_rule
from robfit.objective.glm.special import log_ways

_CORRELATION_RANGE = (1e-9, 0.999)
_BODY = np.arange(-7.5, 8, 2.5)  # in standard deviations


def log_density(count: Floats, mean: Floats, trials: Floats, inflation: Floats) -> Floats:
    """The variance is `inflation` times the binomial's, as far as the trials allow."""
    correlation = np.clip((inflation - 1) / np.maximum(trials - 1, 1), *_CORRELATION_RANGE)
    total, share = 1 / correlation - 1, np.clip(mean / trials, 1e-200, 1 - 1e-16)
    ways = log_ways(count, share * total) + log_ways(trials - count, (1 - share) * total)
    return ways - log_ways(trials, total)


def steps(trials: Floats) -> Floats:
    """Distances from a pole or a steep end of the density, between which it is smooth."""
    return ORDER * 3.0 ** np.arange(np.log(np.max(trials, initial=ORDER) / ORDER) / np.log(3) + 1)


def between(first: Floats, last: Floats, mean: Floats, trials: Floats, inflation: Floats) -> Floats:
    """The probability of a count from `first` to `last`."""

    def block(*columns: Floats) -> Floats:
        low, high, mean, trials, inflation = (values[:, None] for values in columns)
        sd = np.sqrt(np.abs(np.maximum(inflation, 1) * mean * (1 - mean / trials)))
        body, away = np.ceil((mean + sd * _BODY) / ORDER) * ORDER, np.append(0, steps(trials))
        edges = np.hstack([low + away, body, high + 1 - away])
        row, start, width = panels(np.clip(edges, low, np.maximum(high + 1, low)))
        count, mass = sum_rule(start, width)
        mass *= np.exp(log_density(count, mean[row], trials[row], inflation[row]))
        return np.minimum(np.bincount(row, mass.sum(axis=1), len(low)), 1.0)

    return in_blocks(block, *np.broadcast_arrays(first, last, mean, trials, inflation))
