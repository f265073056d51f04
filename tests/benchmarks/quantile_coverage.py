"""How often the default 95% intervals of unpenalized quantile fits cover five slopes."""

import numpy as np
from scipy import stats

import robfit

RUNS = 200
ERRORS = {"normal": (stats.norm(), 0), "t2": (stats.t(2), 0), "unequal": (stats.norm(), 0.5)}


def coverage(n, tau, errors, unevenness):
    rng, covered = np.random.default_rng(2027), []
    for _ in range(RUNS):
        x = rng.normal(size=(n, 5))
        noise = np.exp(unevenness * x[:, 0]) * (errors.rvs(n, rng) - errors.ppf(tau))
        model = robfit.fit_matrix(
            x, x.sum(axis=1) + noise, loss=robfit.Quantile(tau), penalty="none"
        )
        bounds = model.confint()[1:]
        covered.append((bounds.lower < 1) & (bounds.upper > 1))
    return np.mean(covered)


if __name__ == "__main__":
    print("n", "tau", *ERRORS, sep="\t")
    for n, tau in [(50, 0.5), (50, 0.9), (200, 0.5), (200, 0.9)]:
        print(
            n, tau, *(f"{coverage(n, tau, *e):.1%}" for e in ERRORS.values()), sep="\t", flush=True
        )
