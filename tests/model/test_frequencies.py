"""Frequencies are repeated rows, and the size of weights on two classes is nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import robfit


def frame(family, n=120):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, 4))
    y = {
        "gaussian": rng.normal(x[:, 0]) + 20 * (np.arange(n) < 5),
        "binomial": rng.random(n) < expit(1.5 * x[:, 0]),
        "poisson": rng.poisson(rng.gamma(3, np.exp(x[:, 0] / 2))),
        "gamma": rng.gamma(3, np.exp(x[:, 0] / 2)),
    }[family]
    return pd.DataFrame(x, columns=list("abcd")).assign(y=y, times=rng.integers(0, 4, n))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {}) for family in ("gaussian", "binomial", "poisson", "gamma")),
        ("gaussian", {"loss": "lts", "penalty": "none"}),
        ("poisson", {"loss": "huber", "penalty": "none"}),
        ("gamma", {"loss": "classical", "penalty": "none"}),
    ],
    ids=str,
)
def test_frequencies_are_repeated_rows(family, options, tmp_path):
    data = frame(family)
    rows = data.loc[data.index.repeat(data["times"])].drop(columns="times")
    fit = robfit.fit("y ~ .", data, family=family, frequencies="times", **options)
    same = robfit.fit("y ~ .", rows, family=family, **options)
    np.testing.assert_allclose(fit.coef, same.coef, atol=1e-8)
    np.testing.assert_allclose(fit.confint(), same.confint(), atol=2e-3)
    np.testing.assert_allclose(fit.confint(kind="model"), same.confint(kind="model"), atol=1e-6)
    assert (fit.nobs, fit.bic) == pytest.approx((same.nobs, same.bic))
    assert fit.fitted.index.equals(data.index[data["times"] > 0])
    fit.save(tmp_path / "fit")
    assert str(robfit.load(tmp_path / "fit").summary()) == str(fit.summary())


@pytest.mark.parametrize("factor", [0.7, 1e4])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_fractional_and_huge_frequencies_scale_the_standard_errors(family, factor):
    data, options = frame(family), {"family": family, "loss": "classical", "penalty": "none"}
    one, other = (
        robfit.fit("y ~ a + b", data, frequencies=each * data["times"], **options)
        for each in (1, factor)
    )
    np.testing.assert_allclose(other.coef, one.coef, atol=1e-6)
    errors = [fit.summary(kind="hc0").table["std_error"] for fit in (one, other)]
    np.testing.assert_allclose(errors[1] * np.sqrt(factor), errors[0], rtol=1e-5)


@pytest.mark.parametrize("size", [1, 1000])
def test_a_table_given_as_weights_is_read_as_counts(size):
    counts = size * np.array([90, 10, 50, 50, 20, 80])
    table = pd.DataFrame({"g": list("aabbcc"), "y": [0, 1] * 3, "n": counts})
    fit = robfit.fit("y ~ g", table, family="binomial", weights="n")
    np.testing.assert_allclose(fit.fitted[::2], [0.1, 0.5, 0.8], atol=0.02)
    assert fit.nobs == counts.sum()
    assert "read as the counts of a table" in str(fit.summary())


def test_the_size_of_weights_on_two_classes_does_not_matter():
    data = frame("binomial")
    one, other = (
        robfit.fit("y ~ a + b", data, family="binomial", weights=each * (1 + data["times"]))
        for each in (0.37, 20)
    )
    np.testing.assert_allclose(one.confint(), other.confint(), atol=1e-6)


def test_negative_frequencies_are_refused():
    with pytest.raises(robfit.InputError, match="'frequencies' is negative"):
        robfit.fit("y ~ a", frame("gaussian"), frequencies=-np.ones(120))
