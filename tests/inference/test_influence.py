"""The influence function against refits with one row's mass changed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.matrix.standardizing import standardize
from robfit.model.refit import Refitter
from robfit.parallel import numerics
from robfit.solvers.base import EXACT
from robfit.solvers.table import solver_for
from tests.support.small_models import FORMULA, small_frame, wide_arrays

LOSSES = ["classical", "huber", "tukey", "welsch", "cauchy", "hampel"]
PENALTIES = ["lasso", "scad", "mcp", "enet", "ridge", "adaptive", robfit.SCAD(alpha=0.6)]
STEP = 1e-3


@numerics()
def refitted(model, row, step):
    """The coefficients with the row counted 1 + step times, and all else held fixed."""
    estimate = model._estimate
    data, sample = estimate.data, estimate.datafit.sample
    mass = 1 + step * (np.arange(len(sample)) == row)
    datafit = estimate.datafit.on(replace(sample, leverage=sample.leverage * mass))
    datafit.total = float(sample.weights @ mass)
    if estimate.settings.relax:
        coef = Refitter(data, estimate.coef.support, estimate.weights).fit(datafit, estimate.coef)
        return coef.coef.dense(data.x.shape[1] + 1)
    layout = (data.intercept, data.starts, estimate.settings.standardize, data.excluded)
    columns = standardize(data.x, estimate.weights, *layout)
    solver = solver_for(columns, datafit, estimate.shrinkage)
    solver.restart(columns.from_data(estimate.penalized))
    return columns.to_data(solver.solve(model.lam, EXACT)).dense(data.x.shape[1] + 1)


def check_against_refits(model, rows=(0, 5, 20)):
    influence = model.influence()
    assert influence.columns.drop("(Intercept)", errors="ignore").tolist() == model.support
    assert model.support
    sizes = influence.abs().mean()
    for row in rows:
        change = (refitted(model, row, STEP) - refitted(model, row, -STEP)) / (2 * STEP)
        slope = pd.Series(model.nobs * change[-len(model.coef) :], model.coef.index)
        assert ((slope[influence.columns] - influence.iloc[row]).abs() / sizes).max() < 1e-4
        assert not slope.drop(influence.columns).any()
    assert (influence.mean().abs() / sizes).max() < 1e-6


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_and_penalty(loss, penalty):
    check_against_refits(robfit.fit(FORMULA, small_frame(), loss=loss, penalty=penalty, lam=0.08))


@pytest.mark.parametrize("leverage", [None, "mallows", "hill-ryan", "schweppe"])
@pytest.mark.parametrize(
    ("family", "loss"),
    [("gaussian", "tukey"), ("binomial", "huber"), ("poisson", "tukey"), ("gamma", "huber")],
)
def test_every_family_and_weighting(family, loss, leverage):
    frame = small_frame(family)
    options = {"family": family, "loss": loss, "leverage": leverage, "weights": "w"}
    model = robfit.fit(FORMULA, frame, penalty="enet", lam=0.03, **options)
    check_against_refits(model)
    pd.testing.assert_frame_equal(model.influence(frame[:8]), model.influence()[:8], atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "none"},
        {"penalty": "lasso", "lam": 0.05, "standardize": False},
        {"penalty": "mcp", "lam": 0.1, "group_terms": False, "unpenalized": "x4"},
        {"penalty": "lasso", "lam": 0.01, "l1_bound": 1.2, "loss": "huber"},
        {"penalty": "none", "l1_bound": 1.2, "loss": "huber"},
        {"penalty": "lasso", "lam": 0.05, "l1_bound": 100},
    ],
    ids=str,
)
def test_other_options(options):
    check_against_refits(robfit.fit(FORMULA, small_frame(), **options))


def test_no_intercept():
    check_against_refits(robfit.fit("y ~ 0 + x1 + x3", small_frame(), penalty="lasso", lam=0.02))


def test_more_selected_columns_than_rows():
    x, y = wide_arrays()
    model = robfit.fit_matrix(x, y, loss="huber", penalty="ridge", lam=5, unpenalized="x3")
    check_against_refits(model, rows=[1])
    z = np.c_[np.ones(len(y)), (x - x.mean(axis=0)) / x.std(axis=0)]
    plain = model.update(loss="classical")
    ridge = np.r_[0, 1, 1, 0, np.ones(x.shape[1] - 3)] * 5 / y.std()
    smallest = np.linalg.eigvalsh(z.T @ z / len(y) + np.diag(ridge))[0]
    assert plain.diagnostics().smallest_eigenvalue == pytest.approx(smallest, rel=1e-5)


def test_a_new_point_against_a_public_refit():
    frame, point = small_frame().assign(w=1.0), small_frame(seed=1)[20:21].assign(w=1.0)
    options = {"loss": "classical", "penalty": "lasso", "lam": 0.1, "standardize": False}
    model = robfit.fit("y ~ x1 + x2 + x4", frame, weights="w", **options)
    moved = model.update(data=pd.concat([frame, point.assign(w=1e-5)]))
    influence = model.influence(point).iloc[0]
    slope = (moved.coef - model.coef)[influence.index] * len(frame) / 1e-5
    np.testing.assert_allclose(influence, slope, rtol=1e-3)


def sizes_along(model, column, y):
    far = np.array([1e2, 1e4, 1e8])
    points = pd.DataFrame({"x1": 0.5, "x2": 50.0, "y": y, column: far})
    return np.linalg.norm(model.influence(points), axis=1)


@pytest.mark.parametrize("loss", LOSSES)
def test_bounded_in_y_for_the_robust_losses(loss):
    model = robfit.fit("y ~ x1 + x2", small_frame(), loss=loss, penalty="lasso", lam=0.05)
    sizes = sizes_along(model, "y", 0)
    assert (sizes[-1] < 1.1 * model.diagnostics().gross_error_sensitivity) == (loss != "classical")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
@pytest.mark.parametrize("kind", [robfit.Mallows, robfit.HillRyan, robfit.Schweppe])
def test_bounded_in_x_with_leverage_weights(kind, family):
    options = {"loss": "huber", "penalty": "none", "family": family}
    model = robfit.fit("y ~ x1 + x2", small_frame(family), leverage=kind(), **options)
    assert sizes_along(model, "x1", 1).max() < model.diagnostics().gross_error_sensitivity


def test_x_is_bounded_by_the_lecture_weights_and_not_without():
    model = robfit.fit("y ~ x1 + x2", small_frame(), loss="huber", penalty="none")
    assert sizes_along(model, "x1", 1)[-1] > 1e7
    sizes = sizes_along(model.update(leverage=robfit.Mallows(b=2, B=[1, 0])), "x1", 1)
    assert sizes[-1] == pytest.approx(sizes[-2], rel=1e-2)


def test_incomplete_points_get_nan_and_impossible_ones_an_error():
    frame = small_frame("poisson")
    model = robfit.fit("y ~ x1", frame, family="poisson", penalty="none")
    points = pd.DataFrame({"x1": [0, np.nan, 0], "y": [0, 1, np.nan]})
    assert model.influence(points)["x1"].isna().tolist() == [False, True, True]
    with pytest.raises(robfit.InputError, match="negative"):
        model.influence({"x1": [0], "y": [-1]})


def test_diagnostics_of_least_squares():
    frame = small_frame()
    checks = robfit.fit("y ~ x1 + x2", frame, loss="classical", penalty="none").diagnostics()
    assert checks.kkt_residual < 1e-9
    assert checks.smallest_eigenvalue == pytest.approx(1 - abs(frame["x1"].corr(frame["x2"])))
