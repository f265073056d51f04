"""Solutions under the check loss, against HiGHS, R and the first-order conditions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import robfit
from robfit.solvers.quantile import simplex, vertices
from robfit.solvers.quantile.rounded import RoundedSolver, line_minimum
from tests.support.quantile_oracle import DATA, breach, highs, objective

pytestmark = pytest.mark.filterwarnings("ignore:.* is tied at")

CASES = json.loads((Path(__file__).parents[1] / "reference" / "cases.json").read_text())
CASES = [case for case in CASES if case["kind"] in ("rq", "rq_lasso")]


def plain(x, y, tau, **options):
    """The fit in the data's units, on which the oracle's objective is the package's."""
    model = robfit.fit_matrix(x, y, loss=robfit.Quantile(tau), standardize=False, **options)
    assert model.converged
    assert model.diagnostics()["kkt_residual"] < 1e-6
    return model


def assert_optimal(x, y, coef, tau, slopes=0.0, weights=None, **limits):
    best = highs(x, y, tau, slopes, weights, **limits)
    reached, least = (objective(x, y, np.asarray(c), tau, slopes, weights) for c in (coef, best))
    assert reached == pytest.approx(least, rel=1e-8, abs=1e-10)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_quantreg_is_matched(case):
    data = robfit.datasets.load(case["data"].removesuffix(".csv"))
    penalty = (
        {"penalty": "lasso", "lam": case["lambda"], "group_terms": False}
        if "lambda" in case
        else {"penalty": "none"}
    )
    model = robfit.fit(
        case["formula"], data, loss=robfit.Quantile(case["tau"]), standardize=False, **penalty
    )
    assert model.objective == pytest.approx(case["objective"] * (2 - ("lambda" in case)), rel=1e-9)
    if not case.get("warned_nonunique"):
        expected = pd.Series(case["coef"]).reindex(model.coef.index, fill_value=0)
        np.testing.assert_allclose(model.coef, expected, atol=1e-6)


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize(("n", "p", "tau"), [(40, 5, 0.5), (30, 60, 0.5), (60, 12, 0.85)])
def test_the_lasso_path_is_optimal(kind, n, p, tau):
    x, y = DATA[kind](np.random.default_rng(n), n, p)
    path = robfit.path_matrix(
        x, y, loss=robfit.Quantile(tau), penalty="lasso", standardize=False, lam=[0.3, 0.1, 0.02, 0]
    )
    assert path.converged.all()
    for lam, coef in zip(path.lams, path.coef.to_numpy(), strict=True):
        assert_optimal(x, y, coef, tau, lam)


@pytest.mark.parametrize("kind", ["continuous", "integers", "mostly_zero"])
def test_many_rows_are_optimal(kind):
    x, y = DATA[kind](np.random.default_rng(1), 2600, 4)
    model = plain(x, y * (1 + (x[:, 0] > 0)), 0.8, penalty="lasso", lam=0.01)
    coef = model.coef.to_numpy()
    slopes = 0.01 * np.sign(coef[1:]), 0.01 * (coef[1:] == 0)
    assert breach(x, y * (1 + (x[:, 0] > 0)), coef, 0.8, *slopes) < 1e-8


def test_weights_offsets_and_factors():
    rng = np.random.default_rng(2)
    (x, y), weights, offset = DATA["continuous"](rng, 50, 6), rng.gamma(2, size=50), rng.random(50)
    factors = {"unpenalized": "x5", "penalty_factor": {"x2": 3, "x4": 0.1}}
    model = plain(x, y, 0.3, penalty="lasso", lam=0.1, weights=weights, offset=offset, **factors)
    slopes = 0.1 * np.array([1, 3, 1, 0.1, 0, 1])
    assert_optimal(x, y - offset, model.coef, 0.3, slopes, weights)


def test_no_intercept():
    x, y = DATA["continuous"](np.random.default_rng(3), 40, 4)
    model = plain(x, y, 0.7, penalty="lasso", lam=0.05, intercept=False)
    assert_optimal(x, y, np.append(0, model.coef), 0.7, 0.05, intercept=False)


