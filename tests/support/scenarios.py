"""Simulated data with a known truth, each a way in which real data go wrong.

Unless a scenario says otherwise it has 100 rows, 1,000 AR(0.5) normal predictors, five effects
between 0.6 and 1.5, normal noise of SD 0.5, and a tenth of its rows bad.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

import robfit

EFFECTS = {0: 1.5, 2: 0.6, 5: 1.0, 9: -1.5, 14: 1.0}
SCENARIOS = {}


@dataclass
class Sample:
    x: np.ndarray
    y: np.ndarray
    beta: np.ndarray
    bad: np.ndarray
    family: str = "gaussian"

    def shift_effects(self, size):
        """Move the bad rows along the real predictors, and leave their responses."""
        self.x[self.bad] += size * np.sign(self.beta)
        return self

    def with_bad_y(self, change):
        self.y[self.bad] = change(self.y[self.bad])
        return self


class Score(NamedTuple):
    error: float
    oracle: float
    false: int
    missed: int


def error_and_oracle(sample, **options):
    """The oracle is the classical fit to the good rows and the real predictors."""
    real, good = sample.beta != 0, ~sample.bad
    found = robfit.fit_matrix(sample.x, sample.y, family=sample.family, **options).coef.to_numpy()[
        1:
    ]
    known = {"family": sample.family, "loss": "classical", "penalty": "none"}
    oracle = robfit.fit_matrix(sample.x[good][:, real], sample.y[good], **known).coef.to_numpy()[1:]
    errors = np.linalg.norm(found - sample.beta), np.linalg.norm(oracle - sample.beta[real])
    return Score(*errors, np.sum((found != 0) & ~real), np.sum((found == 0) & real))


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def normal(rng, n=100, p=1000, rho=0.5):
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return x.T


def drawn(rng, x, bad=0.1, effects=EFFECTS, family="gaussian", intercept=0.0):
    n, beta = len(x), np.zeros(x.shape[1])
    beta[list(effects)] = list(effects.values())
    eta = intercept + x @ beta
    y = {
        "gaussian": lambda: eta + 0.5 * rng.standard_normal(n),
        "binomial": lambda: rng.random(n) < expit(eta),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "gamma": lambda: rng.gamma(4, np.exp(eta) / 4),
    }[family]()
    return Sample(x, y.astype(float), beta, rng.permutation(n) < bad * n, family)


@scenario
def clean(rng):
    """No bad rows"""
    return drawn(rng, normal(rng), bad=0)


@scenario
def vertical(rng):
    """Responses 40 SD too high"""
    return drawn(rng, normal(rng)).with_bad_y(lambda y: y + 20)


@scenario
def vertical_40(rng):
    """The same for 40% of 200 rows"""
    return drawn(rng, normal(rng, 200), bad=0.4).with_bad_y(lambda y: y + 20)


@scenario
def mild(rng):
    """Responses 6 SD too high"""
    return drawn(rng, normal(rng)).with_bad_y(lambda y: y + 3)


@scenario
def wrong_sign(rng):
    """15% of the responses have the wrong sign"""
    return drawn(rng, normal(rng), bad=0.15).with_bad_y(np.negative)


@scenario
def leverage(rng):
    """Vertical outliers, far out in every predictor"""
    sample = vertical(rng)
    sample.x[sample.bad] += 50
    return sample


@scenario
def cluster(rng):
    """A tight, distant cluster that any one column can fit"""
    sample = drawn(rng, normal(rng)).with_bad_y(lambda y: y / 100 - 10)
    sample.x[sample.bad] = 10 + sample.x[sample.bad] / 100
    return sample


@scenario
def masked(rng):
    """The real predictors wrong by 4 SD"""
    return drawn(rng, normal(rng)).shift_effects(4)


@scenario
def masked_few_columns(rng):
    """The same for 30% of the rows, with 20 predictors"""
    return drawn(rng, normal(rng, p=20), bad=0.3).shift_effects(4)


@scenario
def opposite_slope(rng):
    """Rows 2 SD out follow the opposite slope"""
    return drawn(rng, normal(rng)).shift_effects(2).with_bad_y(lambda y: y / 5 - 3)


@scenario
def decoy(rng):
    """Three idle predictors explain the outliers"""
    sample = drawn(rng, normal(rng)).with_bad_y(lambda y: y + 9)
    sample.x[np.ix_(sample.bad, [100, 300, 500])] += 6
    return sample


@scenario
def wrong_units(rng):
    """One real predictor 100 times too large"""
    sample = drawn(rng, normal(rng))
    sample.x[sample.bad, rng.choice(list(EFFECTS))] *= 100
    return sample


@scenario
def missing_codes(rng):
    """2% of all cells are -999"""
    sample = clean(rng)
    sample.x[rng.random(sample.x.shape) < 0.02] = -999
    sample.bad = (sample.x[:, sample.beta != 0] == -999).any(axis=1)
    return sample


@scenario
def skewed(rng):
    """Log-normal predictors; no bad rows"""
    return drawn(rng, np.exp(0.8 * normal(rng)) / 1.3, bad=0)


@scenario
def genotypes(rng):
    """Predictors 0, 1 or 2, and vertical outliers, in 150 rows"""
    x = rng.binomial(2, rng.uniform(0.1, 0.5, 1000), (150, 1000)).astype(float)
    return drawn(rng, x).with_bad_y(lambda y: y + 8)


@scenario
def correlated(rng):
    """AR(0.9) predictors, and vertical outliers, in 150 rows"""
    effects = {3 * j: size for j, size in EFFECTS.items()}
    return drawn(rng, normal(rng, 150, rho=0.9), effects=effects).with_bad_y(lambda y: y + 10)


@scenario
def rare_level(rng):
    """A real 8 SD effect in a tenth of the rows; no bad rows"""
    x = normal(rng)
    x[:, 30] = np.arange(100) < 10
    return drawn(rng, x, bad=0, effects=EFFECTS | {30: 4})


@scenario
def many_effects(rng):
    """40 effects, and vertical outliers, in 500 rows"""
    effects = {9 * j: rng.choice([-1, 1]) * rng.uniform(0.3, 1) for j in range(40)}
    return drawn(rng, normal(rng, 500), effects=effects).with_bad_y(lambda y: y + 15)


@scenario
def all_effects(rng):
    """40 predictors that all matter, and vertical outliers, in 120 rows"""
    return drawn(rng, normal(rng, 120, 40), effects=dict.fromkeys(range(40), 1)).with_bad_y(
        lambda y: y + 15
    )


@scenario
def weak_effects(rng):
    """30 predictors with effects near one standard error, and vertical outliers"""
    effects = dict(enumerate(rng.normal(0, 0.08, 30)))
    return drawn(rng, normal(rng, 100, 30), effects=effects).with_bad_y(lambda y: y + 20)


@scenario
def few_rows(rng):
    """Two effects among 100 predictors in 30 rows, three of them vertical outliers"""
    return drawn(rng, normal(rng, 30, 100), effects={0: 1.5, 9: -1.5}).with_bad_y(lambda y: y + 20)


@scenario
def uneven_noise(rng):
    """The noise's SD doubles with each SD of one real predictor, in 300 rows; vertical outliers"""
    sample = drawn(rng, normal(rng, 300, 50))
    signal = sample.x @ sample.beta
    sample.y = signal + (sample.y - signal) * 2 ** sample.x[:, 0]
    return sample.with_bad_y(lambda y: y + 100)


