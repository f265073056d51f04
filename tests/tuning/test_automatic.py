"""Which kind of fit the default returns, the learned prior, and terms that come together."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import robfit
from tests.support.scenarios import SCENARIOS, error_and_oracle
from tests.support.small_models import FORMULA, small_frame


def factor_model(rng, n, p=150):
    """Every column is a noisy reading of three factors, which drive the response."""
    factors, loadings = rng.normal(size=(n, 3)), np.random.default_rng(0).normal(size=(3, p))
    return factors @ loadings + 2 * rng.normal(size=(n, p)), factors.sum(axis=1)


@pytest.fixture(scope="module")
def dense():
    rng = np.random.default_rng(1)
    x, signal = factor_model(rng, 1060)
    y = signal + 0.4 * rng.normal(size=1060)
    return robfit.fit_matrix(x[:60], y[:60] + 15 * (np.arange(60) < 5)), x[60:], y[60:]


def test_few_strong_effects_get_scads_refit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 300))
    fit = robfit.fit_matrix(x, 2 * x[:, 0] - x[:, 1] + rng.normal(size=100))
    assert (fit.penalty, fit.support) == (robfit.SCAD(), ["x1", "x2"])
    assert fit.coef.equals(fit.update(penalty="scad").coef)


def test_many_weak_effects_get_a_shrunken_fit_that_predicts_better(dense):
    fit, x, y = dense
    scad = fit.update(penalty="scad")
    assert fit.penalty == robfit.Learned() and "Shrunken fit" in str(fit.summary())
    assert np.mean((fit.predict(x) - y) ** 2) < 0.7 * np.mean((scad.predict(x) - y) ** 2)
    assert 'penalty="auto" should lower' in str(scad.summary())
    assert set(range(5)) <= set(fit.outliers().index)
    for each in (fit, scad):
        limits = each.predict(x, interval="prediction")
        assert np.mean((limits["lower"] < y) & (y < limits["upper"])) > 0.88
    assert fit.update(relax=True).penalty == fit.update(lam=0.2).penalty == robfit.SCAD()


def test_every_method_works_on_a_shrunken_fit_of_more_terms_than_rows(dense, tmp_path):
    fit, x, _ = dense
    assert_allclose(fit.predict(x), fit.coef.iloc[0] + x @ fit.coef.to_numpy()[1:])
    assert_allclose(np.sqrt(np.diag(fit.vcov())), fit.summary().table["std_error"], rtol=1e-5)
    assert fit.confint().notna().all(axis=None) and fit.influence().shape == (60, 151)
    assert fit.diagnostics().kkt_residual < 1e-8
    assert fit.confint("x1", method="debiased").notna().all(axis=None)
    for data in (True, False):
        fit.save(tmp_path / "fit", data)
        assert str(robfit.load(tmp_path / "fit").summary()) == str(fit.summary())


def test_the_posteriors_intervals_hold_on_average():
    hits = []
    for rng in map(np.random.default_rng, range(20)):
        x, beta = rng.normal(size=(90, 120)), rng.normal(0, 0.5, 120)
        limits = robfit.fit_matrix(x, x @ beta + rng.normal(size=90), penalty="learned").confint()[
            1:
        ]
        hits.append((limits["lower"] < beta) & (beta < limits["upper"]))
    assert 0.91 < np.mean(hits) < 0.98


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
@pytest.mark.parametrize("options", [{"weights": "w"}, {"loss": "huber", "leverage": "mallows"}])
def test_the_learned_prior_in_every_family(family, options):
    frame = small_frame(family)
    fit = robfit.fit(FORMULA, frame, family=family, penalty="learned", unpenalized="x3", **options)
    full = fit.update(penalty="none", unpenalized=None)
    assert fit.converged and len(fit.support) == 6
    penalized = ["x1", "x2", "x4", "gb", "gc"]
    assert np.linalg.norm(fit.coef[penalized]) < np.linalg.norm(full.coef[penalized])
    assert 0.5 < fit.coef["x1"] / full.coef["x1"] < 1.05


@pytest.mark.parametrize(
    "options", [{"lam": 1}, {"loss": "lad"}, {"relax": True}, {"limits": (0, 1)}]
)
def test_what_the_learned_prior_cannot_take(options):
    with pytest.raises(robfit.InputError, match="learned"):
        robfit.fit("y ~ x1", small_frame(), penalty="learned", **options)


def crossed(baseline):
    rng = np.random.default_rng(0)
    g, x, z = rng.choice(list("abc"), 400), rng.normal(2, 1, 400), rng.normal(size=400)
    levels = [baseline, *sorted(set("abc") - {baseline})]
    y = (g == "b") * x + 0.5 * rng.normal(size=400)
    return pd.DataFrame({"g": pd.Categorical(g, levels), "x": x, "z": z, "y": y})


@pytest.mark.parametrize("options", [{}, {"loss": "classical", "penalty": "lasso", "lam": 0.2}])
def test_an_interaction_brings_its_margins_whatever_the_baseline(options):
    fits = [robfit.fit("y ~ x * g + z * g", crossed(level), **options) for level in "abc"]
    for fit in fits:
        assert fit.anova().index.tolist() == ["x", "g", "x:g"]
        assert_allclose(fit.fitted, fits[0].fitted, atol=1e-3)
        assert_allclose(fit.influence().mean(), 0, atol=1e-5)
    assert fits[0].update(hierarchy=False).anova().index.tolist() == ["x:g"]


def test_terms_that_fit_the_clusters_own_errors_are_not_selected():
    found = []
    for rng in map(np.random.default_rng, range(6)):
        g = np.repeat(np.arange(30), 15)
        x = np.c_[rng.normal(size=(30, 20))[g], rng.normal(size=(450, 10))]
        y = 2 * x[:, 0] + 0.6 * x[:, 20] + rng.normal(size=30)[g] + rng.normal(size=450)
        found.append(set(robfit.fit_matrix(x, y, cluster=g).support))
    assert all(each >= {"x1", "x21"} for each in found)
    assert np.mean([len(each) for each in found]) < 3


@pytest.mark.parametrize("binary", [False, True])
def test_a_treatment_keeps_the_terms_that_predict_it(binary):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(300, 40))).add_prefix("x")
    dose = 1.5 * (x["x0"] + x["x1"])
    dose = 1.0 * (rng.random(300) < expit(dose)) if binary else dose + rng.normal(size=300)
    frame = x.assign(dose=dose, y=0.1 * (x["x0"] + x["x1"]) + x["x5"] + rng.normal(size=300))
    fit = robfit.fit("y ~ .", frame, treatment="dose")
    assert {"dose", "x0", "x1", "x5"} <= set(fit.support) and len(fit.support) < 7
    with pytest.raises(robfit.InputError, match=r"treatment names 'dos'.*'dose'"):
        fit.update(treatment="dos")


def test_a_treatment_is_modelled_on_the_screened_cells():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(300, 10))).add_prefix("x")
    x["dose"] = 1.5 * x["x0"] + rng.normal(size=300)
    y = 0.05 * x["x0"] + x["x5"] + rng.normal(size=300)
    spoilt = x.mask(rng.random(x.shape) < 0.05).mask(rng.random(x.shape) < 0.02, -999)
    fit = robfit.fit("y ~ .", spoilt.assign(y=y), treatment="dose")
    assert fit.nobs == 300 and set(fit.support) == {"dose", "x0", "x5"}


def test_rows_with_shifted_predictors_do_not_pass_for_a_dense_model():
    """Their responses follow their predictions row by row, at a distance."""
    for run in range(50, 85):
        sample = SCENARIOS["masked_few_columns"](np.random.default_rng([0, run]))
        score = error_and_oracle(sample)
        assert score.error < 4 * score.oracle


def test_many_inflated_counts_do_not_pass_for_many_effects():
    rng, errors = np.random.default_rng(0), []
    beta = np.append([0.55, 0.3, 0.45], np.zeros(97))
    for _ in range(8):
        x = rng.normal(size=(100, 100))
        y = rng.poisson(np.exp(1 + x @ beta) * np.where(np.arange(100) < 30, 10, 1))
        fit = robfit.fit_matrix(x, y, family=robfit.Poisson(overdispersion=0), loss="tukey")
        errors.append(np.linalg.norm(fit.coef - np.append(1, beta)))
        assert len(fit.support) < 8
    assert np.median(errors) < 0.5
