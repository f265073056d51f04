"""Every feature's time, on a small, a wide and a tall design."""

import warnings
from functools import partial

import pandas as pd
from timing import framed, simulated, timed

import robfit

SHAPES = [(21, 3), (100, 1000), (200, 20000), (50000, 50)]
CHOICES = {
    "loss": ["huber", "welsch", "cauchy", "hampel", "classical", "lad", "lts"],
    "penalty": ["mcp", "lasso", "enet", "ridge", "adaptive"],
    "leverage": ["mallows", "hill-ryan", "schweppe"],
    "lam": ["robebic", "cv"],
    "family": ["binomial", "poisson", "gamma"],
    "l1_bound": [5.0],
}


def with_factors(frame):
    """A tenth of the columns, at most 200, cut into four levels."""
    names = frame.columns[1::10][:200]
    return frame.assign(**{name: pd.qcut(frame[name], 4, labels=list("abcd")) for name in names})


def features(n, p):
    """Pairs of a name and a function that returns what is to be timed."""
    x, y = simulated(n, p)
    frame = framed(x, y)

    def fit_with(option, value):
        data = framed(*simulated(n, p, value)) if option == "family" else frame
        return partial(robfit.fit, "y ~ .", data, **{option: value})

    def method(name, *arguments):
        model = robfit.fit("y ~ .", frame)
        return lambda: getattr(model, name)(*arguments)

    def estimator():
        from robfit.sklearn import RobustRegressor

        return partial(RobustRegressor().fit, x, y)

    yield "fit", lambda: partial(robfit.fit, "y ~ .", frame)
    yield "fit_matrix", lambda: partial(robfit.fit_matrix, x, y)
    yield "RobustRegressor", estimator
    yield "path", lambda: partial(robfit.path, "y ~ .", frame)
    yield "factors", lambda: partial(robfit.fit, "y ~ .", with_factors(frame))
    for option, values in CHOICES.items():
        for value in values:
            yield f"{option}={value!r}", partial(fit_with, option, value)
    for name in ("summary", "confint", "outliers", "influence"):
        yield f"{name}()", partial(method, name)
    yield "predict(data)", partial(method, "predict", frame)


def time_features(only):
    """Seconds, a row for each feature and a column for each shape."""
    table = {}
    warnings.simplefilter("ignore", robfit.RobfitWarning)
    for n, p in SHAPES:
        for name, prepare in features(n, p):
            if only in name:
                row = table.setdefault(name, {"feature": name})
                row[f"{n:,} x {p:,}"] = timed(prepare(), budget=0.3)[0]
    return list(table.values())
