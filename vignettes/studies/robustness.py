"""Study 5: influence curves, the breakdown of sparse LTS, and ordinary cross-validation."""

import warnings

import numpy as np
import pandas as pd
from common import (
    FIVE_EFFECTS,
    command_line,
    draw,
    generators,
    linear_data,
    padded,
    panels,
    prediction_error,
    save,
    slope_error,
)

import robfit

ROWS, KEPT, FOLDS = 100, 75, 5
BETA = padded(FIVE_EFFECTS, 30)
BAD_ROWS = pd.Index([0, 10, 20, 24, 25, 26, 27, 30], name="Bad rows of 100")
SHIFTS = pd.Index([1, 10, 100, 1000], name="Size of the outliers")
FITS = {
    "Classical": {"loss": "classical"},
    "Huber": {"loss": "huber"},
    "Tukey": {"loss": "tukey"},
    "Huber, Mallows": {"loss": "huber", "leverage": robfit.Mallows(b=2, B=1)},
}


def influence_curves(in_y, in_x):
    """On a lasso's slope: of a point at x = 1 with any residual, and with residual 2 at any x."""
    x, y = linear_data(np.random.default_rng(0), 1000, np.ones(1))
    grid = np.linspace(-10, 10, 201)
    for name, options in FITS.items():
        fit = robfit.fit_matrix(x, y, penalty="lasso", lam=0.05, **options)
        for ax, place, residual in ((in_y, np.ones_like(grid), grid), (in_x, grid, 2)):
            points = place[:, None]
            response = fit.predict(points).to_numpy() + residual
            ax.plot(grid, fit.influence((points, response))["x1"], label=name)
    in_y.set(title="Influence at x = 1", xlabel="Residual")
    in_x.set(title="Influence at a residual of 2", xlabel="x")


def trimmed_error(rng, bad):
    """The bad rows have x1 = 10 and y a million, which only a huge slope can fit."""
    x, y = linear_data(rng, ROWS, BETA[:5])
    x[:bad, 0], y[:bad] = 10, 1e6
    loss = robfit.Trimmed(h=KEPT, reweight=False)
    with warnings.catch_warnings():  # past the breakdown point robfit warns, as it should
        warnings.filterwarnings("ignore", ".*gross outliers", robfit.RobfitWarning)
        fit = robfit.fit_matrix(x, y, loss=loss, penalty="lasso", lam=0.05, standardize=False)
    return slope_error(fit.coef, BETA[:5])


def tuned_errors(rng, shift):
    """One robust path, with lambda chosen by robfit's CV and by squared error on the same folds."""
    x, y = linear_data(rng, ROWS, BETA, share=0.1, shift=shift)
    fold = np.arange(ROWS) % FOLDS
    path = robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(folds=fold)).path
    squares = 0
    for held in (fold == k for k in range(FOLDS)):
        options = {"penalty": "lasso", "lam": path.lams, "scale": path.scale}
        predicted = robfit.path_matrix(x[~held], y[~held], **options).predict(x[held])
        squares += ((y[held, None] - predicted.to_numpy()) ** 2).sum(axis=0)
    chosen = {"Squared error": np.argmin(squares), "Bounded loss": path.chosen}
    return {name: prediction_error(path.coef.iloc[at], BETA) for name, at in chosen.items()}


if __name__ == "__main__":
    arguments = command_line(__doc__, runs=20).parse_args()
    runs, (in_y, in_x, breakdown, tuning) = arguments.runs, panels(2, rows=2).flat
    influence_curves(in_y, in_x)
    errors = pd.DataFrame(
        [[trimmed_error(r, bad) for r in generators(runs)] for bad in BAD_ROWS], BAD_ROWS
    )
    table = errors.agg(["min", "max"], axis=1)
    draw(
        breakdown, table, title=f"Sparse LTS, h = {KEPT}", ylabel="Coefficient error", yscale="log"
    )
    means = [
        pd.DataFrame(tuned_errors(r, shift) for r in generators(runs)).mean() for shift in SHIFTS
    ]
    draw(
        tuning,
        pd.DataFrame(means, SHIFTS),
        title="Cross-validation",
        ylabel="Prediction error",
        xscale="log",
        ylim=(0, None),
    )
    for ax in (in_y, breakdown, tuning):
        ax.legend()
    save(arguments.out / "robustness.png")
