"""What a formula means, and what is said when it cannot be used."""

import math
import pickle
import subprocess
import sys
from collections import ChainMap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robfit import datasets
from robfit.design import from_formula, updated_formula
from robfit.errors import InputError
from robfit.storage.record import encoded

FRAME = pd.read_csv(Path(__file__).parents[1] / "reference" / "frame.csv")
ODD_NAMES = [
    *("Air.Flow", "class", "lambda", "log", "C", "1", "900 nm", "HLA-A", "a/b", "Intercept"),
    *("pi", "T", "TRUE", ".", "a`b", "a\\b", "a~b", "a#b", "x:y", "größe", "print('run')"),
]


def build(formula, data=FRAME, **context):
    return from_formula(formula, data, context=context)


def everything(design, data):
    return design.encoder.encode(data, np.arange(len(design.names)))


@pytest.mark.parametrize("left", ["log(stack.loss)", "scale(stack.loss)", "I(stack.loss^2)"])
def test_the_response_is_not_in_the_dot(left):
    design = build(f"{left} ~ .", datasets.load("stackloss"))
    assert design.names.tolist() == ["Air.Flow", "Water.Temp", "Acid.Conc."]


def test_the_response_as_a_term_is_left_out_with_a_note():
    design = build("y ~ x1 + y + x1:y")
    assert design.names.tolist() == ["x1", "y:x1"]
    assert design.notes == ("The response y is left out as a predictor.",)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "Int8"])
@pytest.mark.parametrize("rows", [3, 3000])
def test_integers_are_multiplied_as_floats(dtype, rows):
    k = np.resize([100.0, 120.0, 7.0], rows)
    data = pd.DataFrame({"y": k, "a": k, "b": k}).astype(dtype)
    design = build("-y ~ a + I(a^10) + a:b", data)
    assert_allclose(design.x, np.column_stack([k, k**10, k * k]))
    assert_array_equal(design.y, -k)


@pytest.mark.parametrize(
    "term", ["scale(x1)", "I(x1 > 3)", "poly(x1, 2)", "ns(x1, 3)", "cut(x1, 2)"]
)
def test_one_gap_in_a_transform_drops_one_row(term):
    design = build(f"y ~ {term}", FRAME.assign(x1=FRAME["x1"].where(FRAME.index != 5)))
    assert design.positions.tolist() == [row for row in range(24) if row != 5]
    assert design.missing == {"x1": 1}


@pytest.mark.parametrize("name", ODD_NAMES)
def test_an_odd_name_is_data(name, capsys):
    data = pd.DataFrame({"y": FRAME["y"], name: FRAME["t"]})
    typed = "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
    assert build("y ~ .", data).names.tolist() == [name]
    for formula in (f"y ~ {typed} + log({typed})", updated_formula("y ~ .", f"~ . + log({typed})")):
        design = build(formula, data)
        assert design.names.tolist() == [name, f"log({name})"]
        assert_allclose(everything(design, data).x[:, 1], np.log(FRAME["t"]))
    assert build(f"{typed} ~ .", data).response == name
    assert not capsys.readouterr().out


def test_columns_named_as_keywords_and_functions_need_no_backticks():
    data = FRAME.rename(columns={"x1": "log", "g": "C", "h": "class"})
    names = build("y ~ log(log) + C(C) + class:lambda", data).names.tolist()
    assert names == ["log(log)", "C(C)low", "C(C)mid", "classu:lambda", "classv:lambda"]


def test_integer_labels_are_names():
    data = pd.DataFrame(FRAME[["y", "x1", "t"]].to_numpy())
    design = build("`0` ~ . + log(`2`)", data)
    assert design.names.tolist() == ["1", "2", "log(2)"]
    assert_allclose(everything(design, data[[2, 1]]).x, design.x)


def test_clashing_names_are_told_apart():
    data = pd.DataFrame({"y": [1, 2, 4], "g": [*"aba"], "gb": [3, 1, 2], "(Intercept)": [1, 5, 2]})
    design = build("y ~ .", data)
    assert design.names.tolist() == ["gb", "gb.1", "(Intercept).1"]
    assert "Two columns are named gb: the later is gb.1." in design.notes
    assert_array_equal(everything(design, data).x, design.x)


