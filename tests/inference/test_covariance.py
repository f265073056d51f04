"""Standard errors and robustness weights against R, and the sandwich in awkward designs."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.matrix.solution import Solution
from tests.support.small_models import FORMULA, small_frame

CASES = json.loads((Path(__file__).parents[1] / "reference" / "cases.json").read_text())


def cases(kind, **wanted):
    found = [case for case in CASES if case["kind"] == kind and wanted.items() <= case.items()]
    return pytest.mark.parametrize("case", found, ids=lambda case: case["id"])


def fitted(case, **options):
    frame = robfit.datasets.load(case["data"].removesuffix(".csv"))
    for name, levels in case.get("factor_levels", {}).items():
        frame[name] = pd.Categorical(frame[name].astype(str).where(frame[name].notna()), levels)
    family = case.get("family", "gaussian").lower()
    family = robfit.Poisson(overdispersion=0) if family == "poisson" else family
    options |= {"family": family, "weights": case.get("weights"), "penalty": "none"}
    return robfit.fit(case["formula"], frame, **options)


def assert_errors(model, kind, expected, rtol=1e-5):
    covariance = model.vcov(kind)
    assert covariance.index.tolist() == list(expected)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), list(expected.values()), rtol=rtol)


@cases("lm")
def test_lm(case):
    model = fitted(case, loss="classical")
    for kind, field in (("model", "se"), ("hc0", "se_hc0"), ("sandwich", "se_hc3")):
        assert_errors(model, kind, case[field])


@cases("glm")
def test_glm(case):
    model = fitted(case, loss="classical")
    assert_errors(model, "model", case["se"])
    if case["family"] != "Gamma":  # R's bread is the expected curvature, ours the observed
        assert_errors(model, "hc0", case["se_hc0"])
    assert np.square(model.deviance_residuals).sum() == pytest.approx(case["deviance"])


@cases("rlm", psi="huber")
def test_rlm(case):
    model = fitted(case, loss="huber", scale=case["scale"])
    assert_errors(model, "hc0", case["se_hc0"])
    np.testing.assert_allclose(model.robustness_weights, case["robustness_weights"], atol=1e-6)


@cases("lmrob", psi="bisquare")
def test_lmrob(case):
    model = fitted(case, loss=robfit.Tukey(c=case["tuning"]))
    assert_errors(model, "hc0", case["se_hc0"], rtol=1e-4)
    np.testing.assert_allclose(model.robustness_weights, case["robustness_weights"], atol=1e-4)


@cases("glmrob")
def test_glmrob(case):
    # The quasi-likelihood may have several roots, so stand at the one that R reached.
    model, root = fitted(case, loss="huber"), list(case.get("coef_exact", case["coef"]).values())
    estimate, coef = model._estimate, Solution(np.arange(len(root)), np.array(root))
    model._model = replace(estimate, coef=coef, eta=coef.predict(estimate.data.x))
    assert_errors(model, "model", case.get("se_exact", case["se"]), rtol=1e-4)
    np.testing.assert_allclose(model.robustness_weights, case["robustness_weights"], atol=1e-2)


def test_the_lecture_variance():
    frame = small_frame()
    model = robfit.fit("y ~ x1 + x2", frame, loss="huber", penalty="none")
    x, u = np.c_[np.ones(90), frame[["x1", "x2"]]], model.residuals / model.scale
    factor = np.mean(np.clip(u, -1.345, 1.345) ** 2) / np.mean(np.abs(u) < 1.345) ** 2
    expected = model.scale**2 * factor * np.linalg.inv(x.T @ x) * 90 / 87
    np.testing.assert_allclose(model.vcov("model"), expected)


def test_copies_of_a_row_in_one_cluster_count_once():
    frame = small_frame().assign(site=range(90))
    model = robfit.fit(FORMULA, frame, penalty="none", loss="huber", scale=0.5)
    tripled = model.update(data=pd.concat([frame] * 3))
    np.testing.assert_allclose(tripled.vcov("hc0", "site"), model.vcov("hc0"), rtol=1e-6)
    corrected = model.vcov("hc0") * 90 / 89 * 269 / 263
    np.testing.assert_allclose(tripled.vcov(cluster=[*range(90)] * 3), corrected, rtol=1e-6)
    assert "in 90 clusters" in str(tripled.summary(cluster="site"))


def test_inference_is_centred_on_the_refit():
    frame = small_frame()
    lasso = robfit.fit(FORMULA, frame, loss="huber", scale=0.5, penalty="lasso", lam=0.2)
    terms = " + ".join(lasso.anova().index)
    refit = lasso.update(f". ~ {terms} + offset(t)", penalty="none")
    assert 0 < len(lasso.support) < 6
    pd.testing.assert_frame_equal(lasso.confint(), refit.confint(), atol=1e-6)
    np.testing.assert_allclose(lasso.summary().table["refit"], refit.coef, atol=1e-6)


def test_anova_does_not_depend_on_the_baseline():
    frame = small_frame()
    model = robfit.fit(FORMULA, frame, penalty="none")
    table = model.anova()
    other = model.update(data=frame.assign(g=pd.Categorical(frame["g"], ["c", "a", "b"])))
    pd.testing.assert_frame_equal(table, other.anova(), rtol=1e-5)
    assert table["df"].tolist() == [1, 1, 1, 1, 2]
    single = model.summary().table.loc["x3"]
    expected = [single["z"] ** 2, model.summary().df["x3"], single["p_value"]]
    assert table.loc["x3", ["chi_square", "df_error", "p_value"]].tolist() == pytest.approx(
        expected
    )


def test_units_and_far_cells_do_not_cost_accuracy():
    frame = small_frame()
    frame.loc["r0", "x2"] = 1e5
    model = robfit.fit("y ~ x1 + x2", frame, penalty="none")
    wild = frame.assign(x1=1.7e12 + 1e4 * frame["x1"], y=1e-9 * frame["y"])
    wild.loc["r0", "x2"] = 1e300
    errors = model.update(data=wild).summary().table["std_error"][1:] * [1e13, 1e9]
    np.testing.assert_allclose(errors, model.summary().table["std_error"][1:], rtol=1e-4)


def test_a_level_of_one_row_has_the_error_of_one_row():
    frame = small_frame()[10:].assign(g=["alone"] + ["rest"] * 79)
    model = robfit.fit("y ~ x1 + x2 + g", frame, penalty="none", loss="classical")
    assert model.summary().table.loc["grest", "std_error"] == pytest.approx(model.scale, rel=0.1)


def test_aliased_columns_of_the_elastic_net_have_no_error():
    frame = small_frame().assign(copy=lambda frame: frame["x1"])
    model = robfit.fit("y ~ x1 + x2 + copy", frame, penalty="enet", lam=0.05)
    assert model.confint()["lower"].isna().tolist() == [False, False, False, True]
    assert np.isfinite(model.predict(frame, interval="confidence")).all(axis=None)


def test_a_coefficient_that_no_row_determines_has_no_error():
    frame = small_frame()[10:].assign(g=["odd"] * 2 + ["a"] * 78)
    frame.iloc[:2, frame.columns.get_loc("y")] = [-50, 50]
    model = robfit.fit("y ~ x1 + g", frame, penalty="none", loss="huber")
    table = model.summary().table
    assert np.isfinite(table["std_error"][:2]).all()
    assert not table.loc["godd", "std_error"] < model.scale / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "sandwitch"}, "Did you mean 'sandwich'"),
        ({"cluster": "nope"}, "nope"),
        ({"cluster": [1] * 90}, "two or more"),
        ({"cluster": "g", "kind": "model"}, "independent"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(robfit.InputError, match=message):
        robfit.fit("y ~ x1", small_frame(), penalty="none").vcov(**options)
