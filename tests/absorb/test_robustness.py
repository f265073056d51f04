"""Wrong rows are rejected, and the right terms selected, beside the effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit
from tests.support.panels import panel, spoiled

FORMULA = "{} ~ x0 + x1 + x2 | firm + year"
MODELS = [("y", "gaussian", [2, -1, 0], 0.2), ("count", "poisson", [0.5, -0.3, 0], 0.08)]


@pytest.mark.parametrize(("response", "family", "truth", "tolerance"), MODELS)
@pytest.mark.parametrize("penalty", ["auto", "none"])
@pytest.mark.parametrize("fault", ["vertical", "leverage", "code"])
def test_wrong_rows_are_rejected(response, family, truth, tolerance, penalty, fault):
    shift = {"vertical": (response, 200), "leverage": ("x0", 8), "code": ("x0", 1e9)}[fault]
    data, rows = spoiled(panel(100), *shift)
    m = robfit.fit(FORMULA.format(response), data, family=family, penalty=penalty)
    assert m.converged
    assert_allclose(m.coef, truth, atol=tolerance)
    assert rows.isin(m.outliers().index).mean() > 0.9
    assert len(m.outliers()) < 1.4 * len(rows)


@pytest.mark.parametrize(("response", "family", "truth", "tolerance"), MODELS)
@pytest.mark.parametrize(
    "penalty", ["scad", "mcp", "lasso", "adaptive", "enet", "ridge", "learned"]
)
def test_every_penalty_finds_the_slopes(response, family, truth, tolerance, penalty):
    data = spoiled(panel(80), response, 200)[0]
    m = robfit.fit(FORMULA.format(response), data, family=family, penalty=penalty)
    assert_allclose(m.coef, truth, atol=tolerance)


@pytest.mark.parametrize("years", [2, 3, 8])
def test_the_scale_allows_for_the_effects(years):
    m = robfit.fit(FORMULA.format("y"), panel(1000, years, share=1))
    assert m.scale == pytest.approx(1, abs=0.07)
    assert m.support == ["x0", "x1"]


@pytest.mark.parametrize(
    ("response", "family", "years"), [("y", "gaussian", 2), ("count", "poisson", 5)]
)
def test_more_columns_than_rows_do_not_predict_a_row_from_its_group(response, family, years):
    data = panel(300 // years, years, columns=400, share=1).drop(
        columns=list({"w", "y", "count"} - {response})
    )
    assert robfit.fit(f"{response} ~ . | firm + year", data, family=family).support == ["x0", "x1"]


@pytest.mark.parametrize(
    ("response", "family", "effect"), [("y", "gaussian", 10), ("count", "poisson", 2)]
)
def test_a_rare_treatment_with_a_large_effect_is_no_outlier(response, family, effect):
    data = panel(800, share=1)
    treated = data["treated"] = 1 * ((data.firm < 8) & (data.year >= 3))
    data["y"] += effect * treated
    data["count"] = np.rint(data["count"] * np.exp(effect * treated))
    m = robfit.fit(f"{response} ~ x0 + x1 + treated | firm + year", data, family=family)
    assert m.coef["treated"] == pytest.approx(effect, rel=0.15)


def test_bad_leverage_is_found_in_pairs_of_counts():
    data = spoiled(panel(400, 2, share=1), "x0", 8, every=20)[0]
    m = robfit.fit(FORMULA.format("count"), data, family="poisson")
    assert m.coef["x0"] == pytest.approx(0.5, abs=0.1)


def test_good_leverage_keeps_its_weight_among_counts():
    data, rng = panel(200), np.random.default_rng(0)
    data["x0"] = rng.lognormal(size=len(data)).clip(max=12)
    data["count"] = rng.poisson(np.exp(1 + 0.3 * data.x0 + data.firm % 3 / 2))
    m = robfit.fit(FORMULA.format("count"), data, family="poisson")
    assert (m.leverage_weights == 1).all()
    assert m.coef["x0"] == pytest.approx(0.3, abs=0.02)


def test_workers_and_firms_that_few_moves_link():
    rng, n = np.random.default_rng(0), 20_000
    worker, x, wrong = rng.integers(4000, size=n), rng.normal(size=n), rng.random(n) < 0.05
    firm = np.where(rng.random(n) < 0.15, rng.integers(400, size=n), worker % 400)
    effects = 2 * rng.normal(size=4000)[worker] + 2 * rng.normal(size=400)[firm]
    y = x + effects + rng.normal(size=n) + 10 * wrong
    m = robfit.fit("y ~ x | w + f", pd.DataFrame({"y": y, "x": x, "w": worker, "f": firm}))
    assert m.converged
    assert_allclose([m.coef["x"], m.scale], 1, atol=0.07)


@pytest.mark.parametrize("seed", range(3))
def test_a_fifth_of_wrong_responses_in_groups_of_four(seed):
    rng, g = np.random.default_rng(seed), np.arange(600) // 4
    x, beta = rng.normal(size=(600, 4)) + 1.5 * rng.normal(size=(600, 1)), np.array([3, -3, 2, -2])
    y = x @ beta + rng.normal(size=150)[g] + 0.5 * rng.normal(size=600)
    y += 12 * (rng.random(600) < 0.2)
    m = robfit.fit("y ~ . | g", pd.DataFrame(x).add_prefix("x").assign(y=y, g=g))
    assert np.linalg.norm(m.coef - beta) < 0.2


@pytest.mark.parametrize("seed", range(6))
def test_bad_leverage_among_correlated_strong_effects_in_small_groups(seed):
    rng, g = np.random.default_rng(seed), np.arange(600) // (3, 4)[seed % 2]
    x = rng.normal(size=(600, 10)) + 1.5 * rng.normal(size=(600, 1))
    x += 3 * rng.normal(size=(300, 10))[g]
    beta, bad = np.array([3, -3, 2, -2, 1, -1, 0, 0, 0, 0]), rng.random(600) < 0.12
    y = x @ beta + rng.normal(size=300)[g] + 0.5 * rng.normal(size=600)
    x[bad, 0] += 4
    m = robfit.fit("y ~ . | g", pd.DataFrame(x).add_prefix("x").assign(y=y, g=g))
    assert np.linalg.norm(m.coef - beta) < 0.3


def test_two_pairs_suffice_for_one_slope():
    data = {"x": [0, 1, 0, 2], "y": [0, 1.1, 5, 6.9], "g": [0, 0, 1, 1]}
    assert robfit.fit("y ~ x | g", data, penalty="none").coef["x"] == pytest.approx(1, abs=0.11)
