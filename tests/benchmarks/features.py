"""Every feature's CPU time at a usual size, and how it grows with ten times as much of each thing.

    python tests/benchmarks/features.py
    python tests/benchmarks/features.py --only 'lad|lts'           # a regular expression
    python tests/benchmarks/features.py --rows 100 --columns 1000  # another usual size

Rows, columns and effects grow from the usual data. Levels grow from those data with a factor.
The peak is that of NumPy's arrays at ten times the rows. The wait is the longest time, at any
size, for which Python could not have acted on Ctrl-C. It needs a Unix system's timers.
"""

import argparse
import re
import signal
import tempfile
import time
import warnings
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import framed, peak_megabytes, simulated
from tqdm import tqdm

import robfit
from robfit.sklearn import RobustClassifier, RobustRegressor

TICK = 0.02  # seconds between the signals that stand for Ctrl-C
BUDGET = 0.1  # seconds for which quick work is repeated
LIMIT = 10.0  # seconds after which work is stopped


@dataclass(frozen=True)
class Size:
    rows: int = 2000
    columns: int = 50
    effects: int = 4
    levels: int = 0


@cache
def data(size, family="gaussian"):
    """AR(0.5) predictors, of which a fiftieth of the rows are far out; a tenth of y is wrong."""
    n, rng = size.rows, np.random.default_rng(0)
    x = simulated(n, size.columns)[0]
    real = rng.choice(size.columns, min(size.effects, size.columns), replace=False)
    eta = x[:, real] @ rng.choice([-2.0, 2.0], len(real)) / np.sqrt(len(real))
    factor = {}
    if size.levels:
        codes = rng.permutation(n) % size.levels
        eta, factor = eta + rng.standard_normal(size.levels)[codes], {"g": pd.Categorical(codes)}
    bad, mean = rng.random(n) < 0.1, np.exp(1 + eta / 4)
    if family in ("binomial", "quasibinomial"):
        y = np.where(bad & (rng.random(n) < 0.2), eta < 0, rng.random(n) < expit(eta))
    elif family in ("poisson", "quasipoisson"):
        y = rng.poisson(mean * np.where(bad, 10, 1))
    elif family == "negbin":
        y = rng.poisson(rng.gamma(4, mean / 4) * np.where(bad, 10, 1))
    elif family == "gamma":
        y = rng.gamma(4, mean * np.where(bad, 20, 1))
    elif family == "tweedie":
        y = rng.gamma(2 * rng.poisson(np.sqrt(mean)), np.sqrt(mean) * np.where(bad, 20, 1))
    else:
        y = eta + 0.5 * rng.standard_normal(n) + 20 * bad
    x[: n // 50] *= 3
    return framed(x, y.astype(float)).assign(**factor)


# Each of these takes a size and returns the work to be timed.


def on_frame(function, size, **options):
    return partial(function, "y ~ .", data(size, options.get("family", "gaussian")), **options)


def on_arrays(function, size, family="gaussian"):
    frame = data(size, family)
    x = pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy(float)
    return partial(function, x, frame["y"].to_numpy())


@cache
def fitted(size):
    return robfit.fit("y ~ .", data(size))


def on_fit(function, size):
    return partial(function, fitted(size), data(size))


def saved_and_loaded(model, _):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "fit"))
        return robfit.load(Path(folder, "fit"))


def drawn(kind, model, _):
    figure = Figure()
    model.plot(kind, ax=figure.subplots())
    with tempfile.TemporaryFile() as file:
        figure.savefig(file, format="png")


