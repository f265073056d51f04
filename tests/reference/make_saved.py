"""Save results in the current format, which every later version must open whole.

Run it once for each new format, with the oldest supported pandas, and keep the earlier files.
"""

import gzip
import pickle
from pathlib import Path

import robfit
from robfit.results.saved import FORMAT_VERSION

carrots, stars = robfit.datasets.load("carrots"), robfit.datasets.load("starsCYG")
shares = "I(success / total) ~ poly(logdose, 2) + block"
results = {
    "default": (robfit.fit(shares, carrots, weights="total"), carrots),
    "cv": (robfit.fit(shares, carrots, penalty="enet", lam=robfit.CV(3)), carrots),
    "lad": (robfit.fit("log.light ~ log.Te", stars, loss="lad", leverage="mallows"), stars),
    "lts": (robfit.fit("log.light ~ ns(log.Te, 2)", stars, loss="lts", penalty="none"), stars),
    "binomial": (robfit.fit(shares, carrots, weights="total", family="binomial"), carrots),
    "poisson": (
        robfit.fit("success ~ logdose + offset(log(total))", carrots, family="poisson"),
        carrots,
    ),
    "matrix": (robfit.fit_matrix(stars[["log.Te"]], stars["log.light"], family="gamma"), stars),
    "path": (robfit.path(shares, carrots, lam=[0.1, 0.01]), carrots),
}
saved = {
    name: {
        "result": result,
        "data": data,
        "coef": result.coef.to_numpy(),
        "predictions": result.predict(data).to_numpy(),
        "intervals": result.confint().to_numpy() if name != "path" else None,
    }
    for name, (result, data) in results.items()
}
target = Path(__file__).with_name(f"saved_{FORMAT_VERSION}.pickle.gz")
target.write_bytes(gzip.compress(pickle.dumps(saved), mtime=0))
