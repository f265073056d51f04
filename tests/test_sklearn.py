"""The scikit-learn estimators: its own checks, and agreement with robfit's fits and with it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import robfit
from robfit.sklearn import RobustClassifier, RobustRegressor

BOTH = [RobustRegressor, RobustClassifier]


def sample(seed=0, n=150):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, 5)), [f"r{i}" for i in range(n)], list("abcde"))
    y = 1 + 2 * X["a"] - 1.5 * X["c"] + rng.standard_normal(n)
    return X, y


@pytest.mark.filterwarnings(
    "ignore::robfit.RobfitWarning"
)  # the checks' data are tied or separable
@estimator_checks.parametrize_with_checks([RobustRegressor(), RobustClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", BOTH)
def test_weights_are_repeats_under_the_classical_loss_at_a_given_lambda(kind):
    X, y = sample()
    y = y if kind is RobustRegressor else y > 1
    counts = np.random.default_rng(1).integers(0, 5, len(y))
    rows, model = X.index.repeat(counts), kind(loss="classical", penalty="lasso", lam=0.05)
    weighted = model.fit(X, y, counts).coef_
    assert weighted == pytest.approx(model.fit(X.loc[rows], y.loc[rows]).coef_, abs=1e-8)
    assert weighted != pytest.approx(model.fit(X, y).coef_, abs=1e-2)


def test_regressor_is_the_matrix_fit_with_its_names_and_labels():
    X, y = sample()
    y.iloc[:8] += 40
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model, fit = RobustRegressor().fit(X, y, weights), robfit.fit_matrix(X, y, frequencies=weights)
    assert [model.intercept_, *model.coef_] == pytest.approx(fit.coef.tolist())
    assert model.predict(X) == pytest.approx(fit.predict(X).to_numpy())
    assert model.lam_ == pytest.approx(fit.lam)
    assert model.fit_.support == fit.support
    assert set(model.fit_.outliers().index) >= set(X.index[:8])
    estimator_checks.check_dataframe_column_names_consistency("RobustRegressor", RobustRegressor())


@pytest.mark.parametrize("intercept", [True, False])
def test_classical_fits_are_scikit_learns(intercept):
    X, y = sample()
    ours = RobustRegressor(loss="ls", penalty="lasso", lam=0.2, standardize=False)
    ours.set_params(fit_intercept=intercept).fit(X, y)
    theirs = Lasso(alpha=0.2, fit_intercept=intercept, tol=1e-12).fit(X, y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-7)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-7)
    labels, weights = np.where(y > 1, "high", "low"), np.linspace(0.2, 3, len(y))
    ours = RobustClassifier(loss="ls", penalty="none", fit_intercept=intercept)
    theirs = LogisticRegression(alpha=1e-12, fit_intercept=intercept, solver="newton-cg", tol=1e-10)
    for method in ("predict_proba", "decision_function"):
        values = [getattr(each.fit(X, labels, weights), method)(X) for each in (ours, theirs)]
        assert values[0] == pytest.approx(values[1], abs=1e-5)
    assert "Event: low" in str(ours.fit_.summary())


def test_counts_are_predicted_as_means():
    X, y = sample()
    counts = np.random.default_rng(2).poisson(np.exp(y / 4))
    model = RobustRegressor(family="poisson", penalty="none").fit(X, counts)
    assert model.predict(X) == pytest.approx(model.fit_.fitted.to_numpy())


def test_an_asymmetric_link_still_decides_at_even_odds():
    X, y = sample()
    model = RobustClassifier(link="cloglog", penalty="none").fit(X, y > 1)
    grid = pd.DataFrame(np.outer(np.linspace(-1, 1, 200), [1, 0, 0, 0, 0]), columns=X.columns)
    likelier = model.predict_proba(grid)[:, 1] > 0.5
    assert 0 < likelier.sum() < len(grid)
    assert (model.predict(grid) == likelier).all()


@pytest.mark.parametrize("kind", BOTH)
def test_sparse_input_gives_the_dense_answer(kind):
    X, y = sample()
    X, y = X.where(X.abs() > 0.5, 0).to_numpy(), y if kind is RobustRegressor else y > 1
    dense, thin = kind().fit(X, y), kind().fit(sparse.coo_array(X), y)
    assert thin.coef_ == pytest.approx(dense.coef_)
    assert thin.predict(sparse.csr_matrix(X)) == pytest.approx(dense.predict(X))


def test_a_search_over_a_pipeline_prefers_the_robust_loss():
    X, y = sample()
    y.iloc[::10] += 50
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), RobustRegressor())
    grid = {"robustregressor__loss": ["classical", robfit.Tukey(efficiency=0.9)]}
    search = GridSearchCV(pipeline, grid, scoring="neg_median_absolute_error", cv=3).fit(X, y)
    assert search.best_index_ == 1
    assert search.best_estimator_[-1].fit_.support == ["a", "c"]


def test_any_number_of_classes():
    X, y = sample()
    classes = np.array(["low", "mid", "top"])[np.digitize(y, [0, 2])]
    model = RobustClassifier().fit(X, classes)
    assert model.coef_.shape == (3, X.shape[1]) and model.score(X, classes) > 0.65
    likeliest = model.classes_[model.predict_proba(X).argmax(axis=1)]
    assert (likeliest == model.predict(X)).all()


@pytest.mark.parametrize("state", [None, np.random.RandomState(0), np.int64(3)])
def test_random_states(state):
    assert RobustRegressor(random_state=state).fit(*sample()).fit_.support == ["a", "c"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"loss": "tuky"}, "Did you mean 'tukey'"),
        ({"fit_intercept": "no"}, "fit_intercept='no'"),
        ({"random_state": -1}, "random_state=-1"),
    ],
)
def test_bad_parameters_are_named(options, named):
    with pytest.raises(robfit.InputError, match=named):
        RobustRegressor(**options).fit(*sample())


def test_optional_packages_load_on_use_and_their_absence_is_explained():
    script = """if True:
        import sys, pandas, robfit
        assert not {"sklearn", "matplotlib"} & set(sys.modules)
        sys.modules["sklearn"] = sys.modules["matplotlib"] = None
        found = robfit.Stability(pandas.Series([1.0]), 1, 1, 1, 2)
        for use in (lambda: robfit.sklearn, found.plot):
            try:
                use()
            except robfit.RobfitError as error:
                assert isinstance(error, ImportError)
                print(error)
    """
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    first, second = run.stdout.splitlines()
    assert "pip install scikit-learn" in first and ".[sklearn]" in first
    assert "pip install matplotlib" in second and ".[plot]" in second
