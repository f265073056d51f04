"""The default multinomial and Cox fits, and what they share with the other families."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import robfit
from tests.support.coupled_data import FORMULAS, drawn

both = pytest.mark.parametrize("family", list(FORMULAS))


def fit(family, frame, **options):
    return robfit.fit(FORMULAS[family], frame, family=family, **options)


def error(model, slopes):
    return np.linalg.norm(model.coef.to_numpy()[-len(slopes) :] - slopes)


@pytest.mark.parametrize(
    ("family", "spoil"),
    [
        *(("cox", spoil) for spoil in ("long lives", "early deaths", "both", "far rows")),
        *(("multinomial", spoil) for spoil in ("least likely", "far rows")),
    ],
)
def test_wrong_rows_are_named_and_do_no_harm(family, spoil):
    ours, classical, named = [], [], []
    for seed in range(3):
        frame, slopes, wrong = drawn(family, 400, 60, spoil, seed)
        m = fit(family, frame)
        ours.append(error(m, slopes))
        classical.append(error(fit(family, frame, loss="classical", penalty="scad"), slopes))
        suspect = {*m.outliers().index, *m.cells().index.get_level_values("row")}
        named.append(np.isin(np.flatnonzero(wrong), list(suspect)).mean())
    assert np.mean(ours) < 0.6 * np.mean(classical)
    assert np.mean(named) > 0.85


def test_labels_that_are_only_mildly_wrong_are_found_together():
    frame, slopes, wrong = drawn("multinomial", 1500, 8, "mild")
    m, plain = fit("multinomial", frame), fit("multinomial", frame, loss="classical")
    assert error(m, slopes) < 0.6 * error(plain, slopes)
    assert np.isin(np.flatnonzero(wrong), m.outliers().index).mean() > 0.85


@both
def test_on_clean_data_it_is_the_classical_refit(family):
    frame = drawn(family, 300, 400)[0]
    m = fit(family, frame)
    assert m.support == ["x0", "x100", "x200", "x300"] and m.outliers().empty
    plain = fit(
        family,
        frame.drop(columns=m.coef.index[-400:].difference(m.support)),
        loss="classical",
        penalty="none",
    )
    assert_allclose(m.coef.loc[m.support], plain.coef.loc[m.support], rtol=1e-6)
    assert_allclose(m.confint(), plain.confint(), rtol=1e-5)


@both
@pytest.mark.parametrize(
    "penalty", ["scad", "mcp", "lasso", "enet", "ridge", "adaptive", "learned"]
)
def test_every_penalty_ends_at_a_stationary_point(family, penalty):
    frame, slopes, _ = drawn(family, 90, 120 if penalty in ("ridge", "learned") else 20, seed=1)
    m = fit(family, frame, penalty=penalty, lam=0.05 if penalty == "ridge" else None)
    assert m.converged and m.diagnostics()["kkt_residual"] < 1e-8
    assert np.corrcoef(m.coef.to_numpy()[-len(slopes) :].ravel(), slopes.ravel())[0, 1] > 0.4
    assert "x0" in m.summary(max_rows=None).to_markdown()


@both
def test_cross_validation_and_resampling_find_the_terms(family):
    frame, real = drawn(family, 150, 12, "far rows", 2)[0], {"x0", "x3", "x6", "x9"}
    m = fit(family, frame, penalty="lasso", lam=robfit.CV(folds=3))
    assert real <= set(m.support)
    m = fit(family, frame)
    assert (
        set(m.stability(subsamples=6, terms=4, false_selections=2).frequencies.nlargest(4).index)
        == real
    )
    bounds = m.confint("x0", method="bootstrap", resamples=9, level=0.8).iloc[0]
    assert 0 < bounds["lower"] < bounds["upper"]


@both
def test_the_influence_is_what_a_little_more_weight_does(family):
    frame, step = drawn(family, 120, 8, seed=3)[0], 1e-5
    options = {"loss": "classical", "penalty": "lasso", "lam": 0.02, "standardize": False}
    m = fit(family, frame, **options)
    moved = fit(family, frame, frequencies=1 + step * (np.arange(120) == 7), **options)
    change = (moved.coef - m.coef)[m.coef.to_numpy().reshape(len(m.coef), -1).any(axis=1)]
    assert_allclose(m.influence().iloc[7], np.ravel(change) * 120 / step, rtol=1e-3, atol=1e-3)
    row = int(np.argmin(frame["dead"])) if family == "cox" else 7
    assert_allclose(m.influence(frame[row : row + 1]), m.influence()[row : row + 1], atol=1e-9)


@both
def test_gaps_and_codes_are_filled(family):
    frame, slopes, _ = drawn(family, 300, 8, seed=4)
    frame.loc[::7, "x0"], frame.loc[3, "x2"] = np.nan, -999
    m = fit(family, frame)
    assert m.cells()["reason"].value_counts()[["missing", "missing-value code"]].tolist() == [43, 1]
    assert error(m, slopes) < 0.3 * np.linalg.norm(slopes)
    assert np.isfinite(m.predict(frame).to_numpy()).all()


@both
@pytest.mark.parametrize("data", [True, False])
def test_it_is_saved_whole(family, data, tmp_path):
    frame = drawn(family, 100, 4)[0].assign(g=["u", "v"] * 50)
    formula = FORMULAS[family] + " + strata(g)" * (family == "cox")
    m, kind = (
        robfit.fit(formula, frame, family=family),
        "survival" if family == "cox" else "response",
    )
    m.save(tmp_path / "fit", data=data)
    for copy in (loaded := robfit.load(tmp_path / "fit"), pickle.loads(pickle.dumps(loaded))):
        pd.testing.assert_frame_equal(copy.predict(frame, kind), m.predict(frame, kind))
        assert str(copy.summary(exponentiate=True)) == str(m.summary(exponentiate=True))
    if data:
        assert loaded.update(penalty="none").support == m.update(penalty="none").support


@both
def test_the_plots(family):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    m = fit(family, drawn(family, 100, 4)[0])
    assert len(m.plot().axes) == 6 and len(m.plot("effects").axes) == len(m.support)
    assert len(m.plot("influence").lines[0].get_xdata()) == 100
    pyplot.close("all")


@both
def test_a_sparse_matrix(family):
    rng = np.random.default_rng(0)
    frame = drawn(family, 600, 4)[0]
    idle = sparse.coo_array(
        (np.ones(9000), (rng.integers(600, size=9000), rng.integers(2000, size=9000)))
    )
    X, y = sparse.hstack([frame.iloc[:, :4].to_numpy(), idle]), frame.iloc[:, 4:].squeeze()
    m = robfit.fit_matrix(X, y, family=family)
    assert m.support == ["x1", "x2", "x3", "x4"]
    assert_allclose(m.predict(X, "link"), m.predict(type="link"), atol=1e-9)


@both
@pytest.mark.parametrize("loss", ["lad", "lts", "huber"])
def test_a_loss_of_residuals_is_refused(family, loss):
    with pytest.raises(robfit.InputError, match="no residual for it to bound or trim"):
        fit(family, drawn(family, 40, 4)[0], loss=loss)
