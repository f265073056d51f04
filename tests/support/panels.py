"""Panels whose predictors go with the effects, so that a fit without those is biased."""

import numpy as np
import pandas as pd


def panel(firms=40, years=6, columns=3, seed=0, share=0.9):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(n := firms * years), years)
    own, common = rng.normal(size=firms)[firm], rng.normal(size=years)[year]
    x = rng.normal(size=(n, columns)) + (own + common)[:, None] / 2
    data = pd.DataFrame(x).add_prefix("x").assign(firm=firm, year=year, w=rng.uniform(0.5, 2, n))
    data["y"] = 2 * x[:, 0] - x[:, 1] + 3 * own + common + rng.normal(size=n)
    data["count"] = rng.poisson(np.exp(2 + 0.5 * x[:, 0] - 0.3 * x[:, 1] + own / 2 + common / 5))
    return data.sample(frac=share, random_state=seed)


def spoiled(data, column, by, every=10):
    """The data with a column shifted in some rows, and the labels of those."""
    rows = data.index[::every]
    return data.assign(**{column: data[column] + by * data.index.isin(rows)}), rows
