"""Hypotheses, fit statistics, tables and effects of robust fits."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from marginaleffects import avg_comparisons, avg_slopes
from marginaleffects.predictions import predictions
from numpy.testing import assert_allclose

import robfit
from tests.support.small_models import FORMULA, small_frame

FRAME = small_frame()


@pytest.fixture(scope="module")
def model():
    return robfit.fit("y ~ x1 * g + log(x2) + x3 + offset(t)", FRAME, penalty="none")


@pytest.fixture
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def numbers(test):
    return test.to_numpy(dtype=float).ravel()


def test_a_term_a_hypothesis_and_a_smaller_fit_give_one_test(model):
    expected = numbers(model.anova().loc["x1:g"])
    for hypothesis in (
        "x1:gb, x1:gc",
        "x1:gb = x1:gc = 0",
        ["`x1:gb` == 0", "2e3 * -x1:gc = x1:gb"],
    ):
        assert_allclose(numbers(model.test(hypothesis)), expected)
    assert_allclose(numbers(model.anova(model.update(". ~ . - x1:g"))), expected)


def test_an_offset_can_be_the_smaller_fit(model):
    smaller = model.update(". ~ . - log(x2) + offset(-2 * log(x2))")
    assert_allclose(numbers(model.anova(smaller)), numbers(model.test("log(x2) = -2")))


def test_a_limit_of_the_interval_has_the_p_value_of_the_level(model):
    limit = model.confint().loc["(Intercept)", "lower"]
    assert model.test(f"(Intercept) = {limit}")["p_value"].item() == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x11 = 0", "Did you mean 'x1'"),
        ("x1 * x3 = 0", "no linear hypothesis"),
        ("x1 =", "no linear hypothesis"),
        ("x1 = 0, x1 = 1", "contradicts"),
        ("1 = 1", "empty"),
        ("", "hypothesis="),
        (3, "hypothesis="),
    ],
)
def test_bad_hypotheses(model, hypothesis, message):
    with pytest.raises(robfit.InputError, match=message):
        model.test(hypothesis)


def test_fits_that_are_not_nested_are_refused(model):
    for other, message in (
        (model.update(". ~ x4"), "not within"),
        (model, "same columns"),
        (model.update(". ~ x1", FRAME[1:]), "rows"),
        ("x1", "a Fit"),
    ):
        with pytest.raises(robfit.InputError, match=message):
            model.anova(other)


def test_robust_statistics_ignore_how_far_an_outlier_is(model):
    farther = model.update(data=FRAME.assign(y=FRAME["y"] + 1e4 * (np.arange(90) < 4)))
    for name in ("deviance", "aic", "r_squared"):
        assert getattr(farther, name) == pytest.approx(getattr(model, name), rel=1e-4)
    true, more = model.update(". ~ x1 + x2 + x3 + g + offset(t)"), model.update(FORMULA + " + w")
    assert true.bic < min(more.bic, model.update(". ~ x1 + g + offset(t)").bic)


def test_ridge_counts_its_effective_coefficients():
    x, y = FRAME[["x1", "x2", "x3"]].to_numpy(), FRAME["y"].to_numpy()
    ridge = robfit.fit_matrix(x, y, loss="classical", penalty="ridge", lam=2)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    slopes = ridge.coef[1:].to_numpy() * x.std(axis=0)
    values = np.linalg.eigvalsh(z.T @ z)
    weight = z.T @ ridge.residuals @ slopes / (slopes @ slopes)  # from the normal equations
    assert ridge.aic / 2 + ridge.loglik == pytest.approx(2 + np.sum(values / (values + weight)))


def test_terms_add_up_and_survive_saving_without_data(model, tmp_path):
    terms = model.predict(FRAME, type="terms")
    assert_allclose(terms.sum(axis=1) + terms.attrs["constant"] + FRAME["t"], model.fitted)
    model.save(tmp_path / "m", data=False)
    small = robfit.load(tmp_path / "m")
    pd.testing.assert_frame_equal(small.predict(FRAME, type="terms"), terms)
    pd.testing.assert_frame_equal(small.anova(), model.anova())
    assert str(robfit.compare(small)) == str(robfit.compare(model))
    with pytest.raises(robfit.InputError, match="needs the rows"):
        small.test("x1 = 0")


@pytest.mark.parametrize(("family", "heading"), [("binomial", "Odds"), ("poisson", "Rate")])
def test_ratios(family, heading):
    model = robfit.fit("y ~ x1 + g", small_frame(family), family=family, penalty="none")
    plain, ratios = model.summary(), model.summary(exponentiate=True)
    ends = ["estimate", "lower", "upper"]
    assert_allclose(ratios.table[ends], np.exp(plain.table[ends]))
    assert ratios.table["p_value"].equals(plain.table["p_value"])
    assert f"{heading} ratio" in str(ratios)
    assert_allclose(model.compare(exponentiate=True).table["Robust"], ratios.table)


def test_a_long_summary_shows_a_factor_whole_or_not_at_all():
    frame = FRAME.assign(h=np.resize(list("pqrstuvw"), 90))
    model = robfit.fit("y ~ x1 + x2 + h + g", frame, penalty="none")
    for most in range(1, 13):
        for shown in (model.summary(max_rows=most), robfit.compare(model, max_rows=most)):
            names = {line.split()[0] for line in str(shown).splitlines() if line.strip()}
            names &= set(model.coef.index)
            assert len(names) <= most
            assert sum(name[0] == "h" for name in names) in (0, 7)
            assert sum(name[0] == "g" for name in names) in (0, 2)
    assert "among them all of h (7)" in str(model.summary(max_rows=6))


def test_fits_side_by_side(model):
    lasso = model.update(penalty="lasso", lam=0.05)
    both = robfit.compare(model, lasso, names=["<b>_&", "lasso"])
    pd.testing.assert_frame_equal(both.table["<b>_&"], model.summary().table)
    assert both.table["lasso"]["std_error"].isna().all()
    assert both.statistics.loc["AIC"].tolist() == [model.aic, lasso.aic]
    assert "&lt;b&gt;_&amp;" in both.to_html() and r"\_\&" in both.to_latex()
    assert r"&lt;b&gt;\_" in both.to_markdown()
    assert "AIC" in str(both) and "AIC" not in str(model.compare())
    assert_allclose(model.compare().table["Classical", "estimate"], model.update(loss="ls").coef)
    for bad in (lambda: robfit.compare(), lambda: robfit.compare(model, names=["a", "b"])):
        with pytest.raises(robfit.InputError):
            bad()


def test_the_attributes_for_maketables(model):
    table = model.__maketables_coef_table__
    assert_allclose(
        table[["b", "se", "p"]], model.summary().table[["estimate", "std_error", "p_value"]]
    )
    assert (table.index[0], model.__maketables_depvar__) == ("Intercept", "y")
    assert [model.__maketables_stat__(key) for key in ("N", "aic", "?")] == [90, model.aic, None]


def test_effect_curves_are_predictions_and_points_are_residuals(model, figures):
    ax = model.plot("effects", plt.subplots()[1], variables="x2")
    (curve,) = (line for line in ax.lines if line.get_linestyle() == "-")
    typical = FRAME[["x1", "x3", "t"]].quantile(0.5, interpolation="lower").to_dict() | {"g": "a"}
    assert_allclose(
        curve.get_ydata(), model.predict(pd.DataFrame(typical | {"x2": curve.get_xdata()}))
    )
    regular = FRAME.drop(model.outliers().index)
    partial = model.predict(regular.assign(**typical)) + model.residuals[regular.index]
    assert_allclose(ax.lines[0].get_ydata(), partial)


def test_an_interaction_has_a_curve_for_each_level(model, figures):
    panels = model.plot("effects").axes
    assert [ax.get_xlabel() for ax in panels] == ["x1", "g", "x2", "x3"]
    assert [text.get_text() for text in panels[0].get_legend().texts] == ["g = a", "g = b", "g = c"]
    with pytest.raises(robfit.InputError, match="no selected term"):
        model.plot("effects", variables="x4")


def test_effects_of_a_wide_matrix_use_the_selected_columns_only(figures):
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=(60, 300)), rng.normal(size=60)
    model = robfit.fit_matrix(x, 3 * x[:, 7] + offset + rng.normal(size=60), offset=offset)
    assert [ax.get_xlabel() for ax in model.plot("effects").axes] == model.support == ["x8"]
    assert model.margins().get_modeldata().width == 3
    assert_allclose(predictions(model.margins())["estimate"], model.fitted)
    slope = avg_slopes(model.margins())
    row = model.summary().table.loc["x8", ["estimate", "std_error"]]
    assert_allclose([slope["estimate"][0], slope["std_error"][0]], row, rtol=1e-3)


def test_margins_with_gaps_logicals_and_numbers_as_factors():
    frame = FRAME.assign(
        **{"is high": FRAME["x4"] > 2, "o": pd.Categorical(FRAME["g"], ordered=True)}
    )
    frame.loc["r20", "x1"] = np.nan
    model = robfit.fit("y ~ scale(x1) + `is high` + factor(w) + o", frame, penalty="none")
    assert_allclose(predictions(model.margins())["estimate"], model.fitted)
    changes = avg_comparisons(model.margins(), variables=["is high", "w"])
    assert_allclose(changes["estimate"], model.coef.iloc[2:5])


def test_margins_without_the_package(model, monkeypatch):
    monkeypatch.delitem(sys.modules, "robfit.results.margins", raising=False)
    monkeypatch.setitem(sys.modules, "marginaleffects.classes", None)
    with pytest.raises(ImportError, match="effects"):
        model.margins()


def test_a_quasi_family_has_rate_ratios_but_no_likelihood():
    model = robfit.fit("y ~ x1", small_frame("poisson"), family="quasipoisson", penalty="none")
    assert np.isnan([model.loglik, model.aic, model.bic]).all() and model.deviance > 0
    assert "Rate ratio" in str(model.summary(exponentiate=True))
