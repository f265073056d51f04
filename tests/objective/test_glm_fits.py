"""Whole fits with the further families and links."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import robfit
from robfit import Binomial, Gamma, Gaussian, InputError, Poisson, Tweedie

N = 150


def frame(kind, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-1, 1, (N, 4)), columns=["a", "b", "c", "d"])
    mean, share = np.exp(2 + data.a), expit(1.5 * data.a - 1)
    beta = rng.beta(15 * share, 15 * (1 - share))
    y = {
        "counts": rng.negative_binomial(5, 5 / (5 + mean)),
        "claims": rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
        "amounts": rng.gamma(10, mean / 10),
        "shares": beta,
        "grouped": rng.binomial(50, beta),
    }[kind]
    return data.assign(y=y)


def fitted(family, kind, data=None, **options):
    formula = ("cbind(y, 50 - y)" if kind == "grouped" else "y") + " ~ a + b + c + d"
    return robfit.fit(formula, frame(kind) if data is None else data, family=family, **options)


each_model = pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("negbin", "counts"),
        ("quasipoisson", "counts"),
        ("tweedie", "claims"),
        ("quasibinomial", "shares"),
        ("binomial", "grouped"),
        (Poisson(link="sqrt"), "counts"),
        (Gamma("inverse"), "amounts"),
        (Gaussian("log"), "amounts"),
    ],
    ids=str,
)


@each_model
@pytest.mark.parametrize(
    "options",
    [{"penalty": "lasso", "lam": robfit.CV(3)}, {"penalty": "adaptive", "loss": "huber"}],
    ids=["lasso", "adaptive"],
)
def test_penalties_and_rules_find_the_effect(family, kind, options):
    m = fitted(family, kind, **options)
    assert m.converged and m.coef.iloc[1:].abs().idxmax() == "a"


@each_model
def test_gross_errors_are_flagged_and_change_little(family, kind):
    data = frame(kind)
    rows = data.index[data.a < 0][:8]
    data.loc[rows, "y"] = {"shares": 0.99, "grouped": 50}.get(kind, 500)
    clean, spoilt = fitted(family, kind), fitted(family, kind, data)
    assert "a" in spoilt.support and set(rows) <= set(spoilt.outliers().index)
    assert spoilt.coef["a"] == pytest.approx(clean.coef["a"], rel=0.2)


@each_model
def test_intervals_cover_and_survive_saving(family, kind, tmp_path):
    m, new = fitted(family, kind), frame(kind, seed=1)
    y, bounds = new.y / (50 if kind == "grouped" else 1), m.predict(new, interval="prediction")
    assert y.between(bounds.lower, bounds.upper).mean() > 0.88
    band = m.predict(new, interval="confidence")
    assert (band.lower < band.fit).all() and (band.fit < band.upper).all()
    assert np.isfinite(m.influence().to_numpy()).all()
    copies = [pickle.loads(pickle.dumps(m))]
    for data in (True, False):
        m.save(tmp_path / "fit", data=data)
        copies.append(robfit.load(tmp_path / "fit"))
    for copy in copies:
        assert copy.family == m.family and str(copy.summary()) == str(m.summary())
        pd.testing.assert_frame_equal(copy.predict(new, interval="prediction"), bounds)


@pytest.mark.parametrize(
    "family",
    [Gamma("identity"), Gamma("inverse"), Gaussian("log"), Tweedie(1.5), Tweedie(1.5, "sqrt")],
    ids=repr,
)
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_fit_does_not_depend_on_the_units_of_y(family, factor):
    data = frame("amounts")
    m, scaled = (fitted(family, "amounts", data.assign(y=data.y * k)) for k in (1, factor))
    assert scaled.support == m.support
    np.testing.assert_allclose(scaled.fitted / factor, m.fitted, rtol=1e-3)


@pytest.mark.parametrize("family", ["tweedie", "quasipoisson", "quasibinomial"])
def test_a_response_that_is_mostly_zero_keeps_its_mean(family):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1500, 1))
    mean = 0.1 * np.exp(x[:, 0])
    y = {
        "tweedie": rng.gamma(rng.poisson(np.sqrt(mean) / 3), 3 * np.sqrt(mean)),
        "quasipoisson": rng.negative_binomial(mean / 2, 1 / 3),
        "quasibinomial": rng.beta(0.3 * mean, 0.3 * (1 - mean)).round(2),
    }[family]
    m = robfit.fit_matrix(x, y, family=family, penalty="none")
    assert m.fitted.sum() == pytest.approx(y.sum(), rel=0.1) and len(m.outliers()) < 8


def test_a_maximum_on_the_edge_of_the_links_domain_is_found():
    """Where the mean at x = 0 is 0, the likeliest slope is sum(y) / sum(x)."""
    data = {"x": np.arange(8.0), "y": [0, 0, 0, 1, 3, 6, 9, 14]}
    family = Poisson(link="identity")
    m = robfit.fit("y ~ x", data, family=family, loss="classical", penalty="none")
    assert m.converged
    np.testing.assert_allclose(m.coef, [0, 33 / 28], atol=1e-3)


def test_the_inverse_link_has_no_mean_past_zero():
    m = fitted(Gamma("inverse"), "amounts")
    edge = -m.coef["(Intercept)"] / m.coef["a"]
    band = m.predict({"a": [0.999 * edge, 5 * edge]}, interval="confidence")
    assert band.upper[0] == np.inf > band.fit[0] > band.lower[0] > 0
    assert band.loc[1].isna().all()


def test_overdispersed_proportions_are_not_outliers():
    m, strict = (fitted(Binomial(overdispersion=how), "grouped") for how in ("robust", 0))
    assert m.family.rho == pytest.approx(1 / 16, rel=0.35)
    assert len(m.outliers()) <= 2 < len(strict.outliers())
    assert fitted("binomial", "grouped", loss="classical").family.rho == 0


def test_williams_method_brings_pearsons_statistic_to_its_degrees_of_freedom():
    data, family = frame("grouped"), Binomial(overdispersion="auto")
    m = fitted(family, "grouped", data, loss="classical", penalty="none")
    variance = m.fitted * (1 - m.fitted) / 50 * (1 + 49 * m.family.rho)
    assert np.sum((data.y / 50 - m.fitted) ** 2 / variance) == pytest.approx(N - 5)


@pytest.mark.parametrize("family", ["gamma", "tweedie", "quasipoisson"])
@pytest.mark.parametrize("value", [1, 3.7])
def test_a_constant_response_converges(family, value):
    m = fitted(family, "amounts", frame("amounts").assign(y=value))
    assert m.converged and not m.support
    np.testing.assert_allclose(m.fitted, value)


@pytest.mark.parametrize(
    ("family", "kind", "value", "remedy"),
    [
        ("gamma", "amounts", 0, "tweedie"),
        ("gamma", "amounts", -1, "gaussian"),
        ("tweedie", "claims", -1, "gaussian"),
        ("negbin", "counts", 0.5, "quasipoisson"),
        ("binomial", "shares", 0.5, "quasibinomial"),
        ("quasibinomial", "shares", 7, "poisson"),
    ],
)
def test_a_response_out_of_range_names_the_family_to_use(family, kind, value, remedy):
    data = frame(kind).astype(float)
    data.loc[3, "y"] = value
    with pytest.raises(InputError, match=f'family="{remedy}"'):
        fitted(family, kind, data)


@pytest.mark.parametrize("power", [1, 2, "yes", None, np.nan])
def test_a_power_out_of_range_is_refused(power):
    with pytest.raises(InputError, match="quasipoisson"):
        Tweedie(power)


@pytest.mark.parametrize("loss", ["lad", "lts"])
def test_losses_of_the_linear_model_need_the_identity_link(loss):
    with pytest.raises(InputError, match="identity link"):
        fitted(Gaussian("log"), "amounts", loss=loss)
