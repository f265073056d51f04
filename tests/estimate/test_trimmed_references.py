"""ltsReg's and sparseLTS's fits to public data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import robfit

CASES = json.loads((Path(__file__).parents[1] / "reference" / "cases.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:.*dropped as incomplete")


def cases(*kinds, **wanted):
    chosen = [c for c in CASES if c["kind"] in kinds and wanted.items() <= c.items()]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def fitted(case, reweight=True, seed=0):
    data = robfit.datasets.load(case["data"].split(".")[0]).reset_index(drop=True)
    options = {"penalty": "none"}
    if case["lambda"]:
        options = {"penalty": "lasso", "lam": case["lambda"], "standardize": False}
    loss = robfit.Trimmed(h=case["h"], reweight=reweight)
    return robfit.fit(case["formula"], data, loss=loss, seed=seed, na_action="drop", **options)


def assert_equal(coef, expected):
    expected = pd.Series(expected).reindex(coef.index, fill_value=0.0)
    assert coef.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6, abs=1e-6)


def rows_where(flags):
    return (flags.index[flags] + 1).tolist()


@cases("lts", "sparse_lts")
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_objective_is_within_half_a_percent_of_the_best_of_r(case, seed):
    model = fitted(case, reweight=False, seed=seed)
    squares = np.sort(model.residuals.dropna() ** 2)[: case["h"]]
    objective = squares.mean() / 2 + case["lambda"] * model.coef.iloc[1:].abs().sum()
    assert model.objective == pytest.approx(objective)
    assert objective <= 1.005 * case["objective"]


@cases("sparse_lts")
def test_scales_flags_and_reweighting_are_those_of_robusthd(case):
    raw, model = fitted(case, reweight=False), fitted(case)
    assert_equal(model.penalized_coef, raw.coef)
    if raw.objective < case["objective"] * (1 - 1e-9):  # a better subset than R found
        assert model.scale == pytest.approx(case["scale_reweighted"], rel=0.02)
        return
    assert_equal(raw.coef, case["coef"])
    assert rows_where(raw.robustness_weights == 1) == case["best_subset"]
    assert raw.scale == pytest.approx(case["scale"])
    assert rows_where(model.robustness_weights == 0) == case["outliers_raw"]
    assert_equal(model.coef, case["coef_reweighted"])
    assert model.scale == pytest.approx(case["scale_reweighted"])
    assert rows_where(model.residuals.abs() > 2.2414 * model.scale) == case["outliers_reweighted"]


@cases("lts", alpha_r=0.75)
def test_reweighting_is_that_of_ltsreg(case):
    model = fitted(case)
    assert_equal(model.penalized_coef, case["coef"])
    assert_equal(model.coef, case["coef_reweighted"])
    assert rows_where(model.robustness_weights == 0) == case["outliers_raw"]
    # ltsReg's correction for small samples is fitted to simulations, and ours is derived.
    assert fitted(case, reweight=False).scale == pytest.approx(case["scale"], rel=0.03)
