"""Under the classical loss, the multinomial and Cox fits are those of nnet, survival and glmnet."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit

R = json.loads((Path(__file__).parents[1] / "reference" / "coupled.json").read_text())
DATA = pd.DataFrame(R["data"])
PLAIN = {"loss": "classical", "penalty": "none"}


@pytest.mark.parametrize("case", R["cox"], ids=lambda case: case["formula"])
def test_coxph(case):
    weights = DATA["w"] if case["weighted"] else np.ones(len(DATA))
    m = robfit.fit(case["formula"], DATA, family="cox", weights=weights, **PLAIN)
    clusters = DATA["id"].nunique()
    pairs = {
        "coef": m.coef,
        "model": m.vcov("model"),
        "robust": m.vcov("hc0"),
        "clustered": m.vcov(cluster="id") * (clusters - 1) / clusters,
        "loglik": m.loglik,
        "aic": m.aic,
        "concordance": m.concordance,
        "martingale": m.residuals,
        "deviance": m.deviance_residuals / np.sqrt(weights),
        "dfbeta": m.influence() / len(DATA),
        "survival": m.predict(DATA[:4], type="survival", times=[1, 4.5, 9]),
    }
    for name, ours in pairs.items():
        assert_allclose(ours, case[name], rtol=1e-6, atol=1e-8, err_msg=name)


def test_an_offset():
    m = robfit.fit("Surv(time, dead) ~ a + offset(o)", DATA, family="cox", **PLAIN)
    assert m.coef["a"] == pytest.approx(R["offset"], rel=1e-6)


@pytest.mark.parametrize("case", R["multinomial"], ids=lambda case: str(case["counted"]))
def test_multinom(case):
    counts = {"frequencies": "k"} if case["counted"] else {}
    family = robfit.Multinomial(baseline="A")
    m = robfit.fit("class ~ a + b + c + f", DATA, family=family, **PLAIN, **counts)
    assert m.coef.columns.tolist() == list("ABCD") and not m.coef["A"].any()
    assert_allclose(m.coef.iloc[:, 1:].T, case["coef"], atol=2e-5)
    errors = m.summary(kind="model").table["std_error"]
    assert errors.index[:4].tolist() == [*(f"(Intercept):{k}" for k in "BCD"), "a:B"]
    assert_allclose(errors, np.ravel(case["errors"], order="F"), rtol=1e-5)
    assert_allclose([m.deviance, m.aic], [case["deviance"], case["aic"]], rtol=1e-9)
    assert_allclose(m.predict(DATA[:5]), case["fitted"], atol=1e-6)


@pytest.mark.parametrize("case", R["glmnet"], ids=lambda case: str(case["alpha"]))
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("multinomial", "class ~ a + b + c + e"),
        ("cox", "Surv(exact, dead) ~ a + b + c + e"),
        ("tied", "Surv(time, dead) ~ a + b + c + e + strata(g)"),
    ],
)
def test_glmnet(case, name, formula):
    family = "multinomial" if name == "multinomial" else "cox"
    options = {"penalty": robfit.ElasticNet(case["alpha"]), "lam": case["lam"], "loss": "classical"}
    m = robfit.fit(formula, DATA, family=family, **options)
    assert_allclose(m.coef, case[name], atol=2e-5)
    assert m.diagnostics()["kkt_residual"] < 1e-9