@pytest.mark.parametrize("leverage", ["mallows", "hill-ryan", "schweppe"])
def test_leverage_weights_multiply_the_costs(leverage):
    x, y = DATA["continuous"](np.random.default_rng(4), 80, 3)
    x[:8] += 15
    model = plain(x, y, 0.5, penalty="none", leverage=leverage)
    assert_optimal(x, y, model.coef, 0.5, weights=model.leverage_weights.to_numpy())
    np.testing.assert_allclose(model.coef[1:], [2, -1, 1], atol=0.5)


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize(("n", "p", "lam"), [(40, 6, 0.0), (25, 40, 0.05)])
def test_the_bound_is_optimal(kind, n, p, lam):
    x, y = DATA[kind](np.random.default_rng(5), n, p)
    model = plain(x, y, 0.6, penalty="lasso", lam=lam, l1_bound=1.2)
    assert model.coef[1:].abs().sum() <= 1.2 + 1e-10
    assert_optimal(x, y, model.coef, 0.6, lam, bound=1.2)


def scad_slope(t, lam):
    return np.clip((3.7 * lam - t) / 2.7, 0, lam)


PENALTIES = {
    "scad": (robfit.SCAD(), scad_slope),
    "mcp": (robfit.MCP(), lambda t, lam: np.maximum(lam - t / 3, 0)),
    "enet": (robfit.ElasticNet(), lambda t, lam: lam * (1 + t) / 2),
    "ridge": (robfit.Ridge(), lambda t, lam: lam * t),
    "scad with ridge": (
        robfit.SCAD(alpha=0.5),
        lambda t, lam: scad_slope(t, lam / 2) + lam * t / 2,
    ),
}


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize(("kind", "n", "p"), [("continuous", 30, 200), ("integers", 60, 8)])
def test_other_penalties_are_stationary(name, kind, n, p):
    (penalty, slope), (x, y) = PENALTIES[name], DATA[kind](np.random.default_rng(6), n, p)
    coef = plain(x, y, 0.4, penalty=penalty, lam=0.15, scale=1).coef.to_numpy()
    slopes = slope(np.abs(coef[1:]), 0.15)
    assert coef[1:].any()
    assert breach(x, y, coef, 0.4, slopes * np.sign(coef[1:]), slopes * (coef[1:] == 0)) < 1e-7


@pytest.mark.parametrize("bound", [None, 2.0])
def test_groups_are_stationary(bound):
    rng = np.random.default_rng(7)
    data = pd.DataFrame({"g": rng.choice(list("abcd"), 90), "x": rng.normal(size=90)})
    data["y"] = 3 * (data.g == "b") + data.x + rng.standard_t(3, 90)
    options = {"loss": "lad", "penalty": "lasso", "standardize": False, "l1_bound": bound}
    model = robfit.fit("y ~ g + x", data, lam=0.08, **options)
    x = np.column_stack([*(data.g == level for level in "bcd"), data.x])
    coef = model.coef.to_numpy()
    direction = np.append(np.sqrt(3) * coef[1:4] / np.linalg.norm(coef[1:4]), np.sign(coef[4]))
    assert model.converged
    assert model.diagnostics()["kkt_residual"] < 1e-6
    if bound is None:
        assert breach(x, data.y.to_numpy(), coef, 0.5, 0.08 * direction, np.zeros(4)) < 1e-7
    else:
        assert np.abs(coef[1:]).sum() == pytest.approx(bound, rel=1e-8)


@pytest.mark.parametrize("options", [{}, {"penalty": "none"}, {"penalty": "enet", "lam": 0.1}])
def test_the_size_of_an_outlier_does_not_matter(options):
    x, y = DATA["continuous"](np.random.default_rng(8), 60, 8)
    far, farther = (
        robfit.fit_matrix(x, np.where(np.arange(60) < 6, size, y), loss="lad", **options)
        for size in (1e3, 1e100)
    )
    np.testing.assert_allclose(farther.coef, far.coef, atol=1e-6)


