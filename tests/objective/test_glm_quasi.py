"""The robust quasi-likelihood, against brute force, finite differences and glmrob."""

import json
from decimal import Decimal
from math import factorial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from robfit.errors import InputError
from robfit.objective.datafits import datafit_for
from robfit.objective.glm import Binomial, Gamma, GLMFamily, Poisson
from robfit.objective.glm.consistency import Direct
from robfit.objective.glm.moments import psi_moments
from robfit.objective.glm.special import stirling
from robfit.objective.losses import (
    Cauchy,
    Classical,
    Hampel,
    Huber,
    Loss,
    SmoothLoss,
    Tukey,
    Welsch,
)
from robfit.objective.sample import Sample

ROOT = Path(__file__).parents[2]


class Arctangent(SmoothLoss):
    def rho(self, u):
        return u * self.psi(u) - self.c**2 * np.log(np.hypot(1, u / self.c))

    def psi(self, u):
        return self.c * np.arctan(u / self.c)

    def psi_prime(self, u):
        return np.hypot(1, u / self.c) ** -2


LOSSES = [Classical(), Huber(), Tukey(), Welsch(), Cauchy(), Hampel(), Arctangent()]
MODELS = [
    (Binomial(), 1.0),
    (Binomial(), 0.7),
    (Binomial(), 40.0),
    (Binomial("probit"), 1.0),
    (Binomial("cloglog"), 6.0),
    (Poisson(0), 2.5),
    (Poisson(0.5), 1.0),
    (Poisson(6), 1.0),
    (Gamma(scale=0.2), 1.0),
    (Gamma(scale=2.0), 1.5),
]
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)
each_model = pytest.mark.parametrize(("family", "weight"), MODELS, ids=repr)


def sample_of(y, weight=1.0, stretch=1.0, leverage=1.0):
    columns = np.broadcast_arrays(y, weight, 0.0, leverage, stretch)
    return Sample(*(np.array(values, dtype=float) for values in columns))


def distribution(family, weight, eta):
    """SciPy's distribution of the outcome, and the outcome at y = 1."""
    mean = family.mean(np.asarray(eta, dtype=float))
    if isinstance(family, Binomial):
        trials = int(weight) if weight == int(weight) else 1
        return stats.binom(trials, mean), trials
    if isinstance(family, Gamma):
        shape = weight / family.scale**2
        return stats.gamma(shape, scale=mean / shape), 1
    if family.theta:
        return stats.nbinom(1 / family.theta, 1 / (1 + family.theta * mean)), 1
    return stats.poisson(mean), 1


def outcomes(family, weight, eta):
    """Values of y that fill the distribution, and their probabilities."""
    law, unit = distribution(family, weight, eta)
    if isinstance(family, Gamma):
        logs = np.linspace(*np.log([law.ppf(1e-11), law.isf(1e-14)]), 200_001)
        return np.exp(logs), law.pdf(np.exp(logs)) * np.exp(logs) * (logs[1] - logs[0])
    counts = np.arange(max(law.ppf(1e-14) - 2, 0), min(law.isf(1e-14) + 2, law.support()[1]) + 1)
    return counts / unit, law.pmf(counts)


def scattered(family, weight, n=24):
    """Rows drawn from the model, and linear predictors both near and far from theirs."""
    rng = np.random.default_rng(0)
    eta = rng.uniform(-1.5, 1.5, n) * (1 if isinstance(family, Binomial) else 2.5)
    law, unit = distribution(family, weight, eta)
    return law.rvs(random_state=rng) / unit, eta + rng.uniform(-2, 2, n) ** 3 / 3


@pytest.mark.parametrize(
    ("family", "position", "size", "expected"),
    [
        (Poisson(0), np.log(0.5), 1, [-0.09311658, 0.74332110, 0.61807930]),
        (Poisson(0), np.log(3), 1, [-0.04248355, 0.81511713, 0.70614012]),
        (Binomial(), np.log(0.2 / 0.8), 1, [-0.131, 0.738, 0.561805]),
        (Binomial(), np.log(0.3 / 0.7), 5, [-0.03181658, 0.85483505, 0.75830863]),
        (Gamma(), 0.0, 2, [-0.08419420, 0.74705539, 0.63353102]),
    ],
)
def test_huber_moments_are_robustbases(family, position, size, expected):
    moments = psi_moments(Huber(), family, *np.array([[position], [size], [1.0]]))
    np.testing.assert_allclose(moments[:3, 0], expected, atol=1e-8)


