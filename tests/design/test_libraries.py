"""Every library's frames and columns give one result, through every entry point."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import robfit
from robfit.design import from_formula
from robfit.sklearn import RobustClassifier, RobustRegressor

RNG, N = np.random.default_rng(0), 60
LEVELS = {"g": ["low", "mid", "high"], "ill": ["healthy", "case"]}
DATA = pd.DataFrame(
    {"a": RNG.normal(size=N), "b": RNG.integers(9, size=N), "on": RNG.random(N) < 0.5}
)
DATA["y"] = 2 * DATA["a"] + DATA["b"] + RNG.normal(size=N)
DATA["g"] = pd.Categorical.from_codes(np.arange(N) % 4 - 1, LEVELS["g"]).fillna("mid")
DATA.loc[5, "g"] = None
DATA["ill"] = pd.Categorical.from_codes(1 * (DATA["a"] > RNG.logistic(size=N)), LEVELS["ill"])
NUMBERS, LM = ["a", "b", "on"], {"loss": "classical", "penalty": "none"}


def polars(data):
    enums = {name: pl.Enum(levels) for name, levels in LEVELS.items() if name in data}
    return pl.from_pandas(data).cast(enums)


FORMS = {
    "pandas on Arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda data: data.convert_dtypes(),
    "polars": polars,
    "Arrow": pa.table,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "dict": lambda data: {name: column.array for name, column in data.items()},
    "dict of polars": lambda data: polars(data).to_dict(),
    "dict of Arrow": lambda data: {name: pa.array(column) for name, column in data.items()},
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))


@forms
def test_formulas(form, tmp_path):
    def results(data):
        options = {"family": "binomial", "loss": "classical", "subset": "b > 0"}
        robfit.fit("ill ~ a + g + on", data, penalty="none", **options).save(tmp_path / "fit")
        fit = robfit.load(tmp_path / "fit").update()
        path = robfit.path("y ~ .", data, loss="classical", lam=[0.1], cluster=data["b"])
        return fit.coef, fit.predict(data), fit.influence(data), path.coef, path.predict(data)

    for ours, theirs in zip(results(form(DATA)), results(DATA), strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs))


@forms
def test_matrices(form, tmp_path):
    def results(form):
        x, data, options = form(DATA[NUMBERS]), form(DATA), {"family": "binomial", **LM}
        fit = robfit.fit_matrix(x, data["ill"], weights=data["b"], cluster=data["b"], **options)
        fit.save(tmp_path / "fit")
        path = robfit.path_matrix(x, data["y"], loss="classical", lam=[0.1], subset=data["on"])
        new = form(DATA[NUMBERS[::-1]])
        return robfit.load(tmp_path / "fit").update().coef, fit.predict(new), path.predict(new)

    for ours, theirs in zip(results(form), results(pd.DataFrame), strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs))


@forms
@pytest.mark.parametrize(("kind", "y"), [(RobustRegressor, "y"), (RobustClassifier, "ill")])
def test_scikit_learn(form, kind, y):
    x, data = form(DATA[NUMBERS]), form(DATA)
    ours = kind(**LM).fit(x, data[y], sample_weight=data["b"])
    theirs = kind(**LM).fit(DATA[NUMBERS], DATA[y], sample_weight=DATA["b"])
    pd.testing.assert_series_equal(ours.fit_.coef, theirs.fit_.coef)
    assert ours.predict(x).tolist() == pytest.approx(theirs.predict(DATA[NUMBERS]).tolist())
    with pytest.raises(ValueError, match="same order"):
        ours.predict(form(DATA[NUMBERS[::-1]]))


def test_an_ordered_dictionary_takes_polynomial_contrasts():
    data = pa.table(DATA.assign(g=DATA["g"].cat.as_ordered()))
    assert from_formula("y ~ g", data, context={}).names.tolist() == ["g.L", "g.Q"]


def test_wide_integers_and_unused_columns_of_any_type():
    odd = {"big": pl.lit(2**100, pl.Int128), "box": pl.struct("a"), "raw": pl.lit(b"x")}
    data = polars(DATA).with_columns(pl.col("b").cast(pl.Int128), **odd)
    assert_allclose(from_formula("y ~ a + b", data, context={}).x, DATA[["a", "b"]])
    with pytest.raises(robfit.InputError, match="'z' is not a column"):
        from_formula("y ~ z", data, context={})
    with pytest.raises(robfit.InputError, match="collect"):
        from_formula("y ~ a", data.lazy(), context={})


def test_a_matrix_as_a_column():
    x, y = DATA[["a", "b"]].to_numpy(), DATA["y"].to_numpy()
    frames = pl.DataFrame({"y": y, "X": x}), pa.table({"y": y, "X": list(x)})
    for data in (*frames, pd.DataFrame({"y": y, "X": x.tolist()})):
        design = from_formula("y ~ X", data, context={})
        assert design.names.tolist() == ["X1", "X2"]
        assert_allclose(design.x, x)


@pytest.mark.parametrize("rows", [slice(5, None), [9, 2, 4, 30, 7, 8]])
def test_row_labels_that_arrow_stores_are_no_predictor(rows):
    data = DATA[["y", "a"]].iloc[rows]
    design = from_formula("y ~ .", pa.table(data), context={})
    assert design.names.tolist() == ["a"]
    assert design.index.equals(data.index)
    assert len(from_formula("y ~ .", pa.table(data).slice(1), context={}).index) == len(data) - 1


@pytest.mark.parametrize("others", [1, 30])
def test_a_wide_frame_of_mixed_types_is_read_and_left_as_it_was(others):
    x = RNG.normal(size=(N, 80))
    data = pd.DataFrame(x).add_prefix("x").astype({"x40": "Float64"})
    flags = pd.DataFrame({f"on{place}": DATA["on"] for place in range(others)})
    data = pd.concat([data.iloc[:, :9], flags, data.iloc[:, 9:]], axis=1)
    before = data.copy()
    for given in (data, pl.from_pandas(data), pa.table(data)):
        design = from_formula("x0 ~ .", given, context={})
        assert_allclose(design.x[:, design.names.str.startswith("x")], x[:, 1:])
    pd.testing.assert_frame_equal(data, before)
