"""Labels, rare events, separation and impossible responses."""

import numpy as np
import pandas as pd
import pytest

import robfit
from tests.support.awkward_data import ROW, answers, fit, models, tame, with_cell


@models("binomial")
def test_every_form_of_two_classes_gives_one_fit(model):
    data = tame("binomial")
    reference, event = fit(data, model), data["y"] == 1
    labels = np.where(event, "yes", "no")
    for y in (event, labels, pd.Categorical(np.where(event, "a", "b"), ["b", "a"])):
        assert fit(data.assign(y=y), model).coef.equals(reference.coef)
    assert fit(data, model, "cbind(y, 1 - y) ~ .").coef.equals(reference.coef)


@models("binomial", "poisson", turn=1)
def test_two_events_in_66_rows(model):
    data = tame("binomial")[:66].assign(y=np.isin(ROW[:66], [5, 9]))
    result = fit(data, model)
    assert result.fitted.sum() == pytest.approx(2, rel=0.2)
    assert result.outliers().empty
    answers(result)


def test_folds_share_out_two_events_and_refuse_one():
    data, model = tame("binomial")[:66], {"family": "binomial", "lam": robfit.CV(3)}
    result = fit(data.assign(y=np.isin(ROW[:66], [5, 9])), model, "y ~ x3", penalty="lasso")
    assert result.fitted.sum() == pytest.approx(2, rel=0.2)
    with pytest.raises(robfit.InputError, match="one fold holds every row of a class"):
        fit(data.assign(y=ROW[:66] == 5), model)


@models("binomial", "poisson", turn=2)
def test_rare_events_are_neither_rejected_nor_flagged(model):
    data = tame("gaussian", 2000)
    mean = 0.02 * np.exp(0.7 * data["x1"] - 0.25)
    counts = np.random.default_rng(1).poisson(mean)
    data["y"] = counts if model["family"] == "poisson" else counts > 0
    result = fit(data, model)
    assert result.fitted.sum() == pytest.approx(data["y"].sum(), rel=0.1)
    if model["loss"] not in ("tukey", "welsch"):  # which learn too little from rare events
        assert result.coef["x1"] == pytest.approx(0.7, abs=0.35)
    assert len(result.outliers()) <= 0.0027 * len(data)


@models("binomial", "poisson")
def test_separation_is_named_and_has_no_wald_intervals(model):
    data = tame(model["family"], 40)
    data["y"] = data["y"].clip(1) * (data["x1"] > 0)
    with pytest.warns(robfit.RobfitWarning, match="Separation"):
        result = fit(data, model, "y ~ I(x1 > 0)")
    assert (result.fitted[data["y"] == 0] < 0.1).all()
    assert (result.fitted[data["y"] > 0] > 0.9).all()
    assert result.summary().table[["lower", "upper"]].isna().all(axis=None)
    assert np.isfinite(result.influence()).all(axis=None)
    assert np.isfinite(result.diagnostics()).all()
    for method in (result.confint, result.anova):
        with pytest.raises(robfit.InputError, match="separate the responses"):
            method()


@pytest.mark.parametrize(
    ("family", "column", "value", "message"),
    [
        ("poisson", "y", -1, "row 7. Counts cannot be negative"),
        ("poisson", "y", 1.5, "row 7. Counts cannot be fractional"),
        ("gamma", "y", 0, "row 7. The Gamma family needs positive"),
        ("binomial", "y", 2, "row 7. The binomial family needs 0 and 1"),
        ("gaussian", "w", -1, "'w' is negative in row 7"),
        ("gaussian", "x2", np.inf, "'x2' is infinite in row 7"),
    ],
)
def test_impossible_values_are_named(family, column, value, message):
    data = with_cell(tame(family).assign(w=1.0), column, value)
    with pytest.raises(robfit.InputError, match=message):
        robfit.fit("y ~ .", data, family=family, weights="w")
