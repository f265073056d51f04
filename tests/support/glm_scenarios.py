"""Responses whose law is not their family's: 500 rows, 20 normal predictors and two effects.

Each law comes clean, and with a share of its responses grossly wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

import robfit

EFFECTS = np.array([0.5, -0.4])
TRIALS = 100


def zero_inflated(rng, eta, bad):
    """Poisson counts near 7, half of them replaced by 0; wrong ones are 100 too high"""
    y = (rng.random(len(eta)) < 0.5) * rng.poisson(np.exp(2 + eta))
    return "poisson", y + 100 * bad, np.exp(2 + eta) / 2


def log_normal(rng, eta, bad):
    """Amounts whose log has the SD 1; wrong ones are 1,000 times too large"""
    y = np.exp(eta + rng.standard_normal(len(eta)))
    return "gamma", y * np.where(bad, 1000, 1), np.exp(eta + 0.5)


def costs(rng, eta, bad):
    """The same, of which a third are 0"""
    _, y, mean = log_normal(rng, eta, bad)
    return "tweedie", y * (bad | (rng.random(len(eta)) < 2 / 3)), mean * 2 / 3


def beta_binomial(rng, eta, bad):
    """Successes in 100 trials with rho 0.05; in wrong rows all succeed"""
    mean = expit(eta - 1)
    successes = np.where(bad, TRIALS, rng.binomial(TRIALS, rng.beta(19 * mean, 19 * (1 - mean))))
    return "binomial", np.column_stack([successes, TRIALS - successes]), mean


LAWS = {law.__name__: law for law in (zero_inflated, log_normal, costs, beta_binomial)}


class Score(NamedTuple):
    error: float
    oracle: float  # the classical fit's, on the good rows and the real predictors
    total: float  # of the fitted means over that of the true ones
    covered: float  # the share of the effects that their 95% intervals hold
    false: int
    flagged: float  # the share of the good rows
    found: float  # and of the wrong ones


def score(law, rng, share=0.0, n=500, p=20):
    x, bad = rng.standard_normal((n, p)), np.arange(n) < share * n
    family, y, mean = law(rng, x[:, :2] @ EFFECTS, bad)
    fit = robfit.fit_matrix(x, y, family=family)
    known = {"family": family, "loss": "classical", "penalty": "none"}
    oracle = robfit.fit_matrix(x[~bad, :2], y[~bad], **known).coef.to_numpy()[1:]
    slopes, flagged = fit.coef.to_numpy()[1:], np.isin(np.arange(n), fit.outliers().index)
    lower, upper = fit.confint().reindex(["x1", "x2"]).to_numpy().T
    return Score(
        np.linalg.norm(slopes - np.pad(EFFECTS, (0, p - 2))),
        np.linalg.norm(oracle - EFFECTS),
        fit.fitted.sum() / mean.sum(),
        np.mean((lower < EFFECTS) & (upper > EFFECTS)),
        np.count_nonzero(slopes[2:]),
        flagged[~bad].mean(),
        flagged[bad].mean() if bad.any() else np.nan,
    )
