"""What the intervals of trimmed fits cover.

python tests/benchmarks/trimmed.py --runs 150
"""

import argparse

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import robfit

SLOPES = np.array([1.5, 0.5, 1.0, 1.5, 1.0])
LOG_ODDS = np.array([2.0, -1.5, 1.5])


def linear(rng, n, p, bad):
    x = lfilter([np.sqrt(0.75)], [1, -0.5], rng.standard_normal((n, p + 20)), axis=1)[:, 20:]
    y = x[:, :5] @ SLOPES + 0.5 * rng.standard_normal(n)
    y[: int(bad * n)] += 20
    return x, y


def logistic(rng, n, p, bad):
    x = rng.standard_normal((n, p))
    y = rng.random(n) < expit(x[:, :3] @ LOG_ODDS)
    x[: int(bad * n), :3] += 4 * np.sign(LOG_ODDS)
    y[: int(bad * n)] = False
    return x, y


RAW = robfit.Trimmed(reweight=False)
SETTINGS = [
    (linear, 100, 5, 0.0, {"penalty": "none"}),
    (linear, 100, 5, 0.1, {"penalty": "none"}),
    (linear, 400, 5, 0.0, {"penalty": "none"}),
    (linear, 100, 1000, 0.1, {}),
    (linear, 100, 5, 0.1, {"penalty": "none", "loss": RAW}),
    (logistic, 400, 3, 0.0, {"penalty": "none", "family": "binomial"}),
    (logistic, 400, 3, 0.05, {"penalty": "none", "family": "binomial"}),
]


def coverage(runs):
    print("data         n     p   bad  fit         95% covers  estimate / truth")
    for draw, n, p, bad, options in SETTINGS:
        truth = SLOPES if draw is linear else LOG_ODDS
        names, covered, ratios = [f"x{j + 1}" for j in range(len(truth))], [], []
        for run in range(runs):
            x, y = draw(np.random.default_rng([n, p, run]), n, p, bad)
            model = robfit.fit_matrix(x, y, **{"loss": "lts"} | options)
            limits = model.confint().reindex(names)
            covered.append((limits["lower"] <= truth) & (truth <= limits["upper"]))
            ratios.append(model.coef[names] / truth)
        kind = "raw" if "loss" in options else "reweighted"
        print(
            f"{draw.__name__:9}{n:5}{p:6}{bad:6.0%}  {kind:11}"
            f"{np.mean(covered):11.1%}{np.mean(ratios):18.3f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    coverage(parser.parse_args().runs)
