"""The coupled likelihoods' derivatives, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robfit
from robfit.objective.coupled.concordance import concordance
from robfit.objective.sample import Sample

N, STEP = 25, 1e-5


def problem(name, seed):
    """A family, a sample with ties and strata, its rows' weights, a block and coefficients."""
    rng, ones = np.random.default_rng(seed), np.ones(N)
    family = robfit.Cox() if name == "cox" else robfit.Multinomial(labels=tuple("abcd"))
    y = rng.random(N) < 0.7 if name == "cox" else rng.integers(4, size=N)
    sample = Sample.plain(1.0 * y, ones, 0 * ones)
    sample = replace(sample, times=1.0 * rng.integers(6, size=N), strata=rng.integers(2, size=N))
    coef = rng.normal(size=3 * family.dimensions)
    return family, sample, rng.uniform(0.5, 2, N), rng.normal(size=(3, N)), coef


def eta_of(coef, z):
    return np.squeeze(coef.reshape(len(z), -1).T @ z)


def slopes(function, at):
    steps = STEP * np.eye(len(at))
    return np.array([(function(at + step) - function(at - step)) / (2 * STEP) for step in steps])


@pytest.mark.parametrize("name", ["cox", "multinomial"])
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_derivatives_in_the_coefficients(name, seed):
    family, sample, weights, z, coef = problem(name, seed)
    likelihood = family.likelihood(sample, weights * (np.arange(N) > 2))
    local = likelihood.at(eta_of(coef, z))

    def score(coef):
        return np.ravel(z @ likelihood.at(eta_of(coef, z)).score.T)

    loss = slopes(lambda coef: likelihood.at(eta_of(coef, z)).losses.sum(), coef)
    assert_allclose(score(coef), -loss, atol=1e-6)
    hessian, (u, masses) = local.hessian(z), local.factored(z)
    assert_allclose(hessian, -slopes(score, coef), atol=1e-6)
    assert_allclose(u.T * masses @ u, hessian, atol=1e-10)
    assert_allclose(np.ravel(z @ local.times(eta_of(coef, z)).T), hessian @ coef, atol=1e-10)


@pytest.mark.parametrize("name", ["cox", "multinomial"])
def test_a_rows_score_is_the_derivative_in_its_weight(name):
    family, sample, weights, z, coef = problem(name, 0)
    eta = eta_of(coef, z)
    expected = slopes(lambda w: np.ravel(z @ family.likelihood(sample, w).at(eta).score.T), weights)
    assert_allclose(family.likelihood(sample, weights).at(eta).row_scores(z), expected, atol=1e-6)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_concordance_counts_the_pairs(seed):
    _, sample, weights, z, _ = problem("cox", seed)
    t, dead, eta = sample.times, sample.y > 0, np.round(z[0])
    outlives = (t > t[:, None]) | ((t == t[:, None]) & ~dead)
    pairs = np.outer(weights * dead, weights) * outlives * (sample.strata == sample.strata[:, None])
    expected = np.average((np.sign(eta[:, None] - eta) + 1) / 2, weights=pairs)
    assert concordance(replace(sample, weights=weights), eta) == pytest.approx(expected)
