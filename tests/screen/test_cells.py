"""Fits to data with missing and wrong cells."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import robfit
from robfit.parallel import numerics
from robfit.screen.stage import screened_fold
from tests.support.cell_scenarios import SCENARIOS, measured

FORMULA = "y ~ a * g + log(b) + ns(c, 3) + d"


def table(n=300, gaps=0.08):
    rng = np.random.default_rng(1)
    a, c = rng.normal(size=(2, n))
    g = np.array(["low", "mid", "top"])[np.digitize(a + rng.normal(size=n), [-0.6, 0.6])]
    data = pd.DataFrame({"a": a, "b": rng.lognormal(size=n), "c": c, "g": g})
    data["d"] = a + 0.1 * rng.normal(size=n)
    y = a * (1 + 2 * (g == "top")) + np.log(data["b"]) + np.abs(c) + 0.3 * rng.normal(size=n)
    return data.mask(rng.random(data.shape) < gaps).assign(y=y).rename(index="r{}".format)


@pytest.mark.parametrize("name", ["correlated_far_cells", "dependent_gaps"])
def test_the_error_stays_near_the_oracles(name):
    assert measured(name, 20)[0] < 1.8


def test_gaps_are_filled_and_listed_under_transforms_factors_and_interactions():
    data = table()
    data.loc["r0", "y"] = np.nan
    before, fit = data.copy(), robfit.fit(FORMULA, data)
    gaps = data.iloc[1:].isna().stack()
    assert fit.nobs == 299 and data.equals(before)
    cells = fit.cells().query("reason == 'missing'")
    assert set(cells.index) == set(gaps.index[gaps])
    assert set(cells["used"].xs("g", level="column")) <= {"low", "mid", "top"}
    used = cells["used"].xs("d", level="column").astype(float)
    assert np.median(np.abs(used - table(gaps=0)["d"][used.index])) < 0.15
    assert_allclose(fit.coef["log(b)"], 1, atol=0.1)
    assert f"{len(cells)} missing" in " ".join(str(fit.summary()).split())
    assert_allclose(fit.predict(), fit.fitted)
    assert fit.predict(interval="prediction").notna().all().all()
    assert len(fit.plot("cells").get_yticks()) == 5
    assert fit.plot("effects").axes
    pyplot.close("all")


def test_auto_drops_where_little_is_lost_or_nothing_is_penalized():
    few, many = table(gaps=0.005), table()
    assert robfit.fit("y ~ .", few).nobs == len(few.dropna()) < 300
    assert robfit.fit("y ~ .", few, na_action="fill").nobs == 300
    with pytest.warns(robfit.RobfitWarning, match="dropped as incomplete"):
        assert robfit.fit("y ~ .", many, penalty="none").nobs == len(many.dropna())
    assert robfit.fit("y ~ .", few).predict(many).isna().any()


def test_new_rows_are_filled_also_by_a_stored_fit(tmp_path):
    data = table()
    fit = robfit.fit(FORMULA, data)
    expected = fit.predict(data)
    assert np.median(np.abs(expected - fit.fitted)) < 1e-6 and expected.notna().all()
    for rows in (True, False):
        fit.save(tmp_path / "fit", data=rows)
        assert_allclose(robfit.load(tmp_path / "fit").predict(data), expected)
    assert pickle.loads(pickle.dumps(fit)).cells().equals(fit.cells())
    assert fit.update().coef.equals(fit.coef)
    new = data.iloc[:2].assign(g=["other", None])
    assert fit.predict(new, unseen="nan").isna().tolist() == [True, False]
    with pytest.raises(robfit.InputError, match="'other'"):
        fit.predict(new)
    path = robfit.path(FORMULA, data)
    assert_allclose(path.predict(data), path.predict())


def test_wrong_cells_are_named_by_the_default_fit_alone():
    s = SCENARIOS["correlated_far_cells"](np.random.default_rng(0))
    planted = {(i, f"x{j + 1}") for i, j in np.argwhere(s.x != s.true_x).tolist()}
    named = set(robfit.fit_matrix(s.x, s.y).cells().index)
    assert len(named ^ planted) < 0.1 * len(planted)
    for options in ({"loss": "classical"}, {"loss": "tukey"}, {"penalty": "none"}):
        assert robfit.fit_matrix(s.x, s.y, **options).cells().empty
    assert robfit.fit_matrix(s.true_x, s.y).cells().empty


def test_far_cells_that_the_response_bears_out_stay():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 10))
    x += 8 * (rng.random(x.shape) < 0.04)
    columns = robfit.fit_matrix(x, x[:, 0] + rng.normal(size=200)).cells().reset_index()["column"]
    assert "x1" not in set(columns) and "x2" in set(columns)


def test_a_code_is_named_and_read_as_missing_in_new_rows():
    data = table(gaps=0)
    data.iloc[:60, 2] = -999
    fit = robfit.fit("y ~ a + c + log(b)", data.assign(y=data["y"] + 2 * table(gaps=0)["c"]))
    assert (fit.cells()["reason"] == "missing-value code").sum() == 60
    assert "60 coded as -999 (c)" in " ".join(str(fit.summary()).split())
    assert fit.predict(data).abs().max() < 30


def test_a_fold_is_screened_without_its_held_out_rows():
    data, held = table(), np.arange(300) < 60
    other = data.assign(a=data["a"] + 5 * held, y=data["y"] - 3 * held)
    fits = [robfit.fit("y ~ .", each)._estimate for each in (data, other)]
    with numerics():
        (train, test), (again, _) = (screened_fold(e.data, e.settings, held) for e in fits)
    assert_allclose(train.x, again.x)
    assert np.isfinite(test.x).all()


def test_every_rule_and_resampling_takes_gaps():
    data = table(120)
    fit = robfit.fit("y ~ a + log(b) + c", data, lam=robfit.CV(3), penalty="lasso")
    assert {"a", "log(b)"} <= set(fit.support)
    fit = robfit.fit("y ~ a + log(b) + c", data)
    assert fit.stability(subsamples=4).frequencies["a"] == 1
    for how in ({"method": "debiased"}, {"method": "bootstrap", "resamples": 10, "level": 0.8}):
        assert 0.5 < fit.confint("log(b)", **how)["lower"].item() < 1.2
