"""The choice of lambda under the check loss, and equivariance."""

import numpy as np
import pytest
from scipy.special import ndtri

import robfit
from robfit.objective.datafits import datafit_for
from robfit.objective.sample import Sample
from tests.support.quantile_oracle import DATA, highs


def sparse_data(seed, n=80, p=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, x[:, :3] @ [2.0, -1.5, 1.5] + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("penalty", ["scad", "mcp", "lasso", "adaptive"])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_the_default_does_not_interpolate(penalty, shift):
    x, y = sparse_data(0)
    y[:8] += shift
    support = robfit.fit_matrix(x, y, loss="lad", penalty=penalty).support
    assert support[:3] == ["x1", "x2", "x3"]
    assert len(support) < 8  # what it would take to fit the shifted rows


def test_noise_selects_next_to_nothing():
    rng = np.random.default_rng(1)
    draws = ((rng.normal(size=(60, 200)), rng.standard_t(2, 60)) for _ in range(10))
    assert sum(len(robfit.fit_matrix(x, y, loss="lad").support) for x, y in draws) <= 3


def test_a_term_that_moves_only_the_spread_is_found_in_the_tail():
    rng = np.random.default_rng(2)
    x = rng.random((600, 8))
    y = 3 * x[:, 0] + (0.2 + 2 * x[:, 1]) * rng.normal(size=600)
    assert robfit.fit_matrix(x, y, loss="lad").support == ["x1"]
    assert robfit.fit_matrix(x, y, loss=robfit.Quantile(0.9)).support == ["x1", "x2"]


@pytest.mark.parametrize("kind", ["continuous", "integers"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "none"},
        {"penalty": "mcp", "lam": "robebic"},
        {"penalty": "adaptive", "lam": "wlj"},
        {"penalty": "enet", "lam": 0.1},
        {"penalty": "lasso", "lam": robfit.CV(folds=3)},
    ],
    ids=str,
)
def test_fits_are_equivariant(kind, options):
    rng = np.random.default_rng(3)
    x, y = DATA[kind](rng, 60, 6)
    moved = (x * 10.0 ** rng.uniform(-3, 3, 6) + 5)[:, ::-1]
    model = robfit.fit_matrix(x, y, loss=robfit.Quantile(0.25), **options)
    mirrored = robfit.fit_matrix(moved, 40 - 250 * y, loss=robfit.Quantile(0.75), **options)
    np.testing.assert_allclose((40 - mirrored.fitted) / 250, model.fitted, atol=1e-6)


def test_the_rule_of_wang_li_and_jiang():
    x, y = sparse_data(4, 81, 8)
    first = highs(x, y, 0.5)
    slopes = np.mean(np.abs(y - first[0] - x @ first[1:])) * np.log(81) / (81 * np.abs(first[1:]))
    model = robfit.fit_matrix(x, y, loss="lad", penalty="adaptive", lam="wlj")
    np.testing.assert_allclose(model.coef, highs(x, y, 0.5, slopes), atol=1e-8)
    y[0] = 1e9
    model = robfit.fit_matrix(x, y, loss="lad", penalty="adaptive", lam="wlj")
    assert {"x1", "x2", "x3"} <= set(model.support)


@pytest.mark.parametrize("tau", [0.1, 0.5, 0.8])
def test_the_validation_loss_is_bounded_and_least_at_the_quantile(tau):
    y = np.exp(ndtri((np.arange(4000) + 0.5) / 4000) * 1.5)
    y[-1] = 1e12
    sample = Sample.plain(y, np.ones(4000), np.zeros(4000))
    guesses = np.append(np.quantile(y, tau) * np.exp(np.linspace(-0.5, 0.5, 21)), -1e12)
    datafit = datafit_for(robfit.Gaussian(), robfit.Quantile(tau), sample)
    losses = np.array([*datafit.validation_losses(np.tile(guesses[:, None], 4000))])
    assert losses.mean(axis=1).argmin() == 10
    assert losses.max() < 100


def test_cross_validation_predicts_the_quantile():
    x, y = sparse_data(5, 2200, 10)
    options = {"loss": robfit.Quantile(0.8), "penalty": "lasso", "lam": robfit.CV(folds=4)}
    model = robfit.fit_matrix(x[:200], y[:200], **options)
    assert np.mean(y[200:] < model.predict(x[200:])) == pytest.approx(0.8, abs=0.07)
    np.testing.assert_allclose(model.coef[1:4], [2, -1.5, 1.5], atol=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": "wlj", "loss": "lad"}, 'penalty="adaptive"'),
        ({"lam": "wlj", "penalty": "adaptive"}, 'loss="lad"'),
        ({"lam": "wlj", "penalty": "adaptive", "loss": "lad"}, "twice as many"),
        ({"loss": "lad", "family": "poisson"}, "does not suit the Poisson"),
        ({"loss": "lad", "family": "gamma"}, "does not suit the Gamma"),
    ],
)
def test_refusals(options, message):
    x, y = sparse_data(6, 20, 12)
    with pytest.raises(robfit.InputError, match=message):
        robfit.fit_matrix(x, np.ceil(np.abs(y)), **options)


@pytest.mark.parametrize("tau", [0, 1, 50, np.nan, "0.5", [0.25, 0.75]])
def test_tau_is_checked(tau):
    with pytest.raises(robfit.InputError, match="tau"):
        robfit.Quantile(tau)
