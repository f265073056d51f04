"""Normal priors against plain linear algebra, and the learned prior against exact enumeration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from robfit.matrix.standardizing import standardize
from robfit.solvers import propagation
from robfit.solvers.propagation import Prior, propagate
from robfit.solvers.table import normal_model
from robfit.start.evidence import ridge_deviance, target_variance


def regression(n, p, effects):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(n, p)), rng.uniform(0.5, 2, n)
    target = x[:, : len(effects)] @ effects + rng.normal(size=n) / np.sqrt(weights)
    columns = standardize(x, weights, True)
    return normal_model(columns, np.arange(p + 1), weights, target), columns.matrix.block().T


def marginal(model, z, mean, variance, noise):
    """-2 log density of the target at unit weights, and its variance."""
    total = z * variance @ z.T + np.diag(noise / model.weights)
    density = multivariate_normal(z @ mean, total).logpdf(model.target)
    return -2 * density + np.log(model.weights).sum(), total


@pytest.mark.parametrize("p", [6, 40])
def test_the_posterior_under_normal_priors(p):
    (model, z), rng = regression(20, p, [1.0]), np.random.default_rng(1)
    mean, variance = rng.normal(size=p + 1), rng.uniform(0.1, 2, p + 1)
    found, (deviance, total) = (
        model.posterior(mean, variance, 0.7),
        marginal(model, z, mean, variance, 0.7),
    )
    covariance = np.linalg.inv(z.T * model.weights @ z / 0.7 + np.diag(1 / variance))
    assert_allclose(
        found.coef, covariance @ (z.T * model.weights @ model.target / 0.7 + mean / variance)
    )
    assert_allclose(found.precision, np.diag(z.T @ np.linalg.solve(total, z)))
    assert_allclose(found.deviance + 20 * np.log(2 * np.pi * 0.7), deviance)
    assert_allclose(model.row_variances(), np.diag(z @ covariance @ z.T))


@pytest.mark.parametrize("p", [6, 40])
def test_the_ridge_deviance_is_the_least_over_the_prior_variance(p):
    model, z = regression(20, p, [1.0, -1.0])
    flat = propagation.FLAT * target_variance(model.weights, model.target)
    exact = min(
        marginal(model, z, np.zeros(p + 1), np.append(flat, np.full(p, v)), 1.0)[0]
        for v in np.geomspace(1e-3, 10, 60)
    )
    assert ridge_deviance(z.T[:1], z.T[1:], model.weights, model.target, 20, 1.0) == pytest.approx(
        exact, abs=0.2
    )


def test_propagation_comes_near_the_exact_posterior_of_a_given_mixture(monkeypatch):
    monkeypatch.setattr(propagation, "_SHARE_STEPS", 0)
    (model, z), variances, shares = (
        regression(40, 7, [1.0, 0.3]),
        np.array([1e-3, 1.0]),
        np.array([0.7, 0.3]),
    )
    prior = Prior.initial(np.arange(8), np.append(np.inf, np.ones(7)), 40, 1.0, 1.0, False)
    found = propagate(model, replace(prior, components=variances, shares=shares), 40, 50, 1e-12)
    means, masses = [], []
    for kinds in map(list, product(range(2), repeat=7)):
        variance = np.append(prior.variance[0], variances[kinds])
        deviance, total = marginal(model, z, np.zeros(8), variance, 1.0)
        masses.append(np.exp(-deviance / 2) * shares[kinds].prod())
        means.append(variance * (z.T @ np.linalg.solve(total, model.target)))
    assert_allclose(found.posterior.coef, np.average(means, 0, masses), atol=0.02)
    assert found.deviance == pytest.approx(-2 * np.log(np.sum(masses)), abs=0.3)