@scenario
def ratings(rng):
    """A response rounded to whole numbers, 60% of it one value, in 400 rows; no bad rows"""
    sample = drawn(rng, normal(rng, 400, 50), 0, {0: 0.25, 9: -0.2})
    sample.y = sample.y.round()
    return sample


def counts(rng, n=200, bad=0.1, intercept=1.0):
    x = ndtr(normal(rng, n, 500)) - 0.5
    return drawn(rng, x, bad, {0: 1.8, 3: -1.2, 7: 1.5}, "poisson", intercept)


@scenario
def poisson_inflated(rng):
    """Counts (200 x 500, three effects) ten times too large"""
    return counts(rng).with_bad_y(lambda y: 10 * y + 5)


@scenario
def poisson_zeroed(rng):
    """Counts near 12 zeroed by mistake"""
    return counts(rng, intercept=2.5).with_bad_y(np.zeros_like)


@scenario
def poisson_huge(rng):
    """Counts near 8,000, some tripled"""
    return counts(rng, intercept=9).with_bad_y(lambda y: 3 * y)


@scenario
def poisson_leverage(rng):
    """The real predictors wrong by 5 SD in 5% of the rows"""
    return counts(rng, bad=0.05).shift_effects(1.5)


@scenario
def poisson_overdispersed(rng, bad=0.0):
    """Negative-binomial counts of size 2 in 600 rows; no bad rows"""
    sample = counts(rng, 600, bad)
    sample.y = rng.poisson(rng.gamma(2, np.exp(1 + sample.x @ sample.beta) / 2)).astype(float)
    return sample


@scenario
def overdispersed_leverage(rng):
    """The same with the real predictors wrong in 5% of the rows"""
    return poisson_overdispersed(rng, bad=0.05).shift_effects(1.5)


def labels(rng, n=400, bad=0.05, intercept=0.0):
    return drawn(rng, normal(rng, n, 500), bad, {0: 2, 3: -1.5, 7: 1.5}, "binomial", intercept)


@scenario
def logistic_leverage(rng):
    """Labels (400 x 500, three effects); 5% lie far on the wrong side"""
    return labels(rng).shift_effects(4).with_bad_y(np.zeros_like)


@scenario
def logistic_unbalanced(rng):
    """One event in nine, in 800 rows; no bad rows"""
    return labels(rng, 800, 0, intercept=-4)


def amounts(rng):
    return drawn(rng, normal(rng, 200, 500), 0.1, {0: 0.6, 3: -0.4, 7: 0.4}, "gamma")


@scenario
def gamma_too_large(rng):
    """Gamma amounts (200 x 500, three effects) 20 times too large"""
    return amounts(rng).with_bad_y(lambda y: 20 * y)


@scenario
def gamma_too_small(rng):
    """The same 100 times too small"""
    return amounts(rng).with_bad_y(lambda y: y / 100)


@scenario
def gamma_leverage(rng):
    """The real predictors wrong by 4 SD"""
    return amounts(rng).shift_effects(4)
