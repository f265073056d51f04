"""Trimmed objectives from their definitions, and their minima by enumeration."""

from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def linear(seed, n=60, p=6, bad=6):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    y = 1 + 2 * x[:, 0] - 1.5 * x[:, 1] + 0.5 * rng.standard_normal(n)
    y[:bad] += 15
    return x, y


def logistic(seed, n=200, p=2, bad=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    y = (rng.random(n) < expit(-0.5 + 2 * x[:, 0] - 1.5 * x[:, 1])).astype(float)
    x[:bad, :2] += [6, -6]
    y[:bad] = 0
    return x, y


def trimmed_squares(x, y, coef, h, weights=None):
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    return np.sort(weights * (y - coef[0] - x @ coef[1:]) ** 2)[:h].sum() / (2 * h)


def subsets(rows, h):
    return map(list, combinations(rows, h))


def elastic_net(loss, x, l1, l2):
    """The minimum and the minimizer; `loss` gives the value and the gradient in eta."""
    p = x.shape[1]

    def objective(parts):
        slopes = parts[1 : p + 1] - parts[p + 1 :]
        value, gradient = loss(parts[0] + x @ slopes)
        pull = gradient @ x + l2 * slopes
        value += l1 * parts[1:].sum() + l2 * slopes @ slopes / 2
        return value, np.r_[gradient.sum(), l1 + pull, l1 - pull]

    bounds, precision = [(None, None)] + [(0, None)] * (2 * p), {"ftol": 1e-15, "gtol": 1e-10}
    best = minimize(objective, np.zeros(2 * p + 1), jac=True, bounds=bounds, options=precision)
    return best.fun, np.r_[best.x[0], best.x[1 : p + 1] - best.x[p + 1 :]]


def squares(y, weights):
    return lambda eta: (np.mean(weights * (y - eta) ** 2) / 2, weights * (eta - y) / len(y))


def deviance(y):
    return lambda eta: (np.mean(np.logaddexp(0, eta) - y * eta), (expit(eta) - y) / len(y))
