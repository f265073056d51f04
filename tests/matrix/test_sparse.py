"""A sparse design has the products, the posteriors and the fits of the same design in full."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import robfit
from robfit import sparsity
from robfit.matrix.standardizing import independent_columns, standardize
from robfit.solvers.beliefs import ByBeliefs
from robfit.solvers.normal import ByColumns, ByRows


def scattered(rng, n, p, share):
    return rng.normal(size=(n, p)) * (rng.random((n, p)) < share)


def panel(n=6000, levels=250, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    g, x = rng.integers(levels, size=n), rng.normal(size=n)
    mean = 2 * x + spread * rng.normal(size=levels)[g]
    frame = pd.DataFrame({"x": x, "idle": rng.normal(size=n), "g": g})
    return frame.assign(y=mean + rng.normal(size=n)), mean


@pytest.fixture
def in_full(monkeypatch):
    def call(function):
        with monkeypatch.context() as patch:
            patch.setattr(sparsity, "MOST_FILLED", -1)
            return function()

    return call


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans(), st.booleans(), st.booleans())
def test_the_products_are_those_of_the_dense_matrix(seed, intercept, rotate, nested):
    rng = np.random.default_rng(seed)
    x, weights = scattered(rng, 60, 12, 0.3), rng.random(60) * (rng.random(60) > 0.1)
    x[:, 0], x[:, 5], x[:, 6], x[:, 4] = 1e6 + rng.normal(size=60), 0, 3, x[:, 2] - x[:, 3]
    margins = {6: np.array([2, 8])} if nested else None
    layout = intercept, np.array([0, 1, 2, 5, 6, 7, 8, 11, 12]), rotate, np.array([12]), margins
    full, thin = (standardize(each, weights, *layout) for each in (x, sparse.csc_array(x)))
    z, some, values = full.matrix.block(), rng.permutation(13)[:9], rng.normal(size=60)
    root, coef = rng.normal(size=(4, 9)), rng.normal(size=9)
    for ours, expected in [
        (thin.matrix.block(), z),
        (thin.matrix.block(some, np.arange(5)), z[some, :5]),
        (thin.matrix.correlate(values, some), z[some] @ values),
        (thin.matrix.combine(some, coef, values), values + coef @ z[some]),
        (thin.gram(some, weights), z[some] * weights @ z[some].T),
        (thin.matrix.row_squares(some, root), np.square(root @ z[some]).sum(axis=0)),
        (thin.spread, full.spread),
    ]:
        np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-7)
    np.testing.assert_array_equal(thin.lengths > 0, full.lengths > 0)


def test_the_columns_that_earlier_ones_span_are_left_out():
    x = np.random.default_rng(0).normal(size=(30, 9))
    x[:, 0], x[:, 3], x[:, 4], x[:, 8] = 0, x[:, 1] + x[:, 2], x[:, 2], x[:, 6] - x[:, 1]
    kept, factor = independent_columns(x.T @ x)
    assert kept.tolist() == [1, 2, 5, 6, 7]
    np.testing.assert_allclose(factor.T @ factor, x[:, kept].T @ x[:, kept])


@pytest.mark.parametrize(("p", "exact"), [(300, ByColumns), (1500, ByRows)])
def test_belief_propagation_comes_near_the_exact_posterior(p, exact):
    rng = np.random.default_rng(1)
    x, weights = scattered(rng, 600, p, 0.01), rng.uniform(0.5, 1.5, 600)
    columns = standardize(sparse.csc_array(x), weights, True)
    active = np.flatnonzero(columns.lengths)
    regression = columns, active, weights, x @ rng.normal(0, 0.5, p) + rng.normal(size=600)
    prior = np.zeros(len(active)), np.where(active, rng.uniform(1e-3, 4e-3, len(active)), 1e4), 1.0
    models = ByBeliefs(*regression), exact(*regression)
    near, true = (model.posterior(*prior) for model in models)
    assert np.linalg.norm(near.coef - true.coef) < 0.03 * np.linalg.norm(true.coef)
    assert np.median(np.abs(near.precision / true.precision - 1)) < 0.01
    assert near.deviance == pytest.approx(true.deviance, abs=1)
    assert np.median(np.abs(models[0].row_variances() / models[1].row_variances() - 1)) < 0.02


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "lasso", "lam": 0.001, "loss": "huber", "scale": 1.0, "standardize": False},
        {"penalty": "lasso", "lam": 0.01, "loss": "classical"},
        {"penalty": "ridge", "lam": 0.1, "loss": "classical"},
        {"penalty": "none", "loss": "classical", "family": "poisson"},
    ],
)
def test_a_large_factor_gives_the_dense_results(options, in_full):
    frame = panel(4500, 230)[0]
    frame["y"] = np.rint(np.abs(frame["y"])) if "family" in options else frame["y"]

    def results():
        m = robfit.fit("y ~ x + factor(g)", frame, **options)
        new = m.predict(frame, interval="confidence")
        return m._design.x, m.coef, m.confint(), new, m.influence(frame[:3]), m.aic

    (thin, *ours), (full, *expected) = results(), in_full(results)
    assert sparse.issparse(thin) and isinstance(full, np.ndarray)
    for found, wanted in zip(ours, expected, strict=True):
        # The degrees of freedom of a prediction are interpolated between axes, which may tie.
        np.testing.assert_allclose(
            found, wanted, rtol=1e-5, atol=5e-3 if found is ours[2] else 1e-6
        )


def test_inference_on_a_large_factor_is_the_dense_one(in_full):
    frame = panel(4500, 230)[0].assign(plant=lambda d: d["g"] // 3, day=np.arange(4500) % 40)

    def results():
        m = robfit.fit("y ~ x + idle + factor(g)", frame, loss="classical", penalty="none")
        some = ["x", "factor(g)7"]
        return [
            *(m.confint(cluster=name) for name in ("plant", "day")),
            m.test("x = 2, idle = 0", cluster="day"),
            m.confint(some, method="debiased"),
            m.confint(some, method="debiased", cluster="day"),
            m.predict(frame, type="terms", se=True),
            m.anova(m.update(". ~ x + factor(plant)")),
        ]

    for found, wanted in zip(results(), in_full(results), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-8)


def test_debiasing_a_sparse_matrix_gives_the_dense_results(in_full):
    rng = np.random.default_rng(4)
    x = scattered(rng, 1200, 900, 0.03)
    x[:, 4], x[:20, 4:8] = rng.normal(5, 1, 1200), 40 * np.eye(20, 4)
    y = 3 * x[:, :4].sum(axis=1) + rng.normal(size=1200)

    def intervals():
        m = robfit.fit_matrix(x, y, loss="huber", scale=1.0, penalty="scad")
        return m.confint(["(Intercept)", "x1", "x5", "x6", "x900"], method="debiased")

    np.testing.assert_allclose(intervals(), in_full(intervals), atol=1e-4)


def test_a_formula_builds_the_same_columns_either_way(in_full):
    frame = panel(3000, 200)[0].assign(h=lambda d: np.where(d["idle"] > 0, "u", "v"))
    frame.loc[:200, "x"], frame.loc[300:305, "g"] = np.nan, np.nan

    def built():
        formula = "y ~ poly(idle, 2):factor(g) + h * factor(g) + x"
        design = robfit.design.from_formula(formula, frame, context={}, na_action="fill")
        return design.x, design.encoder.encode(frame, np.arange(0, design.x.shape[1])[::-1]).x

    for thin, full in zip(built(), in_full(built), strict=True):
        np.testing.assert_array_equal(sparsity.dense(thin), full)
    assert sparse.issparse(built()[0])


@pytest.mark.parametrize("spread", [0.0, 1.0, 30.0])
def test_bad_leverage_is_rejected_beside_a_large_factor(spread):
    frame, mean = panel(spread=spread)
    frame.loc[:599, "x"] += 6
    m = robfit.fit("y ~ x + idle + factor(g)", frame)
    assert m.coef["x"] == pytest.approx(2, abs=0.06)
    assert m.scale == pytest.approx(1, abs=0.06)
    assert np.mean((m.fitted - mean)[600:] ** 2) < (0.07 if spread else 0.003)


def test_gaps_and_codes_are_filled_beside_a_large_factor(tmp_path):
    frame = panel()[0]
    frame.loc[:400, "x"], frame.loc[500:510, "x"] = np.nan, -999
    m = robfit.fit("y ~ x + factor(g)", frame)
    counts = m.cells()["reason"].value_counts()
    assert (counts["missing"], counts["missing-value code"]) == (401, 11)
    assert m.coef["x"] == pytest.approx(2, abs=0.06)
    m.save(tmp_path / "fit")
    for copy in (robfit.load(tmp_path / "fit"), pickle.loads(pickle.dumps(m))):
        pd.testing.assert_series_equal(copy.predict(frame[:600]), m.predict(frame[:600]))
        assert str(copy.summary()) == str(m.summary())
    assert m.predict(frame[:600]).notna().all()


def test_a_wide_sparse_matrix_is_never_made_dense(tmp_path):
    rng = np.random.default_rng(2)
    n, p = 4000, 40_000
    places = rng.integers(n, size=200_000), rng.integers(p, size=200_000)
    X = sparse.hstack([scattered(rng, n, 5, 0.02), sparse.coo_array((np.ones(200_000), places))])
    y = X @ (4.0 * (np.arange(p + 5) < 5)) + rng.normal(size=n) + 30 * (np.arange(n) < 200)
    tracemalloc.start()
    m = robfit.fit_matrix(X, y)
    predicted, text = m.predict(X), str(m.summary())
    debiased = m.confint(["x1", "x9"], method="debiased")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * p / 5
    assert m.support == [f"x{j}" for j in range(1, 6)] and "x5" in text
    np.testing.assert_allclose(predicted, m.fitted)
    assert debiased.loc["x1"].mean() == pytest.approx(4, abs=0.4)
    assert set(range(200)) <= set(m.outliers().index)
    m.save(tmp_path / "fit")
    assert robfit.load(tmp_path / "fit").update(penalty="scad").support == m.support


def test_the_type_that_a_matrix_comes_in_does_not_matter():
    rng = np.random.default_rng(3)
    x = scattered(rng, 1000, 1000, 0.03)
    y = 3 * x[:, :4].sum(axis=1) + rng.normal(size=1000)
    frame = pd.DataFrame(x).astype(pd.SparseDtype(float, 0))
    first, *others = (robfit.fit_matrix(X, y) for X in (x, sparse.csr_matrix(x), frame))
    assert first.support == ["x1", "x2", "x3", "x4"]
    for other in others:
        np.testing.assert_array_equal(other.coef, first.coef)


def test_a_term_with_too_many_levels_is_refused_with_the_remedy():
    frame = panel(40_000, 15_000)[0]
    with pytest.raises(robfit.InputError, match=r"the term 'factor\(g\)'.*y ~ x \| firm"):
        robfit.fit("y ~ x + factor(g)", frame)