def test_the_callers_variables_are_found_and_kept_as_they_were():
    knots, unused = np.array([2.0, 3.0]), np.zeros(10**6)
    local = {"power": 2, "x1": "hidden by the column", "keep": ["low"], "knots": knots}
    context = ChainMap(local, {"power": 5, "numpy": np, "unused": unused})
    formula = "y ~ I(x1^power) + numpy.round(t, 1) + I(g %in% keep) + ns(t, knots = knots)"
    design = from_formula(formula, FRAME, context=context)
    expected = np.column_stack([FRAME["x1"] ** 2, FRAME["t"].round(1), FRAME["g"] == "low"])
    assert_allclose(design.x[:, :3], expected)
    local["power"], knots[0] = 3, 1.5
    assert_allclose(everything(design, FRAME[:1]).x, design.x[:1])
    assert len(pickle.dumps(design)) < 20_000


def test_a_callers_column_must_come_with_other_rows():
    design = build("y ~ z + M", z=FRAME["t"], M=FRAME[["s", "f"]].to_numpy())
    assert design.names.tolist() == ["z", "M1", "M2"]
    assert_array_equal(everything(design, FRAME).x, design.x)
    assert design.encoder.encode({"z": [7]}, [0]).x.tolist() == [[7]]
    with pytest.raises(InputError, match="'z' is not a column of the new data"):
        everything(design, FRAME[::-1])


def test_a_function_of_the_callers_own_hides_that_of_r_but_an_imported_one_does_not():
    def scale(x):
        return x / 10

    design = build("y ~ scale(x1) + log(t, 2)", scale=scale, log=math.log, __name__=__name__)
    assert_allclose(design.x, np.column_stack([FRAME["x1"] / 10, np.log2(FRAME["t"])]))


@pytest.mark.parametrize("name", ["data", "formula", "self", "table", "rows", "context", "np"])
def test_the_locals_of_robfit_are_out_of_reach(name):
    with pytest.raises(InputError, match=f"'{name}' is not a column"):
        build(f"y ~ {name}")


