"""The trimmed binomial deviance."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit, ndtr

import robfit
from robfit import Trimmed
from robfit.objective.trimmed.binomial import bianco_yohai, bianco_yohai_weight
from tests.support import trimmed_oracle as oracle

RAW = Trimmed(reweight=False)


def lts(x, y, loss="lts", **options):
    return robfit.fit_matrix(x, y, loss=loss, **{"family": "binomial"} | options)


def test_the_bianco_yohai_loss():
    assert bianco_yohai(np.array([1, 0]), np.ones(2)) == pytest.approx([0.4778351, 0.8888826])
    odds = np.linspace(-30, 30, 41)
    for y in (0, 0.3, 1):
        slope = (bianco_yohai(y, odds + 1e-5) - bianco_yohai(y, odds - 1e-5)) / 2e-5
        assert slope == pytest.approx(bianco_yohai_weight(odds) * (expit(odds) - y), abs=1e-8)


@pytest.mark.parametrize(("seed", "alpha"), [(0, 1), (1, 0.5), (2, 0.5), (3, 0)])
def test_the_raw_fit_is_the_best_of_all_balanced_subsets(seed, alpha):
    """Among the subsets that their own fits keep, by the Bianco-Yohai loss plus the penalty."""
    x, y, lam = oracle.logistic(seed, n=12)[0], np.repeat([0.0, 1.0], [4, 8]), 0.08
    x[:, 0] += 1.5 * y
    ranked = []
    for zeros, ones in product(oracle.subsets(range(4), 3), oracle.subsets(range(4, 12), 6)):
        rows, sizes = zeros + ones, (alpha * lam, (1 - alpha) * lam)
        value, coef = oracle.elastic_net(oracle.deviance(y[rows]), x[rows], *sizes)
        eta = coef[0] + x @ coef[1:]
        best = np.sort(np.r_[np.argsort(eta[:4])[:3], 4 + np.argsort(-eta[4:])[:6]])
        if best.tolist() == rows:
            penalty = value - oracle.deviance(y[rows])(eta[rows])[0]
            bounded = bianco_yohai(y[rows], eta[rows]).mean() * np.exp(np.sqrt(np.log(2)))
            ranked.append((bounded + penalty, value, coef))
    _, value, coef = min(ranked, key=lambda fit: fit[0])
    model = lts(x, y, RAW, penalty=robfit.ElasticNet(alpha), lam=lam, standardize=False)
    assert model.objective == pytest.approx(value)
    assert model.coef.to_numpy() == pytest.approx(coef, abs=1e-5)


def test_each_class_keeps_its_share_and_separation_does_no_harm():
    x, y = oracle.logistic(0)
    y[np.flatnonzero(y)[12:]] = 0
    model = lts(x, y, RAW, penalty="none")
    assert model.robustness_weights.groupby(y).sum().tolist() == [141, 9]
    assert model.converged
    assert model.coef.abs().max() < 20


def test_clean_data_mostly_give_the_likelihood_fit():
    same = 0
    for seed in range(8):
        model = lts(*oracle.logistic(seed), penalty="none")
        same += np.allclose(model.coef, model.update(loss="classical").coef)
    assert same >= 6


def test_a_rare_class_is_not_an_outlier():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 2))
    model = lts(x, rng.random(2000) < expit(-5 + x[:, 0]), penalty="none")
    assert model.robustness_weights.all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "lasso", "lam": 0.12, "relax": True},
        {"penalty": "mcp", "lam": "robebic"},
        {"weights": np.linspace(0.8, 1.3, 300)},
    ],
)
def test_bad_leverage_rows_are_set_aside(options):
    x, y = oracle.logistic(1, n=300, p=30, bad=15)
    model = lts(x, y, **options)
    clean = lts(x[15:, :2], y[15:], "classical", penalty="none")
    assert model.support == ["x1", "x2"]
    assert not model.robustness_weights[:15].any()
    assert model.coef.iloc[:3].to_numpy() == pytest.approx(clean.coef.to_numpy(), abs=0.25)
    assert model.confint().to_numpy() == pytest.approx(clean.confint().to_numpy(), abs=0.3)
    assert model.influence((x[:2], y[:2]), weights=np.ones(2)).nunique().max() == 1
    assert set(range(15)) <= set(model.outliers().index)


def test_cross_validation_and_equivariance():
    x, y = oracle.logistic(2, n=120, p=3, bad=6)
    options = {"penalty": "enet", "lam": robfit.CV(3)}
    model, other = lts(x, y, **options), lts(3 - 100 * x[:, ::-1], y, **options)
    assert model.coef["x1"] > 0.7 > -0.5 > model.coef["x2"]
    assert other.fitted.to_numpy() == pytest.approx(model.fitted.to_numpy(), abs=1e-6)


def test_trials_another_link_and_an_offset():
    rng = np.random.default_rng(3)
    x, offset = rng.standard_normal((80, 2)), rng.uniform(-0.5, 0.5, 80)
    successes = rng.binomial(20, ndtr(0.8 * x[:, 0] + offset))
    x[:6, 0], successes[:6] = 2, 2
    options = {"family": robfit.Binomial("probit"), "penalty": "none", "offset": offset}
    model = lts(x, successes / 20, weights=np.full(80, 20), **options)
    assert not model.robustness_weights[:6].any()
    assert model.robustness_weights[6:].sum() >= 72
    assert model.coef.to_numpy() == pytest.approx([0, 0.8, 0], abs=0.12)


@pytest.mark.parametrize("loss", ["lts", "auto"])
def test_separated_classes_are_held_finite(loss):
    x = oracle.logistic(0, n=40, p=4)[0]
    with pytest.warns(robfit.RobfitWarning, match="Separation"):
        model = lts(x, x[:, 0] > 0, loss, penalty="none")
    assert model.converged
    assert 3 < model.coef["x1"] == model.coef.abs().max() < 10
