"""subset, offset, contrasts, matrices, clusters and several alphas."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robfit
from robfit.design import from_formula

R = json.loads((Path(__file__).parents[1] / "reference" / "arguments.json").read_text())
D, X = pd.DataFrame(R["data"]), np.array(R["X"])
M = pd.DataFrame({"first": [3, -1, -1, -1], "second": [0, 2, -1, -1], "third": [0, 0, 1, -1]})
LM = {"loss": "classical", "penalty": "none"}
GLM = LM | {"family": robfit.Poisson(overdispersion=0)}


def stored(fit, folder):
    fit.save(folder / "fit")
    return robfit.load(folder / "fit")


@pytest.mark.parametrize("case", R["linear"], ids=lambda case: case["formula"])
def test_contrasts_and_matrices_equal_lm(case, tmp_path):
    fit = stored(robfit.fit(case["formula"], D, **LM), tmp_path)
    assert_allclose(fit.coef, case["coef"], atol=1e-8)
    assert fit.coef.index.tolist() == case["names"]
    assert_allclose(fit.predict(dict(D, X=X)), fit.fitted)
    assert_allclose(fit.update().coef, fit.coef)


@pytest.mark.parametrize("case", R["penalized"], ids=lambda case: str([*case.values()][:4]))
def test_limits_and_no_intercept_equal_glmnet(case):
    limits = {"x1": (0, 0.3), "x2": (-0.1, None), "x3": (None, 0.4), "x4": (0, None), "x5": (0, 0)}
    fit = robfit.fit_matrix(
        X,
        D[case["response"]],
        family=GLM["family"] if case["family"] == "poisson" else case["family"],
        loss="classical",
        penalty=robfit.ElasticNet(case["alpha"]),
        lam=0.03,
        intercept=case["intercept"],
        limits=limits if case["limited"] else None,
    )
    assert_allclose(fit.coef, case["coef"][1 - case["intercept"] :], atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"subset": 'g != "b" & t > least', "offset": "log(t)"},
        {"subset": (D["g"] != "b") & (D["t"] > 1.2), "offset": np.log(D["t"])},
        {"subset": "kept rows", "offset": "log t"},
    ],
)
def test_subset_and_offset_equal_glm(options, tmp_path):
    least = 1.2
    kept = (D["g"] != "b") & (D["t"] > least)
    data = D.assign(**{"kept rows": kept, "log t": np.log(D["t"])}, x=D["x"].where(kept, np.inf))
    fit = stored(robfit.fit("k ~ x + g", data, **GLM, **options), tmp_path)
    assert fit.coef.to_dict() == pytest.approx(R["counts"])
    assert fit.update().coef.to_dict() == pytest.approx(R["counts"])
    assert fit.fitted.index.equals(D.index[kept])
    assert f"{(~kept).sum()} rows outside the subset" in str(fit.summary())
    if isinstance(options["offset"], str):
        assert_allclose(fit.predict(data[kept]), fit.fitted)


def test_a_subset_is_the_fit_to_its_rows_and_can_be_lifted(tmp_path):
    formula, rows = "y ~ I(x - mean(x))", D["x"] > D["x"].mean()
    fit = robfit.fit(formula, D, subset="x > mean(x)", **LM)
    assert_allclose(fit.coef, robfit.fit(formula, D[rows], **LM).coef)
    assert stored(fit, tmp_path).update(subset=None).nobs == len(D)
    part = robfit.fit_matrix(X, D["y"], subset=rows, **LM)
    assert_allclose(part.coef, robfit.fit_matrix(X[rows], D["y"][rows], **LM).coef)


def test_a_dot_leaves_out_the_columns_that_options_name():
    fit = robfit.fit(
        "y ~ . - k", D.assign(b=D["b"] > -1), subset="b", offset="t", cluster="g", **LM
    )
    assert fit.coef.index.tolist() == ["(Intercept)", "x"]


def test_the_columns_of_a_matrix_are_selected_singly(tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(60, 90))).add_prefix("g")
    y = 3 * x["g4"] + rng.normal(size=60)
    fit = stored(robfit.fit("y ~ .", {"y": y, "X": x}), tmp_path)
    assert fit.support == fit.update().support == ["Xg4"]
    assert_allclose(fit.predict({"X": x.to_numpy()[:1]}), fit.fitted[:1])
    for new, message in ((x.iloc[:, 1:], "has 89 columns"), (x.iloc[:, ::-1], "another order")):
        with pytest.raises(robfit.InputError, match=message):
            fit.predict({"X": new})


@pytest.mark.parametrize("term", ["g", "C(g, contr.sum)", "factor(n)", "c", "as.numeric(c)", "g:x"])
def test_an_unseen_level_can_give_nan(term):
    codes = pd.factorize(D["g"])[0]
    design = from_formula(f"y ~ {term}", D.assign(n=codes, c=pd.Categorical(codes)), context={})
    new = D[:2].assign(g=[D["g"][0], "new"], n=[0, 9], c=[0, 9])
    columns = np.arange(len(design.names))
    x = design.encoder.encode(new, columns, unseen="nan").x
    assert_allclose(x, [design.x[0], np.full(len(columns), np.nan)])
    with pytest.raises(robfit.InputError, match="level"):
        design.encoder.encode(new, columns)


@pytest.mark.parametrize(
    "cluster", [["g", "b"], ("g", D["b"].to_numpy()), D[["g", "b"]], D[["g", "b"]].to_numpy()]
)
def test_clusters_are_coded_on_the_rows_of_the_fit_and_kept(cluster, tmp_path):
    fit = robfit.fit("y ~ x", D.assign(x=D["x"].mask(D.index == 0)), cluster=cluster, **LM)
    expected = np.column_stack([pd.factorize(D[name][1:])[0] for name in "gb"])
    for each in (fit, stored(fit, tmp_path).update(), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(each._estimate.data.clusters, expected)


def test_folds_keep_clusters_together():
    firm, options = np.arange(len(D)) // 4, {"loss": "classical", "penalty": "lasso"}
    clustered = robfit.fit_matrix(X, D["y"], lam=robfit.CV(3), cluster=firm, **options)
    grouped = robfit.fit_matrix(X, D["y"], lam=robfit.CV(3, groups=firm), **options)
    assert_allclose(clustered.path.criterion, grouped.path.criterion)


@pytest.mark.parametrize("rule", [robfit.CV(3), robfit.CV(3, rule="1se"), "ebic"])
def test_the_rule_chooses_among_alphas(rule, tmp_path):
    def fit(alpha):
        return robfit.fit_matrix(X, D["y"], penalty=robfit.ElasticNet(alpha), lam=rule, relax=False)

    best = min(map(fit, (0.1, 0.5, 1)), key=lambda each: each.path.criterion.min())
    chosen = stored(fit([0.1, 0.5, 1]), tmp_path)
    assert chosen.penalty == best.penalty
    assert_allclose(chosen.coef, best.coef)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"nfolds": 5}, r"CV\(folds="),
        ("y ~ x", {"lower.limits": 0}, r"limits=\(lower"),
        ("y ~ x", {"upper_limits": 0}, r"limits=\(lower"),
        ("y ~ x", {"na.action": "na.omit"}, "Write na_action="),
        ("y ~ x", {"lambda_": 1}, "Write lam="),
        ("y ~ x", {"subset": [0, 1] * 20}, "True or False"),
        ("y ~ x", {"subset": 'g == "z"'}, "no row"),
        ("y ~ x", {"subset": "x > 1 and t > 1"}, "subset=.*write &"),
        ("y ~ x", {"offset": "g"}, "labels|numbers"),
        ("y ~ x", {"cluster": "firm"}, "cluster='firm' is not a column"),
        ("y ~ x", {"cluster": ["g", "b", "k"]}, "one grouping or two"),
        ("y ~ x", {"cluster": np.ones(40)}, "one value only"),
        ("y ~ x", {"cluster": D["g"].mask(D.index == 3)}, "missing in row 3"),
        ("y ~ x", {"penalty": robfit.ElasticNet([0.5, 1]), "lam": 0.1}, "several alphas"),
        ("y ~ x", {"limits": (1, 2)}, "lower <= 0 <= upper"),
        ("y ~ x", {"limits": 0}, r"\(lower, upper\)"),
        ("y ~ x", {"limits": {"z": (0, 1)}}, "limits names 'z'"),
        ("y ~ x", {"limits": (0, 1), "loss": "lad"}, "smooth loss"),
        ("y ~ x", {"limits": (0, 1), "loss": "lts"}, "smooth loss"),
        ("y ~ x", {"limits": (0, 1), "l1_bound": 1}, "l1_bound"),
        ("y ~ g", {"limits": (0, 1)}, "group_terms=False"),
        ("y ~ C(g, contr.sum(3))", {}, "4 levels"),
        ("y ~ C(g, contr.sum, base = 2)", {}, "does not take base"),
        ("y ~ C(g, c(1, 1, 1, 1))", {}, "intercept"),
    ],
)
def test_what_cannot_apply_is_refused_with_the_reason(formula, options, message):
    with pytest.raises(robfit.InputError, match=message):
        robfit.fit(formula, D, **options)


def test_a_stored_fit_matches_the_callers_matrix_by_position(tmp_path):
    fit = robfit.fit("y ~ X", D[::-1], **LM)
    assert_allclose(stored(fit, tmp_path).update().coef, fit.coef)
