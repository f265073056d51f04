"""Tame data of each family for tests to spoil, and the models to try on them."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import robfit

ROW = np.arange(100)
LOSSES = {
    "gaussian": ("auto", "huber", "hampel", "classical", "lad", "lts"),
    "binomial": ("auto", "tukey", "classical", "lts"),
    "poisson": ("auto", "huber", "welsch", "classical"),
    "gamma": ("auto", "huber", "cauchy", "classical"),
}
PENALTIES = ("scad", "none", "lasso")


def tame(family: str, n: int = 100, seed: int = 0) -> pd.DataFrame:
    """x1 and x2 matter, and x3 does not."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, 3)), columns=["x1", "x2", "x3"])
    eta = frame["x1"] - 0.8 * frame["x2"]
    y = {
        "gaussian": lambda: eta + 0.5 * rng.standard_normal(n),
        "binomial": lambda: rng.binomial(1, expit(1.5 * eta)),
        "poisson": lambda: rng.poisson(np.exp(1 + 0.6 * eta)),
        "gamma": lambda: np.exp(eta) * rng.gamma(8, 1 / 8, n),
    }[family]()
    return frame.assign(y=1.0 * y)


def with_cell(frame: pd.DataFrame, column: str, value: float) -> pd.DataFrame:
    """Row 7 is the spoilt one."""
    return frame.assign(**{column: frame[column].mask(frame.index == 7, value)})


def models(*families: str, robust: bool = False, turn: int = 0) -> pytest.MarkDecorator:
    """Parametrizes `model`: each family and loss, with the penalties in turn; and the defaults."""
    penalties, found = cycle(np.roll(PENALTIES, turn).tolist()), []
    for family in families or LOSSES:
        found += [
            (family, loss, next(penalties))
            for loss in LOSSES[family]
            if not (robust and loss == "classical")
        ]
        found.append((family, "auto", "scad"))
    found = list(dict.fromkeys(found))
    options = [dict(zip(("family", "loss", "penalty"), each, strict=True)) for each in found]
    return pytest.mark.parametrize("model", options, ids=list(map("-".join, found)))


def fit(data, model: dict, formula: str = "y ~ .", **options) -> robfit.Fit:
    return robfit.fit(formula, data, **model | options)


def answers(result: robfit.Fit) -> dict[str, np.ndarray]:
    """What each method says, as numbers. None may be NaN."""
    tables = {
        "summary": result.summary().table,
        "prediction": result.predict(interval="prediction"),
        "confidence": result.predict(interval="confidence"),
        "confint": result.confint(),
        "outliers": result.outliers(all=True).drop(columns="kind"),
        "influence": result.influence(),
        "diagnostics": result.diagnostics(),
        "anova": result.anova(),
    }
    assert result.converged
    assert [name for name, table in tables.items() if table.isna().any(axis=None)] == []
    return {name: table.to_numpy(dtype=float) for name, table in tables.items()}
