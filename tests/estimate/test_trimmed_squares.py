"""Least trimmed squares, with and without penalties."""

import pickle

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit import Trimmed
from robfit.objective.trimmed.datafit import smallest
from robfit.objective.trimmed.linear import central_variance
from tests.support import trimmed_oracle as oracle

RAW = Trimmed(reweight=False)


def lts(x, y, loss="lts", **options):
    return robfit.fit_matrix(x, y, loss=loss, **options)


@pytest.mark.parametrize(("share", "factor"), [(0.5, 2.647655), (0.75, 1.647279), (1, 1)])
def test_consistency_factors(share, factor):
    assert central_variance(share) ** -0.5 == pytest.approx(factor)


def test_ties_and_nan_still_give_h_rows():
    values = np.array([[2, 1, 2, np.nan, 2], [np.nan, np.inf, 0, 1, np.nan]])
    assert smallest(values, 3).astype(int).tolist() == [[1, 1, 1, 0, 0], [1, 0, 1, 1, 0]]


@pytest.mark.parametrize(("alpha", "lam"), [(1, 0), (1, 0.2), (0.5, 0.3), (0, 0.5)])
def test_the_raw_fit_is_the_best_of_all_subsets(alpha, lam):
    x, y = oracle.linear(1, n=11, p=3, bad=2)
    weights, offset = np.linspace(0.5, 1.5, 11), np.cos(np.arange(11))
    losses = ((oracle.squares(y[s], weights[s]), x[s]) for s in oracle.subsets(range(11), 8))
    fits = (oracle.elastic_net(*loss, alpha * lam, (1 - alpha) * lam) for loss in losses)
    least, coef = min(fits, key=lambda fit: fit[0])
    options = {"penalty": robfit.ElasticNet(alpha), "lam": lam, "standardize": False}
    loss = Trimmed(h=8, reweight=False)
    model = lts(x, y + offset, loss, weights=3 * weights, offset=offset, **options)
    assert model.objective == pytest.approx(least)
    assert model.coef.to_numpy() == pytest.approx(coef, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "scad", "lam": 0.15},
        {"penalty": robfit.MCP(alpha=0.8), "lam": 0.15},
        {"penalty": "lasso", "lam": 0.05, "l1_bound": 3.0, "group_terms": False},
        {"penalty": "lasso", "lam": 0.2, "unpenalized": "x3"},
    ],
)
@pytest.mark.parametrize("loss", [RAW, Trimmed()])
def test_each_fit_is_the_classical_one_on_its_rows(options, loss):
    x, y = oracle.linear(2)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, g=np.resize(list("abc"), 60))
    data["y"] += 2 * (data["g"] == "b")
    model = robfit.fit("y ~ .", data, loss=loss, standardize=False, **options)
    kept = data[model.robustness_weights == 1]
    classical = robfit.fit("y ~ .", kept, loss="classical", standardize=False, **options)
    assert kept.index.min() >= 6
    assert model.coef.to_numpy() == pytest.approx(classical.coef.to_numpy(), abs=1e-6)


@pytest.mark.parametrize(("p", "h"), [(3, 24), (80, 30)])
@pytest.mark.parametrize("leverage", [False, True])
@pytest.mark.filterwarnings("ignore::robfit.RobfitWarning")
def test_the_breakdown_point(p, leverage, h):
    def size(moved, distance):
        x, y = oracle.linear(3, n=40, p=p, bad=0)
        x[:moved, 0] = distance if leverage else x[:moved, 0]
        y[:moved] = distance**2
        options = {"penalty": "lasso", "lam": 0.1, "standardize": False}
        return lts(x, y, Trimmed(h=h, reweight=False), **options).coef.abs().sum()

    assert size(40 - h, 1e3) < 10
    assert size(40 - h, 1e6) < 10
    assert size(41 - h, 1e4) > 50 * size(41 - h, 1e2) > 1e3


@pytest.mark.parametrize(
    "options", [{}, {"penalty": "none"}, {"penalty": "enet", "lam": robfit.CV(3)}]
)
def test_equivariance(options):
    x, y = oracle.linear(4)
    order, units = [3, 1, 5, 0, 2, 4], np.geomspace(1e-3, 1e4, 6)
    model, other = lts(x, y, **options), lts((x * units + 7)[:, order], 5 - 30 * y, **options)
    assert other.fitted.to_numpy() == pytest.approx(5 - 30 * model.fitted.to_numpy(), abs=1e-5)
    assert other.scale == pytest.approx(30 * model.scale)
    assert other.robustness_weights.equals(model.robustness_weights)


def test_regression_equivariance():
    (x, y), shift = oracle.linear(5), np.arange(6.0)
    model, other = (lts(x, response, RAW, penalty="none") for response in (y, y + x @ shift))
    assert (other.coef - model.coef).to_numpy() == pytest.approx([0, *shift], abs=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "lasso"},
        {"penalty": "adaptive"},
        {"penalty": "mcp", "lam": "robebic"},
        {"loss": Trimmed(h=50), "lam": robfit.CV(3, rule="1se"), "relax": True},
        {"loss": RAW},
        {"leverage": "mallows"},
    ],
)
def test_tuning_finds_the_terms_and_the_outliers(options):
    model = lts(*oracle.linear(6, p=120), **options)
    assert len(model.support) <= 3
    assert model.coef[["x1", "x2"]].to_numpy() == pytest.approx([2, -1.5], abs=0.3)
    assert model.outliers().index.tolist() == list(range(6))


def test_wide_ridge_ignores_how_far_the_outliers_are():
    x, y = oracle.linear(7, n=30, p=200, bad=0)
    near, far = (lts(x, y + d * (np.arange(30) < 3), penalty="ridge", lam=5) for d in (1e3, 1e9))
    assert near.coef.to_numpy() == pytest.approx(far.coef.to_numpy(), abs=1e-6)


