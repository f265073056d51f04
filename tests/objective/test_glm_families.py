"""The GLM families' input checks, dispersions, outlier scores and quantiles."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from robfit.errors import InputError
from robfit.objective.families import Response
from robfit.objective.glm import Binomial, Gamma, Poisson
from robfit.objective.losses import Classical, Huber, Tukey, Welsch
from robfit.objective.sample import Sample
from robfit.options import FAMILIES


def sample_of(y, weights=1.0):
    y = np.asarray(y, dtype=float)
    return Sample.plain(y, weights * np.ones(len(y)), np.zeros(len(y)))


def response_of(values, weights=1.0, levels=None):
    values = np.array(values, dtype=float)
    rows = np.array([f"r{i}" for i in range(len(values))])
    return Response(values, np.ones(len(values)) * weights, "y", levels, rows)


@pytest.mark.parametrize(
    ("family", "response", "message"),
    [
        (Binomial(), response_of([1, 1, 1]), "one class only"),
        (Binomial(), response_of([0, 0], levels=("no",)), "one class only"),
        (Binomial(), response_of([0, 1, 2], levels=("a", "b", "c")), "3 levels"),
        (Binomial(), response_of([1, 2, 2]), "value 2 in row r1 and 1 more"),
        (Binomial(), response_of([0, 0.4, 1]), "row r1.*trials as weights"),
        (Binomial(), response_of([0, 0.4, 1], 2.5), "row r1.*trials as weights"),
        (Binomial(), response_of([[1, 2], [3, -1]]), "value -1 in row r1"),
        (Binomial(), response_of([[1, 2.5], [3, 1]]), "fractional"),
        (Binomial(), response_of([[1, 2], [0, 0]]), "row r1.*no trials"),
        (Binomial(), response_of([[1, 2, 3], [1, 1, 1]]), "3 columns"),
        (Binomial(), response_of([[1, 2e15], [1, 1]]), "limit"),
        (Poisson(), response_of([1, -2]), "row r1.*negative"),
        (Poisson(), response_of([1.5, 2]), "row r0.*fractional"),
        (Poisson(), response_of([0, 0]), "0 in every row"),
        (Poisson(), response_of([0, 1e300]), "limit"),
        (Poisson(), response_of([0, 1], levels=("a", "b")), "text or categories"),
        (Gamma(), response_of([[1, 2], [3, 4]]), "two columns"),
        (Gamma(), response_of([1, 0]), "row r1.*positive"),
        (Gamma(), response_of([1, 1e-300]), "limit"),
    ],
)
def test_impossible_responses_are_named(family, response, message):
    with pytest.raises(InputError, match=message):
        family.checked(response)


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (Binomial, "logti"),
        (Gamma, "logit"),
        *((Poisson, given) for given in (-1, "yes", True, None, np.nan, np.inf)),
    ],
)
def test_bad_options_are_refused(kind, given):
    with pytest.raises(InputError, match="is not valid"):
        kind(given)


@pytest.mark.parametrize(
    ("response", "y", "weights"),
    [
        (response_of([0, 1], levels=("no", "yes")), [0, 1], [1, 1]),
        (response_of([0, 1], [0.5, 2]), [0, 1], [0.5, 2]),
        (response_of([[1, 3], [2, 0]]), [0.25, 1], [4, 2]),
        (response_of([0.33333, 1], [3, 5]), [1 / 3, 1], [3, 5]),
    ],
)
def test_binomial_responses_become_proportions_and_trials(response, y, weights):
    np.testing.assert_array_equal(Binomial().checked(response), [y, weights])


def test_strata_are_the_classes():
    assert Binomial().strata(sample_of([1, 0, 0.5], 2)).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    "family", [*map(Binomial, ["logit", "probit", "cloglog"]), Poisson(), Gamma()], ids=repr
)
def test_the_link_is_inverted_and_differentiated(family):
    y, eta = np.array([0.1, 0.5, 0.9]), np.array([-3, 0.2, 1.5])
    slope = (family.mean(eta + 1e-6) - family.mean(eta - 1e-6)) / 2e-6
    np.testing.assert_allclose(family.mean_slope(eta), slope, rtol=1e-7)
    y = y if isinstance(family, Binomial) else 1e9 * y
    np.testing.assert_allclose(family.mean(family.initial_eta(y, np.full(3, 1e9))), y, rtol=1e-7)


def test_families_are_found_by_name():
    assert [FAMILIES[name]() for name in ("binomial", "poisson", "gamma")] == [
        Binomial("logit"),
        Poisson("robust"),
        Gamma("log"),
    ]


def counts(theta, level, n=20_000):
    rng = np.random.default_rng(0)
    eta = rng.normal(level, 1, n)
    return rng.poisson(np.exp(eta) * (rng.gamma(1 / theta, theta, n) if theta else 1)), eta


@pytest.mark.parametrize(("theta", "level"), [(0.05, 2), (0.5, 1), (1, -1), (6, 2), (1e-9, 27)])
def test_overdispersion_is_estimated_consistently(theta, level):
    y, eta = counts(theta, level)
    estimates = [Poisson(theta=t).estimated(Tukey(), sample_of(y), eta, 3) for t in (0, 900)]
    assert estimates[0] == estimates[1]
    assert estimates[0].theta == pytest.approx(theta, rel=0.1)


@pytest.mark.parametrize("factor", [1, 0, 10])
def test_wrong_counts_are_not_taken_for_overdispersion(factor):
    y, eta = counts(0, 1, 4000)
    y[:400] *= factor
    assert Poisson().estimated(Tukey(), sample_of(y), eta, 3).theta < 0.02


def test_rare_counts_are_not_taken_for_overdispersion():
    rng = np.random.default_rng(0)
    samples = [sample_of(rng.poisson(0.05, 600)) for _ in range(20)]
    fits = [Poisson().estimated(Tukey(), s, np.full(600, np.log(s.y.mean())), 4) for s in samples]
    assert np.median([family.theta for family in fits]) < 0.1


def test_only_an_automatic_overdispersion_under_a_robust_loss_is_estimated():
    y, eta = counts(0.5, 1, 500)
    fitted = pickle.loads(pickle.dumps(Poisson().estimated(Huber(), sample_of(y), eta, 3)))
    assert f"estimated overdispersion {fitted.theta:.3g}" in fitted.label
    assert fitted.estimated(Classical(), sample_of(y), eta, 3).theta == 0
    assert Poisson(0.1).estimated(Huber(), sample_of(y), eta, 3).theta == 0.1
    assert (fitted.scale_range(), Poisson(0).scale_range()) == ((1, np.inf), (1, 1))


def amounts(phi, n=20_000):
    rng = np.random.default_rng(0)
    eta, weights = rng.normal(size=n), rng.uniform(0.5, 3, n)
    return np.exp(eta) * rng.gamma(weights / phi, phi / weights), eta, weights


@pytest.mark.parametrize("loss", [Huber(), Tukey(), Welsch()], ids=repr)
@pytest.mark.parametrize("phi", [1e-18, 0.02, 1, 8])
def test_the_gamma_dispersion_is_estimated_consistently(loss, phi):
    y, eta, weights = amounts(phi)
    family = Gamma(scale=77).estimated(loss, sample_of(y, weights), eta, 3)
    assert family.scale**2 == pytest.approx(phi, rel=0.05, abs=0)


@pytest.mark.parametrize("factor", [1e-6, 100])
def test_the_gamma_dispersion_withstands_outliers(factor):
    y, eta, weights = amounts(0.2, 4000)
    y[:1200] *= factor
    family = Gamma().estimated(Tukey(), sample_of(y, weights), eta, 3)
    assert family.scale**2 == pytest.approx(0.2, rel=0.1)


def test_the_classical_gamma_dispersion_is_pearsons():
    y, eta, weights = amounts(0.5, 30)
    family = Gamma().estimated(Classical(), sample_of(y, weights), eta, 4)
    assert family.scale**2 == pytest.approx(weights @ (y / np.exp(eta) - 1) ** 2 / 26)


@pytest.mark.parametrize("loss", [Classical(), Huber(), Tukey()], ids=repr)
@pytest.mark.parametrize("shift", [0, -1e100, -40, 40, 1e100])
def test_dispersions_are_finite_around_an_exact_fit_and_a_hopeless_one(loss, shift):
    y = np.array([1.0, 2, 5, 30, 1e12])
    assert 0 < Gamma().estimated(loss, sample_of(y), np.log(y) + shift, 2).scale < np.inf
    assert 0 <= Poisson().estimated(loss, sample_of(y), np.log(y) + shift, 2).theta <= 1000


@pytest.mark.parametrize(
    ("family", "weight", "eta", "law", "values"),
    [
        (Poisson(0), 3, np.log(9), stats.poisson(9), [0, 3, 9, 14, 60]),
        (Poisson(0.5), 1, np.log(8), stats.nbinom(2, 0.2), [0, 6, 30, 400]),
        (Binomial(), 20, logit(0.8), stats.binom(20, 0.8), [0, 11, 16, 19, 20]),
        (Binomial(), 20, logit(0.3), stats.binom(20, 0.3), [0, 3, 6, 20]),
        (Gamma(scale=0.5), 2, np.log(4), stats.gamma(8, scale=0.5), [1e-3, 3, 5, 50]),
    ],
    ids=["poisson", "negative binomial", "common", "rarer", "gamma"],
)
def test_normal_scores_and_quantiles_follow_the_distribution(family, weight, eta, law, values):
    values, unit = np.array(values), weight if isinstance(family, Binomial) else 1
    lower, upper = law.cdf(values), law.sf(values - (not isinstance(family, Gamma)))
    expected = stats.norm.isf(np.minimum(upper, 0.5)) - stats.norm.isf(np.minimum(lower, 0.5))
    scores = family.normal_scores(sample_of(values / unit, weight), np.full(len(values), eta))
    np.testing.assert_allclose(scores, expected, atol=1e-9)
    for probability in (1e-4, 0.025, 0.5, 0.975):
        quantile = family.quantile(probability, np.array([eta]), np.array([float(weight)]))
        np.testing.assert_allclose(quantile * unit, law.ppf(probability))


@pytest.mark.parametrize(("n", "events"), [(66, 2), (10_000, 10), (10_000, 9990)])
@pytest.mark.parametrize("spread", [0, 1])
def test_rare_events_are_not_outliers(n, events, spread):
    rng = np.random.default_rng(0)
    eta = logit(events / n) + spread * rng.normal(size=(20, n))
    scores = [Binomial().normal_scores(sample_of(rng.random(n) < expit(e)), e) for e in eta]
    assert np.sum(np.abs(scores) > 3) <= 3  # in twenty samples


def test_rare_counts_are_not_outliers():
    y = np.arange(10_000) < 10
    assert Poisson().normal_scores(sample_of(y), np.full(10_000, np.log(1e-3))).max() < 3


def test_incredible_labels_are_outliers():
    rng = np.random.default_rng(0)
    eta = rng.normal(0, 2, 10_000)
    y = rng.random(10_000) < expit(eta)
    eta[:20], y[:20] = np.repeat([20, -12], 10), np.repeat([0, 1], 10)
    scores = Binomial().normal_scores(sample_of(y), eta)
    assert scores[:10].max() < -3 < 3 < scores[10:20].min()
