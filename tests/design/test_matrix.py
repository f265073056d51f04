"""Designs from arrays."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from robfit.design import from_matrix
from robfit.errors import InputError

X = np.random.default_rng(0).integers(0, 9, size=(12, 3)).astype(float)
Y = np.arange(12.0)
NAMED = pd.DataFrame(X, columns=["a", "b", "c"], index=range(100, 112))


@pytest.mark.parametrize("order", "CF")
def test_the_design_owns_its_matrix(order):
    x = np.array(X, order=order)
    own = from_matrix(x, Y).x
    assert np.array_equal(own, x) and not np.shares_memory(own, x)


@pytest.mark.parametrize(
    "given",
    [
        X.tolist(),
        X.astype("int8"),
        X.astype("float32"),
        X.astype(object),
        pd.DataFrame(X),
        scipy.sparse.csr_array(X),
        scipy.sparse.coo_matrix(X.astype(int)),
    ],
    ids=lambda given: type(given).__name__,
)
def test_unnamed_forms(given):
    design = pickle.loads(pickle.dumps(from_matrix(given, Y.tolist())))
    assert design.names.tolist() == ["x1", "x2", "x3"]
    assert design.x.dtype == np.float64
    assert_array_equal(design.x, X)
    assert_array_equal(design.encoder.encode(given, [2, 0]).x, X[:, [2, 0]])
    assert design.encoder.encode({"x2": [5]}, [1]).x.tolist() == [[5]]


@pytest.mark.parametrize("given", [NAMED, NAMED.convert_dtypes(), pl.from_pandas(NAMED)])
def test_a_frame_is_read_by_name_and_an_array_by_position(given):
    design = from_matrix(given, Y, offset=Y)
    assert design.names.tolist() == ["a", "b", "c"]
    new = design.encoder.encode(NAMED[["c", "a"]], [0, 2])
    assert_array_equal(new.x, X[:, [0, 2]])
    assert new.index.equals(NAMED.index)
    assert not new.offset.any()
    for row in (X[4], X[4:5], NAMED.iloc[4]):
        assert_array_equal(design.encoder.encode(row, [0, 1, 2]).x, X[4:5])


def test_gaps_and_zero_weights_leave_rows_out():
    x = np.ma.masked_array(X, mask=np.arange(36).reshape(12, 3) == 4)
    y, weights = pd.Series([None, *Y[1:]], name="z"), np.r_[np.ones(11), 0]
    design = from_matrix(x, y, weights=weights, offset=2 * Y)
    assert design.positions.tolist() == list(range(2, 11))
    assert (design.missing, design.n_incomplete, design.response) == ({"z": 1, "x2": 1}, 2, "z")
    assert_array_equal(design.x, X[2:11])
    assert_array_equal(design.offset, 2 * Y[2:11])


def test_responses():
    for labels in (["b", "a"] * 6, np.array(["b", "a"] * 6), pl.Series(["b", "a"] * 6)):
        design = from_matrix(X, labels)
        assert (design.y.tolist(), design.y_levels) == ([1, 0] * 6, ("a", "b"))
    assert design.encoder.encode((X[:1], ["b"]), [0], response=True).y.tolist() == [1]
    assert_array_equal(from_matrix(X, X[:, :2]).y, X[:, :2])
    for column in (Y[:, None], pd.DataFrame({"y": Y})):
        assert_array_equal(from_matrix(Y, column).y, Y)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, Y[:5], {}, "y has length 5, but the data has 12 rows"),
        (X, None, {}, "y has length 1"),
        (X, X, {}, "has 3 columns"),
        (np.where(X[3, 1] == X, np.inf, X), Y, {}, r"'x\d' is infinite in row"),
        (X[None], Y, {}, "must be a matrix"),
        ("y ~ x", NAMED, {}, r"use fit\(\)"),
        ([[1, 2], [3]], [1, 2], {}, "differ in length"),
        (X * 1j, Y, {}, "complex"),
        (X.astype(str), Y, {}, "'x1' holds numbers as text"),
        (NAMED.assign(g="u"), Y, {}, "labels in 'g'"),
        (NAMED, NAMED["a"][::-1], {}, "another order"),
        (scipy.sparse.coo_array((100_000, 2_000_000)), Y, {}, "too large: 100,000 rows"),
        (X, Y, {"offset": Y[:3]}, "offset has length 3"),
        (X, Y, {"weights": -Y}, "negative in row 1"),
        (X, Y, {"weights": "w"}, "weights has length 1"),
        (X, Y, {"intercept": "no"}, "True or False"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_is_named(x, y, options, message):
    with pytest.raises(InputError, match=message):
        from_matrix(x, y, **options)


def test_bad_new_data_is_named():
    encoder = from_matrix(NAMED, Y).encoder
    with pytest.raises(InputError, match="2 columns, but the fit had 3"):
        encoder.encode(X[:, :2], [0])
    with pytest.raises(InputError, match="'b' is not a column of the new data"):
        encoder.encode(NAMED[["a"]], [1])
    with pytest.raises(InputError, match=r"the pair \(X, y\)"):
        encoder.encode(X, [1], response=True)
