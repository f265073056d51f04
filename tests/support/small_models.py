"""Small data sets of each family, with a factor, weights, an offset and a few bad rows."""

import numpy as np
import pandas as pd
from scipy.special import expit

FORMULA = "y ~ x1 + x2 + x3 + x4 + g + offset(t)"


def small_frame(family: str = "gaussian", n: int = 90, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 4))
    frame = pd.DataFrame(x * [1, 10, 0.1, 1] + [0, 50, 0, 2], columns=["x1", "x2", "x3", "x4"])
    frame["g"] = rng.permutation(np.resize(list("abc"), n))
    frame["t"], frame["w"] = rng.uniform(-0.2, 0.2, n), rng.integers(1, 4, n).astype(float)
    eta = x @ [1, -0.5, 0.25, 0] + 0.7 * (frame["g"] == "b") + frame["t"]
    frame["y"] = {
        "gaussian": lambda: eta + 0.5 * rng.standard_normal(n) + 8 * (np.arange(n) < 4),
        "binomial": lambda: rng.binomial(1, expit(1.5 * eta)),
        "poisson": lambda: rng.poisson(np.exp(1 + 0.6 * eta)) + 40 * (np.arange(n) < 4),
        "gamma": lambda: np.exp(eta) * rng.gamma(8, 1 / 8, n) * (1 + 30 * (np.arange(n) < 4)),
    }[family]()
    frame.loc[4:6, "x1"] += 4
    return frame.set_axis([f"r{row}" for row in range(n)])


def wide_arrays(n: int = 30, p: int = 600) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(1)
    x = rng.standard_normal((n, p))
    return x, 2 * x[:, 0] - x[:, 1] + rng.standard_normal(n)