@each_loss
@pytest.mark.parametrize(
    ("family", "size", "position"),
    [
        (Poisson(0), 1, -9),
        (Poisson(0), 1, 3.1),
        (Poisson(0), 1, 15),
        (Poisson(1e-3), 1, 8),
        (Poisson(5), 1, 6),
        (Binomial(), 3, 2),
        (Binomial(), 1e7, 0.3),
        (Binomial(), 1e7, 14),
        (Gamma(), 0.1, 0),
        (Gamma(), 300, 0),
    ],
    ids=repr,
)
def test_moments_match_brute_force(loss, family, size, position):
    stretch = 0.8
    law, unit = distribution(family, size, position)
    y, mass = outcomes(family, size, position)
    residual = (y * unit - law.mean()) / law.std()
    psi = loss.psi(stretch * residual)
    if loss.robust:
        moments = psi_moments(loss, family, *np.array([[position], [size], [stretch]], dtype=float))
        expected = [mass @ psi, mass @ (psi * residual), mass @ psi**2]
        np.testing.assert_allclose(moments[:3, 0], expected, atol=2e-6)
    else:
        fit = datafit_for(family, loss, sample_of(y[:1], size, stretch))
        information = fit.irls_weights(np.array([position], dtype=float))
        slope, square = fit.expected(np.array([position], dtype=float))
        np.testing.assert_allclose([slope, square], [information, stretch * information])


@each_loss
@each_model
def test_the_score_has_the_moments_that_the_model_implies(loss, family, weight):
    for eta in (-2.2, 0.4):
        y, mass = outcomes(family, weight, eta)
        fit = datafit_for(family, loss, sample_of(y, weight, leverage=0.6))
        score, curvature = fit.derivatives(np.full(len(y), eta))
        slope, square = fit.on(fit.sample.take([0])).expected(np.array([eta]))
        assert abs(mass @ score) < 1e-6 * np.sqrt(square[0])
        np.testing.assert_allclose(mass @ score**2, square, rtol=1e-5, atol=1e-9)
        # Tables smooth over the kinks of large counts, which shows most in their slope.
        np.testing.assert_allclose(mass @ curvature, slope, rtol=1e-4, atol=5e-5)


