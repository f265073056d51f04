"""Data as it comes: gaps, types, weights, names and files saved in other ways."""

import io
import re
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robfit import datasets
from robfit.design import from_formula, row_values
from robfit.design.table import Table
from robfit.errors import InputError, RobfitWarning

FRAME = pd.read_csv(Path(__file__).parents[1] / "reference" / "frame.csv")
SMALL = FRAME[["y", "x1", "k", "g", "flag"]]


def build(formula, data=SMALL, **options):
    return from_formula(formula, data, context={}, **options)


def with_cell(column, row, value, data=SMALL):
    values = data[column].tolist()
    values[row] = value
    return data.assign(**{column: values})


GAPPY = with_cell("flag", 7, None, with_cell("g", 2, None, with_cell("k", 2, np.nan)))
FORMS = {
    "nullable": lambda data: data.convert_dtypes(),
    "arrow types": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda data: data.astype(object).where(data.notna(), None),
    "pd.NA": lambda data: data.astype(object).where(data.notna(), pd.NA),
    "decimals": lambda data: data.assign(x1=[Decimal(str(x)) for x in data["x1"]]),
    "categories": lambda data: data.astype({"g": "category"}),
    "sparse": lambda data: data.astype({"k": "Sparse[float]"}),
    "repeated index": lambda data: data.set_axis(["a"] * len(data)),
    "dict": lambda data: {name: data[name].to_numpy() for name in data},
    "lists": lambda data: data.to_dict("list"),
    "polars": pl.from_pandas,
    "polars categories": lambda data: pl.from_pandas(data).cast({"g": pl.Categorical}),
    "polars decimals": lambda data: pl.from_pandas(data).cast({"x1": pl.Decimal(10, 3)}),
    "arrow table": pa.Table.from_pandas,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_frame_gives_one_design(form):
    data, expected = FORMS[form](GAPPY), build("y ~ .", SMALL.drop([2, 7]))
    design = build("y ~ .", data)
    assert design.names.tolist() == ["x1", "k", "glow", "gmid", "flagTRUE"]
    assert_allclose(design.x, expected.x, rtol=1e-15)
    assert_array_equal(design.positions, expected.index)
    assert (design.missing, design.n_incomplete) == ({"k": 1, "g": 1, "flag": 1}, 2)
    new = expected.encoder.encode(data, np.arange(5))
    assert np.flatnonzero(np.isnan(new.x).any(axis=1)).tolist() == [2, 7]
    assert_allclose(new.x[design.positions], expected.x, rtol=1e-15)


def test_level_order():
    text = ["b", "B", "a", "é"] * 6
    assert build("y ~ 0 + z", SMALL.assign(z=text)).names.tolist() == ["zB", "za", "zb", "zé"]
    declared = ["mid", "unused", "low", "high"]
    for data in (
        SMALL.astype({"g": pd.CategoricalDtype(declared)}),
        pl.from_pandas(SMALL).cast({"g": pl.Enum(declared)}),
    ):
        assert build("y ~ g", data).names.tolist() == ["glow", "ghigh"]


def test_a_level_that_only_dropped_rows_have_is_dropped():
    data = with_cell("x1", 0, np.nan, with_cell("g", 0, "first"))
    design = build("y ~ x1 + g", data)
    assert design.names.tolist() == ["x1", "glow", "gmid"]
    assert np.isnan(design.encoder.encode(data, [0, 1]).x[0]).all()


def test_a_factor_of_one_level_gives_a_zero_column_and_a_note():
    design = build("y ~ x1 * z", SMALL.assign(z="only"))
    assert design.names.tolist() == ["x1", "zonly", "x1:zonly"]
    assert not design.x[:, 1:].any()
    assert design.notes == ("z has only one level in the rows used.",)


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        ([True, False], (False, True)),
        (["yes", "no"], ("no", "yes")),
        (["1", "0"], ("0", "1")),
        (pd.Categorical(["a", "z"], ["z", "unused", "a"]), ("z", "a")),
    ],
)
def test_labels_as_the_response(column, levels):
    design = build("y ~ 1", {"y": column})
    assert (design.y.tolist(), design.y_levels, design.x.shape) == ([1, 0], levels, (2, 0))
    assert design.encoder.encode({"y": column[:1]}, [], response=True).y.tolist() == [1]


