"""Study 3: the oracle property of SCAD beside the lasso: selection, normality and coverage."""

import numpy as np
import pandas as pd
from common import (
    FIVE_EFFECTS,
    command_line,
    draw,
    generators,
    padded,
    panels,
    predictors,
    save,
    slopes,
)
from scipy.special import ndtri

import robfit

BETA = padded(FIVE_EFFECTS, 200)
TRUE = np.flatnonzero(BETA)
SIZES = pd.Index([100, 200, 400, 800], name="n")
METHODS = {
    "Lasso": {"penalty": "lasso", "lam": "robebic"},
    "SCAD": {"penalty": "scad", "lam": "robebic"},
    "SCAD, refitted (default)": {},
}


def trial(rng, n):
    """Did each method find the support, and its true slopes' errors over the oracle's SE."""
    x = predictors(rng, n, len(BETA))
    y = x @ BETA + rng.standard_t(3, n)
    oracle = robfit.fit_matrix(x[:, TRUE], y, penalty="none")
    se = slopes(oracle.summary().table["std_error"])
    for name, options in METHODS.items():
        estimate = slopes(robfit.fit_matrix(x, y, **options).coef)
        found = np.array_equal(np.flatnonzero(estimate), TRUE)
        for z in (estimate - BETA)[TRUE] / se:
            yield {"method": name, "n": n, "found": found, "z": z, "covered": abs(z) < ndtri(0.975)}


if __name__ == "__main__":
    arguments = command_line(__doc__, runs=100).parse_args()
    results = pd.DataFrame(
        row for n in SIZES for rng in generators(arguments.runs) for row in trial(rng, n)
    )
    support, coverage, qq = panels(3)
    shares = results.pivot_table(["found", "covered"], "n", "method")
    draw(support, shares["found"], title="Exact support", ylabel="Share", ylim=(-0.03, 1.03))
    draw(coverage, shares["covered"], title="Coverage at 95%", ylim=(-0.03, 1.03))
    coverage.axhline(0.95, color="grey", linewidth=0.8)
    for name, z in results[results.n == SIZES[-2]].groupby("method").z:
        print(f"{name}: at n = {SIZES[-2]}, z has mean {z.mean():.2f} and SD {z.std():.2f}")
        qq.plot(ndtri((np.arange(len(z)) + 0.5) / len(z)), np.sort(z), ".", markersize=3)
    qq.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    qq.set(title=f"Standardized errors, n = {SIZES[-2]}", xlabel="Normal quantile")
    coverage.legend(loc="lower right")
    save(arguments.out / "oracle.png")