OPTIONS = [
    *(
        {"loss": each}
        for each in ["huber", "welsch", "cauchy", "hampel", "classical", "lad", "lts"]
    ),
    *(
        {"penalty": each}
        for each in ["scad", "mcp", "lasso", "enet", "ridge", "adaptive", "learned", "none"]
    ),
    *({"lam": each} for each in ("robebic", "cv")),
    *({"loss": each, "lam": "cv"} for each in ("lad", "lts")),
    *({"loss": each, "penalty": "none"} for each in ("lad", "lts")),
    {"loss": "lad", "penalty": "enet"},
    {"loss": "lad", "penalty": "adaptive", "lam": "wlj", "group_terms": False},
    *({"family": each} for each in ["binomial", "poisson", "negbin", "gamma", "tweedie"]),
    *({"family": each} for each in ("quasipoisson", "quasibinomial")),
    {"family": "binomial", "loss": "lts"},
    *({"leverage": each} for each in ("mallows", "hill-ryan", "schweppe")),
    {"family": "poisson", "leverage": "schweppe"},
    {"family": "poisson", "loss": "huber", "leverage": "hill-ryan"},
    *(
        {"family": each, "loss": "tukey", "leverage": "schweppe"}
        for each in ("poisson", "binomial")
    ),
    {"l1_bound": 3.0},
    {"loss": "lad", "l1_bound": 3.0},
    {"limits": (-0.5, 0.5), "group_terms": False},
]
METHODS = {
    "summary()": lambda m, _: str(m.summary()),
    "confint()": lambda m, _: m.confint(),
    "debiasing all columns": lambda m, _: m.confint(list(m.coef.index), method="debiased"),
    "bootstrap, 10 resamples": lambda m, _: m.confint(level=0.8, method="bootstrap", resamples=10),
    "stability, 10 halves": lambda m, _: m.stability(subsamples=10),
    "outliers()": lambda m, _: m.outliers(),
    "influence()": lambda m, _: m.influence(),
    "diagnostics()": lambda m, _: m.diagnostics(),
    "anova()": lambda m, _: m.anova(),
    "predict(data)": lambda m, frame: m.predict(frame),
    "prediction intervals": lambda m, frame: m.predict(frame, interval="prediction"),
    "save and load": saved_and_loaded,
    **{
        f"plot({kind!r})": partial(drawn, kind)
        for kind in ("residuals", "outliers", "coef", "path")
    },
}
FEATURES = {
    "fit": partial(on_frame, robfit.fit),
    "fit_matrix": partial(on_arrays, robfit.fit_matrix),
    "path": partial(on_frame, robfit.path),
    "path_matrix": partial(on_arrays, robfit.path_matrix),
    "RobustRegressor": partial(on_arrays, RobustRegressor().fit),
    "RobustClassifier": partial(on_arrays, RobustClassifier().fit, family="binomial"),
    **{
        ", ".join(f"{key}={value!r}" for key, value in options.items()): partial(
            on_frame, robfit.fit, **options
        )
        for options in OPTIONS
    },
    **{name: partial(on_fit, method) for name, method in METHODS.items()},
}


class OverLimit(KeyboardInterrupt):
    pass


def watched(work):
    """The CPU time, infinite past the limit, and the longest that a signal had to wait."""
    ticks = [time.process_time()]

    def tick(*_):
        ticks.append(time.process_time())
        if ticks[-1] - ticks[0] > LIMIT:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise OverLimit

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
    try:
        work()
    except OverLimit:
        return np.inf, np.diff(ticks).max()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    ticks.append(time.process_time())
    return ticks[-1] - ticks[0], np.diff(ticks).max()


def measured(feature, size):
    """The best time and the longest wait; NaN if robfit refuses the size."""
    runs = []
    try:
        work = feature(size)
        while sum(seconds for seconds, _ in runs) < BUDGET:
            runs.append(watched(work))
    except robfit.InputError:
        return np.nan, 0.0
    return min(seconds for seconds, _ in runs), max(wait for _, wait in runs)


def growth(after, before):
    if np.isinf(after) and np.isfinite(before):
        return f"over {LIMIT / before:.0f}"
    return after / before if np.isfinite(after + before) else None


def survey(feature, usual):
    """A row of the table."""
    factor = replace(usual, levels=10)
    for small in (Size(200, 10), Size(200, 10, levels=3)):  # these load the compiled code
        measured(feature, small)
    sizes = {"usual": usual, "factor": factor, "levels": replace(factor, levels=100)}
    for name in ("rows", "columns", "effects"):
        sizes[name] = replace(usual, **{name: 10 * getattr(usual, name)})
    seconds, waits = {}, {}
    for name, size in sizes.items():
        seconds[name], waits[name] = measured(feature, size)
    return {
        "Usual (s)": seconds["usual"],
        "Rows": growth(seconds["rows"], seconds["usual"]),
        "Columns": growth(seconds["columns"], seconds["usual"]),
        "Effects": growth(seconds["effects"], seconds["usual"]),
        "With a factor (s)": seconds["factor"],
        "Levels": growth(seconds["levels"], seconds["factor"]),
        "Peak (MB)": peak_megabytes(feature(sizes["rows"])) if seconds["rows"] < LIMIT else None,
        "Wait (s)": max(waits.values()),
    }


def time_features(only, usual=Size()):
    warnings.simplefilter("ignore", robfit.RobfitWarning)
    names = [name for name in FEATURES if re.search(only, name)]
    bar = tqdm(names, disable=None, leave=False)
    return [{"Feature": name} | survey(FEATURES[name], usual) for name in bar]


def shown(value):
    """To two digits."""
    if isinstance(value, float):
        rounded = f"{float(f'{value:.2g}'):g}"
        return {"nan": "refused", "inf": f"over {LIMIT:g}"}.get(rounded, rounded)
    return value


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="")
    parser.add_argument("--rows", type=int, default=Size.rows)
    parser.add_argument("--columns", type=int, default=Size.columns)
    arguments = parser.parse_args()
    threadpool_limits(1)
    rows = time_features(arguments.only, Size(arguments.rows, arguments.columns))
    table = [{key: shown(value) for key, value in row.items()} for row in rows]
    print(tabulate(table, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
