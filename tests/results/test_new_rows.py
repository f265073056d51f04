"""Unseen levels, a given offset and limits, as a result's methods meet them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit

RNG, LM = np.random.default_rng(0), {"loss": "classical", "penalty": "none"}
DATA = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["x", "t", "y"]).assign(g=list("abc") * 20)


def test_an_unseen_level_gives_nan_on_request():
    new = DATA[:2].assign(g=["a", "z"])
    fit = robfit.fit("y ~ x + g", DATA, **LM)
    assert_allclose(fit.predict(new, unseen="nan"), [fit.fitted[0], np.nan])
    path = robfit.path("y ~ x + g", DATA, lam=[1e-3])
    assert path.predict(new, unseen="nan").isna().to_numpy().tolist() == [[False], [True]]


def test_an_offset_given_as_numbers_is_needed_for_new_rows():
    fit = robfit.fit("y ~ g + offset(x)", DATA, offset=DATA["t"], **LM)
    assert_allclose(fit.predict(DATA, offset="t"), fit.fitted)
    with pytest.raises(robfit.InputError, match="give offset="):
        fit.predict(DATA)


def test_a_coefficient_at_its_limit_is_taken_as_fixed():
    data = DATA.assign(y=DATA["y"] + 3 * DATA["x"])
    limited = robfit.fit("y ~ x + t", data, limits={"x": (0, 1)}, **LM)
    fixed = robfit.fit("y ~ offset(x) + t", data, **LM)
    assert_allclose(limited.confint().drop("x"), fixed.confint())
    assert limited.confint().loc["x"].isna().all()
    assert "At a limit, and taken as fixed: x" in str(limited.summary())


def test_a_flagged_level_is_named_under_any_contrasts():
    g = np.append(["a", "b"] * 28, ["c"] * 4)
    data = DATA.assign(g=g, y=DATA["y"] + np.append(np.zeros(56), [30, -30, 60, 0]))
    assert "= c (3 of 4 rows)" in str(robfit.fit("y ~ C(g, sum)", data, penalty="none").summary())
