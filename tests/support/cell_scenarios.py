"""Simulated data with wrong or missing cells: 200 rows, 30 AR predictors and five effects.

`python -m tests.support.cell_scenarios RUNS` prints each one's error and coverage.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import robfit

EFFECTS = {0: 1.0, 3: -1.0, 7: 1.0, 12: 0.7, 20: 1.0}


@dataclass
class Spoilt:
    x: np.ndarray  # as the fit gets it
    true_x: np.ndarray
    y: np.ndarray
    beta: np.ndarray
    family: str


def spoilt(rng, spoil, rho, n=200, p=30, family="gaussian"):
    x = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(n, p + 50)), axis=1)[:, 50:]
    beta = np.zeros(p)
    beta[list(EFFECTS)] = list(EFFECTS.values())
    beta *= 0.4 if family == "poisson" else 1
    draws = {
        "gaussian": lambda eta: eta + rng.normal(size=n),
        "poisson": lambda eta: rng.poisson(np.exp(1 + eta)),
        "binomial": lambda eta: rng.binomial(1, expit(eta)),
    }
    return Spoilt(spoil(rng, x), x, draws[family](x @ beta).astype(float), beta, family)


def shifted(low, high):
    def spoil(rng, x):
        signs = rng.choice([-1, 0, 1], x.shape, p=[0.025, 0.95, 0.025])
        return x + signs * rng.uniform(low, high, x.shape)

    return spoil


def blanked(rng, x):
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


def blanked_by_neighbours(rng, x):
    """Every other column is missing where the next one is high, in a fifth of the rows."""
    x = x.copy()
    x[:, ::2][rng.random(x[:, ::2].shape) < expit(2 * x[:, 1::2] - 2.2)] = np.nan
    return x


SCENARIOS = {
    "far_cells": lambda rng: spoilt(rng, shifted(5, 10), 0.0),
    "correlated_far_cells": lambda rng: spoilt(rng, shifted(5, 10), 0.8),
    "near_cells": lambda rng: spoilt(rng, shifted(3, 4), 0.0),
    "correlated_near_cells": lambda rng: spoilt(rng, shifted(3, 4), 0.8),
    "correlated_gaps": lambda rng: spoilt(rng, blanked, 0.8),
    "dependent_gaps": lambda rng: spoilt(rng, blanked_by_neighbours, 0.6),
    "poisson_cells": lambda rng: spoilt(rng, shifted(5, 10), 0.5, 400, family="poisson"),
    "logistic_gaps": lambda rng: spoilt(rng, blanked, 0.5, 500, family="binomial"),
}


def measured(name, runs):
    """The error over the oracle's, which has the true cells and terms; and the 95% coverage."""
    errors, hits = [], []
    for run in range(runs):
        s = SCENARIOS[name](np.random.default_rng([run, len(name)]))
        real, fit = s.beta != 0, robfit.fit_matrix(s.x, s.y, family=s.family)
        known = {"family": s.family, "loss": "classical", "penalty": "none"}
        oracle = robfit.fit_matrix(s.true_x[:, real], s.y, **known).coef.to_numpy()[1:]
        misses = fit.coef.to_numpy()[1:] - s.beta, oracle - s.beta[real]
        errors.append([np.linalg.norm(each) for each in misses])
        limits = fit.confint().reindex(fit.coef.index[1:][real])
        hits += list((limits["lower"] <= s.beta[real]) & (s.beta[real] <= limits["upper"]))
    return np.divide(*np.mean(errors, axis=0)), np.mean(hits)


if __name__ == "__main__":
    for name in sys.argv[2:] or SCENARIOS:
        print("{:22} {:.2f} {:.1%}".format(name, *measured(name, int(sys.argv[1]))), flush=True)
