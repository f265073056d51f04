"""Absorbed effects give what dummies give, and what fixest gives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit
from tests.support.panels import panel, spoiled

FIXEST = json.loads((Path(__file__).parents[1] / "reference" / "fixed_effects.json").read_text())
DATA = spoiled(spoiled(panel(), "y", 15)[0], "count", 80)[0]
DUMMIES = ["factor(firm)", "factor(year)"]


def both(left, data=DATA, **options):
    free = {} if options["penalty"] == "none" else {"unpenalized": DUMMIES}
    dummies = robfit.fit(" + ".join([left, *DUMMIES]), data, **options, **free)
    return robfit.fit(f"{left} | firm + year", data, **options), dummies


@pytest.mark.parametrize("case", FIXEST["cases"], ids=lambda case: case["formula"])
def test_classical_fits_equal_fixests(case):
    options = {"family": case["family"], "weights": case["weights"], "penalty": "none"}
    m = robfit.fit(case["formula"], pd.DataFrame(FIXEST["data"]), loss="classical", **options)
    assert m.nobs == case["nobs"]
    assert_allclose(m.coef, case["coef"], rtol=1e-7)
    assert_allclose(m.fitted[:10], case["fitted"], rtol=1e-6)
    for kind in ("model", "hc0"):
        assert_allclose(np.sqrt(np.diag(m.vcov(kind))), case[kind], rtol=1e-6)
    for cluster in ("firm", "site"):
        assert_allclose(np.sqrt(np.diag(m.vcov(cluster=cluster))), case[cluster], rtol=1e-6)


@pytest.mark.parametrize(
    ("left", "options"),
    [
        ("y ~ x0 + x1 + x2", {"loss": "classical", "weights": "w"}),
        ("y ~ x0 + x1 + offset(x2)", {"loss": "huber", "scale": 1.0, "weights": "w"}),
        ("y ~ x0 * x1", {"loss": "tukey", "scale": 1.3}),
        ("count ~ x0 + x1", {"loss": "classical", "family": "poisson", "offset": "log(w)"}),
        ("count ~ x0 + x1", {"loss": "classical", "family": "quasipoisson"}),
        ("count ~ x0 + x1", {"loss": "classical", "family": "negbin"}),
        ("count ~ x0 + x1", {"loss": "huber", "family": robfit.Poisson(0)}),
    ],
)
def test_unpenalized_fits_equal_those_with_dummies(left, options):
    m, dummies = both(left, penalty="none", **options)
    names = m.coef.index
    assert m.converged
    assert_allclose(m.coef, dummies.coef[names], atol=1e-6)
    assert_allclose(m.fitted, dummies.fitted, rtol=1e-5, atol=1e-6)
    assert_allclose([m.scale, m.aic], [dummies.scale, dummies.aic], rtol=1e-6)
    for kind in ("model", "hc0", "sandwich"):
        assert_allclose(m.vcov(kind), dummies.vcov(kind).loc[names, names], rtol=1e-5)
    assert_allclose(m.confint(kind="model"), dummies.confint(names, kind="model"), atol=1e-6)
    assert_allclose(m.influence(), dummies.influence()[names], atol=1e-4)
    assert m.outliers().index.equals(dummies.outliers().index)


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "enet"])
@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {"loss": "huber", "scale": 1.0}), ("count", {"loss": "classical", "family": "poisson"})],
)
def test_penalized_fits_equal_those_with_unpenalized_dummies(penalty, response, options):
    left = f"{response} ~ x0 + x1 + x2"
    data = spoiled(panel(), "y", 15, every=40)[0]  # with half a group wrong, its effect is free
    m, dummies = both(left, data, penalty=penalty, lam=0.1, standardize=False, **options)
    names = m.vcov().index
    assert_allclose(m.coef, dummies.coef[m.coef.index], atol=1e-7)
    assert_allclose(m.vcov(), dummies.vcov().loc[names, names], rtol=1e-5)


def test_frequencies_are_repeated_rows():
    data = DATA.assign(times=1 + DATA.index % 3)
    options = {"formula": "y ~ x0 + x1 | firm + year", "loss": "huber", "penalty": "none"}
    m = robfit.fit(data=data, frequencies="times", **options)
    long = robfit.fit(data=data.loc[data.index.repeat(data.times)], **options)
    assert m.nobs == long.nobs
    assert_allclose(m.coef, long.coef, rtol=1e-6)
    assert_allclose(m.vcov(), long.vcov(), rtol=1e-5)
    assert_allclose(m.vcov(cluster="firm"), long.vcov(cluster="firm"), rtol=1e-5)


def test_the_scores_of_every_group_vanish_in_a_large_fit():
    data = spoiled(panel(20_000, 3, share=1), "y", 6)[0]
    m = robfit.fit("y ~ x0 + x1 | firm + year", data, penalty="none")
    scores = m.residuals * m.robustness_weights
    assert m.converged
    assert scores.groupby(data.firm).sum().abs().max() < 1e-7
    assert abs(scores @ data.x0) < 1e-4
