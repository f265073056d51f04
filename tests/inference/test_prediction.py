"""Intervals for new rows."""

import numpy as np
import pytest
from scipy import stats

import robfit
from tests.support.small_models import small_frame


def coverage(bounds, y):
    return np.mean((bounds["lower"] <= y) & (y <= bounds["upper"]))


def test_least_squares_formulas():
    frame = small_frame()[7:]
    model = robfit.fit("y ~ x1", frame, loss="classical", penalty="none", weights="w")
    new = frame[:5]
    x = np.c_[np.ones(5), new["x1"]]
    variance = np.diag(x @ model.vcov().to_numpy() @ x.T)
    plain = np.diag(x @ model.vcov("model").to_numpy() @ x.T)
    for interval, kind, reach in (
        ("confidence", "model", stats.t.ppf(0.95, 81) * np.sqrt(plain)),
        (
            "prediction",
            "sandwich",
            stats.t.ppf(0.95, 81) * np.sqrt(variance + model.scale**2 / new["w"]),
        ),
    ):
        bounds = model.predict(new, interval=interval, level=0.9, kind=kind)
        np.testing.assert_allclose(bounds["upper"] - bounds["fit"], reach)
        np.testing.assert_allclose(bounds["fit"] - bounds["lower"], reach)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "none"},
        {"penalty": "none", "loss": robfit.Quantile(0.2)},
        {"penalty": "none", "loss": "lts"},
        {"penalty": "lasso", "lam": 0.3, "loss": "huber"},
    ],
    ids=str,
)
def test_clean_new_rows_are_covered_after_a_fit_to_dirty_ones(options):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 3))
    y = x.sum(axis=1) + rng.standard_normal(6000) + 30 * (np.arange(6000) < 100)
    model = robfit.fit_matrix(x[:1000], y[:1000], **options)
    assert 0.93 < coverage(model.predict(x[1000:], interval="prediction"), y[1000:]) < 0.97


def test_ridge_with_more_columns_than_rows_does_not_trust_its_own_residuals():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2100, 200))
    y = x[:, :50].sum(axis=1) / 5 + rng.standard_normal(2100)
    model = robfit.fit_matrix(x[:100], y[:100], loss="classical", penalty="ridge", lam=0.1)
    assert 0.9 < coverage(model.predict(x[100:], interval="prediction"), y[100:]) < 0.99


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial"])
def test_glm_intervals(family):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4000, 1))
    mean, trials = np.exp(4 + x[:, 0] / 2), np.full(4000, 200.0 if family == "binomial" else 1)
    y = {
        "poisson": rng.poisson(mean * rng.gamma(5, 1 / 5, 4000)),
        "gamma": mean * rng.gamma(5, 1 / 5, 4000),
        "binomial": rng.binomial(200, mean / (100 + mean)) / 200,
    }[family]
    model = robfit.fit_matrix(x[:800], y[:800], family=family, penalty="none", weights=trials[:800])
    bounds = model.predict(x[800:], interval="prediction", weights=trials[0])
    assert 0.93 < coverage(bounds, y[800:]) < 0.975
    link = model.predict(x[:3], "link", "confidence")
    np.testing.assert_allclose(model.predict(x[:3], interval="confidence"), model.family.mean(link))
