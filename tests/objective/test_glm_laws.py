"""The distributions behind the quasi, Tweedie and overdispersed binomial families."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit, logit

from robfit import (
    Binomial,
    Classical,
    Gamma,
    Gaussian,
    Huber,
    Poisson,
    QuasiBinomial,
    QuasiPoisson,
    Tukey,
    Tweedie,
)
from robfit.objective.datafits import datafit_for
from robfit.objective.sample import Sample

each_loss = pytest.mark.parametrize("loss", [Huber(), Tukey()], ids=repr)


def sample_of(y, weights=1.0):
    y = np.asarray(y, dtype=float)
    return Sample.plain(y, weights * np.ones(len(y)), np.zeros(len(y)))


def tweedie_parts(mean, power, phi):
    """The rate of the jumps, and their shape and scale."""
    rate = mean ** (2 - power) / phi / (2 - power)
    return rate, (2 - power) / (power - 1), phi * (power - 1) * mean ** (power - 1)


def tweedie_tails(y, mean, power, phi):
    rate, shape, scale = tweedie_parts(mean, power, phi)
    jumps = np.arange(1, 4 * rate + 300)[:, None]
    chances, sums = stats.poisson.pmf(jumps, rate), stats.gamma(jumps * shape, scale=scale)
    return np.exp(-rate) + np.sum(chances * sums.cdf(y), 0), np.sum(chances * sums.sf(y), 0)


def beta_binomial(trials, share, rho):
    return stats.betabinom(trials, share * (1 / rho - 1), (1 - share) * (1 / rho - 1))


# A family, a row's weight and eta, the law of its count, and the y of one count.
COUNTS = [
    (QuasiPoisson(scale=2.0), 1, np.log(6), stats.nbinom(2, 0.25), 1),
    (QuasiPoisson(scale=10.0), 5, np.log(2), stats.nbinom(10 / 99, 0.01), 1 / 5),
    (QuasiPoisson(scale=0.5), 1, np.log(3), stats.poisson(12), 1 / 4),
    (Binomial(overdispersion=0.1), 200, logit(0.3), beta_binomial(200, 0.3, 0.1), 1 / 200),
    (Binomial(overdispersion=0.6), 3000, logit(0.7), beta_binomial(3000, 0.7, 0.6), 1 / 3000),
    (Binomial(overdispersion=0.01), 6, logit(0.9), beta_binomial(6, 0.9, 0.01), 1 / 6),
    (QuasiBinomial(scale=2.0), 31, logit(0.2), beta_binomial(31, 0.2, 0.1), 1 / 31),
]
each_count = pytest.mark.parametrize(("family", "weight", "eta", "law", "unit"), COUNTS)


@each_count
def test_tails_and_quantiles_of_counts_are_scipys(family, weight, eta, law, unit):
    counts = np.unique(law.ppf([1e-9, 0.01, 0.3, 0.9, 1 - 1e-7]))
    counts = counts[counts != 1]  # a single event has a rule of its own
    ones = np.ones(len(counts))
    tails = family.tails(counts * unit, eta * ones, family.split(weight * ones)[0])
    np.testing.assert_allclose(tails, [law.cdf(counts), law.sf(counts - 1)], rtol=1e-4)
    for level in (0.025, 0.5, 0.975):
        quantile = family.quantile(level, np.array([eta]), np.array([float(weight)]))
        np.testing.assert_allclose(quantile / unit, law.ppf(level))


@each_loss
@each_count
def test_the_score_of_counts_has_mean_zero(loss, family, weight, eta, law, unit):
    counts = np.arange(min(law.mean() + 300 * law.std(), law.support()[1]) // 1 + 1)
    fit, etas = datafit_for(family, loss, sample_of(counts * unit, weight)), eta + 0 * counts
    score, square = fit.derivatives(etas)[0], fit.expected(etas)[1][0]
    assert abs(law.pmf(counts) @ score) < 2e-3 * np.sqrt(square)
    assert law.pmf(counts) @ score**2 == pytest.approx(square, rel=5e-3)


@each_loss
def test_interpolating_over_trials_keeps_the_score_centred(loss):
    trials = np.array([4, 11, 40, 300])
    weights, counts = np.repeat(trials, trials + 1), np.concatenate([*map(np.arange, trials + 1)])
    fit = datafit_for(Binomial(overdispersion=0.1), loss, sample_of(counts / weights, weights))
    for share in (0.03, 0.3):
        score = fit.derivatives(np.full(len(counts), logit(share)))[0]
        mass = beta_binomial(weights, share, 0.1).pmf(counts)
        mean, square = (np.bincount(weights, mass * score**k)[trials] for k in (1, 2))
        assert np.max(np.abs(mean) / np.sqrt(square)) < 0.02


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
@pytest.mark.parametrize("phi", [0.002, 0.3, 50])
def test_tweedie_tails_and_quantiles_match_the_whole_series(power, phi):
    family, sd = Tweedie(power, scale=np.sqrt(phi)), np.sqrt(phi * 3**power)
    y = np.maximum(3 + sd * np.array([-4, -0.1, 0.1, 2, 8]), 1e-3)
    tails = family.tails(y, np.full(5, np.log(3)), np.full(5, 1 / phi))
    np.testing.assert_allclose(tails, tweedie_tails(y, 3, power, phi), rtol=1e-5)
    levels = np.array([0.025, 0.5, 0.999])
    quantiles = family.quantile(levels, np.full(3, np.log(3)), np.ones(3))
    zero = np.exp(-tweedie_parts(3, power, phi)[0])
    reached = tweedie_tails(quantiles, 3, power, phi)[0]
    np.testing.assert_allclose(reached, np.maximum(levels, zero), rtol=1e-5)


@each_loss
@pytest.mark.parametrize("power", [1.05, 1.5, 1.9])
@pytest.mark.parametrize("phi", [0.05, 2, 100])
def test_the_tweedie_score_has_mean_zero(loss, power, phi):
    edges = np.append(0, np.geomspace(1e-6, 3 + 60 * (phi + 1), 1500))
    mass = np.diff(tweedie_tails(edges, 3, power, phi)[0], prepend=0)
    y = np.append(0, (edges[1:] + edges[:-1]) / 2)
    fit = datafit_for(Tweedie(power, scale=np.sqrt(2 * phi)), loss, sample_of(y, 2))
    eta = np.full(len(y), np.log(3))
    score, square = fit.derivatives(eta)[0], fit.expected(eta)[1][0]
    rest = (1 - mass.sum()) * score[-1]
    assert abs(mass @ score + rest) < 2e-3 * np.sqrt(square)


@pytest.mark.parametrize("loss", [Classical(), Huber(), Tukey()], ids=repr)
@pytest.mark.parametrize(
    ("family", "y", "weight"),
    [
        (Tweedie(1.2, scale=1.5), [0, 0.3, 2, 9], 2),
        (Tweedie(1.9, "inverse"), [0, 0.3, 2, 9], 1),
        (QuasiPoisson("sqrt", scale=1.7), [0, 1, 2, 9], 1),
        (Poisson(0.3, "identity"), [0, 1, 2, 9], 1),
        (Gamma("inverse", scale=0.5), [0.1, 0.3, 2, 9], 1),
        (Gaussian("log"), [-1, 0.3, 2, 9], 2),
        (Gaussian("inverse"), [-1, 0.3, 2, 9], 1),
        (Binomial("cauchit", 0.2), [0, 0.3, 0.5, 1], 10),
        (Binomial("log"), [0, 0.3, 0.5, 1], 10),
        (QuasiBinomial("identity", scale=1.5), [0, 0.3, 0.5, 1], 10),
    ],
    ids=repr,
)
def test_the_loss_score_and_curvature_agree(loss, family, y, weight):
    means = np.array([0.2, 0.7]) * (1 if weight == 10 else 5)
    path = np.linspace(*family.initial_eta(means, np.full(2, 1e9)), 2001)
    fit = datafit_for(family, loss, sample_of(np.repeat(y, len(path)), weight))
    score, curvature = (v.reshape(4, -1) for v in fit.derivatives(np.tile(path, 4)))
    ends = [fit.on(sample_of(y, weight)).losses(np.full(4, path[i])) for i in (0, -1)]
    np.testing.assert_allclose(ends[0] - ends[1], integrate.simpson(score, x=path), 1e-4, 1e-4)
    fall = score[:, 0] - score[:, -1]
    np.testing.assert_allclose(fall, integrate.trapezoid(curvature, path), 1e-2, 2e-2)


def draws(kind, rng, n=4000):
    """A family, rows from it, their etas, and its parameters by name."""
    eta, trials = rng.normal(-0.5, 0.7, n), rng.integers(5, 100, n).astype(float)
    share, mean = expit(eta), np.exp(eta + 2)
    if kind == "tweedie":
        rate, shape, scale = tweedie_parts(mean, 1.65, 90 / trials)
        y = rng.gamma(rng.poisson(rate) * shape, scale)
        return Tweedie(), sample_of(y, trials), eta + 2, {"variance_power": 1.65, "scale": 90**0.5}
    if kind == "quasipoisson":
        y = rng.negative_binomial(mean / 3, 0.25)
        return QuasiPoisson(), sample_of(y), eta + 2, {"scale": 2}
    if kind == "beta":
        y = rng.beta(24 * share, 24 * (1 - share))
        return QuasiBinomial(), sample_of(y), eta, {"scale": 0.2}
    total = 49 if kind == "binomial" else (trials - 1) / 1.25 - 1
    y = rng.binomial(trials.astype(int), rng.beta(total * share, total * (1 - share))) / trials
    if kind == "binomial":
        return Binomial(overdispersion="auto"), sample_of(y, trials), eta, {"rho": 0.02}
    return QuasiBinomial(), sample_of(y, trials), eta, {"scale": 1.5}


@pytest.mark.parametrize("kind", ["tweedie", "quasipoisson", "beta", "binomial", "quasibinomial"])
@pytest.mark.parametrize(("loss", "wrong"), [(Classical(), 0), (Tukey(), 0), (Tukey(), 300)])
def test_dispersions_are_recovered_and_scores_are_normal(kind, loss, wrong):
    family, sample, eta, truth = draws(kind, np.random.default_rng(0))
    sample.y[:wrong] = 1 if family.separable else 1000
    for _ in range(2):
        family = family.estimated(loss, sample, eta, 2)
    for name, value in truth.items():
        assert getattr(family, name) == pytest.approx(value, rel=0.15 if name == "rho" else 0.05)
    scores = family.randomized(sample, eta, family.normal_scores(sample, eta))
    assert stats.kstest(scores[wrong:], "norm").statistic < 0.03
    assert np.all(scores[:wrong] > 1) and (not wrong or np.median(scores[:wrong]) > 4)


def test_binomial_rows_are_seldom_taken_for_overdispersed():
    rng, eta = np.random.default_rng(0), np.linspace(-2, 1, 100)
    samples = [sample_of(rng.binomial(30, expit(eta)) / 30, 30) for _ in range(60)]
    assert sum(Binomial().estimated(Huber(), each, eta, 0).rho > 0 for each in samples) <= 4