def test_a_rare_level_is_not_trimmed_away():
    x, y = oracle.linear(8, n=100, p=200, bad=0)
    x[:, 5] = np.arange(100) < 10
    assert lts(x, y + 4 * x[:, 5]).coef["x6"] == pytest.approx(4, abs=0.6)


def test_a_path_reaches_the_fits_at_its_lambdas():
    x, y = oracle.linear(9, p=40)
    options, grid = {"penalty": "lasso", "standardize": False}, np.geomspace(1, 0.1, 20)
    path = robfit.path_matrix(x, y, loss=RAW, lam=grid, **options).coef.to_numpy()
    for lam, coef in list(zip(grid, path, strict=True))[1::6]:
        objective = oracle.trimmed_squares(x, y, coef, 45) + lam * np.abs(coef[1:]).sum()
        assert objective <= 1.005 * lts(x, y, lam=lam, **options).objective
    reweighted = robfit.path_matrix(x, y, loss="lts", lam=[0.3], **options).coef.to_numpy()[0]
    assert reweighted == pytest.approx(lts(x, y, lam=0.3, **options).coef.to_numpy(), abs=1e-5)


def test_an_exact_fit():
    x, _ = oracle.linear(10, n=40, p=3)
    model = lts(x, 3 + 2 * x[:, 0] + 10 * (np.arange(40) < 5))
    assert model.coef.to_numpy() == pytest.approx([3, 2, 0, 0])
    assert model.outliers().index.tolist() == list(range(5))


def test_keeping_every_row_is_least_squares():
    x, y = oracle.linear(11)
    model = lts(x, y, Trimmed(keep=1, reweight=False), penalty="none")
    classical = lts(x, y, "classical", penalty="none")
    assert model.confint().to_numpy() == pytest.approx(classical.confint().to_numpy())
    assert model.scale == pytest.approx(classical.scale)


def test_a_given_scale_sets_the_cutoff():
    x, y = oracle.linear(12)
    model = lts(x, y, penalty="none", scale=0.4)
    raw = y - model.penalized_coef.iloc[0] - x @ model.penalized_coef.iloc[1:]
    assert model.scale == 0.4
    assert np.array_equal(model.robustness_weights, np.abs(raw) <= 2.2414 * 0.4)


def test_many_rows():
    x, y = oracle.linear(13, n=6000, p=3, bad=0)
    model = lts(x, y, penalty="none")
    assert model.scale == pytest.approx(0.5, rel=0.03)
    assert model.robustness_weights.mean() == pytest.approx(0.975, abs=0.006)
    assert model.objective <= oracle.trimmed_squares(x, y, np.array([1, 2, -1.5, 0]), 4500)
    # The asymptotic variance of one reweighting step is 1.26 times that of least squares.
    assert np.diag(model.vcov()) == pytest.approx(1.26 * 0.25 / 6000, rel=0.15)


def test_intervals_cover():
    covered = []
    for seed in range(60):
        limits = lts(*oracle.linear(seed, n=80, p=2, bad=4)).confint()
        covered += list((limits["lower"] < [1, 2, -1.5]) & (limits["upper"] > [1, 2, -1.5]))
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso", "lam": 0.05}])
def test_the_methods_of_a_result(options):
    x, y = oracle.linear(14)
    model = pickle.loads(pickle.dumps(lts(x, y, Trimmed(h=48), **options)))
    assert "those of the reweighted fit" in " ".join(str(model.summary()).split())
    influence = model.influence()
    assert influence.mean().to_numpy() == pytest.approx(0, abs=1e-8)
    assert influence.iloc[:6].nunique().max() == 1  # only the penalty acts through an outlier
    assert model.influence((x[4:8], y[4:8])).to_numpy() == pytest.approx(influence[4:8].to_numpy())
    assert np.diag(model.vcov("model")) == pytest.approx(np.diag(model.vcov()), rel=0.6)
    assert model.diagnostics()["kkt_residual"] < 1e-9
    assert model.update(loss=Trimmed(h=48, reweight=False)).robustness_weights.sum() == 48


@pytest.mark.filterwarnings("ignore::robfit.RobfitWarning")
def test_too_little_trimming_is_noticed():
    x, y = oracle.linear(15, bad=18)
    with pytest.warns(robfit.RobfitWarning, match="18 rows look like gross outliers, but only 15"):
        lts(x, y)
    assert len(lts(x, y, Trimmed(keep=0.6)).outliers()) >= 18


@pytest.mark.parametrize(
    "given", [{"keep": 0.4}, {"keep": 75}, {"h": 0.75}, {"h": 9, "keep": 0.9}, {"reweight": "no"}]
)
def test_bad_settings(given):
    with pytest.raises(robfit.InputError, match=next(iter(given))):
        Trimmed(**given)


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (3, {"loss": Trimmed(h=21)}, "h=21.*20 rows"),
        (3, {"loss": Trimmed(h=9)}, "h=9.*20 rows"),
        (15, {"penalty": "none"}, "keeps 15 rows, too few for 16"),
        (50, {"penalty": "lasso", "lam": 1e-4, "relax": True}, "relax=True cannot refit"),
        (3, {"family": "poisson"}, "Gaussian and Binomial families only"),
        (3, {"family": "gamma"}, "Gaussian and Binomial families only"),
    ],
)
def test_refusals(p, options, message):
    x, y = oracle.linear(16, n=20, p=p, bad=0)
    with pytest.raises(robfit.InputError, match=message):
        lts(x, np.ceil(np.abs(y)), **options)