def test_losing_over_a_quarter_of_the_rows_warns():
    build("y ~ .", SMALL.assign(x1=SMALL["x1"].where(SMALL.index >= 6)))
    with pytest.warns(RobfitWarning, match=r"7 of 24 rows .* 'x1' \(7 rows\)"):
        build("y ~ log(x1)", SMALL.assign(x1=SMALL["x1"].where(SMALL.index >= 7)))


def test_a_gap_in_a_removed_column_keeps_the_row_and_says_so():
    design = build("y ~ . - flag", GAPPY)
    assert design.n_incomplete == 1
    assert "Kept 1 row that R would drop for missing values in 'flag'" in design.notes[0]


def test_a_zero_weight_is_a_deleted_row():
    weights = np.r_[0, 0, np.arange(1.0, 23)]
    data = with_cell("x1", 0, np.inf, with_cell("g", 1, "alone")).assign(w=weights)
    design = build("y ~ . + ns(x1, 3)", data, weights="w")
    expected = build("y ~ . + ns(x1, 3)", SMALL[2:], weights=weights[2:])
    assert design.names.equals(expected.names)
    for field in ("x", "y", "weights", "index"):
        assert_array_equal(getattr(design, field), getattr(expected, field))
    assert (design.n_incomplete, design.notes) == (0, ("2 rows of weight 0 left out.",))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": SMALL["k"] - 2}, "'weights' is negative in row 16"),
        ({"weights": [np.inf] * 24}, "infinite in row 0"),
        ({"weights": [0] * 24}, "0 of 24 .* weight 0"),
        ({"weights": [1, 2]}, "length 2, but the data has 24 rows"),
        ({"weights": "K"}, "weights='K' is not a column .* Did you mean 'k'"),
        ({"weights": "g"}, "'g' must hold one number"),
        ({"weights": SMALL["k"][::-1]}, "another order"),
        ({"na_action": "omit"}, "Choose from 'auto', 'fill', 'drop', 'raise'"),
        ({"na_action": "raise"}, "'k' is missing in row 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        build("y ~ .", GAPPY, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_cell("x1", 4, -np.inf).set_axis(range(100, 124)), "'x1' is infinite in row 104"),
        (with_cell("y", 4, np.inf), "'y' is infinite in row 4"),
        (SMALL[["y", "k", "k"]], r"duplicate column names \['k'\]"),
        (SMALL.set_axis(["y", 1, "1", "g", "h"], axis=1), "duplicate column names"),
        (SMALL[:0], "no rows"),
        (SMALL[:1], "Too few rows"),
        (SMALL.assign(z=None), r"Too few rows.* 'z' \(24 rows\)"),
        (with_cell("x1", 3, "n/a"), "'x1' holds numbers as text, such as 'n/a'"),
        (with_cell("y", 3, "n/a"), "'y' holds numbers as text"),
        (SMALL.assign(z=["1,5", "2,5"] * 12), "'z' holds numbers as text.*decimal=','"),
        (SMALL.assign(z=[" 2.0", "3"] * 12), "'z' holds numbers as text"),
        (SMALL.assign(z=["1", "?", "-"] * 8), "'z' holds numbers as text"),
        (SMALL.assign(z=["5%", "$7"] * 12), "'z' holds numbers as text"),
        (SMALL.assign(z=[f"P{row}" for row in range(24)]), "names or IDs.*'z' .24 labels"),
        (SMALL.assign(z=pd.Categorical(range(24))), "names or IDs"),
        (SMALL.assign(z=pd.date_range("2020", periods=24)), "'z' holds dates"),
        (SMALL.assign(z=pd.date_range("2020", periods=24).date), "'z' holds dates"),
        (SMALL.assign(z=pd.period_range("2020", periods=24, freq="M")), "'z' holds dates"),
        (SMALL.assign(z=pd.Timedelta(days=1)), "'z' holds dates"),
        (SMALL.assign(z=["2020-01-31", "2020-02-29"] * 12), "'z' holds dates"),
        (SMALL.assign(z=["31/01/2020", "1/2/2020"] * 12), "'z' holds dates"),
        (SMALL.assign(z=1j), "'z' holds values of type complex"),
        (SMALL.assign(z=[[1], [1, 2]] * 12), "'z' holds lists"),
        (pd.concat({"a": SMALL}, axis=1), "several rows of column names"),
        (SMALL.set_index("y"), "reset_index"),
        ({"y": [1, 2], "x": [1]}, "of one length"),
        (np.ones((3, 3)), "fit_matrix"),
        ("file.csv", "Read a file with pandas"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_data_is_named(data, message):
    with pytest.raises(InputError, match=message):
        build("y ~ .", data)


def test_the_remedies_for_odd_columns_work():
    data = SMALL.assign(when=pd.Timestamp("2020"), size=["1", "2", "3+"] * 8, empty=np.nan)
    names = build("y ~ . - when - empty - size + factor(size)", data).names.tolist()
    assert names[-3:] == ["flagTRUE", "factor(size)2", "factor(size)3+"]


def test_doubtful_columns_get_a_note():
    assert "add - ID" in build("y ~ .", SMALL.assign(ID=range(24))).notes[0]


@pytest.mark.parametrize("as_text", [False, True])
def test_top_gear_names_its_labels_and_the_remedy_works(as_text):
    data = datasets.load("TopGear")
    data = pd.read_csv(io.StringIO(data.to_csv(index=False))) if as_text else data
    with pytest.raises(InputError, match=r"'Maker'.*'Model'.*'Type'") as caught:
        build("MPG ~ .", data)
    formula, addition = re.search(r'"(.*)".* (\+ .*)\.', str(caught.value)).groups()
    assert formula == "MPG ~ . - Maker - Model - Type"
    assert len(build(formula, data).y) == len(data.dropna())
    assert "factor(Maker)BMW" in build(f"{formula} {addition}", data).names
    assert "MakerBMW" in build("MPG ~ Maker", data).names


CSV = SMALL.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\n\n"),
        CSV + ",,,,\n,,,,\n",
        SMALL.to_csv(index=False, quoting=1),
        SMALL.assign(x1=SMALL["x1"].map("  {} ".format)).to_csv(index=False),
    ],
)
def test_a_harmless_way_of_saving_gives_the_clean_design(text):
    design, clean = build("y ~ .", pd.read_csv(io.StringIO(text))), build("y ~ .")
    assert design.names.equals(clean.names)
    assert_array_equal(design.x, clean.x)


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (SMALL.to_csv(), "'Unnamed: 0'.*index_col=0", {"index_col": 0}),
        (CSV.replace("\n", ",\n"), "'Unnamed: 5'.*usecols", {"usecols": range(5)}),
        (HEADER + "\n" + BODY.replace("\n", ",\n"), "index_col=False", {"index_col": False}),
        (CSV.replace(",", ";"), "sep=';'", {"sep": ";"}),
        (CSV.replace(",", "\t"), r"sep='\\t'", {"sep": "\t"}),
        (CSV.replace(",", " "), "the right sep=", {"sep": " "}),
        (SMALL.to_csv(index=False, sep=";", decimal=","), "sep=';'", {"sep": ";", "decimal": ","}),
        (SMALL.to_csv(index=False, decimal=","), "decimal=','", {"decimal": ","}),
        (" " + CSV, "' y' is, with spaces", {"skipinitialspace": True}),
        ("Trial results\n" + CSV, "skiprows=", {"skiprows": 1}),
        ("Trial results,,,,\n,,,,\n" + CSV, "skiprows=", {"skiprows": 2}),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_misread_file_gets_its_cause_and_the_remedy_works(text, message, remedy):
    with pytest.raises(InputError, match=message):
        build("y ~ .", pd.read_csv(io.StringIO(text)))
    assert_array_equal(build("y ~ .", pd.read_csv(io.StringIO(text), **remedy)).x, build("y ~ .").x)


