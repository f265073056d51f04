"""What the studies have in common: simulated data, the command line and the look of a figure."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

FIVE_EFFECTS = [1.5, 0.5, 0, 1, 0, 0, 1.5, 0, 0, 0, 1]


def padded(effects, p):
    """The coefficients of p predictors, the first of which have these effects."""
    return np.pad(np.asarray(effects, dtype=float), (0, p - len(effects)))


def predictors(rng, n, p, correlation=0.5):
    """Standard normal columns, of which i and j correlate by correlation ** |i - j|."""
    fresh = rng.standard_normal((n, p))
    fresh[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], fresh, axis=1)


def linear_data(rng, n, beta, share=0.0, shift=20.0, leverage=0.0):
    """Standard normal noise. The first `share` of the rows are moved in y and in every x."""
    x = predictors(rng, n, len(beta))
    y = x @ beta + rng.standard_normal(n)
    bad = round(share * n)
    y[:bad] += shift
    x[:bad] += leverage
    return x, y


def count_data(rng, n, beta, share=0.0, factor=10.0):
    """Poisson counts with the log mean 1 + x beta. The first `share` have `factor` times it."""
    x = predictors(rng, n, len(beta))
    mean = np.exp(1 + x @ beta)
    mean[: round(share * n)] *= factor
    return x, rng.poisson(mean).astype(float)


def slopes(coef):
    return np.asarray(coef)[1:]


def slope_error(coef, beta):
    return np.linalg.norm(slopes(coef) - beta)


def prediction_error(coef, beta, intercept=0.0):
    """The root mean squared error of the linear predictor over clean new rows."""
    miss, places = slopes(coef) - beta, np.arange(len(beta))
    covariance = 0.5 ** np.abs(places[:, None] - places)
    return np.sqrt((np.asarray(coef)[0] - intercept) ** 2 + miss @ covariance @ miss)


def generators(runs):
    """The same seeds for every method and setting, so that comparisons are paired."""
    return [np.random.default_rng(run) for run in range(runs)]


def command_line(description, runs):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs, help="data sets for each setting")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the figure")
    return parser


def panels(columns, rows=1, **options):
    size = (3.6 * columns, 3.1 * rows)
    return plt.subplots(rows, columns, figsize=size, layout="constrained", **options)[1]


def draw(ax, table, **labels):
    """Print a table, and plot each of its columns against its index."""
    print(f"\n{labels['title']}\n{table.to_string(float_format='{:.3g}'.format)}")
    for name, marker in zip(table, "os^vDx", strict=False):
        ax.plot(table[name], marker=marker, markersize=4, label=name)
    ax.set(xlabel=table.index.name, **labels)


def save(path):
    plt.savefig(path, dpi=80)
    plt.close()
