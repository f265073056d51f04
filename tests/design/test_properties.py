"""Over odd frames and formulas, a design is sound or the error is robfit's own."""

import contextlib
import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from robfit.design import from_formula, from_matrix
from robfit.design.parse import parse
from robfit.design.tree import quoted
from robfit.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*dropped as incomplete")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=250)

TAME = st.integers(-40, 40).map(lambda k: k / 4)
CELLS = [
    (TAME, "float64"),
    (TAME, "float32"),
    (TAME | st.sampled_from([np.nan, 1e300, -1e300, 1e-300, np.inf]), "float64"),
    (st.integers(-(2**63), 2**63 - 1), "int64"),
    (st.sampled_from([0, 1, 2, 3, None]), "Int8"),
    (st.booleans(), "bool"),
    (st.sampled_from([True, False, None]), "boolean"),
    (st.sampled_from(["a", "b", "c", None]), "string"),
    (st.sampled_from(["a", "b", "", "<b>", "é"]), "category"),
    (st.sampled_from([1, 2, 3]), pd.CategoricalDtype([3, 9, 2, 1], ordered=True)),
    (st.sampled_from([1, 2.5, "a", "b", "c", None, pd.NA]), "object"),
    (st.sampled_from([2.5, True, False, None, Decimal(2)]), "object"),
    (st.sampled_from([datetime.date(2020, 1, 1), (1, 2), b"a", 1j, pd.NaT]), "object"),
]
TERMS = [
    *(".", ".^2", ". - {a}", "0 + .", "{a} * {b}", "{a}:{b} - 1", "{a} / {b}", "log({a})"),
    *("scale({a})", "poly({a}, 2)", "ns({a}, 2)", "bs({a})", "cut({a}, 2)", "factor({a})"),
    *("ordered({a})", "I({a} > {b})", "I({a} == 'a')", "ifelse({a}, {b}, 0)", "offset({a})"),
    *("interaction({a}, {b})", "as.numeric({a})", "I({a} - mean({a}))", "cbind({a}, {b})"),
]


@st.composite
def frames(draw):
    rows = draw(st.integers(0, 9))
    names = draw(st.lists(st.text(max_size=4), min_size=3, max_size=3, unique=True))
    columns = {}
    for name, kinds in zip(names, (CELLS[:1] * 12 + CELLS, CELLS, CELLS), strict=True):
        cells, dtype = draw(st.sampled_from(kinds))
        columns[name] = pd.Series(draw(st.lists(cells, min_size=rows, max_size=rows)), dtype=dtype)
    return pd.DataFrame(columns).set_axis([row // 2 for row in range(rows)])


def assert_sound(design, data):
    rows, columns = design.x.shape
    assert all(np.isfinite(each).all() for each in (design.x, design.y, design.offset))
    assert rows == len(design.y) == len(design.weights) == len(data) - design.n_incomplete
    assert design.names.is_unique
    assert len(design.names) == len(design.term_of) == columns
    assert design.index.equals(data.index[design.positions])
    encoder = pickle.loads(pickle.dumps(design.encoder))
    again = encoder.encode(data.iloc[design.positions[::-1], ::-1], np.arange(columns))
    assert_allclose(again.x[::-1], design.x, atol=1e-9)


@seeded
@given(frames(), st.sampled_from(TERMS))
def test_a_formula_gives_a_sound_design_or_an_input_error(data, right):
    y, a, b = map(quoted, data.columns)
    before, design = data.copy(), None
    with contextlib.suppress(InputError):
        design = from_formula(f"{y} ~ {right.format(a=a, b=b)}", data, context={})
    pd.testing.assert_frame_equal(data, before)
    if design is not None:
        assert_sound(design, data)


@seeded
@given(frames())
def test_a_matrix_gives_a_sound_design_or_an_input_error(data):
    try:
        design = from_matrix(data.iloc[:, 1:], data.iloc[:, 0])
    except InputError:
        return
    assert_sound(design, data)


@seeded
@given(st.lists(st.sampled_from([*"abg.01+-*/:^()(),=~!&<`' ", "%in%", "log(", "I("]), max_size=9))
def test_any_text_is_read_and_printed_back_or_refused(pieces):
    data = {"y": [1, 2, 4], "a": [3, 1, 2], "b": [1, 5, 2], "g": [*"uvu"]}
    try:
        design = from_formula(formula := "y ~ a" + "".join(pieces), data, context={})
    except InputError:
        return
    printed = " ~ ".join(side.text(backticks=True) for side in parse(formula))
    assert_array_equal(from_formula(printed, data, context={}).x, design.x)