def test_new_data_needs_only_the_columns_asked_for():
    design = build("y ~ . + log(x1):flag")
    columns = design.names.get_indexer(["gmid", "k"])
    new = design.encoder.encode(GAPPY[["k", "g"]].set_axis(["row"] * 24), columns)
    assert new.index.tolist() == ["row"] * 24
    assert np.isnan(new.x[2]).all()
    assert_array_equal(new.x[3:], design.x[3:, columns])
    for one_row in (SMALL.iloc[3], SMALL.iloc[3].to_dict(), SMALL[3:4]):
        assert_array_equal(design.encoder.encode(one_row, range(7)).x, design.x[3:4])
    assert design.encoder.encode(SMALL[:0], range(7)).x.shape == (0, 7)
    assert np.isnan(design.encoder.encode({"g": [np.nan], "k": [None]}, columns).x).all()


@pytest.mark.parametrize(
    ("term", "new", "message"),
    [
        ("g", {"g": ["top"]}, "'g' has the level 'top'"),
        ("x1:g", {"x1": [1], "g": ["top"]}, "'g' has the level 'top'"),
        ("factor(k)", {"k": [3]}, r"'factor\(k\)' has the level '3'"),
        ("as.numeric(factor(g))", {"g": ["top"]}, "level 'top' was not seen"),
        ("g", {"g": [1]}, "'g' is a factor .* the value 1"),
        ("flag", {"flag": [2]}, "'flag' is a factor .* the value 2"),
        ("flag", {"flag": ["yes"]}, "'flag' is a factor .* the value 'yes'"),
        ("x1", {"x1": ["1,5"]}, "'x1' must be numeric.*'1,5'"),
        ("log(x1)", {"x1": ["a"]}, "'x1' must be numeric"),
        ("x1", {"X1": [1]}, "'x1' is not a column of the new data. Did you mean 'X1'"),
        ("x1", {"x1": [1, np.inf]}, "'x1' is infinite in row 1"),
        ("log(x1)", {"x1": [0]}, r"'log\(x1\)' is infinite"),
        ("offset(log(x1))", {"x1": [0]}, "infinite"),
    ],
)
def test_bad_new_data_is_named(term, new, message):
    design = build(f"y ~ {term}")
    with pytest.raises(InputError, match=message):
        design.encoder.encode(new, np.arange(len(design.names)))


