"""What the folds spare themselves changes neither their honesty nor their errors."""

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.tuning import cross_validation, folds, sketch

FOLD_OF = np.arange(100) % 4


def sample(p=30):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, p))
    return x, x[:, :3] @ [2, -1, 1] + 0.5 * rng.standard_normal(100)


def fold_starts(monkeypatch, x, y):
    found, start = [], folds._start
    with monkeypatch.context() as patch:
        patch.setattr(folds, "_start", lambda *task: found.append(start(*task)) or found[-1])
        robfit.fit_matrix(x, y, penalty="enet", lam=robfit.CV(FOLD_OF))
    return [start for start, *_ in found]


def test_a_folds_start_does_not_learn_from_its_held_out_rows(monkeypatch):
    x, y = sample()
    first, second = (
        fold_starts(monkeypatch, x, each)[0] for each in (y, y + 0.5 * x[:, 9] * (FOLD_OF == 0))
    )
    assert np.array_equal(first.fit.eta, second.fit.eta)
    assert np.array_equal(first.weights, second.weights)


def test_every_fold_rejects_bad_leverage(monkeypatch):
    x, y = sample()
    x[:24, :3], y[:24] = x[:24, :3] / 3 + [3, -3, 3], y[:24] / 10 - 2
    for fold, start in enumerate(fold_starts(monkeypatch, x, y)):
        assert not start.weights[(np.arange(100) < 24)[fold != FOLD_OF]].any()


@pytest.mark.parametrize(
    "options",
    [{"penalty": "enet"}, {"penalty": "ridge"}, {"penalty": "scad"}, {"relax": True}],
    ids=str,
)
def test_interpolated_errors_are_those_of_solving_at_every_lambda(monkeypatch, options):
    x, y = sample()
    y[:10] += 20
    options = {"penalty": "lasso", "lam": robfit.CV(FOLD_OF)} | options
    quick = robfit.fit_matrix(x, y, **options).path.criterion
    monkeypatch.setattr(sketch, "_LONGEST_STRIDE", 1)
    full = robfit.fit_matrix(x, y, **options).path.criterion
    assert np.asarray(quick) == pytest.approx(np.asarray(full), rel=5e-3)


def test_a_path_that_overfits_ends_early_with_the_same_choice(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((600, 300))
    y = x[:, :3] @ [2, -1, 1] + rng.standard_normal(600)
    short = robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(3))
    monkeypatch.setattr(cross_validation, "_RISEN", np.inf)
    resumed = robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(3))
    monkeypatch.setattr(cross_validation, "_FEW", np.inf)
    whole = robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(3))
    assert len(short.path.lams) < len(whole.path.lams) and short.lam == whole.lam
    np.testing.assert_allclose(resumed.path.criterion, whole.path.criterion, rtol=5e-3)


@pytest.mark.parametrize(
    ("shape", "penalty"), [((150, 700), "ridge"), ((2500, 40), "enet"), ((2500, 40), "ridge")]
)
def test_one_newton_step_gives_the_errors_of_refits_without_each_row(shape, penalty):
    """Least squares with a ridge has them in closed form, on the columns that are active."""
    rng, (n, p) = np.random.default_rng(0), shape
    x = rng.normal(size=shape) + rng.normal(size=(n, 1))
    y = x[:, :10].sum(axis=1) / 5 + rng.normal(size=n)
    options = {"loss": "classical", "standardize": False}
    m = robfit.fit_matrix(x, y, penalty=penalty, lam="cv", **options)
    assert "approximate leave-one-out" in str(m.summary())
    path, ridge = m.path, 1 if penalty == "ridge" else 0.5
    for lam, coef, error in list(zip(path.lams, path.coef.to_numpy(), path.criterion, strict=True))[
        ::9
    ]:
        z = np.c_[np.ones(n), x][:, coef != 0]
        hessian = z.T @ z + n * lam * ridge * np.diag(np.arange(z.shape[1]) > 0)
        hat = np.einsum("ij,ji->i", z, np.linalg.solve(hessian, z.T))
        expected = np.mean(np.square((y - z @ coef[coef != 0]) / (1 - hat)))
        assert error == pytest.approx(expected, rel=1e-5 if n < p else 0.3 * p / n)


def test_leaving_rows_out_chooses_as_well_as_folds_beside_outliers_and_factors():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(3000, 30))).add_prefix("x")
    mean = frame @ rng.normal(0, 0.04, 30)
    frame["g"] = rng.choice(list("abcdefghijkl"), 3000)
    frame["y"] = mean + rng.normal(size=3000) + 20 * (np.arange(3000) < 300)
    single, folds = (
        robfit.fit("y ~ .", frame, penalty="enet", lam=robfit.CV(k)) for k in (None, 10)
    )
    assert "leave-one-out" in str(single.summary()) and "10-fold" in str(folds.summary())
    errors = [np.mean(np.square(m.fitted - mean)) for m in (single, folds)]
    assert errors[0] < 1.1 * errors[1]


def test_the_folds_scale_helps_a_shrunken_fit_of_many_weak_effects():
    gains, beta = [], 0.2 * (np.arange(40) < 30)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(100, 40))
        y = x @ beta + rng.normal(size=100)
        chosen = robfit.fit_matrix(x, y, penalty="enet", lam="cv")
        given = robfit.fit_matrix(x, y, penalty="enet", lam=chosen.lam)
        gains.append(np.linalg.norm(given.coef[1:] - beta) / np.linalg.norm(chosen.coef[1:] - beta))
    assert np.mean(gains) > 1.01
