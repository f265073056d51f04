import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit
from tests.support.coupled_data import drawn

FRAME = drawn("multinomial", 200, 12, "least likely")[0]


def fit(frame=FRAME, formula="y ~ .", **options):
    return robfit.fit(formula, frame, **{"family": "multinomial"} | options)


@pytest.mark.parametrize("penalty", ["auto", "lasso", "learned"])
def test_the_order_of_the_classes_does_not_matter(penalty):
    first = fit(penalty=penalty)
    second = fit(FRAME.assign(y=pd.Categorical(FRAME["y"], list("cab"))), penalty=penalty)
    assert second.coef.columns.tolist() == list("cab")
    assert_allclose(second.coef[list("abc")], first.coef, atol=1e-6)
    assert_allclose(first.coef.sum(axis=1), 0, atol=1e-12)
    assert (first.coef != 0).sum(axis=1).isin([0, 3]).all()


def test_a_baseline_changes_only_the_report():
    plain, against = fit(), fit(family=robfit.Multinomial(baseline="b"))
    assert_allclose(against.coef, plain.coef.sub(plain.coef["b"], axis=0), atol=1e-12)
    assert_allclose(against.predict(FRAME), plain.predict(FRAME))
    assert_allclose(against.anova(), plain.anova())
    assert (plain.anova()["df"] == 2).all()
    tested = plain.test("x0:a = x0:b")["chi_square"].item()
    assert tested == pytest.approx(against.summary().table.loc["x0:a", "z"] ** 2)


@pytest.mark.parametrize("options", [{}, {"penalty": "lasso", "lam": 0.02}, {"loss": "huber"}])
def test_two_classes_are_the_binomial_fit(options):
    frame = FRAME.replace({"y": {"c": "a"}})
    two, binomial = fit(frame, **options), fit(frame, family="binomial", **options)
    assert_allclose(two.coef["b"] - two.coef["a"], binomial.coef)
    assert_allclose(two.predict(frame)["b"], binomial.predict(frame))
    against = fit(frame, family=robfit.Multinomial(baseline="a"), **options)
    assert_allclose(against.confint(), binomial.confint())


def test_predictions_keep_the_labels():
    frame = FRAME.assign(y=FRAME["y"].map({"a": 10, "b": 20, "c": 5}))
    m, new = fit(frame), FRAME[:20].copy()
    new.loc[3, "x0"] = np.nan
    chances, classes = m.predict(new), m.predict(new, type="class")
    assert chances.columns.tolist() == [5, 10, 20] and pd.isna(classes[3])
    assert_allclose(chances.drop(3).sum(axis=1), 1)
    assert (classes.drop(3) == chances.drop(3).idxmax(axis=1)).all()
    assert_allclose(m.fitted + m.residuals, pd.get_dummies(frame["y"]), atol=1e-12)
    suspects = m.outliers()
    assert len(suspects) and (suspects["given"] != suspects["likeliest"]).all()


def test_a_table_of_counts_is_its_rows():
    rows = FRAME.assign(u=FRAME["x0"] > 0, v=FRAME["x3"] > 0)[["y", "u", "v"]]
    table = rows.value_counts().rename("n").reset_index()
    counted, listed = fit(table, weights="n", penalty="none"), fit(rows, penalty="none")
    assert_allclose(counted.confint(), listed.confint(), rtol=1e-6)


def test_a_class_that_stands_apart():
    frame = FRAME.assign(x1=FRAME["x1"] + 20 * (FRAME["y"] == "a"))
    with pytest.warns(robfit.RobfitWarning, match="Separation"):
        assert np.isfinite(fit(frame, penalty="none").coef.to_numpy()).all()
    m = fit(frame)
    assert (m.predict(frame)["a"].round() == (frame["y"] == "a")).all()
    assert np.isfinite(m.confint().to_numpy()).all()


@pytest.mark.filterwarnings("ignore:Separation")
def test_a_rare_class_keeps_its_column():
    frame = drawn("multinomial", 200, 12)[0]
    frame.loc[[5, 9], "y"] = "rare"
    m = fit(frame)
    assert m.predict(frame)["rare"].mean() == pytest.approx(0.01, abs=0.005)
    assert {"x0", "x3", "x6", "x9"} <= set(m.support)


def test_many_columns_that_each_tell_the_classes_apart():
    rng = np.random.default_rng(0)
    y, centres = np.arange(260) % 4, 0.7 * rng.normal(size=(4, 400))
    X = centres[y] + rng.normal(size=(260, 400))
    chances = robfit.fit_matrix(X[:60], y[:60], family="multinomial").predict(X[60:]).to_numpy()
    assert -np.log(chances[np.arange(200), y[60:]]).mean() < 0.02


def test_the_classifier_takes_any_number_of_classes():
    pytest.importorskip("sklearn")
    X, y = FRAME.drop(columns="y"), FRAME["y"]
    model = robfit.sklearn.RobustClassifier().fit(X, y)
    assert model.coef_.shape == (3, 12) and model.classes_.tolist() == list("abc")
    assert_allclose(model.predict_proba(X), model.fit_.predict(X))
    assert (model.predict(X) == model.fit_.predict(X, type="class")).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(formula="x0 ~ x1"), "'x0' must be one column of labels or whole numbers"),
        (lambda: fit(FRAME.assign(y="a")), "'y' has 1 different values"),
        (lambda: fit(family=robfit.Multinomial("z")), "baseline"),
        (lambda: fit(offset="x1"), "takes no offset"),
        (lambda: fit(limits=(0, None)), "takes no limits"),
        (lambda: fit().predict(se=True), "takes no interval"),
        (lambda: fit().confint(method="debiased"), "bootstrap"),
    ],
)
def test_what_cannot_apply_is_refused(call, message):
    with pytest.raises(robfit.InputError, match=message):
        call()


def test_digits_as_text_are_classes():
    iris = robfit.datasets.load("iris")
    iris["Species"] = iris["Species"].cat.codes.astype(str)
    m = robfit.fit("Species ~ Sepal.Length", iris, family="multinomial")
    assert m.coef.columns.tolist() == ["0", "1", "2"]
    for family in ("gaussian", "poisson", "gamma", "binomial"):
        with pytest.raises(robfit.InputError, match="'Species'"):
            robfit.fit("Species ~ Sepal.Length", iris, family=family)