def with_a_factor(n, levels):
    rng = np.random.default_rng(9)
    codes, x = rng.permutation(n) % levels, rng.normal(size=(n, 3))
    y = rng.normal(size=levels)[codes] + x[:, 0] + rng.standard_t(3, n)
    data = pd.DataFrame(x, columns=list("abc")).assign(g=codes, y=y)
    return data, np.column_stack([np.eye(levels)[codes, 1:], x])


def test_a_fit_is_stationary_whether_a_factor_is_out_shrunken_or_free():
    (data, x), penalty = with_a_factor(150, 6), robfit.MCP(a=40)

    def slope(t, lam):
        return np.maximum(lam - t / 40, 0)

    options = {"loss": "lad", "penalty": penalty, "standardize": False, "scale": 1}
    stages = set()
    for lam in np.geomspace(1, 0.01, 15):
        model = robfit.fit("y ~ factor(g) + a + b + c", data, lam=lam, **options)
        assert model.converged
        coef = model.coef.to_numpy()
        size, own = np.linalg.norm(coef[1:6]), slope(np.abs(coef[6:]), lam)
        pull = slope(size, np.sqrt(5) * lam)
        stages.add((size > 0, pull > 0))
        fixed = np.append(pull * coef[1:6] / (size or 1), own * np.sign(coef[6:]))
        loose = np.append(np.full(5, pull * (size == 0)), own * (coef[6:] == 0))
        assert breach(x, data.y.to_numpy(), coef, 0.5, fixed, loose) < 1e-6
    assert len(stages) == 3


def test_a_large_factor_takes_few_steps(monkeypatch):
    steps, step = [], RoundedSolver._step
    monkeypatch.setattr(RoundedSolver, "_step", lambda *given: steps.append(1) or step(*given))
    path = robfit.path("y ~ factor(g) + a", with_a_factor(1200, 60)[0], loss="lad", penalty="scad")
    assert path.converged.all()
    assert 0 < len(steps) < 20 * len(path.lams)


@pytest.mark.parametrize("rate", [-400.0, 0.0, 30.0])
def test_the_line_search_finds_the_minimum(rate):
    rng = np.random.default_rng(10)
    linear, (steepness, below, above) = rng.normal(0, 20, 200), rng.uniform(0.5, 2, (3, 200))
    move = 3 * linear / steepness + rng.normal(0, 9, 200)

    def loss(t):
        there = linear - t * steepness * move
        score = np.clip(there, -below, above)
        return np.sum(score * (there - score / 2) / steepness)

    share, saved = line_minimum(linear, move, steepness, below, above, rate)
    best = minimize_scalar(lambda t: loss(t) + rate * t, bounds=(0, 1), options={"xatol": 1e-9})
    assert share == pytest.approx(best.x, rel=1e-5)
    assert saved == pytest.approx(loss(0) - loss(share))


@pytest.mark.parametrize("kind", ["continuous", "integers", "mostly_zero"])
def test_a_long_way_among_many_rows_ends_at_the_same_vertex_in_fewer_pivots(monkeypatch, kind):
    x, y = DATA[kind](np.random.default_rng(11), 8000, 8)
    results, descend = [], simplex.pivots.descend

    def counted(*given):
        results.append(descend(*given))
        return results[-1]

    def traced():
        results.clear()
        path = robfit.path_matrix(x, y, loss=robfit.Quantile(0.9), penalty="lasso", lam=[0.2, 0.01])
        return path.coef, sum(count for _, count in results)

    monkeypatch.setattr(simplex.pivots, "descend", counted)
    coef, count = traced()
    monkeypatch.setattr(vertices, "_FAR", np.inf)
    plain_coef, plain_count = traced()
    np.testing.assert_allclose(coef, plain_coef, atol=1e-10)
    assert count < plain_count or kind == "integers"  # whose few vertices lie far apart


def test_pivots_may_be_taken_one_at_a_time(monkeypatch):
    monkeypatch.setattr(simplex, "_CELLS_A_CALL", 0)
    x, y = DATA["continuous"](np.random.default_rng(12), 60, 12)
    assert_optimal(x, y, plain(x, y, 0.3, penalty="lasso", lam=0.02).coef, 0.3, 0.02)
