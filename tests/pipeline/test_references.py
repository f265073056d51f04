"""R's coefficients on public data; tests/reference/make_cases.R makes them."""

import json
from pathlib import Path

import pandas as pd
import pytest

import robfit

CASES = json.loads((Path(__file__).parents[1] / "reference" / "cases.json").read_text())


def cases(kind, **wanted):
    chosen = [c for c in CASES if c["kind"] == kind and wanted.items() <= c.items()]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def check(case, **options):
    data = robfit.datasets.load(case["data"].split(".")[0])
    options = {"family": case.get("family", "gaussian"), "penalty": "none"} | options
    model = robfit.fit(case["formula"], data, weights=case.get("weights"), **options)
    expected = pd.Series(case.get("coef_exact", case["coef"]))
    assert set(expected.index) <= set(model.coef.index)
    expected = expected.reindex(model.coef.index, fill_value=0.0)
    assert model.coef.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6, abs=1e-6)
    return model


@cases("lm")
def test_lm(case):
    assert check(case, loss="classical").scale == pytest.approx(case["scale"])


@cases("glm")
def test_glm(case):
    check(case, loss="classical")


@cases("rlm", psi="huber")
def test_rlm_at_its_scale(case):
    check(case, loss="huber", scale=case["scale"])


@cases("lmrob", psi="bisquare")
def test_lmrob(case):
    assert check(case, loss="tukey").scale == pytest.approx(case["scale"], rel=1e-6)


@cases("glmrob")
def test_glmrob(case):
    strict = {"family": robfit.Poisson(overdispersion=0)} if case["family"] == "poisson" else {}
    check(case, loss="huber", **strict)


@cases("glmnet")
def test_glmnet(case):
    check(
        case,
        loss="classical",
        penalty=robfit.ElasticNet(case["alpha"]),
        lam=case["lambda"],
        penalty_factor=case.get("penalty_weights"),
        standardize=False,
        group_terms=False,
    )
