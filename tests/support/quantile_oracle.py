"""Independent answers for the check loss, from HiGHS, and data to ask them about."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def objective(x, y, coef, tau, slopes=0.0, weights=None):
    residuals = y - coef[0] - x @ coef[1:]
    loss = np.average(2 * residuals * (tau - (residuals < 0)), weights=weights)
    return loss + np.sum(slopes * np.abs(coef[1:]))


def highs(x, y, tau, slopes=0.0, weights=None, bound=None, intercept=True):
    """The coefficients, intercept first, that minimize `objective`."""
    n, p = x.shape
    shares = np.ones(n) if weights is None else weights / weights.mean()
    design = sparse.csr_array(np.column_stack([np.full(n, float(intercept)), x]))
    slopes = n * np.append(0, np.broadcast_to(slopes, p))
    costs = np.concatenate([slopes, slopes, 2 * tau * shares, 2 * (1 - tau) * shares])
    matrix = sparse.hstack([design, -design, sparse.eye_array(n), -sparse.eye_array(n)])
    counted = np.concatenate([[0], np.ones(p), [0], np.ones(p), np.zeros(2 * n)])
    limit = {} if bound is None else {"A_ub": counted[None], "b_ub": [bound]}
    result = linprog(costs, A_eq=matrix, b_eq=y, **limit)
    assert result.success
    return result.x[: p + 1] - result.x[p + 1 : 2 * p + 2]


def breach(x, y, coef, tau, gradient, slack, weights=None):
    """The least breach of the first-order conditions over all subgradients of the loss.

    The penalty's subgradient in slope j may be anything within slack[j] of gradient[j].
    """
    n = len(y)
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    residuals = y - coef[0] - x @ coef[1:]
    on_fit = np.abs(residuals) < 1e-8 * np.mean(np.abs(y))
    low = np.where(on_fit | (residuals < 0), 2 * tau - 2, 2 * tau)
    high = np.where(on_fit | (residuals > 0), 2 * tau, 2 * tau - 2)
    pull = np.column_stack([np.ones(n), x]).T * shares
    gradient, slack = np.append(0, gradient), np.append(0, slack)
    matrix = np.column_stack([np.vstack([pull, -pull]), -np.ones(2 * len(pull))])
    limits = np.concatenate([gradient + slack, slack - gradient])
    bounds = [*zip(low, high, strict=True), (0, None)]
    return linprog(np.append(np.zeros(n), 1), matrix, limits, bounds=bounds).fun


def _continuous(rng, n, p):
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    return x, 1 + x[:, :3] @ [2.0, -1.0, 1.0] + rng.standard_t(3, n)


def _integers(rng, n, p):
    x = rng.integers(0, 3, (n, p)).astype(float)
    return x, x[:, 0] - x[:, 1] + rng.integers(0, 3, n)


def _dummies(rng, n, p):
    x = np.eye(p + 1)[rng.permutation(np.arange(n) % (p + 1))][:, 1:]
    return x, rng.poisson(1 + 3 * x[:, 0]).astype(float)


def _repeated_rows(rng, n, p):
    x, y = _continuous(rng, n, p)
    rows = rng.integers(0, n // 2, n)
    return x[rows], y[rows]


def _mostly_zero(rng, n, p):
    x, y = _continuous(rng, n, p)
    return x, np.maximum(y - 2, 0)


def _exact_fit(rng, n, p):
    x = rng.normal(size=(n, p))
    return x, 3 + 2 * x[:, 0] - x[:, 1] + 10 * (np.arange(n) % 8 == 0)


DATA = {
    make.__name__[1:]: make
    for make in (_continuous, _integers, _dummies, _repeated_rows, _mostly_zero, _exact_fit)
}
