"""Study 6: robfit's prediction error beside that of R's packages, on the same data sets."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    FIVE_EFFECTS,
    command_line,
    count_data,
    generators,
    linear_data,
    padded,
    prediction_error,
    predictors,
)

import robfit

PACKAGES = ("glmnet", "robustHD", "robustbase", "quantreg")
SPARSE, WEAK = padded(FIVE_EFFECTS, 40), 0.25 * np.resize([1, 1, -1, 0], 40)
WIDE, DENSE, RATES = padded(FIVE_EFFECTS, 100), np.ones(5), np.array([0.5, -0.3, 0.3, 0, 0])


def laplace_data(rng, n, beta):
    x = predictors(rng, n, len(beta))
    return x, x @ beta + rng.laplace(size=n)


# A contest has a family, robfit's options, R's methods, and scenarios of rows, effects and data.
CONTESTS = [
    (
        "gaussian",
        {"default": {}, "enet, CV": {"penalty": "enet", "lam": "cv"}},
        ["cv.glmnet", "sparseLTS", "rlars", "rq.fit.lasso"],
        {
            "5 effects, clean": (100, SPARSE, linear_data),
            "5 effects, vertical": (100, SPARSE, partial(linear_data, share=0.1)),
            "5 effects, leverage": (100, SPARSE, partial(linear_data, share=0.1, leverage=-3)),
            "5 effects, vertical, p > n": (50, WIDE, partial(linear_data, share=0.1)),
            "5 effects, vertical, small n": (25, SPARSE, partial(linear_data, share=0.1)),
            "30 weak effects, clean": (100, WEAK, linear_data),
            "30 weak effects, vertical": (100, WEAK, partial(linear_data, share=0.1)),
        },
    ),
    (
        "gaussian",
        {"no penalty": {"penalty": "none"}},
        ["lmrob", "rq"],
        {
            "Leverage": (100, DENSE, partial(linear_data, share=0.1, leverage=-3)),
            "Laplace noise": (100, DENSE, laplace_data),
        },
    ),
    (
        "poisson",
        {"no penalty": {"penalty": "none"}},
        ["glmrob"],
        {
            "Counts, clean": (100, RATES, count_data),
            "Counts, outliers": (100, RATES, partial(count_data, share=0.1)),
        },
    ),
]


def fits_in_r(samples, family, methods):
    """Coefficients, by sample and method."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{run}.csv") for run in range(len(samples))]
        for file, (x, y) in zip(files, samples, strict=True):
            np.savetxt(file, np.column_stack([y, x]), delimiter=",")
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, folder, family, *methods], check=True)
        return [dict(zip(methods, np.loadtxt(f"{f}.fits", ndmin=2), strict=True)) for f in files]


def median_errors(family, ours, theirs, scenario, runs):
    """A fit that fails has an infinite error."""
    n, beta, generate = scenario
    samples = [generate(rng, n, beta) for rng in generators(runs)]
    fits = pd.DataFrame(
        {name: robfit.fit_matrix(x, y, family=family, **ours[name]).coef for name in ours} | in_r
        for (x, y), in_r in zip(samples, fits_in_r(samples, family, theirs), strict=True)
    )
    errors = fits.map(prediction_error, beta=beta, intercept=float(family == "poisson"))
    return errors.fillna(np.inf).median()


def print_tables(runs, only):
    for family, ours, theirs, scenarios in CONTESTS:
        names = [name for name in scenarios if only in name]
        rows = [median_errors(family, ours, theirs, scenarios[name], runs) for name in names]
        if rows:
            print(pd.DataFrame(rows, names).to_markdown(floatfmt=".2f"), end="\n\n", flush=True)


def has_r():
    """Is R installed, with the packages?"""
    check = f"quit(status = length(find.package(c{PACKAGES}, quiet = TRUE)) < {len(PACKAGES)})"
    return shutil.which("Rscript") and not subprocess.run(["Rscript", "-e", check]).returncode


if __name__ == "__main__":
    parser = command_line(__doc__, runs=20)
    parser.add_argument("--only", default="", help="run the scenarios with this in their name")
    arguments = parser.parse_args()
    if has_r():
        print_tables(arguments.runs, arguments.only)
    else:
        print(f"Skipped: this study needs R with {', '.join(PACKAGES)}.")
