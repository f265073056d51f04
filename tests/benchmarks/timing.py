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

LONG_RUN = 4.0  # seconds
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
    elif family == "gamma":
        y = rng.gamma(4, np.exp(eta / 4) * np.where(bad, 20, 1))
    else:
        y = eta + 0.5 * rng.standard_normal(n) + 20 * bad
    return x.T, y.astype(float)


def framed(x, y):
    """A frame with one block a column, as `pd.read_csv` gives."""
    columns = {"y": y} | {f"x{j + 1}": x[:, j].copy() for j in range(x.shape[1])}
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

    x and y are arrays. The expression sees them as X and y, and `setup` is not timed.
    """
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, x]).T.tofile(Path(folder, "data"))
        sizes = map(str, [*x.shape, np.size(y) // len(x)])
        script = Path(__file__).with_name("peers.R")
        run = subprocess.run(["Rscript", script, folder, *sizes, package, setup, expression])
        if run.returncode == 3:
            return None
        run.check_returncode()
        seconds, *coef = np.fromfile(Path(folder, "result"))
    return seconds, np.array(coef)
