"""The t and F references against their definitions, known special cases and simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import robfit
from robfit.inference.satterthwaite import RowsLaw
from robfit.inference.units import Clusters

LM = {"loss": "classical", "penalty": "none"}


def test_hc3_beside_a_leverage_near_one_is_the_jackknife():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=29), 400)
    y = x + rng.normal(size=30)
    slopes = [np.polyfit(np.delete(x, row), np.delete(y, row), 1)[0] for row in range(30)]
    model = robfit.fit_matrix(x[:, None], y, **LM)
    assert model.vcov().iloc[1, 1] == pytest.approx(np.sum((slopes - model.coef["x1"]) ** 2))


def test_a_mean_has_students_interval():
    y = np.random.default_rng(0).normal(size=7)
    found = robfit.fit("y ~ 1", {"y": y}, **LM).confint().iloc[0]
    assert_allclose(found, stats.ttest_1samp(y, 0).confidence_interval())


def test_a_rare_level_has_the_interval_of_its_own_rows():
    y, g = np.random.default_rng(0).normal(size=63), ["rare"] * 3 + ["usual"] * 60
    model = robfit.fit("y ~ g", {"y": y, "g": g}, **LM)
    own = stats.ttest_1samp(y[:3], 0).confidence_interval()
    assert_allclose(model.confint().iloc[0], own)
    assert_allclose(model.predict({"g": ["rare"]}, interval="confidence").iloc[0, 1:], own)
    assert 2 < model.summary().df["gusual"] < 2.5


def test_equal_clusters_give_the_t_interval_of_their_means():
    y, g = np.random.default_rng(0).normal(size=40), np.arange(40) // 10
    found = robfit.fit("y ~ 1", {"y": y}, **LM).confint(cluster=g).iloc[0]
    assert_allclose(
        found, stats.ttest_1samp(y.reshape(4, 10).mean(axis=1), 0).confidence_interval()
    )


def test_the_moments_of_rows_are_those_of_the_quadratic_form():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(25, 3))
    summary = robfit.fit_matrix(x, rng.normal(size=25), **LM).summary()
    z = np.c_[np.ones(25), x]
    left, a = np.eye(25) - z @ np.linalg.pinv(z), np.linalg.pinv(z)[2]
    form = left @ np.diag((a / np.diag(left)) ** 2) @ left
    freedom, row = np.trace(form) ** 2 / np.sum(form**2), summary.table.loc["x2"]
    assert summary.df["x2"] == pytest.approx(freedom)
    t = row["z"] * np.sqrt(np.trace(form) / (a @ a))
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(abs(t), freedom))


def test_the_moments_of_clusters_are_those_of_the_quadratic_form():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(7), [1, 2, 2, 3, 5, 8, 13])
    u, shared = np.linalg.qr(rng.normal(size=(34, 3)) + 1)[0], rng.uniform(0.5, 1, 34)
    errors = np.eye(34) + np.outer(shared, shared) * (codes == codes[:, None])
    a, units = u[:, 0] + u[:, 2], Clusters(u, np.eye(3), codes, 1.3, shared)
    scores = (a * (codes == np.arange(7)[:, None])) @ (np.eye(34) - u @ u.T)
    form = 1.3 * scores @ errors @ scores.T
    expected = np.trace(form) / (a @ errors @ a), np.trace(form) ** 2 / np.sum(form**2)
    stretch, freedom = RowsLaw(units, np.eye(3), np.eye(3), (a @ u)[None]).coefficients
    assert_allclose([stretch[0] ** -2, freedom[0]], expected)
    assert_allclose(units.along(a), expected)


def test_tukey_covers_with_half_as_many_coefficients_as_rows():
    hits = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(30, 15))
        bounds = robfit.fit_matrix(x, rng.normal(size=30), loss="tukey", penalty="none").confint()
        hits.append(bounds["lower"] * bounds["upper"] < 0)
    assert 0.92 < np.mean(hits) < 0.98


def test_a_level_whose_rows_are_all_clipped_leaves_the_other_errors_alone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "g": ["odd"] * 2 + ["a"] * 298})
    frame["y"] = frame["x"] + rng.normal(size=300) + np.r_[-30, 30, np.zeros(298)]
    frame.loc[:1, "x"] = 1
    errors = [
        robfit.fit(formula, rows, loss="huber", penalty="none").summary().table["std_error"]
        for formula, rows in (("y ~ x + g", frame), ("y ~ x", frame[2:]))
    ]
    assert_allclose(errors[0][:2], errors[1], rtol=0.05)
    assert errors[0]["godd"] > 10


def test_two_classes_have_more_freedom_than_normal_errors():
    """A squared residual of an even coin hardly varies."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 1)), rng.integers(2, size=100)
    linear, logistic = (
        robfit.fit_matrix(x, y, family=family, **LM).summary().df["x1"]
        for family in ("gaussian", "binomial")
    )
    assert 2 * linear < logistic <= 98
