"""Small simulated fits for the tests of debiasing and resampling."""

import numpy as np
from scipy.signal import lfilter

import robfit
from robfit.resampling.bootstrap import bootstrap_intervals
from robfit.resampling.debiased import debiased_table
from robfit.resampling.stability import stability


def predictors(rng, n, p):
    """Nearly AR(0.5)."""
    return lfilter([np.sqrt(0.75)], [1, -0.5], rng.standard_normal((n, p)), axis=1)


def linear(seed, n=80, p=30, outliers=0):
    """x1 and x5 have the effects 1.5 and -1, and the noise has SD 0.5."""
    rng = np.random.default_rng(seed)
    x = predictors(rng, n, p)
    y = 2 + 1.5 * x[:, 0] - x[:, 4] + 0.5 * rng.standard_normal(n)
    y[:outliers] += 20
    return x, y


def linear_fit(seed, n=80, p=30, outliers=0, **options):
    return robfit.fit_matrix(*linear(seed, n, p, outliers), **options)


def debiased(fit, columns=None, **options):
    design = fit._design
    every = np.arange(1 - design.intercept, len(design.names) + 1)
    return debiased_table(
        design, fit._estimate, fit._options, every if columns is None else columns, **options
    )


def bootstrap(fit, columns, **options):
    return bootstrap_intervals(fit._design, fit._estimate, fit._options, columns, **options)


def stable(fit, **options):
    return stability(fit._design, fit._estimate, **options)


def everything(fit, **running):
    """The numbers from each kind of task that runs on workers."""
    design = fit._design
    validated = robfit.fit_matrix(design.x, design.y, lam=robfit.CV(3), **running)
    parts = (
        debiased(fit, **running),
        bootstrap(fit, [0, 1, 2], level=0.5, resamples=4, **running),
        stable(fit, subsamples=6, **running).frequencies,
        validated.path.criterion,
    )
    return np.concatenate([np.ravel(part) for part in parts])
