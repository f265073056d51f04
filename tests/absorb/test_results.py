"""What a fit with fixed effects says, predicts, stores and refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit
from robfit.design import updated_formula
from robfit.errors import InputError
from tests.support.panels import panel

DATA = panel().assign(firm=lambda d: "f" + d.firm.astype(str), sector=lambda d: d.index // 60)
FORMULA = "y ~ x0 + x1 + x2 | firm + year"


@pytest.fixture(scope="module")
def m():
    return robfit.fit(FORMULA, DATA)


@pytest.mark.parametrize(
    ("formula", "family"),
    [(FORMULA, "gaussian"), ("count ~ x0 + offset(log(w)) | firm + sector^year", "poisson")],
)
def test_predictions_add_the_effects_also_after_storing(formula, family, tmp_path):
    m = robfit.fit(formula, DATA, family=family)
    fits = [m, pickle.loads(pickle.dumps(m))]
    for rows in (True, False):
        m.save(tmp_path / "m", data=rows)
        fits.append(robfit.load(tmp_path / "m"))
    for fit in fits:
        assert_allclose(fit.predict(DATA[::-1])[m.fitted.index], m.fitted, atol=1e-8)
        assert str(fit.summary()) == str(m.summary())
        assert all(fit.fixed_effects[k].equals(v) for k, v in m.fixed_effects.items())
    assert_allclose(fits[2].update(loss="huber").coef, m.update(loss="huber").coef)


def test_the_effects_are_labelled_and_add_up_to_the_fit(m):
    effects = m.fixed_effects
    total = DATA.firm.map(effects["firm"]) + DATA.year.map(effects["year"])
    assert_allclose(total + DATA[m.coef.index] @ m.coef, m.fitted, atol=1e-9)
    assert effects["year"][0] == 0
    assert m.__maketables_fixef_string__ == "firm+year"
    assert robfit.fit("y ~ x0", DATA).fixed_effects == {}


def test_a_new_level_is_an_error_or_nan(m):
    new = DATA[:3].assign(firm=["f1", "other", None])
    with pytest.raises(InputError, match="'firm' has the level 'other'"):
        m.predict(new)
    assert m.predict(new, unseen="nan").isna().tolist() == [False, True, True]
    assert m.predict(new.iloc[[0, 2]]).isna().tolist() == [False, True]


def test_rows_that_the_effects_fit_are_left_out_and_counted():
    data = panel(share=1).sort_index()
    data.loc[data.firm == 0, "count"] = 0
    data.loc[[6, 12], "firm"] = 100, 101
    data.loc[20, "year"] = np.nan
    m = robfit.fit("count ~ x0 | firm + year", data, family="poisson")
    assert m.nobs == len(m.fitted) == 240 - 9
    for line in ("2 rows in groups of one row", "6 rows in groups whose counts", "year missing"):
        assert line in str(m.summary())
    assert "Fixed effects: firm (39), year (6)" in str(m.summary())


def test_columns_that_the_effects_span_are_held_at_zero():
    data = panel().assign(size=lambda d: 1e6 + d.firm / 7, age=lambda d: d.firm / 3 + d.year)
    data["again"] = data.x0 + data.age
    m = robfit.fit("y ~ x0 + size + age + again | firm + year", data, penalty="none")
    assert m.support == ["x0"]
    assert "aliased with others: size, age, again" in str(m.summary())


def test_the_dot_leaves_the_groups_out_and_there_may_be_no_slope():
    data = DATA[["y", "x0", "firm", "year"]]
    assert robfit.fit("y ~ . | firm + year", data).coef.index.tolist() == ["x0"]
    means = robfit.fit("y ~ 1 | firm", data, loss="classical")
    assert_allclose(means.fitted, data.groupby("firm").y.transform("mean"))
    assert "no coefficients" in str(means.summary())


@pytest.mark.parametrize(
    ("change", "result"),
    [
        (". ~ . + z", "y ~ x + z | a + b"),
        (". ~ . | . - a + c^d", "y ~ x | b + c^d"),
        (". ~ . | c", "y ~ x | c"),
        (". ~ . | 0", "y ~ x"),
    ],
)
def test_update_keeps_the_effects_unless_it_has_a_bar(change, result):
    assert updated_formula("y ~ x | a + b", change) == result


@pytest.mark.parametrize(
    "ask",
    [
        lambda m: m.predict(se=True),
        lambda m: m.predict(DATA, interval="prediction"),
        lambda m: m.confint(method="bootstrap"),
        lambda m: m.summary(method="debiased"),
        lambda m: m.stability(),
        lambda m: m.margins(),
        lambda m: m.anova(m),
        lambda m: m.influence(DATA),
        lambda m: m.plot("effects"),
        lambda m: m.path.predict(),
        lambda m: m.update(loss="lad"),
        lambda m: m.update(na_action="fill"),
        lambda m: m.update("I(y > 0) ~ .", family="binomial"),
        lambda m: m.update("y ~ x0 | w"),
        lambda m: m.update("y ~ x0 | firm * year"),
        lambda m: robfit.fit("y ~ x0 | firm | year", DATA),
        lambda m: robfit.path(FORMULA, DATA),
    ],
)
def test_what_cannot_apply_is_refused(m, ask):
    with pytest.raises(InputError, match=r"[Ff]ixed effect"):
        ask(m)


def test_dates_may_be_groups(m, tmp_path):
    data = DATA.assign(year=pd.Timestamp("2020") + pd.to_timedelta(DATA.year, "D"))
    robfit.fit(FORMULA, data).save(tmp_path / "m")
    dated = robfit.load(tmp_path / "m")
    assert_allclose(dated.predict(data[:5]), m.fitted[:5])
    assert_allclose(dated.update().predict(data[:5]), m.fitted[:5])


@pytest.mark.parametrize("penalty", ["auto", "learned"])
def test_the_effects_may_span_every_column(penalty):
    m = robfit.fit("y ~ I(year^2) | year", DATA, penalty=penalty)
    assert not m.support
    assert "aliased with others: I(year^2)" in str(m.summary())
