"""Trimmed fits: what their intervals cover, and their speed beside robustHD.

python tests/benchmarks/trimmed.py coverage --runs 400
python tests/benchmarks/trimmed.py speed        # needs Rscript with robustHD
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import robfit

SLOPES = np.array([1.5, 0.5, 1.0, 1.5, 1.0])
LOG_ODDS = np.array([2.0, -1.5, 1.5])

SPARSE_LTS = """
suppressMessages(library(robustHD))
args <- commandArgs(TRUE); n <- as.integer(args[2]); lam <- as.numeric(args[3])
d <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), n, byrow = TRUE)
set.seed(1)
gram <- ncol(d) < 5000  # its default is TRUE, which on nci60 takes gigabytes and minutes
time <- system.time(
  f <- sparseLTS(d[, -1], d[, 1], 2 * lam, mode = "lambda", normalize = FALSE, use.Gram = gram)
)
cat(time[[1]] + time[[2]], f$objective / (2 * f$quan))
"""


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


def robust_hd(x, y, lam):
    """sparseLTS's CPU seconds and its objective."""
    with tempfile.TemporaryDirectory() as folder:
        script, values = Path(folder, "fit.R"), Path(folder, "values")
        script.write_text(SPARSE_LTS)
        np.column_stack([y, x]).tofile(values)
        command = ["Rscript", script, values, str(len(y)), str(lam)]
        return map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())


def ours(x, y, lam, seed):
    start = time.process_time()
    options = {"loss": "lts", "penalty": "lasso", "standardize": False}
    model = robfit.fit_matrix(x, y, lam=lam, seed=seed, **options)
    return time.process_time() - start, model.objective


def speed():
    genes = robfit.datasets.load("nci60")
    problems = [
        (*linear(np.random.default_rng(0), 100, 1000, 0.1), 0.1),
        (genes.drop(columns="KRT18").to_numpy(), genes["KRT18"].to_numpy(), 0.3),
    ]
    print("size          robustHD (s)  robfit (s)  times faster  worst objective / robustHD's")
    for x, y, lam in problems:
        seconds, objectives = np.transpose([ours(x, y, lam, seed) for seed in range(11)])
        own, (peer, objective) = np.median(seconds), robust_hd(x, y, lam)
        print(
            f"{len(x):3} x {x.shape[1]:<8,}{peer:12.1f}{own:12.3f}{peer / own:14.0f}"
            f"{objectives.max() / objective:30.4f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["coverage", "speed"])
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    coverage(arguments.runs) if arguments.what == "coverage" else speed()
