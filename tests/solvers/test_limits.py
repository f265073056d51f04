"""Limits on the slopes, against bounded least squares and the first-order conditions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

import robfit

LOW, HIGH = -0.3, 0.7


def drawn(n=80, p=8):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))) * rng.uniform(0.7, 1.5, p)
    return x, 1 + x[:, :4] @ [1.5, -1, 0.5, 0.4] + 0.5 * rng.normal(size=n)


def bounded_least_squares(x, y, low, high, ridge=0.0):
    centred, p = x - x.mean(axis=0), x.shape[1]
    rows, target = np.vstack([centred, ridge * np.eye(p)]), np.append(y - y.mean(), np.zeros(p))
    return lsq_linear(rows, target, (low, high), method="bvls", tol=1e-14).x


@pytest.mark.parametrize("penalty", ["none", "scad", "mcp", "lasso", "adaptive", "enet"])
def test_the_refit_is_bounded_least_squares(penalty):
    x, y = drawn()
    slopes = robfit.fit_matrix(x, y, loss="ls", penalty=penalty, limits=(LOW, HIGH)).coef[1:]
    used = np.flatnonzero(slopes)
    assert_allclose(slopes.iloc[used], bounded_least_squares(x[:, used], y, LOW, HIGH), atol=1e-8)
    assert HIGH - 1e-12 < slopes["x1"] <= HIGH


def test_wide_ridge():
    x, y = drawn(20, 200)
    options = {"loss": "ls", "penalty": "ridge", "lam": 0.1, "standardize": False}
    fit = robfit.fit_matrix(x, y, limits=(-0.01, 0.03), **options)
    assert_allclose(fit.coef[1:], bounded_least_squares(x, y, -0.01, 0.03, 2**0.5), atol=1e-8)


@pytest.mark.parametrize("loss", [robfit.Tukey(), robfit.Huber(), robfit.Cauchy(), robfit.Hampel()])
def test_a_robust_lasso_meets_the_first_order_conditions(loss):
    x, y = drawn()
    y[:6] += 30
    options = {"penalty": "lasso", "lam": 0.05, "standardize": False}
    fit = robfit.fit_matrix(x, y, loss=loss, limits=(0, HIGH), **options)
    slopes = fit.coef.to_numpy()[1:]
    pull = x.T @ loss.psi(fit.residuals.to_numpy() / fit.scale) * fit.scale / len(y)
    assert_allclose(np.clip(slopes + pull - 0.05, 0, HIGH), slopes, atol=1e-8)
    assert fit.outliers().nlargest(6, "residual").index.sort_values().tolist() == [*range(6)]


@pytest.mark.parametrize("penalty", ["none", "scad"])
def test_the_scale_is_that_of_the_limited_model(penalty):
    """At the scale of the free fit, a limit that the data contradict would reject every row."""
    x, y = drawn(200)
    fit = robfit.fit_matrix(x, y - 9 * x[:, 1], penalty=penalty, limits=(0, None))
    assert fit.coef[1:].min() == 0
    assert fit.scale == pytest.approx(fit.residuals.std(), rel=0.2)


def test_a_mirrored_column_is_no_alias_under_limits():
    x, y = drawn()
    both, options = np.column_stack([x[:, 1], -x[:, 1]]), {"loss": "ls", "penalty": "lasso"}
    free = robfit.fit_matrix(both[:, :1], -x[:, 1] + y / 9, lam=0.01, **options)
    for limits in ((0, None), {"x1": (0, None)}):
        fit = robfit.fit_matrix(both, -x[:, 1] + y / 9, lam=0.01, limits=limits, **options)
        assert_allclose(fit.fitted, free.fitted, atol=1e-8)


def test_a_path_and_a_stored_fit_keep_the_limits(tmp_path):
    x, y = drawn()
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, g=list("abcd") * 20)
    limits = {"x0": (0, HIGH), "x1": (LOW, 0)}
    path = robfit.path("y ~ .", data, limits=limits)
    assert path.converged.all()
    assert HIGH - 1e-12 < path.coef["x0"].max() <= HIGH
    assert LOW <= path.coef["x1"].min() < LOW + 1e-12
    robfit.fit("y ~ .", data, limits=limits | {"g": (0, 0)}, penalty="none").save(tmp_path / "fit")
    coef = robfit.load(tmp_path / "fit").update().coef
    assert_allclose(coef[["x0", "x1", "gb", "gc", "gd"]], [HIGH, LOW, 0, 0, 0])
