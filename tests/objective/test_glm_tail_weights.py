"""The default loss of a GLM: classical when nothing is wrong, and blind to gross errors."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import robfit
from robfit.objective.sample import Sample
from robfit.start.unmasking import rows_deviance
from tests.support.glm_scenarios import LAWS, score


def predictors(seed=0, n=400):
    rng = np.random.default_rng(seed)
    return rng, rng.standard_normal((n, 3))


@pytest.mark.parametrize("family", ["negbin", "gamma", "binomial", "quasipoisson"])
def test_it_is_the_classical_fit_when_nothing_is_wrong(family):
    rng, x = predictors()
    y = rng.gamma(2, np.exp(1 + x[:, 0] / 2))
    y = {"gamma": y, "binomial": rng.random(400) < expit(x[:, 0])}.get(family, rng.poisson(y))
    fit = robfit.fit_matrix(x, y, family=family, penalty="none")
    classical = fit.update(loss="classical")
    np.testing.assert_allclose(fit.coef, classical.coef, atol=1e-5)
    np.testing.assert_allclose(fit.confint(), classical.confint(), atol=1e-4)


@pytest.mark.parametrize("share", [0, 0.1, 0.25])
@pytest.mark.parametrize("law", LAWS)
def test_the_mean_is_right_under_other_laws_and_gross_errors_are_found(law, share):
    result = score(LAWS[law], np.random.default_rng(1), share, n=800, p=4)
    assert 0.8 < result.total < 1.2
    assert result.error < 0.25
    assert result.flagged < 0.02
    assert not share or result.found > 0.9


def test_flags_weights_and_the_summary_agree_also_when_stored(tmp_path):
    rng, x = predictors()
    y = rng.poisson(np.exp(1 + x[:, 0] / 2)) * np.where(np.arange(400) < 30, 8, 1)
    fit = robfit.fit_matrix(x, y, family="poisson")
    fit.save(tmp_path / "fit")
    for each in (fit, robfit.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        discounted = np.flatnonzero(each.robustness_weights < 1)
        assert sorted(each.outliers().index) == discounted.tolist()
        assert len(discounted) > 15
        assert f"{len(discounted)} outliers" in str(each.summary())
        np.testing.assert_allclose(each.outliers()["residual"], fit.outliers()["residual"])


@pytest.mark.parametrize("loss", ["auto", "tukey"])
def test_tied_amounts_keep_their_spread_and_slope(loss):
    rng, x = predictors()
    floored = np.maximum(rng.gamma(4, np.exp(x[:, 0] / 2) / 4), 1.1)
    ratings = np.clip(np.rint(3.8 + 0.4 * x[:, 0] + 0.4 * rng.standard_normal(400)), 1, 5)
    for y in (floored, ratings):
        fit = robfit.fit_matrix(x, y, family="gamma", loss=loss)
        assert fit.scale > 0.08
        assert fit.coef["x1"] > 0.07


def test_a_constant_amount_converges():
    fit = robfit.fit_matrix(predictors()[1], np.full(400, 2.0), family="gamma")
    assert fit.converged
    np.testing.assert_allclose(fit.fitted, 2)


@pytest.mark.filterwarnings("ignore::robfit.RobfitWarning")
@pytest.mark.parametrize("zeros", [0.5, 0.65, 0.8])
def test_no_named_loss_returns_a_runaway_fit_as_converged(zeros):
    rng, x = predictors()
    y = (rng.random(400) > zeros) * rng.poisson(np.exp(2 + x[:, 0] / 2))
    fit = robfit.fit_matrix(x, y, family="poisson", loss="tukey", penalty="none")
    assert not fit.converged or 0.3 < fit.fitted.sum() / y.sum() < 5


def test_overlapping_labels_are_not_rejected_into_separation():
    vaso, formula = robfit.datasets.load("vaso"), "Y ~ log(Volume) + log(Rate)"
    fit = robfit.fit(formula, vaso, family="binomial", penalty="none")
    np.testing.assert_allclose(fit.coef, fit.update(loss="classical").coef, rtol=1e-4)


def test_counts_with_and_without_overdispersion_are_compared_by_their_likelihood():
    rng = np.random.default_rng(0)
    eta = rng.normal(2, 1, 50)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(eta))).astype(float)
    sample = Sample.plain(y, np.ones(50), np.zeros(50))
    laws = {0: stats.poisson(np.exp(eta)), 0.5: stats.nbinom(2, 2 / (2 + np.exp(eta)))}
    for theta, law in laws.items():
        deviance = rows_deviance(robfit.Poisson(overdispersion=theta), sample, eta)
        assert deviance == pytest.approx(-2 * law.logpmf(y).sum())


def test_far_rows_with_wrong_labels_cannot_vouch_for_each_other():
    found = []
    for seed in range(40):
        rng, x = predictors(seed, 200)
        y = rng.random(200) < expit(eta := 1.5 * (x[:, 0] - x[:, 1]))
        x[rows := np.argsort(eta)[-5:]] *= -2.5
        m = robfit.fit_matrix(x, y, family="binomial", penalty="none")
        found.append(m.robustness_weights.iloc[rows].max() < 0.5)
    assert np.mean(found) > 0.85
