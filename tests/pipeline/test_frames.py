"""Gaps, weights, containers and new data, through the whole fit."""

import io
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import robfit
from tests.support.awkward_data import ROW, answers, fit, models, tame


@models(turn=1)
def test_gaps_and_zero_weights_are_deleted_rows(model):
    data = tame(model["family"]).set_axis(ROW // 2)
    spoilt = data.assign(
        x1=data["x1"].astype("Float64").mask(ROW == 0),
        x2=np.where(ROW == 1, None, data["x2"].map(Decimal)),
        y=data["y"].mask(ROW == 2).mask(ROW == 3, -1e300),
        w=1.0 * ~np.isin(ROW, [3, 4]),
    )
    before = spoilt.copy()
    result, reference = fit(spoilt, model, weights="w"), fit(data.iloc[5:], model)
    for ours, theirs in zip(answers(result).values(), answers(reference).values(), strict=True):
        assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)
    assert result.fitted.index.equals(reference.fitted.index)
    assert re.search("3 dropped: .* missing.*2 rows of weight 0", str(result.summary()), re.S)
    pd.testing.assert_frame_equal(spoilt, before)


@models(turn=2)
def test_new_data(model):
    data = tame(model["family"]).assign(g=np.where(ROW % 2, "a", "b"))
    result = pickle.loads(pickle.dumps(fit(data, model, unpenalized="g")))
    new = data.iloc[:3, ::-1].assign(x1=data["x1"].mask(ROW == 1)).set_axis(list("pqp"))
    if "x3" not in result.support:
        new = new.drop(columns=["x3", "y"])
    expected = result.fitted[:3].mask(ROW[:3] == 1)
    assert_allclose(result.predict(new), expected)
    assert_allclose(result.predict(new[:1]), expected[:1])
    bounds = result.predict(new, interval="prediction")
    assert bounds.index.equals(new.index)
    assert bounds.isna().sum(axis=1).tolist() == [0, 3, 0]
    for value in ("c", 1):
        with pytest.raises(robfit.InputError, match=f"'g'.*{value!r}"):
            result.predict(new.assign(g=value))


def test_losing_over_a_quarter_of_the_rows_warns():
    data = tame("gaussian")
    with pytest.warns(robfit.RobfitWarning, match="30 of 100 rows .* 'x3'"):
        gappy = data.assign(x3=data["x3"].mask(ROW < 30))
        assert robfit.fit("y ~ .", gappy, na_action="drop").nobs == 70


def test_a_polars_frame_and_a_dict():
    polars, data = pytest.importorskip("polars"), tame("gaussian")
    columns, reference = data.to_dict("list"), robfit.fit("y ~ .", data)
    for given in (columns, polars.DataFrame(columns)):
        assert_array_equal(robfit.fit("y ~ .", given).predict(given), reference.predict(data))


@pytest.mark.parametrize(
    "form", [np.array, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.coo_matrix]
)
def test_every_form_of_a_matrix(form):
    data = tame("gaussian")
    x, reference = form(data[["x1", "x2", "x3"]].to_numpy()), robfit.fit("y ~ .", data)
    result = robfit.fit_matrix(x, data["y"].to_numpy())
    assert result.support == reference.support
    assert_allclose(result.predict(x), reference.fitted)


@pytest.mark.parametrize("options", [{}, {"loss": "lad"}, {"loss": "lts"}])
def test_top_gear_from_its_file_by_the_error_message(options):
    data = pd.read_csv(io.StringIO(robfit.datasets.load("TopGear").to_csv(index=False)))
    with pytest.raises(robfit.InputError, match="names or IDs") as caught:
        robfit.fit("MPG ~ .", data, **options)
    result = robfit.fit(re.search('"(.*)"', str(caught.value))[1], data, **options)
    hybrids = set(data.loc[result.outliers().nlargest(3, "residual").index, "Model"])
    assert hybrids == {"i3", "Volt", "Ampera"}
    predicted = result.predict(data)
    assert len(predicted) == len(data)
    assert (predicted - data["MPG"]).abs().median() < 4
