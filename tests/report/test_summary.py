"""What a summary says, and that users' text stays text in each format."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.report.concerns import concerns, path_concerns
from robfit.report.wording import estimates
from tests.support.small_models import FORMULA, small_frame, wide_arrays


def text(model, **options):
    return " ".join(str(model.summary(**options)).split())


def test_the_table_agrees_with_the_other_methods():
    model = robfit.fit(FORMULA, small_frame())
    table = model.summary(level=0.9, kind="model").table
    assert table.index.tolist() == ["(Intercept)", *model.support]
    np.testing.assert_array_equal(table["estimate"], model.coef[table.index])
    np.testing.assert_allclose(table["std_error"] ** 2, np.diag(model.vcov("model")))
    pd.testing.assert_frame_equal(table[["lower", "upper"]], model.confint(None, 0.9, kind="model"))
    assert "5 % 95 %" in text(model, level=0.9)


def test_r_squared_and_deviance_are_those_of_r():
    options = {"loss": "classical", "penalty": "none"}
    stackloss = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"), **options)
    assert "Residual scale: 3.243 on 21 rows R-squared: 0.91" in text(stackloss)
    formula = "Claims ~ District + Group + Age + offset(log(Holders))"
    claims = robfit.fit(formula, robfit.datasets.load("Insurance"), family="poisson", **options)
    assert "Deviance: 51.42 with 10 coefficients on 64 rows" in text(claims)


def test_overdispersion_is_reported():
    epilepsy = robfit.datasets.load("epilepsy")
    model = robfit.fit("Ysum ~ log(Base4)", epilepsy, family="poisson", penalty="none")
    assert f"estimated overdispersion {model.family.theta:.3g}" in text(model)
    assert "Robust quasi-deviance" in text(model)


def test_dropped_rows_notes_and_aliased_columns():
    frame = small_frame().assign(flat=1.0, copy=lambda frame: 2 * frame["x1"])
    frame.loc[["r10", "r11"], "x2"], frame.loc["r12", "w"] = np.nan, 0
    said = text(robfit.fit("y ~ x1 + x2 + flat + copy", frame, penalty="none", weights="w"))
    assert "on 87 rows (2 dropped: x2 missing)" in said
    assert "1 row of weight 0 left out" in said
    assert "2 columns held at 0 as constant or aliased with others: flat, copy" in said


@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_level_that_is_mostly_flagged(name, ordered):
    frame = small_frame()
    frame["h"] = pd.Categorical([name] * 3 + ["m", "n", "o"] * 29, ordered=ordered)
    frame.loc[["r0", "r1", "r2"], "y"] = [-100, 100, 300]
    assert f"Mostly flagged: h = {name} (" in text(robfit.fit("y ~ x1 + x2 + h", frame))


def test_none_selected_and_hundreds_selected():
    x, y = wide_arrays()
    assert "0 of 600 terms selected" in text(robfit.fit_matrix(x, y, lam=1e3))
    model = robfit.fit_matrix(x, y, loss="huber", penalty="ridge", lam=5)
    lines = str(model.summary()).splitlines()
    assert len(lines) < 55
    assert max(map(len, lines)) <= 100
    assert "561 more" in text(model)
    assert "No Wald intervals" in text(model)
    assert len(model.summary().table) == 601 < len(str(model.summary(max_rows=None)).splitlines())


def test_separation():
    with pytest.warns(robfit.RobfitWarning) as caught:
        model = robfit.fit("y ~ x", {"y": list("aaaabbbb"), "x": range(8)}, family="binomial")
    assert ["Separation" in str(each.message) for each in caught] == [True]
    assert caught[0].filename == __file__
    assert "Separation" in text(model)
    assert "97.5" not in text(model)
    with pytest.raises(robfit.InputError, match="separate"):
        model.confint()


def test_no_convergence_names_lambda():
    model = robfit.fit("y ~ x1", small_frame(), lam=0.125)
    stopped = replace(model._estimate.penalized, converged=False)
    model._model = replace(model._estimate, penalized=stopped)
    assert not model.converged
    assert "did not converge at lambda = 0.125" in concerns(model._design, model._estimate)[0]
    assert "did not converge at lambda = 0.125" in text(model)
    record = model._estimate.path
    record = replace(record, solutions=[stopped])
    assert "lambda = 0.125" in path_concerns(record)[0]


def test_names_stay_text():
    name = "<b>a|b_$1&%\\x\n[*]"
    frame = small_frame()[["y", "x1"]].rename(columns={"x1": name}, index={"r0": "<i>#"})
    summary = robfit.fit("y ~ .", frame, penalty="none").summary()
    assert summary.table.index[1] == name
    page = ElementTree.fromstring(summary._repr_html_().replace("<br>", "<br/>"))
    assert name.replace("\n", "\\n") in [cell.text.strip() for cell in page.iter("td")]
    assert "<i>#" in "".join(page.itertext())
    assert r"&lt;b&gt;a\|b\_\$1&amp;%\\x\\n\[\*\]" in summary.to_markdown()
    assert r"a{\textbar}b\_\$1\&\%{\textbackslash}x" in summary.to_latex()
    assert not {"<", "~"} & set(summary.to_latex())


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 1, 1e6, 1e12])
def test_numbers_keep_their_digits_in_any_unit(unit):
    columns = [unit * np.array([0.0123, 1.23]), unit * np.array([1.2345, -98.765])]
    np.testing.assert_allclose(np.array(estimates(columns), dtype=float), columns, rtol=0.03)


def test_debiased_summary():
    model = robfit.fit(FORMULA, small_frame())
    summary = model.summary(method="debiased", parm=["x4", "g"], adjust="holm")
    assert summary.table.index.tolist() == ["x4", "gb", "gc"]
    bounds = model.confint(["x4", "g"], method="debiased")
    pd.testing.assert_frame_equal(summary.table[["lower", "upper"]], bounds)
    assert "Holm, over 3 tests" in str(summary)


def test_statements_on_one_line_stay_apart_in_every_format():
    summary = robfit.fit("y ~ x1", small_frame(), loss="lad", penalty="none").summary()
    page = ElementTree.fromstring(summary.to_html().replace("<br>", "<br/>"))
    assert "Penalty: none" in [part.text for part in page.iter("span")]
    assert "&emsp;Penalty: none" in summary.to_markdown()
    assert r"\quad{} Penalty: none" in summary.to_latex()
