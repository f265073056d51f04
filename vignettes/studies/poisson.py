"""Study 1: classical and robust Poisson regression as the share and distance of outliers grow."""

import numpy as np
import pandas as pd
from common import (
    command_line,
    count_data,
    draw,
    generators,
    padded,
    panels,
    prediction_error,
    save,
)

import robfit

ROWS, BETA = 100, padded([0.55, 0.3, 0, 0, 0.45], 100)
SHARES = pd.Index([0, 0.05, 0.1, 0.2, 0.3], name="Share of outliers")
FACTORS = (3, 10)
STRICT = robfit.Poisson(overdispersion=0)
METHODS = {
    "Classical": {"family": STRICT, "loss": "classical"},
    "Huber": {"family": STRICT, "loss": "huber"},
    "Tukey": {"family": STRICT, "loss": "tukey"},
    "Default": {"family": "poisson"},
}


def median_errors(share, factor, runs):
    samples = [count_data(rng, ROWS, BETA, share, factor) for rng in generators(runs)]
    fits = {
        name: [robfit.fit_matrix(x, y, **options).coef for x, y in samples]
        for name, options in METHODS.items()
    }
    return {name: np.median([prediction_error(c, BETA, 1) for c in fits[name]]) for name in fits}


if __name__ == "__main__":
    arguments = command_line(__doc__, runs=50).parse_args()
    axes = panels(len(FACTORS), sharey=True)
    for ax, factor in zip(axes, FACTORS, strict=True):
        table = pd.DataFrame([median_errors(s, factor, arguments.runs) for s in SHARES], SHARES)
        draw(ax, table, title=f"Outliers have {factor} times the mean")
    axes[0].set(ylabel="Error of the log mean", ylim=0)
    axes[0].legend()
    save(arguments.out / "poisson.png")
