"""How often default intervals cover, how many clean rows are flagged, and what Mallows gains.

python tests/benchmarks/intervals.py intervals [runs] [scenario ...]
python tests/benchmarks/intervals.py leverage [runs]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import robfit

EFFECTS = {0: 1.5, 1: 0.5, 3: 1.0, 6: 1.5, 10: 1.0}
NEW_ROWS = 200


def predictors(rng, n, p):
    """Normal, with the correlation 0.5^|i - j|."""
    noise = rng.standard_normal((n, p))
    noise[:, 0] /= np.sqrt(0.75)
    return lfilter([np.sqrt(0.75)], [1, -0.5], noise, axis=1)


def coefficients(p, effects):
    beta = np.zeros(p)
    beta[list(effects)] = list(effects.values())
    return beta


def normal(rng, eta, x):
    return eta + 0.5 * rng.standard_normal(len(eta))


def heteroscedastic(rng, eta, x):
    return eta + 0.5 * np.exp(0.5 * x[:, 0] - 0.25) * rng.standard_normal(len(eta))


def labels(rng, eta, x):
    return rng.binomial(1, expit(eta))


def counts(rng, eta, x):
    return rng.poisson(np.exp(eta))


def overdispersed(rng, eta, x):
    return rng.poisson(np.exp(eta) * rng.gamma(4, 1 / 4, len(eta)))


def amounts(rng, eta, x):
    return np.exp(eta) * rng.gamma(4, 1 / 4, len(eta))


def intervals(rng, response, effects=EFFECTS, n=200, bad=0.0, **options):
    """One run with 300 predictors. A true effect that is not selected counts as not covered."""
    x, beta = predictors(rng, n + NEW_ROWS, 300), coefficients(300, effects)
    eta = x @ beta + (response is not labels)
    y = response(rng, eta, x).astype(float)
    y[: int(bad * n)] += 20
    model = robfit.fit_matrix(x[:n], y[:n], **options)
    result = {"flagged": np.mean(model.outliers(all=True)["residual"][int(bad * n) :].abs() > 3)}
    result["prediction"] = covered(model.predict(x[n:], interval="prediction"), y[n:])
    names = [f"x{column + 1}" for column in effects]
    try:
        bounds = model.confint().reindex(names)
        mean = covered(model.predict(x[n:], "link", interval="confidence"), eta[n:])
    except robfit.InputError:
        return result | {"coefficients": 0.0, "mean": 0.0, "exact support": 0.0}
    result |= {"coefficients": covered(bounds, beta[list(effects)]), "mean": mean}
    return result | {"exact support": float(model.support == names)}


def covered(bounds, truth):
    return np.mean((bounds["lower"] <= truth) & (truth <= bounds["upper"]))


LOG_EFFECTS = {0: 0.6, 4: -0.5, 9: 0.5}
SCENARIOS = {
    "normal": partial(intervals, response=normal),
    "outliers": partial(intervals, response=normal, bad=0.1),
    "heteroscedastic": partial(intervals, response=heteroscedastic),
    "logistic": partial(
        intervals, response=labels, effects={0: 2, 4: -1.5, 9: 1.5}, n=400, family="binomial"
    ),
    "poisson": partial(intervals, response=counts, effects=LOG_EFFECTS, family="poisson"),
    "overdispersed": partial(
        intervals, response=overdispersed, effects=LOG_EFFECTS, family="poisson"
    ),
    "gamma": partial(intervals, response=amounts, effects=LOG_EFFECTS, family="gamma"),
    "lasso": partial(intervals, response=normal, bad=0.1, penalty="lasso", lam=0.08),
}


def leverage(rng, p, bad, far):
    """One run on 100 rows: each fit's coefficient error, and that of an oracle's least squares."""
    x, beta = predictors(rng, 100, p), coefficients(p, EFFECTS)
    y, real = normal(rng, x @ beta, x), beta != 0
    if far:
        x[:bad], y[:bad] = 50 + rng.standard_normal((bad, p)), y[:bad] + 20
    else:
        x[:bad, real] += 4
    oracle = np.linalg.lstsq(np.c_[np.ones(100 - bad), x[bad:, real]], y[bad:])[0][1:]
    errors = {"oracle": np.linalg.norm(oracle - beta[real])}
    for kind in (None, "mallows", "hill-ryan", "schweppe"):
        coef = robfit.fit_matrix(x, y, loss="huber", leverage=kind).coef[1:]
        errors[kind or "unweighted"] = np.linalg.norm(coef - beta)
    return errors


LEVERAGE = {
    "far in every column": partial(leverage, p=1000, bad=10, far=True),
    "masked, 12 columns": partial(leverage, p=12, bad=25, far=False),
    "masked, 1000 columns": partial(leverage, p=1000, bad=10, far=False),
    "clean": partial(leverage, p=1000, bad=0, far=False),
}


def main(study="intervals", runs="500", *names):
    warnings.simplefilter("ignore", robfit.RobfitWarning)
    scenarios = {"intervals": SCENARIOS, "leverage": LEVERAGE}[study]
    for name in names or scenarios:
        rows = [scenarios[name](np.random.default_rng([1, run])) for run in range(int(runs))]
        means = pd.DataFrame(rows).mean()
        means = means / means.pop("oracle") if study == "leverage" else means
        print(f"{name:22}", *(f"{key} {value:.4f}  " for key, value in means.items()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
