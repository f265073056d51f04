"""Outlier flags, robust distances and leverage weights."""

import numpy as np
import pytest
from scipy.special import expit

import robfit
from robfit.objective.scatter import Distance
from tests.support.small_models import FORMULA, small_frame


def distances(x):
    distance = Distance.of(x, np.arange(x.shape[1]), np.ones(len(x), dtype=bool))
    return distance(x) / distance.cutoff


def test_hbk():
    model = robfit.fit("Y ~ .", robfit.datasets.load("hbk"), penalty="none")
    kinds = model.outliers(all=True)["kind"].tolist()
    assert kinds == ["bad leverage"] * 10 + ["good leverage"] * 4 + ["regular"] * 61
    flagged = model.outliers()
    np.testing.assert_allclose(flagged["residual"], model.residuals[:10] / model.scale)
    assert (flagged["weight"] == 0).all()


def test_rows_keep_their_labels():
    flagged = robfit.fit(FORMULA, small_frame()).outliers()
    assert flagged.loc[["r0", "r1", "r2", "r3"], "kind"].eq("vertical").all()


@pytest.mark.parametrize(
    "options",
    [{}, {"penalty": "lasso", "lam": 0.4, "loss": "huber"}, {"loss": robfit.Quantile(0.9)}],
    ids=str,
)
def test_few_clean_rows_are_flagged(options):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1000, 10))
    y = x[:, :4].sum(axis=1) + 0.5 * rng.standard_normal(1000)
    assert len(robfit.fit_matrix(x, y, **options).outliers()) <= 10


def test_rare_events_are_not_flagged():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1500, 1))
    y = rng.binomial(1, expit(x[:, 0] - 4.5))
    model = robfit.fit_matrix(x, y, family="binomial", penalty="none")
    assert (model.update(loss="huber").robustness_weights < 0.3).sum() > 10
    assert len(model.update(loss="huber").outliers()) <= 1
    assert len(model.outliers()) <= 1


def test_distances_approach_mahalanobis_on_normal_rows():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((5000, 4))
    x = 7 + z @ rng.standard_normal((4, 4))
    distance = Distance.of(x, np.arange(4), np.ones(5000, dtype=bool))
    assert np.median(np.abs(distance(x) / np.linalg.norm(z, axis=1) - 1)) < 0.04
    assert 0.005 < np.mean(distance(x) > distance.cutoff) < 0.02


@pytest.mark.parametrize(("n", "k"), [(30, 3), (60, 10), (100, 30), (50, 200)])
def test_few_normal_rows_are_far_in_small_samples(n, k):
    rng = np.random.default_rng(0)
    assert np.mean([distances(rng.standard_normal((n, k))) > 1 for _ in range(30)]) < 0.08


def test_a_cluster_off_the_correlation_is_far():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 1)) + 0.2 * rng.standard_normal((200, 3))
    x[:50] = [1, -1, 0] + 0.1 * rng.standard_normal((50, 3))
    assert (distances(x)[:50] > 1.5).all()


def test_distances_survive_dummies_zeros_constants_and_copies():
    rng = np.random.default_rng(0)
    x, level = rng.standard_normal((200, 2)), rng.choice(5, 200, p=[0.5, 0.3, 0.1, 0.08, 0.02])
    zeros = rng.exponential(size=200) * (rng.random(200) < 0.3)
    x = np.c_[x, 2 * x[:, 0], np.eye(5)[level, 1:], zeros, np.ones(200)]
    x[0, 1], x[1, 7], x[2, 3] = 20, 50, 99
    far = distances(x) > 1
    assert far[:3].all()
    assert far[3:].mean() < 0.04


@pytest.mark.parametrize(
    ("kind", "term"),
    [
        (robfit.Mallows, lambda rho, w, u: w * rho(u)),
        (robfit.HillRyan, lambda rho, w, u: rho(w * u)),
        (robfit.Schweppe, lambda rho, w, u: w**2 * rho(u / w)),
    ],
)
def test_the_lecture_weights_and_losses(kind, term):
    frame, matrix = small_frame(), np.array([[1, 0.5], [0, 2], [1, 1]])
    options = {"loss": "huber", "penalty": "none", "leverage": kind(b=3, B=matrix)}
    model = robfit.fit("y ~ x1 + x4", frame, **options)
    w = np.minimum(1, 3 / np.linalg.norm(frame[["x1", "x4"]] @ matrix.T, axis=1))
    np.testing.assert_allclose(model.leverage_weights, w)
    losses = term(robfit.Huber().rho, w, model.residuals / model.scale)
    assert model.objective == pytest.approx(model.scale**2 * losses.mean())


def test_weights_from_the_data_are_equivariant():
    frame = small_frame()
    model = robfit.fit(FORMULA, frame, loss="huber", leverage="mallows")
    moved = frame.assign(x1=5 - 1e3 * frame["x1"], x2=frame["x2"] / 7)
    other = model.update("y ~ g + x4 + x3 + x2 + x1 + offset(t)", moved)
    assert model.leverage_weights.min() < 0.9
    np.testing.assert_allclose(model.leverage_weights, other.leverage_weights, rtol=1e-8)


@pytest.mark.parametrize("leverage", ["mallows", "hill-ryan", "schweppe", robfit.Mallows(b=1)])
def test_weights_see_rows_that_are_wrong_in_three_columns_of_many(leverage):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 300))
    y = x[:, :3].sum(axis=1) + 0.3 * rng.standard_normal(100)
    x[:10, :3] += 5
    model = robfit.fit_matrix(x, y, loss="huber", leverage=leverage)
    weights = model.leverage_weights
    assert weights[:10].max() < weights[10:].median() / 3
    np.testing.assert_allclose(model.coef[1:4], 1, atol=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"b": 0}, "b=0"),
        ({"B": "eye"}, "B must"),
        ({"B": [np.nan]}, "B must"),
        ({"B": [1, 2]}, "2"),
    ],
)
def test_bad_weights(options, message):
    with pytest.raises(robfit.InputError, match=message):
        robfit.fit("y ~ x1", small_frame(), leverage=robfit.Mallows(**options))
