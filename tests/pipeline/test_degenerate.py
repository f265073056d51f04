"""Exact fits, ties, rare levels, redundant columns and the smallest models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit
from robfit.solvers import irls
from tests.support.awkward_data import LOSSES, ROW, answers, fit, models, tame, with_cell


@models("gaussian", "poisson", "gamma")
def test_a_constant_response(model):
    result = fit(tame(model["family"]).assign(y=3.0), model)
    # Robust Poisson scores are centred for counts that vary, which these do not.
    assert_allclose(result.fitted, 3, rtol=0.03 if model["family"] == "poisson" else 1e-10)
    assert_allclose(result.coef.iloc[1:], 0, atol=1e-10)
    assert result.outliers().empty
    assert result.support == [] or model["penalty"] == "none"
    answers(result)


@models("gaussian", turn=1)
def test_a_response_of_zeros(model):
    result = fit(tame("gaussian").assign(y=0.0), model)
    assert not result.coef.any()
    assert (answers(result)["anova"][:, 2] == 1).all()


@models("gaussian", "gamma", robust=True, turn=1)
def test_an_exact_line_with_one_outlier(model):
    data = tame("gaussian", 30)
    line = 1 + 2 * data["x1"]
    data["y"] = line if model["family"] == "gaussian" else np.exp(line)
    result = fit(with_cell(data, "y", 500), model)
    assert_allclose(result.coef, [1, 2, 0, 0], atol=1e-9)
    assert result.support == ["x1"] or model["penalty"] == "none"
    assert result.outliers().index.tolist() == [7]
    assert_allclose(result.confint("x1"), 2)
    answers(result)


@models("gaussian", robust=True, turn=2)
def test_ties_in_the_response_do_not_collapse_the_scale(model):
    data = tame(model["family"])
    data["y"] = data["y"].clip(lower=data["y"].quantile(0.6))
    result, classical = fit(data, model), robfit.fit("y ~ .", data, loss="classical")
    assert result.scale > 0.4 * classical.scale
    assert len(result.outliers()) <= 20
    answers(result)


@models(turn=1)
def test_a_rare_level_a_rare_dummy_and_a_column_of_mostly_zeros(model):
    data = tame(model["family"])
    data["g"] = np.where(ROW < 3, "rare", np.where(ROW % 2, "a", "b"))
    data["dummy"], data["zeros"] = ROW % 10 == 0, np.where(ROW % 10 < 7, 0, data["x3"] ** 2)
    result = fit(data, model)
    assert result.support == ["x1", "x2"] or model["penalty"] == "none"
    bounds = result.confint(level=0.9999).filter(regex="^(g|dummy|zeros)", axis=0)
    assert (bounds["lower"] < 0).all() and (bounds["upper"] > 0).all()
    answers(result)


@models("gaussian", "poisson", "gamma", turn=2)
def test_a_level_of_three_rows_is_fitted_or_else_reported(model):
    data = tame(model["family"]).assign(g=np.where(ROW < 3, "rare", "common"))
    data.loc[:2, "y"] = data["y"] + 8 if model["family"] == "gaussian" else 30 * data["y"] + 30
    result = fit(data, model)
    assert result.coef["grare"] > 2 or "Mostly flagged: g = rare" in str(result.summary())


@models(turn=2)
def test_constant_and_repeated_columns_change_nothing(model):
    data = tame(model["family"])
    extras = {"three": 3.0, "rounded": (0.1 + ROW) - ROW, "one": "a", "copy": 2 * data["x1"] + 1}
    if model["penalty"] == "none":
        extras["total"] = data["x1"] + 2 * data["x2"]
    result = fit(data.assign(**extras), model)
    assert_allclose(result.fitted, fit(data, model).fitted, rtol=0.01, atol=0.01)
    assert np.count_nonzero(result.coef) <= 4
    assert f"{len(extras)} columns held at 0" in str(result.summary())
    answers(result)


def test_a_start_on_a_column_that_is_constant_up_to_rounding():
    data = tame("gamma")
    model = {"family": "gamma", "loss": "classical", "penalty": "none"}
    result = fit(data.assign(rounded=(0.1 + ROW) - ROW), model)
    assert_allclose(result.fitted, fit(data, model).fitted, rtol=1e-6)


@models()
def test_one_predictor_none_and_an_empty_selection(model):
    data = tame(model["family"])
    one, none = fit(data, model, "y ~ x1"), fit(data, model, "y ~ 1")
    useless = pd.concat([data.assign(x3=0), data.assign(x3=1)], ignore_index=True)
    empty = fit(useless, model, "y ~ x3", penalty="scad")
    assert (one.support, none.support, empty.support) == (["x1"], [], [])
    assert "No term is selected" in str(empty.summary())
    assert data["y"].quantile(0.2) <= none.fitted[0] <= data["y"].quantile(0.8)
    for result in (one, none, empty):
        answers(result)


@pytest.mark.parametrize("penalty", ["scad", "mcp", "lasso"])
def test_rounding_does_not_select_a_term_that_leaves_the_loss_level(penalty):
    data = tame("gaussian")
    useless = pd.concat([data.assign(x3=0), data.assign(x3=1)], ignore_index=True)
    for seed in range(60):
        rows = np.random.default_rng(seed).permutation(len(useless))
        shuffled = useless.assign(y=useless["y"] * (1 + 1e-13 * seed)).iloc[rows]
        result = robfit.fit("y ~ x3", shuffled, loss="lad", penalty=penalty)
        assert (result.support, result.path.sizes[0]) == ([], 0)


@models()
def test_more_columns_than_rows_need_a_penalty(model):
    data = tame(model["family"], 7)
    with pytest.raises(robfit.InputError, match=r"Too few rows: 7.*Use a penalty"):
        fit(data, model, "y ~ x1 * x2 * x3", penalty="none")


@pytest.mark.parametrize(
    "model", [{"family": family} for family in LOSSES] + [{"family": "gaussian", "loss": "lad"}]
)
def test_one_small_lambda_is_the_end_of_the_path(model):
    data = tame(model["family"], 40)
    path = robfit.path("y ~ .", data, **model, lam=np.geomspace(1, 0.01, 10))
    assert_allclose(fit(data, model, lam=0.01).penalized_coef, path.coef.iloc[-1], atol=1e-4)


def test_no_convergence_is_said_three_times(monkeypatch):
    monkeypatch.setattr(irls, "MAX_STEPS", 1)
    with pytest.warns(robfit.RobfitWarning, match="did not converge at lambda = 0.05"):
        result = robfit.fit("y ~ .", tame("gaussian"), lam=0.05)
    assert not result.converged
    assert "did not converge" in str(result.summary())


def test_more_outliers_than_are_trimmed_are_named():
    data = tame("gaussian")
    data.loc[:34, "y"] += 50
    with pytest.warns(robfit.RobfitWarning, match="35 rows look like gross outliers.* 25 are"):
        robfit.fit("y ~ .", data, loss="lts")
