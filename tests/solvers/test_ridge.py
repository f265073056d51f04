"""Ridge paths with enough columns for the rotation and for conjugate gradients."""

import numpy as np
import pytest

import robfit

SHAPES = [(300, 130), (130, 300)]
LAMS = np.geomspace(30, 0.01, 12)


def sample(n, p):
    rng = np.random.default_rng(n)
    x = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * rng.uniform(0.5, 2, p)
    x[:, 5] = x[:, 4]
    return x, x[:, :3] @ [1, -1, 0.5] + 0.5 * rng.standard_normal(n), rng


@pytest.mark.parametrize("shape", SHAPES)
def test_least_squares_solves_the_normal_equations(shape):
    x, y, rng = sample(*shape)
    weights = rng.uniform(0.2, 3, len(y))
    options = {"loss": "classical", "standardize": False, "unpenalized": "x1", "weights": weights}
    path = robfit.path_matrix(x, y, penalty="ridge", lam=LAMS, **options)
    z = np.column_stack([np.ones(len(y)), x])
    shares, ridge = weights / weights.sum(), np.diag(np.arange(z.shape[1]) > 1)
    for lam, coef in zip(LAMS, path.coef.to_numpy(), strict=True):
        expected = np.linalg.solve(z.T * shares @ z + lam * ridge, z.T @ (shares * y))
        assert coef == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", [robfit.Tukey(), robfit.Huber()], ids=repr)
def test_a_robust_path_is_stationary(loss, shape):
    x, y, _ = sample(*shape)
    y[:12] += 20
    path = robfit.path_matrix(
        x, y, loss=loss, penalty="ridge", lam=LAMS, scale=0.5, standardize=False
    )
    for lam, coef in zip(LAMS, path.coef.to_numpy(), strict=True):
        score = 0.5 * loss.psi((y - coef[0] - x @ coef[1:]) / 0.5) / len(y)
        assert np.append(score.sum(), x.T @ score - lam * coef[1:]) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_poisson_path_is_stationary(shape):
    x, eta, rng = sample(*shape)
    y = rng.poisson(np.exp(1 + eta))
    options = {"family": "poisson", "loss": "classical", "standardize": False}
    path = robfit.path_matrix(x, y, penalty="ridge", lam=LAMS, **options)
    for lam, coef in zip(LAMS, path.coef.to_numpy(), strict=True):
        score = (y - np.exp(coef[0] + x @ coef[1:])) / len(y)
        assert np.append(score.sum(), x.T @ score - lam * coef[1:]) == pytest.approx(0, abs=1e-4)