def test_a_pickle_encodes_alike_in_a_new_process(tmp_path):
    formula = "y ~ np.log(x1) + xp.sqrt(t) + twice(x2) + poly(t, 2) * g + offset(k * w)"
    design = build(formula, xp=np, twice=lambda x: 2 * x, w=0.5)
    (tmp_path / "design").write_bytes(pickle.dumps((encoded({"design": design}, True), FRAME)))
    script = (
        "import pickle, sys; record, data = pickle.load(open(sys.argv[1], 'rb'));"
        "from robfit.storage.record import decoded; design = decoded(record)['design'];"
        "new = design.encoder.encode(data, range(len(design.names)));"
        "print((new.x == design.x).all(), (new.offset == design.offset).all())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "design"], text=True)
    assert output.split() == ["True", "True"]


def test_transforms_stay_accurate_far_from_zero():
    tame = FRAME.assign(x1=FRAME["x1"].mul(2000).round())
    formula = "y ~ poly(x1, 3) + scale(x1) + ns(x1, 2) + bs(x1)"
    expected = build(formula, tame).x
    assert_allclose(build(formula, tame.assign(x1=tame["x1"] + 1.7e12)).x, expected, atol=1e-7)
    assert_allclose(build(formula, tame.assign(x1=tame["x1"] * 1e200)).x, expected, atol=1e-12)


def test_thousands_of_terms_can_be_spelled_out():
    data = datasets.load("nci60").iloc[:, :3000]
    design = build("KRT18 ~ " + " + ".join(f"`{name}`" for name in data.columns[1:]), data)
    assert_array_equal(design.x, data.iloc[:, 1:])


@pytest.mark.parametrize("right", [".^2", ". * .", ".:.", ".^99999", "(. - `117_at`)^3"])
def test_a_huge_expansion_is_refused_with_its_size(right):
    with pytest.raises(InputError, match=r"59 rows by at least [\d,]{11,} columns .* The limit is"):
        build(f"KRT18 ~ {right}", datasets.load("nci60"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - Air.flow", "'Air.flow' is not a column .* Did you mean 'Air.Flow'"),
        ("y ~ . - log(flg)", "'flg' is not a column .* Did you mean 'flag'"),
        ("y ~ . - count", "'count' is not a column .* has length 1"),
        ("y ~ my", "needs it in backticks: `my var`"),
        ("y ~ my var", "put backticks"),
        ("y ~ 1007_s_at", "put backticks"),
        ("0 ~ .", "write `0` ~"),
        ("y ~ 2 * x1", r"inside I\(\)"),
        ("y ~ x1^0.5", r"write I\(x1\^0.5\)"),
        ("y ~ 1:x1", "has no variable"),
        ("y ~ x1 + (1 | g)", "random effects"),
        ("y ~ d$x1", "name alone"),
        ("y ~ bs(x1, knots = [2, 3])", r"write c\(1, 2\)"),
        ("y ~ I(x1 > 1 and flag)", "write &"),
        ("y ~ I(1 < x1 < 3)", "cannot be chained"),
        ("y ~ I(x2<-1)", "with a space"),
        ("y ~ I(x1 * !flag)", "negation in brackets"),
        ("y ~ x1 +", "ends early"),
        ("y ~ (x1", "ends early"),
        ("y ~ x1)", "do not pair"),
        ("y ~ `x1", "quote is not closed"),
        ("y ~ x1, x2", "out of place"),
        ("~ x1", "no response"),
        ("y ~ x1 ~ x2", "one ~"),
        ("y ~ log(.)", "only as a term"),
        ("y ~ " + "(" * 200 + "x1" + ")" * 200, "nested"),
        ("y ~ lg(x1)", r"lg\(\) .* not known.* Did you mean 'log'"),
        ("y ~ C(g, contr.mean)", "one of contr.treatment"),
        ("y ~ log(x1, bass = 2)", "argument bass is not supported"),
        ("y ~ log(x1, base = 2, base = 3)", "given twice"),
        ("y ~ ifelse(flag, 1)", "argument is missing"),
        ("y ~ max(x1, 0)", r"pmax\(\)"),
        ("y ~ mean(x1)", "one value for each row"),
        ("y ~ I(x1 * c(1, 2))", "differ in length"),
        ("y ~ log(g)", "needs numbers"),
        ("y ~ I(g < 'm')", "ordered factor"),
        ("y ~ ifelse(flag, factor(g), 0)", "as.character"),
        ("y ~ relevel(factor(g), 'top')", "one of the levels"),
        ("y ~ poly(k, 3)", "distinct values"),
        ("y ~ poly(x1, x2)", "one variable"),
        ("y ~ ns(k, 5)", "lower df"),
        ("y ~ cut(k, quantile(k))", "distinct"),
        ("y ~ x1:offset(t)", "can only be added"),
        ("y ~ x1 - offset(t)", "can only be added"),
        ("cbind(y, s, f) ~ x1", "has 3 columns"),
        ("y ~ log(s)", r"'log\(s\)' is infinite in row 3"),
        ("y ~ scale(1/s)", "'1/s' is infinite in row 3"),
        ("y ~ x1 + offset(log(s))", "infinite in row 3"),
        ("y ~ I(1e200 * x1):I(1e200 * t)", "infinite in row 0"),
        ("log(x2) ~ x1", r"'log\(x2\)' is not a number in row 1"),
        ("y ~ I(sqrt(x2) > 1)", "not a number in row 1"),
        ("y ~ factor(x1):factor(x2):factor(t):factor(y):factor(lambda)", "too large"),
        (FRAME, "must be text"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_the_error_says_what_to_write(formula, message):
    with pytest.raises(InputError, match=message):
        build(formula, count=3)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y ~ a + b", ". ~ . - a", "y ~ b"),
        ("y ~ a", "~ . - a", "y ~ 1"),
        ("y ~ a * b", "log(.) ~ .", "log(y) ~ a + b + a:b"),
        ("y ~ a + b", ". ~ .^2 - 1", "y ~ a + b + a:b - 1"),
        ("y ~ 0 + a", ". ~ . + 1", "y ~ a"),
        ("y ~ a + offset(t)", ". ~ . * g", "y ~ a + g + a:g + offset(t)"),
        ("y ~ offset(t) + a", ". ~ b + .", "y ~ b + a + offset(t)"),
        ("y + 1 ~ `a b`", ".^2 ~ .", "(y + 1)^2 ~ `a b`"),
        ("y ~ a", "z ~ b", "z ~ b"),
        ("y ~ .", "log(.) ~ . - x1", "log(y) ~ . - x1"),
        ("y ~ . - a", ". ~ .:g", "y ~ (. - a):g"),
        ("y ~ .^2", "z ~ .", "z ~ (. - y)^2"),
        ("y ~ I(x > 0.12345678901234568)", "~ .", "y ~ I(x > 0.12345678901234568)"),
    ],
)
def test_update(old, new, expected):
    assert updated_formula(old, new) == expected
