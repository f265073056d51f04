from math import comb, log

import numpy as np
import pytest

import robfit


def sample(n=80, p=12, bad=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    y = x[:, :3] @ [2, -1, 1] + 0.5 * rng.standard_normal(n)
    y[:bad] += 30
    return x, y


def test_robebic_is_the_lectures_formula():
    x, y = sample()
    model = robfit.fit_matrix(x, y, lam="robebic")
    coef = model.path.coef.to_numpy()
    losses = robfit.Tukey().rho((y - coef[:, :1] - coef[:, 1:] @ x.T) / model.scale).mean(axis=1)
    expected = losses + (coef[:, 1:] != 0).sum(axis=1) * (log(80) + 0.5 * log(12)) / 80
    assert np.asarray(model.path.criterion) == pytest.approx(expected)
    assert expected[model.path.lams == model.lam] == pytest.approx(expected.min(), abs=1e-5)
    assert model.coef.equals(model.penalized_coef)


def test_ebic_charges_for_the_number_of_models():
    x, y = sample()
    single, double = (robfit.fit_matrix(x, y, lam=robfit.EBIC(gamma)) for gamma in (1, 2))
    assert single.support == double.support == ["x1", "x2", "x3"]
    charge = np.min(double.path.criterion) - np.min(single.path.criterion)
    assert charge == pytest.approx(2 * log(comb(12, 3)), abs=1e-6)


def test_a_relaxed_fit_is_the_refit_on_its_support():
    x, y = sample()
    model = robfit.fit_matrix(x, y, penalty="lasso")
    refit = robfit.fit_matrix(x[:, :3], y, penalty="none", scale=model.scale)
    assert model.support == ["x1", "x2", "x3"]
    assert model.coef[:4].to_numpy() == pytest.approx(refit.coef.to_numpy())
    assert (model.penalized_coef[1:4].abs() < model.coef[1:4].abs()).all()


@pytest.mark.parametrize("relax", [False, True])
@pytest.mark.parametrize("lam", ["ebic", "robebic", "cv"])
@pytest.mark.parametrize("penalty", ["scad", "mcp", "lasso", "enet", "adaptive"])
def test_every_rule_finds_the_effects(penalty, lam, relax):
    x, y = sample()
    coef = robfit.fit_matrix(x, y, penalty=penalty, lam=lam, relax=relax).coef.to_numpy()
    assert coef[1:] == pytest.approx([2, -1, 1] + [0] * 9, abs=0.35)


def test_cross_validation_is_the_held_out_error():
    x, y = sample(bad=0)
    folds, options = np.arange(80) % 4, {"loss": "classical", "penalty": "lasso"}
    model = robfit.fit_matrix(x, y, lam=robfit.CV(folds=folds), **options)
    errors = 0
    for fold in range(4):
        out = folds == fold
        coef = robfit.path_matrix(x[~out], y[~out], lam=model.path.lams, **options).coef.to_numpy()
        errors += np.square(y[out] - coef[:, :1] - coef[:, 1:] @ x[out].T).sum(axis=1) / 80
    assert np.asarray(model.path.criterion) == pytest.approx(errors, rel=2e-3)


def test_the_one_se_rule_shrinks_more():
    x, y = sample()
    least, sparser = (
        robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(rule=rule))
        for rule in ("min", "1se")
    )
    assert sparser.lam > least.lam


def test_grouped_folds_are_not_fooled_by_repeated_rows():
    rng = np.random.default_rng(0)
    x, y = np.repeat(rng.standard_normal((30, 60)), 3, 0), np.repeat(rng.standard_normal(30), 3)
    options = {"loss": "classical", "penalty": "lasso"}
    grouped = robfit.fit_matrix(x, y, lam=robfit.CV(groups=np.arange(90) // 3), **options)
    assert len(grouped.support) < 10 < len(robfit.fit_matrix(x, y, lam="cv", **options).support)


def test_the_grid_is_extended_when_the_minimum_is_on_its_edge():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((60, 80))
    y = x[:, 0] + 1e-3 * rng.standard_normal(60)
    model = robfit.fit_matrix(x, y, loss="classical", penalty="lasso", lam="cv")
    assert len(model.path.lams) > 100
    assert model.coef["x1"] == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"los": "huber"}, "loss"),
        ({"loss": "tukye"}, "tukey"),
        ({"penalty": "laso"}, "lasso"),
        ({"lam": -1}, "lam"),
        ({"lam": 1, "penalty": "none"}, "lam"),
        ({"unpenalized": "x99"}, "x99"),
        ({"scale": 1, "family": "poisson"}, "scale"),
        ({"lam": robfit.CV(folds=np.zeros(80))}, "folds"),
    ],
)
def test_a_wrong_option_is_named(options, named):
    with pytest.raises(robfit.InputError, match=named):
        robfit.fit_matrix(*sample(), **options)
