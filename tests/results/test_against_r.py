"""Classical fits against lm, glm, sandwich, emmeans and marginaleffects: see make_reporting.R."""

import json
from pathlib import Path

import pandas as pd
import pytest
from marginaleffects import avg_slopes
from marginaleffects.datagrid import datagrid
from marginaleffects.predictions import predictions
from numpy.testing import assert_allclose

import robfit

R = json.loads((Path(__file__).parents[1] / "reference" / "reporting.json").read_text())
FRAME = pd.DataFrame(R["frame"])


@pytest.fixture(scope="module", params=R["cases"])
def case(request):
    r = R["cases"][request.param]
    options = {"family": r["family"], "weights": r["weights"], "loss": "classical"}
    return robfit.fit(r["formula"], FRAME, penalty="none", **options), r


def test_fit_statistics(case):
    model, r = case
    for name in ("deviance", "loglik", "aic", "bic", "r_squared"):
        assert getattr(model, name) == pytest.approx(r[name], rel=1e-6), name


def test_t_f_and_likelihood_ratio_tests(case):
    model, r = case
    assert_allclose(model.summary(kind="model").table["p_value"], r["p_values"], rtol=1e-4)
    nested = model.anova(model.update(r["smaller"]), kind="model")
    assert_allclose(nested["p_value"], r["nested_p"], rtol=1e-4)
    written = model.test("gb = gc, x + x:gb = -0.25", kind="model")
    assert_allclose(written["p_value"], r["hypothesis_p"], rtol=1e-4)


def test_terms_and_standard_errors(case):
    model, r = case
    assert_allclose(model.predict(FRAME[:4], se=True, kind="model")["se"], r["se"], rtol=1e-5)
    terms = model.predict(FRAME[:4], type="terms", se=True, kind="model")
    assert_allclose(terms["fit"], r["terms"], atol=1e-6)
    assert_allclose(terms["se"], r["terms_se"], rtol=1e-5)
    assert terms.attrs["constant"] == pytest.approx(r["constant"], abs=1e-6)


@pytest.mark.parametrize("name", ["lm", "weighted", "logistic", "trials", "poisson"])
def test_clusters_in_one_way_and_two(name):
    """Under the Gamma's log link, R's bread is the expected curvature and ours the observed."""
    r = R["cases"][name]
    options = {"family": r["family"], "weights": r["weights"], "loss": "classical"}
    model = robfit.fit(r["formula"], FRAME, penalty="none", **options)
    assert_allclose(model.vcov(cluster="firm"), r["one_way"], atol=1e-6)
    for two in (["firm", "year"], FRAME[["year", "firm"]], FRAME[["firm", "year"]].to_numpy()):
        assert_allclose(model.vcov(cluster=two), r["two_way"], atol=1e-6)


def test_marginal_effects_and_adjusted_means(case):
    model, r = case
    slopes = avg_slopes(model.margins(kind="model"), variables=["g", "u", "x"])
    assert_allclose(slopes["estimate"], r["slopes"], rtol=1e-3, atol=1e-5)
    assert_allclose(slopes["std_error"], r["slopes_se"], rtol=2e-3)
    link, exposure = (
        model.margins("link", kind="model"),
        {"w": 1} if "offset" in r["formula"] else {},
    )
    grid = datagrid(model=link, g=["a", "b", "c"], x=0, u=2, **exposure)
    means = predictions(link, newdata=grid)
    assert_allclose(means["estimate"], r["adjusted"], atol=1e-6)
    assert_allclose(means["std_error"], r["adjusted_se"], rtol=1e-4)
