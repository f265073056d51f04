"""Simulated classes and survival times with a few strong effects, and ways to spoil them."""

import numpy as np
import pandas as pd
from scipy.special import softmax

FORMULAS = {"cox": "Surv(time, dead) ~ .", "multinomial": "y ~ ."}
SPOILS = {
    "cox": ("clean", "long lives", "early deaths", "both", "mild", "far rows"),
    "multinomial": ("clean", "least likely", "random labels", "mild", "far rows"),
}
_HAZARDS = np.array([1.0, -1.0, 0.8, -0.8])
_CLASSES = np.array([[2, -2, 0], [0, 2, -2], [-1.5, 0, 1.5], [1, 1, -2]])


def drawn(family, n, p, spoil="clean", seed=0, share=0.05):
    """A frame, its true slopes, and which of its rows are wrong."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    for j in range(1, p):
        x[:, j] = 0.3 * x[:, j - 1] + np.sqrt(0.91) * x[:, j]
    strong = _HAZARDS if family == "cox" else _CLASSES
    slopes = np.zeros((p, *strong.shape[1:]))
    slopes[np.arange(4) * (p // 4)] = strong
    make = _times if family == "cox" else _labels
    response, wrong = make(x, slopes, spoil, round(share * n) * (spoil != "clean"), rng)
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(p)])
    return frame.assign(**response), slopes, np.isin(np.arange(n), wrong)


def _times(x, slopes, spoil, count, rng):
    eta, n = x @ slopes, len(x)
    life, limit = rng.exponential(np.exp(-eta)), rng.exponential(5, n)
    time, dead, order = np.minimum(life, limit), life < limit, np.argsort(eta)
    late = {"long lives": count, "both": count // 2}.get(spoil, 0)
    early = {"early deaths": count, "both": count - count // 2}.get(spoil, 0)
    wrong = np.append(order[n - late :], order[:early])
    time[order[n - late :]], dead[order[n - late :]] = time.max() * 1.1, False
    time[order[:early]], dead[order[:early]] = time.min() * rng.random(early), True
    if spoil == "mild":  # just improbable enough to pull, and to pass one by one
        wrong = order[n - count :]
        time[wrong], dead[wrong] = 6 * np.exp(-eta[wrong]), False
    if spoil == "far rows":
        wrong = np.argsort(-time)[: 2 * count : 2]
        x[wrong] += 4 * np.sign(slopes)
    return {"time": time, "dead": dead}, wrong


def _labels(x, slopes, spoil, count, rng):
    chances, n = softmax(x @ slopes, axis=1), len(x)
    y = (chances.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
    wrong = rng.permutation(n)[:count]
    if spoil == "least likely":
        wrong = np.argsort(chances.min(axis=1))[:count]
        y[wrong] = chances[wrong].argmin(axis=1)
    if spoil == "random labels":
        y[wrong] = (y[wrong] + rng.integers(1, 3, count)) % 3
    if spoil == "mild":  # the labels whose chance is nearest to 0.2%
        gaps = np.abs(np.log(chances / 0.002))
        wrong = np.argsort(gaps.min(axis=1))[:count]
        y[wrong] = gaps[wrong].argmin(axis=1)
    if spoil == "far rows":
        x[wrong] += 4 * np.sign(slopes[:, 0])
        y[wrong] = (x[wrong] @ slopes).argmin(axis=1)
    return {"y": np.array(["a", "b", "c"])[y]}, wrong
