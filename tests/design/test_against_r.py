"""R's design, on training data with gaps and on new data, for each line of formulas.txt."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robfit.design import from_formula, updated_formula

REFERENCE = Path(__file__).parents[1] / "reference"
CASES = json.loads((REFERENCE / "formulas.json").read_text())


def frames():
    """The training frame and the new rows of make_formulas.R."""
    data = pd.read_csv(REFERENCE / "frame.csv")
    levels = pd.CategoricalDtype(["low", "unused", "mid", "high"], ordered=True)
    data["o"] = pd.Categorical(np.roll(data["g"].to_numpy(), -1), dtype=levels)
    new = data.iloc[[8, 1, 19, 3]].assign(x1=[0.1, 4, 9.5, np.nan])
    for column, row in {"x1": 2, "x2": 9, "g": 13, "flag": 20}.items():
        data[column] = data[column].where(data.index != row)
    return data, new


DATA, NEW = frames()
pytestmark = pytest.mark.filterwarnings("ignore:.*dropped as incomplete")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_the_design_is_that_of_r(case):
    design = from_formula(case["formula"], DATA, context={})
    assert design.names.tolist() == case["names"]
    assert design.term_names.tolist() == case["terms"]
    assert (design.term_of + 1).tolist() == case["assign"]
    assert design.intercept == case["intercept"]

    same = np.isin(design.positions + 1, case["rows"])
    assert (design.positions[same] + 1).tolist() == case["rows"]
    assert same.all() != any("that R would drop" in note for note in design.notes)
    assert_allclose(design.x[same], case["x"], rtol=1e-9, atol=1e-10)
    assert_allclose(design.y[same], case["y"], rtol=1e-9)
    assert_allclose(design.offset[same], case["offset"] or 0, rtol=1e-9)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_new_rows_are_coded_as_in_training(case):
    design = from_formula(case["formula"], DATA, context={})
    columns = np.arange(len(design.names))
    for row in (0, 11):
        alone = design.encoder.encode(DATA.iloc[design.positions[[row]]], columns[::-1])
        assert_allclose(alone.x[0, ::-1], design.x[row], atol=1e-12)
    if case["new"] is not None:
        expected, x = np.array(case["new"], dtype=float), design.encoder.encode(NEW, columns).x
        complete = ~np.isnan(expected).any(axis=1)
        assert (np.isnan(x).any(axis=1) == ~complete).all()
        assert_allclose(x[complete], expected[complete], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_an_empty_update_keeps_the_terms(case):
    design = from_formula(updated_formula(case["formula"], ". ~ ."), DATA, context={})
    assert design.intercept == case["intercept"]
    assert [{*term.split(":")} for term in design.term_names] == [
        {*term.split(":")} for term in case["terms"]
    ]
