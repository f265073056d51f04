"""Data and stopwatches for the speed benchmark."""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

LONG_RUN, PATIENCE = 10.0, 100.0  # seconds
EFFECTS = {0: 1.5, 1: 0.5, 3: 1.0, 6: 1.5, 10: 1.0}


def simulated(n, p, family="gaussian", weak=False):
    """AR(0.5) normal predictors, and a tenth of the responses wrong.

    There are five effects or, if `weak`, a small one in every column.
    """
    rng = np.random.default_rng([n, p])
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = 0.5 * x[j - 1] + np.sqrt(0.75) * x[j]
    eta, bad = sum(size * x[j] for j, size in EFFECTS.items() if j < p), rng.random(n) < 0.1
    if weak:
        eta = rng.normal(0, p**-0.5, p) @ x
    if family == "binomial":
        y = np.where(bad & (rng.random(n) < 0.2), eta < 0, rng.random(n) < expit(eta))
    elif family == "poisson":
        y = rng.poisson(np.exp(1 + eta / 4) * np.where(bad, 10, 1))
    elif family == "multinomial":
        etas = np.column_stack([eta, 1.5 * x[2] - eta, -1.5 * x[2]])
        drawn = np.argmax(etas + rng.gumbel(size=etas.shape), axis=1)
        y = np.where(bad & (rng.random(n) < 0.5), etas.argmin(axis=1), drawn)
    elif family == "cox":
        life = rng.exponential(np.exp(np.where(bad & (rng.random(n) < 0.5), eta, -eta) / 2))
        limit = rng.exponential(5, n)
        y = np.column_stack([np.minimum(life, limit), life < limit])
    elif family == "gamma":
        y = rng.gamma(4, np.exp(eta / 4) * np.where(bad, 20, 1))
    else:
        y = eta + 0.5 * rng.standard_normal(n) + 20 * bad
    return x.T, y.astype(float)


def grouped(n, p, levels):
    """As `simulated`, and then columns of codes, each of whose levels has an effect."""
    (x, y), rng = simulated(n, p), np.random.default_rng(levels)
    codes = [rng.integers(count, size=n) for count in levels]
    effects = sum(rng.normal(size=each.max() + 1)[each] for each in codes)
    return np.column_stack([x, *codes]), y + effects


def documents(n, p, length=100):
    """The numbers of each row's words, by Zipf's law, and a y that twenty of them move."""
    rng, chances = np.random.default_rng([n, p]), 1 / np.arange(10, p + 10)
    words = rng.choice(p, (n, length), p=chances / chances.sum())
    effects = np.zeros(p)
    effects[rng.choice(2000, 20, replace=False)] = rng.choice([-1, 1], 20)
    y = effects[words].sum(axis=1) + rng.standard_normal(n) + 20 * (rng.random(n) < 0.1)
    return words.astype(float), y


def framed(x, y):
    """A frame with one block a column, as `pd.read_csv` gives. y may have events beside it."""
    columns = dict(zip(["y", "event"], np.atleast_2d(y.T), strict=False))
    columns |= {f"x{j + 1}": x[:, j].copy() for j in range(x.shape[1])}
    return pd.DataFrame(columns, copy=False)


def timed(function, budget=2.0, clock=time.process_time):
    """The best CPU time of as many runs as fit in the budget, and the result.

    A short first run may have loaded compiled code, so it is never the only one.
    """
    times = []
    while len(times) < 30 and sum(times) < (budget if len(times) > 1 else LONG_RUN):
        begin = clock()
        result = function()
        times.append(clock() - begin)
    return min(times), result


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def timed_in_r(package, expression, x, y, setup="NULL"):
    """The best CPU time and the coefficients; None if R or the package is missing.

    x and y are arrays. The expression sees them as X and y, and `setup` is not timed. A peer is
    stopped after `PATIENCE`, which is then a lower bound of its time.
    """
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, x]).T.tofile(Path(folder, "data"))
        sizes = map(str, [*x.shape, np.size(y) // len(x)])
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, folder, *sizes, package, setup, expression]
        try:
            run = subprocess.run(command, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return PATIENCE, np.zeros(0)
        if run.returncode == 3:
            return None
        run.check_returncode()
        seconds, *coef = np.fromfile(Path(folder, "result"))
    return seconds, np.array(coef)
