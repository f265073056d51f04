"""Debiased intervals, against least squares, optimality conditions and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import false_discovery_control

import robfit
from robfit.inference.nodewise import Nodewise
from tests.support.resample_data import debiased, linear, linear_fit, predictors


def test_nodewise_residuals_meet_the_scaled_lassos_conditions():
    rng, (n, p) = np.random.default_rng(0), (60, 200)
    x = predictors(rng, n, p) + 2 * rng.standard_normal((n, 1))
    nodewise = Nodewise.of(x, rng.uniform(0.2, 1, n), True, np.zeros(0, dtype=int))
    numbers, free = np.arange(1, 30), np.zeros((29, p + 1), dtype=bool)
    free[:, [0, 50, 60]] = True
    rows = rng.random((29, n)) > 0.05
    z = nodewise.columns.matrix.block()
    for j, kept, residual in zip(
        numbers, rows, nodewise.residuals(numbers, free, rows), strict=True
    ):
        pulls = z @ (nodewise.weights * residual)
        np.testing.assert_allclose(pulls[[0, 50, 60]], 0, atol=1e-6)
        pulls[j] = 0
        lam = np.abs(pulls).max()
        wanted = np.sqrt(2 * np.log(p - 3) / n * (nodewise.weights @ residual**2))
        assert lam <= 1.011 * wanted
        active = np.flatnonzero(np.abs(pulls) > max(lam - 1e-6, 0.989 * wanted))
        design = z[np.r_[active, 0, 50, 60]].T[kept]
        coef = np.linalg.lstsq(design, (z[j] - residual)[kept])[0]
        np.testing.assert_allclose(design @ coef, (z[j] - residual)[kept], atol=1e-9)
        assert np.all(coef[:-3] * pulls[active] >= -1e-9)


def test_a_lasso_may_need_more_predictors_than_one_round_admits(monkeypatch):
    rng = np.random.default_rng(2)
    x = predictors(rng, 80, 120) + 2 * rng.standard_normal((80, 1))
    nodewise = Nodewise.of(x, np.ones(80), True, np.zeros(0, dtype=int))
    given = np.arange(1, 11), np.tile(np.arange(121) < 3, (10, 1)), rng.random((10, 80)) > 0.05
    monkeypatch.setattr("robfit.inference.nodewise._SETTLED", 1e-7)
    together = nodewise.residuals(*given)
    monkeypatch.setattr("robfit.inference.nodewise._NEWCOMERS", 1)
    np.testing.assert_allclose(nodewise.residuals(*given), together, atol=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
def test_without_a_penalty_it_is_least_squares_with_the_hc3_sandwich(intercept):
    rng = np.random.default_rng(1)
    x, weights = 3 + predictors(rng, 3000, 4), rng.uniform(1, 2, 3000)
    y = x[:, 0] + (x[:, 1] - 3) * rng.standard_normal(3000)
    options = {"loss": "ls", "penalty": "none", "weights": weights, "intercept": intercept}
    table = debiased(robfit.fit_matrix(x, y, **options))
    design = np.c_[np.ones((3000, int(intercept))), x] * np.sqrt(weights)[:, None]
    solver, y = np.linalg.pinv(design), y * np.sqrt(weights)
    held_out = (y - design @ (solver @ y)) / (1 - np.sum(design * solver.T, axis=1))
    np.testing.assert_allclose(table["estimate"], solver @ y, rtol=1e-8)
    np.testing.assert_allclose(table["std_error"], np.sqrt(solver**2 @ held_out**2), rtol=0.005)


RESPONSES = {
    "gaussian": lambda rng, eta: eta + rng.standard_normal(len(eta)) + 20 * (rng.random(150) < 0.1),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
}


@pytest.mark.parametrize(
    ("family", "loss", "strong", "weak"),
    [
        ("gaussian", "tukey", 1.0, 0.17),
        ("gaussian", "lad", 1.0, 0.17),
        ("gaussian", "lts", 1.0, 0.17),
        ("binomial", "huber", 1.3, 0.35),
        ("poisson", "tukey", 0.7, 0.12),
    ],
)
def test_errors_are_standard_normal_in_standard_errors(family, loss, strong, weak):
    beta, errors = np.zeros(60), []
    beta[[2, 20, 40]] = strong, weak, -weak
    for run in range(8):
        rng = np.random.default_rng(run)
        x = predictors(rng, 150, 60)
        fit = robfit.fit_matrix(x, RESPONSES[family](rng, 0.5 + x @ beta), family=family, loss=loss)
        table = debiased(fit, np.arange(1, 61))
        errors.append((table["estimate"] - beta) / table["std_error"])
    errors = np.array(errors)
    assert 0.85 < errors.std() < 1.15
    assert 0.91 < np.mean(np.abs(errors) < 1.96) < 0.99
    assert abs(np.mean(errors[:, 20] - errors[:, 40]) / 2) < 0.8  # 2 if they were left at 0


@pytest.mark.parametrize("spoiled", ["rows", "unselected columns", "single cells"])
def test_outlying_rows_leave_the_table_nearly_as_without_them(spoiled):
    x, y = linear(2, n=150, p=60)
    clean = debiased(robfit.fit_matrix(x[10:], y[10:])).iloc[1:]
    if spoiled == "rows":
        x[:10], y[:10] = x[:10] + 50, y[:10] - 30
    elif spoiled == "unselected columns":
        x[:10, 5:] += 50
    else:
        x[np.arange(10), np.arange(10, 20)] = 1e4
    table = debiased(robfit.fit_matrix(x, y)).iloc[1:]
    assert np.all(np.abs(table["estimate"] - clean["estimate"]) < clean["std_error"])
    np.testing.assert_allclose(table["std_error"], clean["std_error"], rtol=0.2)


def test_it_is_equivariant():
    x, y = linear(3, outliers=6)
    units, order = np.geomspace(1e-6, 1e6, 30), np.random.default_rng(0).permutation(30)
    table = debiased(robfit.fit_matrix(x, y)).iloc[1:]
    moved = debiased(robfit.fit_matrix(((x + 7) * units)[:, order], 100 * y - 5)).iloc[1:]
    np.testing.assert_allclose(moved["z"], table["z"].iloc[order], atol=1e-4)
    expected = (100 * table["std_error"] / units).iloc[order]
    np.testing.assert_allclose(moved["std_error"], expected, rtol=1e-4)


def test_a_column_has_the_same_row_whichever_others_are_asked_for():
    fit = linear_fit(4)
    pd.testing.assert_frame_equal(debiased(fit, [9, 0, 1, 9]), debiased(fit).iloc[[9, 0, 1, 9]])
    assert debiased(fit, [], adjust="bh").shape == (0, 7)


@pytest.mark.parametrize(
    "options", [{"penalty": "lasso", "lam": 0.02}, {"penalty": "ridge", "lam": 1}, {"l1_bound": 1}]
)
def test_a_shrunken_or_crowded_fit_gives_the_sparse_fits_table(options):
    table = debiased(linear_fit(5, **options))
    np.testing.assert_allclose(table, debiased(linear_fit(5)), rtol=1e-6)


def test_adjustments():
    fit = linear_fit(6)
    holm, bh = (debiased(fit, adjust=adjust) for adjust in ("holm", "BH"))
    p = holm["p"].to_numpy()
    np.testing.assert_allclose(bh["p_adjusted"], false_discovery_control(p))
    stepped = [min(1, max(q * np.sum(p >= q) for q in p if q <= own)) for own in p]
    np.testing.assert_allclose(holm["p_adjusted"], stepped)


def test_columns_that_others_span_have_no_estimate():
    x, y = linear(7)
    x[:, 10], x[:, 11], x[:, 12] = 3.0, x[:, 0], x[:, 20] + x[:, 25]
    table = debiased(robfit.fit_matrix(x, y), adjust="holm")
    assert table.index[table.isna().any(axis=1)].tolist() == ["x11", "x12", "x13", "x21", "x26"]
    assert table["p_adjusted"].min() == pytest.approx(26 * table["p"].min())


def test_an_unselected_factor_keeps_its_reference_level():
    x, y = linear(8, n=90, p=5)
    level = np.arange(90) % 3
    frame = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 4], "g": pd.Categorical(level)})
    fit = robfit.fit("y ~ .", frame, loss="ls")
    assert fit.support == ["a", "b"]
    full = np.linalg.lstsq(np.c_[np.ones(90), x[:, [0, 4]], level == 1, level == 2], y)[0]
    np.testing.assert_allclose(debiased(fit)["estimate"].iloc[3:], full[3:], rtol=1e-5)


def test_a_level_of_one_row_has_the_error_of_one_row():
    x, y = linear(9)
    x[:, 10] = np.arange(80) == 3
    assert 0.35 < debiased(robfit.fit_matrix(x, y), [11])["std_error"].item() < 0.7


@pytest.mark.parametrize("options", [{"level": 95}, {"adjust": "bonferroni"}, {"n_jobs": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(robfit.InputError, match=next(iter(options))):
        debiased(linear_fit(0), **options)
