"""R's columns, values, response and offset for the formulas of model_matrices.json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robfit.design import from_formula

REFERENCE = Path(__file__).parents[1] / "reference"
CASES = json.loads((REFERENCE / "model_matrices.json").read_text())
FRAME = pd.read_csv(REFERENCE / "frame.csv")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_the_design_is_that_of_r(case):
    design = from_formula(case["formula"], FRAME, context={})
    names = ["(Intercept)"] * design.intercept + design.names.tolist()
    assert names == [name.replace("`", "") for name in case["columns"]]
    expected = np.array(case["matrix"])[:, int(design.intercept) :]
    assert_allclose(design.x, expected, rtol=1e-8, atol=1e-9)
    assert_allclose(design.y, np.squeeze(case["response"]), rtol=1e-8, atol=1e-9)
    assert_allclose(design.offset, case.get("offset") or 0, rtol=1e-8, atol=1e-9)

    new = design.encoder.encode(FRAME.iloc[[7, 2], ::-1], np.arange(len(design.names)), True)
    assert_allclose(new.x, design.x[[7, 2]], atol=1e-12)
    assert_allclose(new.y, design.y[[7, 2]])
    assert_allclose(new.offset, design.offset[[7, 2]])
