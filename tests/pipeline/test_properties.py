"""Over odd frames and options, a fit is finite and equivariant, or refused for a known cause."""

import contextlib
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robfit
from tests.support.awkward_data import LOSSES, PENALTIES, tame

pytestmark = pytest.mark.filterwarnings("ignore::robfit.RobfitWarning")
seeded = settings(derandomize=True, database=None, deadline=None)

NAMES = ["a b", "class", "1", "HLA-A", "a/b", "Intercept", "<b>", "é", "log", "x`y"]
COLUMNS = [
    lambda z: z,
    lambda z: z.astype("float32"),
    lambda z: z.round(),
    lambda z: z > 1,
    lambda z: 0 * z + 0.1,
    lambda z: 1e-200 * z,
    lambda z: 1.7e12 + 1e4 * z,
    lambda z: z.mask(z == z.max(), 1e300),
    lambda z: z.mask(z > 1.5),
    lambda z: (3 * z).round().astype("Int64").mask(z < -1.5),
    lambda z: pd.cut(z, [-9, -0.3, 1.2, 9], labels=list("abc")),
    lambda z: pd.cut(z, [-9, 0, 9], labels=list("ab")).astype(str),
]


@st.composite
def cases(draw, sizes, columns):
    family = draw(st.sampled_from(list(LOSSES)))
    data = tame(family, draw(st.sampled_from(sizes)), draw(st.integers(0, 999)))
    for name in ("x1", "x2", "x3"):
        data[name] = draw(st.sampled_from(columns))(data[name])
    names = draw(st.permutations(NAMES))[:3]
    options = {
        "family": family,
        "loss": draw(st.sampled_from(LOSSES[family])),
        "penalty": draw(st.sampled_from([*PENALTIES, "mcp", "enet", "adaptive"])),
    }
    return data.set_axis([*names, "y"], axis=1), options


def grounds_for_refusal(data, options):
    """The messages that these data may earn. Data that earn none must be fitted."""
    complete, grounds = data.dropna(), []
    labels = complete.iloc[:, :-1].select_dtypes(exclude="number")
    coefficients = 4 + sum(max(labels[name].nunique() - 2, 0) for name in labels)
    if len(complete) <= (coefficients if options["penalty"] == "none" else 2):
        grounds.append("Too few rows")
    if options["family"] == "binomial" and complete["y"].nunique() < 2:
        grounds.append("one class only")
    if options["family"] == "poisson" and not complete["y"].any():
        grounds.append("is 0 in every row")
    if options["family"] == "gamma" and (complete["y"] <= 0).any():
        grounds.append("The Gamma family")
    kept = math.ceil(0.75 * len(complete))
    if options["loss"] == "lts" and options["penalty"] == "none" and kept <= coefficients:
        grounds.append("The trimmed loss keeps")
    if len(complete) <= 5 and complete.isin([1e300]).any(axis=None):  # too few to outvote it
        grounds.append("too large to square")
    return grounds


@settings(seeded, max_examples=50)
@given(cases([2, 3, 5, 12, 40], COLUMNS), st.sampled_from([1, 1, 0, 1e-9, 1e9]))
def test_a_fit_is_finite_unless_there_are_grounds_to_refuse_it(case, unit):
    data, options = case
    if options["family"] in ("gaussian", "gamma"):
        data["y"] *= unit
    try:
        result = robfit.fit("y ~ .", data, **options)
    except robfit.InputError as error:
        if not any(ground in str(error) for ground in grounds_for_refusal(data, options)):
            raise
        return
    assert np.isfinite([*result.coef, result.scale, result.lam, result.objective]).all()
    assert str(result.summary())
    for table in (result.fitted, result.outliers(all=True), result.influence()):
        assert not table.isna().any(axis=None)
    assert not result.diagnostics().isna().any()
    with contextlib.suppress(robfit.RobfitError):
        result.confint(), result.anova(), result.predict(data, interval="prediction")


@settings(seeded, max_examples=25)
@given(cases([50], COLUMNS[:1]), st.sampled_from([1e-9, 3.7, 1e9]), st.integers(-1000, 1000))
def test_units_origins_and_the_order_of_columns_do_not_matter(case, unit, shift):
    data, options = case
    moved = data.iloc[:, ::-1].copy()
    moved.iloc[:, 1:] = (moved.iloc[:, 1:] + shift) * [unit, -1, 1 / unit]
    y_unit, y_shift = (unit, shift) if options["family"] == "gaussian" else (1, 0)
    moved["y"] = (moved["y"] + y_shift) * y_unit
    result, reference = (robfit.fit("y ~ .", each, **options) for each in (moved, data))
    assert set(result.support) == set(reference.support)
    assert_allclose(result.fitted / y_unit - y_shift, reference.fitted, rtol=1e-4, atol=1e-4)
