"""Fit and Path as a user meets them."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import robfit
from tests.support.small_models import FORMULA, small_frame


@pytest.fixture(scope="module")
def model():
    return robfit.fit(FORMULA, small_frame())


def test_coefficients_and_rows(model):
    frame = small_frame()
    assert model.coef.index.tolist() == ["(Intercept)", "x1", "x2", "x3", "x4", "gb", "gc"]
    slopes = model.penalized_coef[1:]
    assert model.support == slopes.index[slopes != 0].tolist()
    x = np.c_[np.ones(90), frame[["x1", "x2", "x3", "x4"]], pd.get_dummies(frame["g"])[["b", "c"]]]
    np.testing.assert_allclose(model.fitted, x @ model.coef + frame["t"])
    np.testing.assert_allclose(model.fitted + model.residuals, frame["y"])
    np.testing.assert_allclose(model.predict(frame), model.predict())
    assert model.robustness_weights.index.equals(frame.index)
    assert (model.leverage_weights == 1).all()
    assert (model.nobs, model.converged) == (90, True)
    assert len(repr(model)) < 140


def test_results_are_copies(model):
    before = model.predict()
    for values in (model.fitted, model.predict(type="link"), model.coef, model.leverage_weights):
        values.iloc[:] = 0
    assert model.predict().equals(before)
    assert model.coef.any()
    assert model.leverage_weights.all()


def test_path(model):
    path = model.path
    assert path.lams[path.chosen] == model.lam
    assert path.criterion[path.chosen] == pytest.approx(path.criterion.min())
    assert path.converged.all()
    np.testing.assert_allclose(path.coef.loc[model.lam], model.penalized_coef, atol=1e-4)
    alone = robfit.path(FORMULA, small_frame(), penalty="lasso", lam=[0.05, 0.3])
    lasso = model.update(penalty="lasso", lam=0.3)
    assert alone.criterion is alone.chosen is None
    np.testing.assert_allclose(alone.predict(small_frame())[0.3], lasso.fitted, atol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {}),
        ("y ~ 0 + offset(t)", {}),
        ("y ~ 0 + x1 + g", {"weights": "w", "leverage": "mallows", "penalty": "none"}),
        (FORMULA, {"lam": 1e3}),
    ],
)
def test_every_method_works_on_small_models(family, formula, options):
    frame = small_frame(family)
    model = robfit.fit(formula, frame, family=family, **options)
    summary = model.summary()
    assert all([str(summary), summary.to_html(), summary.to_markdown(), summary.to_latex()])
    tables = [model.vcov(), model.confint(), model.anova(), model.influence(frame), summary.table]
    tables += [model.predict(frame, interval=kind) for kind in ("confidence", "prediction")]
    for table in [*tables, model.outliers(all=True).drop(columns="kind"), model.path.coef]:
        assert np.isfinite(table.to_numpy()).all()
    assert model.diagnostics().smallest_eigenvalue > 0


def test_predict_needs_only_the_selected_variables(model):
    assert "x4" not in model.support
    new = small_frame()[:3].drop(columns=["x4", "y", "w"]).iloc[:, ::-1]
    new.loc["r1", "x1"] = np.nan
    for interval in ("confidence", "prediction"):
        bounds = model.predict(new, interval=interval)
        assert bounds.isna().all(axis=1).to_dict() == {"r0": False, "r1": True, "r2": False}
    np.testing.assert_allclose(model.predict(new[:1]), model.fitted[:1])


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (0, 1)])
def test_classes_keep_their_labels(labels):
    frame = small_frame("binomial")
    frame["y"] = [labels[y] for y in frame["y"]]
    model = robfit.fit("y ~ x1", frame, family="binomial", penalty="none")
    classes = model.predict({"x1": [-9, 9]}, type="class")
    assert classes.tolist() == list(labels)
    assert classes.dtype == frame["y"].dtype
    assert model.predict({"x1": [9, np.nan]}, type="class").isna().tolist() == [False, True]
    variance = model.fitted * (1 - model.fitted)
    np.testing.assert_allclose(model.pearson_residuals, model.residuals / np.sqrt(variance))


def test_new_rows_need_the_offset_and_weights_of_a_matrix_fit():
    frame = small_frame()
    x, y, t, w = (frame[name].to_numpy() for name in (["x1", "x2"], "y", "t", "w"))
    model = robfit.fit_matrix(x, y, offset=t, weights=w)
    with pytest.raises(robfit.InputError, match="give offset="):
        model.predict(x)
    with pytest.raises(robfit.InputError, match="give weights="):
        model.predict(x, interval="prediction", offset=t)
    bounds = model.predict(x, interval="prediction", offset=t, weights=w)
    pd.testing.assert_frame_equal(bounds, model.predict(interval="prediction"))
    pd.testing.assert_frame_equal(model.influence((x, y), offset=t, weights=w), model.influence())
    np.testing.assert_allclose(model.update(y=2 * y, offset=2 * t).coef, 2 * model.coef, atol=1e-6)


def test_update():
    def fitted():
        power = 2  # noqa: F841
        return robfit.fit("y ~ x1 + I(x4^power)", small_frame(), loss="huber", lam=0.1, weights="w")

    changed = fitted().update(". ~ . + g", small_frame(seed=1), penalty="none", weights=None)
    direct = robfit.fit("y ~ x1 + I(x4^2) + g", small_frame(seed=1), loss="huber", penalty="none")
    np.testing.assert_array_equal(changed.coef, direct.coef)


def test_resampling_methods(model):
    bounds = model.confint("x1", level=0.5, method="bootstrap", resamples=4, seed=1)
    assert 0.7 < bounds.loc["x1", "lower"] < bounds.loc["x1", "upper"] < 1.3
    assert model.stability(subsamples=4).frequencies["x1"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(type="class"), "no classes"),
        (lambda m: m.predict(type="respons"), "Did you mean 'response'"),
        (lambda m: m.predict(interval="confidence", level=95), "level=95"),
        (lambda m: m.predict(weights=2), "weights"),
        (lambda m: m.predict(small_frame(), offset=1), "offset"),
        (lambda m: m.predict(small_frame(), interval="prediction", weights=0), "positive"),
        (lambda m: m.confint("x11"), "Did you mean 'x1'"),
        (lambda m: m.confint("x4"), "debiased"),
        (lambda m: m.confint(resamples=10), "resamples"),
        (lambda m: m.confint(method="debiased", kind="hc0"), "kind"),
        (lambda m: m.confint(method="bootstrap", n_jobs=0), "n_jobs"),
        (lambda m: m.summary(adjust="holm"), "debiased"),
        (lambda m: m.stability(subsample=10), "Did you mean 'subsamples'"),
        (lambda m: m.update(los=None), "Did you mean 'loss'"),
        (lambda m: robfit.path(FORMULA, small_frame(), relax=True), "relax"),
    ],
)
def test_bad_arguments(model, call, message):
    with pytest.raises(robfit.InputError, match=message):
        call(model)


def test_pickles_predict_alike_in_a_new_process(tmp_path):
    def halved(x):
        return x / 2

    frame, file = small_frame("poisson"), tmp_path / "saved.pickle"
    formula = "y ~ halved(x1) + poly(x2, 2) + np.abs(x3) + g + offset(t)"
    model = robfit.fit(formula, frame, family="poisson", leverage="mallows", lam=0.01)
    expected = model.predict(frame, interval="prediction"), model.path.predict(frame)
    file.write_bytes(pickle.dumps((model, model.path, frame, expected)))
    script = (
        "import pickle, sys\n"
        "model, path, frame, expected = pickle.load(open(sys.argv[1], 'rb'))\n"
        "assert model.predict(frame, interval='prediction').equals(expected[0])\n"
        "assert path.predict(frame).equals(expected[1])\n"
    )
    subprocess.run([sys.executable, "-c", script, file], check=True)