def test_the_frame_and_the_design_share_nothing():
    data = SMALL.assign(w=1.0)
    design = build("y ~ . + offset(x1)", data, weights="w")
    pd.testing.assert_frame_equal(data, SMALL.assign(w=1.0))
    for array in (design.x, design.y, design.offset, design.weights):
        assert not any(np.shares_memory(array, data[name].to_numpy()) for name in ("y", "x1", "w"))


@pytest.mark.parametrize("rows", [30, 2500])
@pytest.mark.parametrize("extra", [{}, {"g": "a"}, {"x3": lambda d: d["x3"].astype("Int64")}])
@pytest.mark.parametrize("fragmented", [False, True])
@pytest.mark.parametrize("wanted", [[7, 3], list(range(39, 0, -1))])
def test_columns_are_read_alike_however_they_are_stored(rows, extra, fragmented, wanted):
    values = np.random.default_rng(0).integers(0, 99, (rows, 40)).astype(float)
    data = pd.DataFrame(values).add_prefix("x")
    if fragmented:
        types = [float, np.float32, np.int16, np.uint8] * 10
        data = pd.concat(
            map(pd.Series.astype, (data[name] for name in data), types, strict=True), axis=1
        )
    design = build("x0 ~ " + " + ".join(f"x{k}" for k in wanted), data.assign(**extra))
    assert_array_equal(design.x, values[:, wanted])


def test_a_wide_frame_is_not_read_column_by_column(monkeypatch):
    read, array = [], Table.array
    monkeypatch.setattr(Table, "array", lambda table, k: read.append(k) or array(table, k))
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 500))).add_prefix("x")
    for frame in (data, data.assign(g=["a", "b"] * 10)):
        build("x0 ~ .", frame)
    assert len(read) < 10


def test_a_tall_frame_is_copied_once():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 50))).add_prefix("x")
    data = data.assign(g=["a", "b"] * 10_000, x7=data["x7"].where(data.index != 5))
    tracemalloc.start()
    design = build("x0 ~ .", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * design.x.nbytes
    assert design.x.flags.f_contiguous
    assert_array_equal(design.x[:, :49], data.iloc[:, 1:50].drop(5))


def test_row_values_follow_the_kept_rows():
    design = build("y ~ .", GAPPY)
    assert row_values(design, GAPPY, "g", "cluster").tolist() == SMALL["g"].drop([2, 7]).tolist()
    assert_array_equal(row_values(design, None, range(24), "folds"), design.positions)
    assert row_values(design, None, [*range(24)], "folds").dtype.kind == "i"
    for value, message in [
        ("G", "cluster='G' is not a column .* Did you mean 'g'"),
        ([1, 2], "each of the 24 rows"),
        ([None] * 24, "cluster is missing in row 0"),
        (SMALL["k"][::-1], "another order"),
    ]:
        with pytest.raises(InputError, match=message):
            row_values(design, GAPPY, value, "cluster")
