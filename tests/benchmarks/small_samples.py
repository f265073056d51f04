"""Coverage of unpenalized 95% Wald intervals with few rows, and with few clusters.

python tests/benchmarks/small_samples.py RUNS
"""

import sys

import numpy as np
import pandas as pd

import robfit

LOSSES = ("classical", "huber", "tukey")
SIZES = ((20, 10, 0), (30, 15, 0), (60, 20, 0), (60, 20, 6))


def covered(bounds):
    """Every true coefficient is 0."""
    return np.mean(bounds["lower"] * bounds["upper"] < 0)


def few_rows(rng, n, p, outliers, loss):
    x, y = rng.normal(size=(n, p)), rng.normal(size=n) + 12 * (np.arange(n) < outliers)
    return covered(robfit.fit_matrix(x, y, loss=loss, penalty="none").confint()[1:])


def clustered(rng, sizes, treated=0, years=0):
    """x and the error each have a part that a cluster shares. w varies freely."""
    firm = np.repeat(np.arange(len(sizes)), sizes)
    year = np.arange(len(firm)) % max(years, 1)

    def shared():
        return rng.normal(size=len(sizes))[firm] + bool(years) * rng.normal(size=99)[year]

    x, w, y = rng.normal(size=(3, len(firm)))
    x = 1.0 * (firm < treated) if treated else shared() + 0.3 * x
    frame = pd.DataFrame({"x": x, "w": w, "y": y + shared(), "firm": firm, "year": year})
    model, cluster = (
        robfit.fit("y ~ x + w", frame, penalty="none"),
        ["firm", "year"][: 1 + (years > 0)],
    )
    bounds, test = model.confint(cluster=cluster), model.test("x, w", cluster=cluster)
    return covered(bounds[1:2]), covered(bounds[2:]), test["p_value"].item() > 0.05


DESIGNS = {
    "4 of 25 rows": ([25] * 4,),
    "8 of 25 rows": ([25] * 8,),
    "8 of 4 to 80 rows": (np.geomspace(4, 80, 8).astype(int),),
    "30 of 4 to 80 rows": (np.geomspace(4, 80, 30).astype(int),),
    "12, of which 2 are treated": ([25] * 12, 2),
    "10 by 12": ([12] * 10, 0, 12),
}


def row(name, shares):
    print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)


if __name__ == "__main__":
    runs = range(int(sys.argv[1]))
    for n, p, outliers in SIZES:
        found = [
            [few_rows(np.random.default_rng(run), n, p, outliers, loss) for loss in LOSSES]
            for run in runs
        ]
        row(f"{n} x {p}" + f", {outliers} outliers" * (outliers > 0), np.mean(found, axis=0))
    for name, design in DESIGNS.items():
        row(name, np.mean([clustered(np.random.default_rng(run), *design) for run in runs], axis=0))
