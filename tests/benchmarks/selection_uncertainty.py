"""Coverage of debiased and bootstrap intervals, the stability bound, and the gain from workers.

python tests/benchmarks/selection_uncertainty.py debiased --runs 500
python tests/benchmarks/selection_uncertainty.py bootstrap --runs 20
python tests/benchmarks/selection_uncertainty.py stability --runs 25
python tests/benchmarks/selection_uncertainty.py speed
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor
from scipy.signal import lfilter
from scipy.special import expit

import robfit
from robfit.resampling.bootstrap import bootstrap_intervals
from robfit.resampling.debiased import debiased_table
from robfit.resampling.stability import stability

CROWD = 30  # the effects fall at random among the first columns, so some are neighbours
WEAK = np.array([1.0, 2.0, 3.0])  # in standard errors


@dataclass(frozen=True)
class Model:
    family: str
    intercept: float
    strong: tuple[float, ...]
    information: Callable  # of a row, given eta
    response: Callable  # given rng, eta and x
    clean: bool = True


def normal(rng, eta, x):
    return eta + rng.standard_normal(len(eta))


def outliers(rng, eta, x):
    """A tenth of the responses are 20 SD too high, and half of those rows far out in x too."""
    n = len(eta)
    x[: n // 20] += 8
    return normal(rng, eta, x) + 20 * (np.arange(n) < n // 10)


def heteroscedastic(rng, eta, x):
    """The noise's variance grows with the square of the columns among which the effects lie."""
    variance = 0.25 + 0.375 * (eta / eta.std()) ** 2 + 0.375 * x[:, CROWD // 2] ** 2
    return eta + np.sqrt(variance) * rng.standard_normal(len(eta))


def labels(rng, eta, x):
    return rng.binomial(1, expit(eta))


def flipped_labels(rng, eta, x):
    """Five rows in 200 are carried far to the side of the other class."""
    y, rows = labels(rng, eta, x), np.argsort(eta)[-len(eta) // 40 :]
    x[rows] *= -3
    return y


def counts(rng, eta, x):
    return rng.poisson(np.exp(eta))


def inflated_counts(rng, eta, x):
    """A tenth of the counts have ten times their mean."""
    return rng.poisson(np.exp(eta) * np.where(np.arange(len(eta)) < len(eta) // 10, 10, 1))


linear = partial(Model, "gaussian", 0.0, (1.5, -1.0, 1.0, 0.75), np.ones_like)
logistic = partial(Model, "binomial", 0.0, (1.5, -1.5), lambda eta: expit(eta) * expit(-eta))
poisson = partial(Model, "poisson", 1.5, (0.5, -0.4, 0.3), np.exp)
MODELS = {
    "normal": linear(normal),
    "outliers": linear(outliers, clean=False),
    "heteroscedastic": linear(heteroscedastic, clean=False),
    "logistic": logistic(labels),
    "logistic_outliers": logistic(flipped_labels, clean=False),
    "poisson": poisson(counts),
    "poisson_outliers": poisson(inflated_counts, clean=False),
}


def oracle_errors(model, x, eta, columns):
    """The standard errors of least squares, or maximum likelihood, on these columns."""
    design = np.c_[np.ones(len(x)), x[:, columns]]
    return np.sqrt(np.diag(np.linalg.inv(design.T * model.information(eta) @ design)))[1:]


def simulate(model, rng, n, p, options):
    """A fit, and for some coefficients their kind, true value and oracle standard error."""
    noise = rng.standard_normal((n, p))
    noise[:, 0] /= np.sqrt(0.75)
    x, beta = lfilter([np.sqrt(0.75)], [1, -0.5], noise, axis=1), np.zeros(p)
    strong, weak, near = np.split(rng.permutation(CROWD), len(model.strong) + np.array([0, 3]))
    beta[strong], support = model.strong, np.r_[weak, strong]
    errors = oracle_errors(model, x, model.intercept + x @ beta, support)
    beta[weak] = rng.choice([-1, 1], 3) * WEAK * errors[:3]
    eta, far = model.intercept + x @ beta, CROWD + rng.permutation(p - CROWD)
    kinds = {"zero": far[:6], "zero, near effects": near[:6], "weak": weak, "strong": strong}
    truth = pd.concat(pd.DataFrame({"kind": kind}, columns) for kind, columns in kinds.items())
    truth["beta"] = beta[truth.index]
    truth["oracle"] = [
        oracle_errors(model, x, eta, np.r_[j, np.setdiff1d(support, j)])[0] for j in truth.index
    ]
    y = model.response(rng, eta, x)
    return robfit.fit_matrix(x, y, family=model.family, progress=False, **options), truth, beta


def coverage(intervals, n, p, arguments):
    for name in arguments.models:
        model, parts = MODELS[name], []
        for run in range(arguments.runs):
            rng = np.random.default_rng([arguments.seed, run])
            fit, truth, _ = simulate(model, rng, n, p, arguments.options)
            limits = intervals(
                fit._design, fit._estimate, fit._options, truth.index + 1, progress=False
            )
            lower, upper = limits[["lower", "upper"]].to_numpy().T
            truth["coverage"] = (lower <= truth["beta"]) & (truth["beta"] <= upper)
            truth["width"] = (upper - lower) / (2 * 1.96 * truth["oracle"])
            parts.append(truth)
        shown = ["coverage", "width"] if model.clean else ["coverage"]
        table = pd.concat(parts).groupby("kind", sort=False)[shown].mean()
        print(f"\n{name}: n = {n}, p = {p}, {arguments.runs} runs\n{table.T.round(3)}", flush=True)


def false_selections(arguments):
    for name in arguments.models:
        tallies = []
        for run in range(arguments.runs):
            rng = np.random.default_rng([arguments.seed, run])
            fit, truth, beta = simulate(MODELS[name], rng, 200, 300, arguments.options)
            found = stability(fit._design, fit._estimate, subsamples=50, progress=False)
            chosen = found.frequencies.index.isin(found.selected)
            strong = truth.index[truth["kind"] == "strong"]
            tallies.append((np.sum(chosen & (beta == 0)), chosen[strong].mean()))
        false, power = np.mean(tallies, axis=0)
        print(f"{name}: {false:.2f} false (bound {found.bound:g}), {power:.0%} of strong effects")


def timed(work, **options):
    start = time.perf_counter()
    work(progress=False, **options)
    return time.perf_counter() - start


def speed_up(label, work):
    """Wall times: with new workers, whose start counts, and with those of an earlier call."""
    one, fresh, running = [], [], []
    for _ in range(3):
        one.append(timed(work, n_jobs=1))
        fresh.append(timed(work, n_jobs=2))
        running.append(timed(work, n_jobs=2))
        get_reusable_executor(reuse=True).shutdown()
    print(f"{label}: one worker {min(one):.1f} s")
    for kind, times in (("new", fresh), ("running", running)):
        print(f"  two {kind} workers {min(times):.1f} s: {min(one) / min(times):.2f} times as fast")


def speed(arguments):
    fit = robfit.fit("KRT18 ~ .", robfit.datasets.load("nci60"))
    speed_up(
        "nci60, 20 half-samples", partial(stability, fit._design, fit._estimate, subsamples=20)
    )
    work = partial(debiased_table, fit._design, fit._estimate, fit._options, np.arange(1, 4001))
    speed_up("nci60, 4,000 debiased intervals", work)


STUDIES = {
    "debiased": partial(coverage, debiased_table, 200, 300),
    "bootstrap": partial(coverage, partial(bootstrap_intervals, resamples=79), 200, 300),
    "stability": false_selections,
    "speed": speed,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--options", nargs="+", default=[], help="of the fit, as in loss=huber")
    given = parser.parse_args()
    given.options = dict(option.split("=") for option in given.options)
    STUDIES[given.study](given)