@each_loss
@each_model
def test_score_and_curvature_are_derivatives_of_the_loss(loss, family, weight):
    y, eta = scattered(family, weight)
    stretch = np.append(np.ones(20), [0.2, 0.7, 1.5, 3])
    fit, step = datafit_for(family, loss, sample_of(y, weight, stretch, 0.8)), 1e-6
    score, curvature = fit.derivatives(eta)
    fall = (fit.losses(eta - step) - fit.losses(eta + step)) / (2 * step)
    bend = (fit.derivatives(eta - step)[0] - fit.derivatives(eta + step)[0]) / (2 * step)
    np.testing.assert_allclose(score[:20], fall[:20], rtol=1e-6, atol=2e-6)
    np.testing.assert_allclose(score[20:], fall[20:], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(curvature, bend, rtol=1e-5, atol=1e-6)


@each_loss
@each_model
def test_the_loss_is_the_integral_of_the_score_from_a_perfect_fit(loss, family, weight):
    y, eta = (values[:4] for values in scattered(family, weight))
    link, steps = family.link_function, 4001
    perfect = link.eta(np.clip(family.position_of(y), -22, 22))
    path = np.linspace(perfect, eta, steps, axis=1)
    fit = datafit_for(family, loss, sample_of(np.repeat(y, steps), weight))
    area = integrate.simpson(fit.derivatives(path.ravel())[0].reshape(path.shape), x=path)
    fit = fit.on(sample_of(y, weight))
    np.testing.assert_allclose(fit.losses(eta), -area, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(fit.losses(perfect), 0, atol=1e-7)


@pytest.mark.parametrize("loss", [Huber(), Tukey()], ids=repr)
@each_model
def test_rows_get_the_same_answer_alone_as_among_others(loss, family, weight):
    y, eta = scattered(family, weight)
    together = datafit_for(family, loss, sample_of(y, weight))
    apart = together.on(sample_of(y, weight, 1 + 1e-12 * np.arange(len(y))))
    for method in ("losses", "expected"):
        answers = [getattr(fit, method)(eta) for fit in (together, apart)]
        np.testing.assert_allclose(*answers, rtol=1e-3 if method == "expected" else 0, atol=2e-5)


@pytest.mark.parametrize("loss", [Huber(), Tukey()], ids=repr)
@pytest.mark.parametrize(("family", "weight"), [(Poisson(0), 1.0), (Binomial(), 12.0)], ids=repr)
def test_a_rows_own_loss_goes_on_from_the_last_one(monkeypatch, loss, family, weight):
    y, eta = scattered(family, weight)
    sample = sample_of(y, weight, np.geomspace(0.3, 4, len(y)))
    fit, counts, terms = datafit_for(family, loss, sample), [], Direct.terms
    fresh = fit.on(sample).losses(eta + 0.01)
    monkeypatch.setattr(
        Direct, "terms", lambda *given: counts.append(len(given[1])) or terms(*given)
    )
    fit.losses(eta)
    first = sum(counts)
    np.testing.assert_allclose(fit.losses(eta + 0.01), fresh, rtol=0, atol=1e-6)
    assert sum(counts) - first < first / 5


def test_the_remainder_of_stirlings_formula_is_accurate_on_either_side_of_its_series():
    counts = [1, 2, 11, 12, 13, 50, 199, 3000]
    exact = [Decimal(factorial(k)).ln() - k * Decimal(k).ln() + k for k in counts]
    np.testing.assert_allclose(
        stirling(np.array(counts, float)), np.array(exact, float), rtol=1e-14
    )
    assert stirling(0.0) == pytest.approx(0)


@each_model
def test_the_classical_loss_is_half_the_deviance(family, weight):
    y, eta = scattered(family, weight)
    losses = datafit_for(family, Classical(), sample_of(y, weight)).losses(eta)
    law, unit = distribution(family, weight, eta)
    perfect = family.link_function.eta(np.clip(family.position_of(y), -30, 30))
    best = distribution(family, weight, perfect)[0]
    if isinstance(family, Gamma):
        expected = family.scale**2 * (best.logpdf(y) - law.logpdf(y))
    else:
        expected = weight / unit * (best.logpmf(np.rint(y * unit)) - law.logpmf(np.rint(y * unit)))
    np.testing.assert_allclose(losses, expected, rtol=1e-6, atol=1e-9)


def test_the_bernoulli_huber_loss_is_bounded():
    fit = datafit_for(Binomial(), Huber(), sample_of([0, 1]))
    np.testing.assert_allclose(fit.losses(np.array([80.0, -80])), 2.7526, atol=5e-5)


@each_loss
@pytest.mark.parametrize(
    ("family", "y", "weight"),
    [
        *((Binomial(link), [0, 1], 1) for link in ("logit", "probit", "cloglog")),
        (Binomial(), [0, 1e-15, 0.5, 1], 1e15),
        *((Poisson(theta), [0, 1, 1e12, 1e60], 1) for theta in (0, 1e-14, 1000)),
        *((Gamma(scale=scale), [1e-60, 1, 1e60], 1) for scale in (1e-12, 30)),
    ],
    ids=repr,
)
def test_everything_is_finite_at_the_extremes(loss, family, y, weight):
    y, eta = (grid.ravel() for grid in np.meshgrid(y, [-1e100, -700, -40, 0, 27.6, 700, 1e100]))
    sample = sample_of(y, weight, np.where(np.arange(len(y)) % 9, 1, 0.5))
    fit = datafit_for(family, loss, sample)
    positive = [fit.irls_weights(eta), *fit.expected(eta), family.deviance(y, eta)]
    signed = [fit.losses(eta), *fit.derivatives(eta), family.normal_scores(sample, eta)]
    signed += [family.pearson_residuals(sample, eta), family.deviance_residuals(sample, eta)]
    assert np.isfinite(positive + signed).all()
    assert np.min(positive) >= -1e-12


def test_a_rejected_count_has_no_weight():
    fit = datafit_for(Poisson(0), Tukey(), sample_of([5, 50]))
    np.testing.assert_allclose(fit.irls_weights(np.log([5.0, 5.0])), [5, 0])
    np.testing.assert_allclose(fit.robustness_weights(np.log([5.0, 5.0])), [1, 0])


def test_a_loss_that_is_not_smooth_is_refused():
    with pytest.raises(InputError, match="does not suit the Poisson family"):
        datafit_for(Poisson(), Loss(), sample_of([1, 2]))


def test_a_new_family_needs_only_its_distribution():
    class Exponential(GLMFamily):
        def checked(self, response):
            return self.numbers(response), response.weights

        def variance_terms(self, size):
            return 0.0, 1.0

        def half_deviance(self, outcome, mean, size):
            return outcome / mean - 1 - np.log(outcome / mean)

        def log_peak(self, outcome, size):
            return -1 - np.log(outcome)

        def cdf(self, outcome, mean, size):
            return -np.expm1(-outcome / mean)

        def survival(self, outcome, mean, size):
            return np.exp(-outcome / mean)

    y, eta = scattered(Gamma(), 1.0)
    new, known = (datafit_for(family, Tukey(), sample_of(y)) for family in (Exponential(), Gamma()))
    np.testing.assert_allclose(new.derivatives(eta), known.derivatives(eta), atol=1e-7)
    np.testing.assert_allclose(new.losses(eta), known.losses(eta), atol=1e-7)


def glmrob_cases():
    cases = json.loads((ROOT / "tests/reference/cases.json").read_text())
    return [pytest.param(case, id=case["id"]) for case in cases if case["kind"] == "glmrob"]


def design_of(case):
    """The columns named in R's coefficients, the response and its weights."""
    data = pd.read_csv(ROOT / "datasets" / case["data"])
    for name, levels in case.get("factor_levels", {}).items():
        data = data.assign(**{name + level: 1.0 * (data[name] == level) for level in levels})
    data = data.assign(**{"(Intercept)": 1.0})

    def column(name):
        return data[name] if name in data else data.eval(name)

    x = np.column_stack([np.prod([column(f) for f in n.split(":")], axis=0) for n in case["coef"]])
    response = case["formula"].split(" ~ ")[0]
    if response.startswith("cbind"):
        return x, data["success"] / data["total"], data["total"]
    return x, data[response], 1.0


@pytest.mark.parametrize("case", glmrob_cases())
def test_glmrob_solves_the_same_equations(case):
    x, y, weights = design_of(case)
    coefficients, errors = (
        np.array(list((case.get(f"{name}_exact") or case[name]).values()))
        for name in ("coef", "se")
    )
    sample, eta = sample_of(y, weights), x @ coefficients
    family = {"poisson": Poisson(0), "binomial": Binomial(), "Gamma": Gamma()}[case["family"]]
    family = family.estimated(Huber(), sample, eta, x.shape[1])
    assert family.scale**2 == pytest.approx(case.get("dispersion_exact") or 1, rel=1e-7)
    fit = datafit_for(family, Huber(), sample)
    score, curvature = fit.derivatives(eta)
    step = np.linalg.solve(x.T * curvature @ x, x.T @ score)
    np.testing.assert_allclose(coefficients + step, coefficients, rtol=1e-7, atol=1e-7)
    slope, square = fit.expected(eta)
    bread = np.linalg.inv(x.T * slope @ x)
    # glmrob centres the scores by their overall mean, where `expected` centres each row's own.
    corrections = fit.corrections(eta)
    overall = x.T @ corrections
    meat = x.T * (square + corrections**2) @ x - np.outer(overall, overall) / len(eta)
    np.testing.assert_allclose(np.sqrt(np.diag(bread @ meat @ bread)), errors, rtol=1e-5)
