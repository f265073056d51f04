"""Huge, tiny and shifted numbers are fitted as accurately as tame ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robfit
from tests.support.awkward_data import ROW, answers, fit, models, tame, with_cell


def assert_same_tests(result, reference, rtol):
    ours, theirs = answers(result), answers(reference)
    assert result.support == reference.support
    assert_allclose(ours["anova"][:, 1], theirs["anova"][:, 1], rtol=rtol, atol=1e-3)
    assert_allclose(ours["outliers"][:, 0], theirs["outliers"][:, 0], rtol=rtol, atol=1e-3)


@models()
def test_times_in_milliseconds_and_columns_of_extreme_units(model):
    data = tame(model["family"])
    moved = data.assign(x1=1.7e12 + 4e3 * data["x1"], x2=1e200 * data["x2"])
    result, reference = fit(moved, model), fit(data, model)
    assert_allclose(result.predict(moved), reference.fitted, rtol=1e-4, atol=1e-4)
    assert_same_tests(result, reference, 1e-3)


@models("gaussian", "gamma", turn=1)
def test_a_tiny_or_huge_response(model):
    data = tame(model["family"])
    reference = fit(data, model)
    for unit in (1e-9, 1e9):
        result = fit(data.assign(y=unit * data["y"]), model)
        assert_allclose(result.fitted / unit, reference.fitted, rtol=1e-5, atol=1e-5)
        assert_same_tests(result, reference, 1e-4)


@models(robust=True, turn=2)
def test_a_cell_of_1e300_in_x_is_as_a_deleted_row(model):
    data = tame(model["family"])
    result, reference = fit(with_cell(data, "x1", -1e300), model), fit(data.drop(7), model)
    if screened := model["loss"] == "auto" and model["penalty"] != "none":  # then it is as a gap
        reference = fit(with_cell(data, "x1", np.nan), model | {"na_action": "fill"})
    assert result.support == reference.support
    assert_allclose(result.coef, reference.coef, atol=0.02)
    assert_allclose(result.confint(), reference.confint(), atol=0.05)
    if screened:
        assert result.cells().index.tolist() == [(7, "x1")]
    else:
        assert result.outliers().loc[7, "kind"] == "bad leverage"
        assert "Left out, as too extreme for the loss to reject: 7" in str(result.summary())
    answers(result)


@pytest.mark.parametrize("code", [-999, 99999])
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_a_code_for_a_missing_value_neither_hides_its_column_nor_separates(family, code):
    data = tame(family)
    result = robfit.fit("y ~ .", with_cell(data, "x1", code), family=family)
    gap = robfit.fit("y ~ .", with_cell(data, "x1", np.nan), family=family, na_action="fill")
    assert_allclose(result.coef, gap.coef, atol=1e-4)


def test_a_rejected_count_of_enormous_mean_is_no_separation():
    result = robfit.fit("y ~ .", with_cell(tame("poisson"), "x1", 100), family="poisson")
    assert_allclose(result.coef, [1, 0.6, -0.48, 0], atol=0.05)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_a_classical_fit_passes_through_a_cell_of_1e300(family):
    data, model = tame(family), {"family": family, "loss": "classical", "penalty": "none"}
    result = fit(with_cell(data, "x3", 1e300), model)
    assert_allclose(result.fitted.drop(7), fit(data.drop(7), model, "y ~ x1 + x2").fitted, 1e-6)
    answers(result)


@models("gaussian", "poisson", "gamma", robust=True)
def test_a_huge_response_in_one_row_is_as_any_gross_outlier(model):
    data, huge = tame(model["family"]), 1e300 if model["family"] == "gaussian" else 1e30
    result, reference = (fit(with_cell(data, "y", value), model) for value in (huge, 1e4))
    if model["loss"] != "cauchy":  # whose loss grows too slowly to matter, but for ever
        assert_allclose(result.coef, reference.coef, atol=0.01)
    assert result.support == reference.support
    assert 7 in result.outliers().index
    answers(result)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.where(ROW == 7, 1e300, ROW), {"loss": "classical"}, r"1e\+300.*a robust loss"),
        (np.where(ROW == 7, 1e300, ROW), {"family": "poisson"}, r"1e\+300 in row 7"),
        (1e200 * ROW, {}, "'y' is of order .* rescale it"),
        (1e-200 * ROW, {}, "'y' is of order .* rescale it"),
    ],
)
def test_a_response_beyond_the_limits_is_refused(y, options, message):
    with pytest.raises(robfit.InputError, match=message):
        robfit.fit("y ~ .", tame("gaussian").assign(y=y), **options)


def test_residuals_that_overflow_leave_the_robust_scale_alone():
    data = tame("gaussian")
    data = with_cell(data.assign(y=1e9 * data["y"]), "x1", 1e300)
    result = robfit.fit("y ~ .", data)
    assert_allclose(result.coef / 1e9, [0, 1, -0.8, 0], atol=0.15)
    assert_allclose(result.scale / 1e9, 0.5, rtol=0.25)
