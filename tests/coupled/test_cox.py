import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robfit
from tests.support.coupled_data import drawn

FRAME = drawn("cox", 200, 4, "both")[0].assign(g=["u", "v"] * 100)
FORMULA = "Surv(time, dead) ~ x0 + x1 + x2 + x3"


def fit(frame=FRAME, formula=FORMULA, **options):
    return robfit.fit(formula, frame, **{"family": "cox"} | options)


def test_the_codes_of_the_events_and_the_clock_do_not_matter():
    expected = fit().coef
    assert expected.index.tolist() == ["x0", "x1", "x2", "x3"]
    for change in ({"dead": FRAME["dead"] + 1}, {"time": FRAME["time"] ** 0.5 * 365}):
        assert_allclose(fit(FRAME.assign(**change)).coef, expected)
    matrix = robfit.fit_matrix(FRAME.iloc[:, :4], FRAME[["time", "dead"]], family="cox")
    assert_allclose(matrix.coef, expected)


def test_the_outliers_are_early_or_late():
    outliers = fit().outliers()
    early = FRAME.loc[outliers.index, "time"] < FRAME["time"].median()
    assert early.any() and (early == (outliers["time"] == "early")).all()


def test_the_survival_curves_are_those_of_the_law():
    frame, slopes, _ = drawn("cox", 3000, 4, "long lives")
    new, times = frame[:50], [0, 0.3, 1]
    expected = np.exp(-np.outer(np.exp(new.iloc[:, :4] @ slopes), times))
    assert_allclose(fit(frame).predict(new, type="survival", times=times), expected, atol=0.05)


def test_the_risk_is_beside_a_row_at_the_means():
    m = fit(loss="classical")
    centred = FRAME.iloc[:, :4] - FRAME.iloc[:, :4].mean()
    table = m.predict(FRAME, type="link", se=True, interval="confidence")
    assert_allclose(m.predict(FRAME, type="risk"), np.exp(centred @ m.coef))
    assert_allclose((table["lower"] + table["upper"]) / 2, table["fit"])
    assert_allclose(
        table["se"] ** 2, np.sum(centred[m.support] @ m.vcov() * centred[m.support], axis=1)
    )
    assert "Hazard ratio" in str(m.summary(exponentiate=True))


def test_each_stratum_has_its_own_curve():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    frame = FRAME.assign(time=FRAME["time"] * np.where(FRAME["g"] == "u", 1, 50))
    m = fit(frame, "Surv(time, dead) ~ . + strata(g)")
    assert m.coef.index.tolist() == ["x0", "x1", "x2", "x3"]
    new = pd.DataFrame({"g": ["u", "v", None]}).assign(x0=0, x1=0, x2=0, x3=0)
    curves = m.predict(new, type="survival", times=[1, 50])
    assert curves.loc[0, 1] == pytest.approx(curves.loc[1, 50], abs=0.15)
    assert curves.loc[2].isna().all()
    assert len(m.plot("survival").lines) == 4
    pyplot.close("all")


def test_nested_fits_are_compared_by_their_likelihoods():
    larger = fit(loss="classical", penalty="none")
    smaller = larger.update(". ~ . - x2 - x3")
    test = larger.anova(smaller, kind="model").iloc[0]
    assert (test["df"], test["chi_square"]) == pytest.approx(
        (2, 2 * (larger.loglik - smaller.loglik))
    )


def test_limits_hold():
    assert fit(limits={"x0": (None, 0.3)}, penalty="none").coef["x0"] == pytest.approx(0.3)


def test_a_level_without_events_is_separation():
    frame = FRAME.assign(spared=~FRAME["dead"] & (FRAME["g"] == "u"))
    with pytest.warns(robfit.RobfitWarning, match="Separation"):
        assert np.isfinite(fit(frame, FORMULA + " + spared", penalty="none").coef).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(FRAME.assign(time=FRAME["time"] - 1)), "'time' has the value -.*negative"),
        (lambda: fit(FRAME.assign(dead=np.arange(200) % 3)), "'dead' has the value.*coded 0 and 1"),
        (lambda: fit(FRAME.assign(dead=FRAME["g"])), "dead"),
        (lambda: fit(FRAME.assign(dead=0)), "'dead' shows no event"),
        (lambda: fit(formula="time ~ x0"), r"Write Surv\(time, event\)"),
        (lambda: fit(formula="Surv(x1, time, dead) ~ x0"), "only right censoring"),
        (lambda: fit(family="gaussian"), 'add family="cox"'),
        (lambda: fit(formula="time ~ x0 + strata(g)", family="gamma"), 'add family="cox"'),
        (lambda: fit(formula="Surv(time, dead) ~ x0 * strata(g)"), "a term by itself"),
        (lambda: fit().predict(times=[1]), 'type="survival"'),
        (lambda: fit().predict(type="survival", times=[-1]), "not negative"),
        (lambda: fit().predict(interval="prediction"), "no prediction interval"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(robfit.InputError, match=message):
        call()
