"""The first-order conditions at a given lambda, from formulas that are restated here."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import robfit

PSI = {
    "classical": lambda u: u,
    "huber": lambda u: np.clip(u, -1.345, 1.345),
    "tukey": lambda u: u * np.maximum(1 - (u / 4.685061) ** 2, 0) ** 2,
    "welsch": lambda u: u * np.exp(-((u / 2.110457) ** 2) / 2),
    "cauchy": lambda u: u / (1 + (u / 2.384947) ** 2),
    "hampel": lambda u: (
        np.sign(u) * 0.9014438 * np.interp(abs(u) / 0.9014438, [0, 1.5, 3.5, 8], [0, 1.5, 1.5, 0])
    ),
}


def scad(t, lam):
    return np.clip((3.7 * lam - t) / 2.7, 0, lam)


SLOPES = {  # the penalty's derivative at t >= 0
    robfit.Lasso(): lambda t, lam: lam + 0 * t,
    robfit.ElasticNet(0.3): lambda t, lam: lam * (0.3 + 0.7 * t),
    robfit.Ridge(): lambda t, lam: lam * t,
    robfit.SCAD(): scad,
    robfit.SCAD(alpha=0.8): lambda t, lam: scad(t, 0.8 * lam) + 0.2 * lam * t,
    robfit.MCP(): lambda t, lam: np.maximum(lam - t / 3, 0),
}


def sample(n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = (rng.standard_normal((n, p)) + 0.7 * rng.standard_normal((n, 1))) * rng.uniform(0.5, 2, p)
    y = 1 + x[:, :4] @ [2, -1, 0.5, 0.2] + 0.5 * rng.standard_normal(n)
    y[: n // 10] += 15
    return x, y


def breach(x, score, beta, slopes):
    pull = x.T @ score
    gaps = np.where(beta != 0, np.abs(pull - np.sign(beta) * slopes), np.abs(pull) - slopes)
    return max(gaps.max(), abs(score.sum()))


@pytest.mark.parametrize("shape", [(60, 8), (40, 300)])
@pytest.mark.parametrize("penalty", SLOPES, ids=repr)
@pytest.mark.parametrize("loss", PSI)
def test_every_loss_with_every_penalty(loss, penalty, shape):
    x, y = sample(*shape)
    model = robfit.fit_matrix(x, y, loss=loss, penalty=penalty, lam=0.15, standardize=False)
    beta, scale = model.coef.to_numpy()[1:], model.scale
    score = scale * PSI[loss]((y - model.coef.iloc[0] - x @ beta) / scale) / len(y)
    assert model.converged
    assert beta.any()
    assert breach(x, score, beta, SLOPES[penalty](np.abs(beta), 0.15)) < 1e-6


@pytest.mark.parametrize("penalty", ["lasso", "scad"])
def test_weights_offsets_and_factors(penalty):
    x, y = sample(80, 30)
    rng = np.random.default_rng(1)
    weights, offset, factors = rng.uniform(0.3, 3, 80), rng.standard_normal(80), np.ones(30)
    factors[[1, 5, 7]] = 2.5, 0.2, 0
    model = robfit.fit_matrix(
        *(x, y + offset),
        penalty=penalty,
        lam=0.1,
        standardize=False,
        weights=weights,
        offset=offset,
        penalty_factor={"x2": 2.5, "x6": 0.2},
        unpenalized="x8",
    )
    beta, unit = model.coef.to_numpy()[1:], model.scale / np.sqrt(weights)
    score = weights * unit * PSI["tukey"]((y - model.coef.iloc[0] - x @ beta) / unit)
    slopes = scad(np.abs(beta), 0.1) if penalty == "scad" else 0.1
    assert breach(x, score / weights.sum(), beta, factors * slopes) < 1e-6


def test_every_solution_of_a_path():
    x, y = sample(50, 200)
    path = robfit.path_matrix(x, y, loss="huber", penalty="lasso", scale=0.5, standardize=False)
    assert len(path.lams) == 100
    assert not path.coef.iloc[0, 1:].any()
    assert path.coef.iloc[1, 1:].any()
    for lam, coef in zip(path.lams, path.coef.to_numpy(), strict=True):
        score = 0.5 * PSI["huber"]((y - coef[0] - x @ coef[1:]) / 0.5) / 50
        assert breach(x, score, coef[1:], lam) < 1e-6


def test_standardizing_penalizes_in_units_of_the_sd():
    x, y = sample(60, 20)
    model = robfit.fit_matrix(x, y, loss="classical", penalty="lasso", lam=0.3)
    score = (y - model.coef.iloc[0] - x @ model.coef.iloc[1:]) / 60
    assert breach(x, score, model.coef.to_numpy()[1:], 0.3 * x.std(axis=0)) < 1e-6


@pytest.mark.parametrize("penalty", SLOPES, ids=repr)
def test_robust_logistic_regression(penalty):
    x, y = sample(150, 20)
    y = (np.random.default_rng(2).random(150) < expit((y - 1) / 2)).astype(float)
    options = {"family": "binomial", "penalty": penalty, "lam": 0.03, "standardize": False}
    coef = robfit.fit_matrix(x, y, loss="huber", **options).coef.to_numpy()
    mean = expit(coef[0] + x @ coef[1:])
    sd, psi = np.sqrt(mean * (1 - mean)), PSI["huber"]
    expected = mean * psi((1 - mean) / sd) + (1 - mean) * psi(-mean / sd)
    score = (psi((y - mean) / sd) - expected) * sd / 150
    assert breach(x, score, coef[1:], SLOPES[penalty](np.abs(coef[1:]), 0.03)) < 1e-6


def factor_frame():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({name: rng.choice(list("abcd"), 120) for name in "fgh"})
    frame["x"] = rng.standard_normal(120)
    effect = frame["f"].map({"a": 0, "b": 1.0, "c": 2.0, "d": 0.1})
    return frame.assign(y=effect + frame["x"] + 0.5 * rng.standard_normal(120))


def test_the_group_lasso():
    frame = factor_frame()
    model = robfit.fit("y ~ .", frame, loss="classical", penalty="lasso", lam=0.1)
    assert model.support == ["fb", "fc", "fd", "x"]
    for name in "fgh":
        dummies = pd.get_dummies(frame[name], drop_first=True, dtype=float)
        basis = np.linalg.qr(dummies - dummies.mean())[0]
        pull = np.linalg.norm(basis.T @ model.residuals) / np.sqrt(120)
        assert pull == pytest.approx(0.1 * np.sqrt(3)) if name == "f" else pull < 0.1 * np.sqrt(3)


@pytest.mark.parametrize("penalty", ["lasso", "scad", "enet"])
def test_a_factor_does_not_depend_on_its_baseline(penalty):
    frame = factor_frame()
    plain = robfit.fit("y ~ f + g + x", frame, penalty=penalty, lam=0.1)
    other = robfit.fit('y ~ relevel(factor(f), "c") + g + x', frame, penalty=penalty, lam=0.1)
    assert other.fitted.to_numpy() == pytest.approx(plain.fitted.to_numpy(), abs=1e-3)


@pytest.mark.parametrize(("penalty", "lam"), [("lasso", 0.05), ("none", None), ("ridge", 0.05)])
def test_the_side_constraint_against_a_general_optimizer(penalty, lam):
    x, y = sample(60, 6)
    options = {"loss": "huber", "scale": 1.0, "standardize": False, "l1_bound": 2.0}
    model = robfit.fit_matrix(x, y, penalty=penalty, lam=lam, **options)

    def objective(parts):
        beta = parts[1:7] - parts[7:]
        size = np.abs(y - parts[0] - x @ beta)
        loss = np.where(size < 1.345, size**2 / 2, 1.345 * (size - 1.345 / 2)).mean()
        return loss + (lam or 0) * (parts[1:].sum() if penalty == "lasso" else beta @ beta / 2)

    best = minimize(
        *(objective, np.zeros(13)),
        bounds=[(None, None)] + [(0, None)] * 12,
        constraints={"type": "ineq", "fun": lambda parts: 2 - parts[1:].sum()},
        tol=1e-13,
    )
    assert model.coef.iloc[1:].abs().sum() == pytest.approx(2)
    assert model.objective == pytest.approx(best.fun, rel=1e-7)
