"""Save results in the current format, which every later version must open whole.

    python tests/reference/make_saved.py tests/reference/saved_2_wide.pickle.gz

Run it once for each new format, and keep the earlier files.
When a format gains parts, save their cases in a further file: a second argument is a pattern for
the names of the cases.

The file is a pickled dict from a case's name to a dict of plain values:

    pickle    the bytes of a pickled Fit, Path or scikit-learn estimator
    data      new rows to predict at, as a dict of lists or an array; None for the fit's own
    predict   further keywords for `predict`
    expected  what the result gave before it was saved, by the names in `of_fit` and `of_path`

The case "lambda" holds the bytecode of Python 3.11 in formats 1 and 2, so its function must be
defined again. The case "polars" needs polars, and those named "sklearn ..." scikit-learn.
"""

import gzip
import pickle
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import robfit
from robfit import CV, fit, fit_matrix

N = 40
PLAIN = "y ~ a + b + c"


def make_data():
    rng = np.random.default_rng(1)
    a, b, c, noise = rng.standard_normal((4, N)).round(2)
    g, trials = np.resize(["u", "v", "w"], N), rng.integers(3, 9, N)
    y = 1 + 2 * a - b + 2 * (g == "v") + noise / 2
    y[[3, 17]] += 15
    chance = 1 / (1 + np.exp(-1.5 * a))
    t, hits = rng.uniform(1, 3, N).round(2), rng.binomial(trials, chance)
    columns = {
        "y": y,
        "a": a,
        "b": b,
        "c": c,
        "g": g,
        "t": t,
        "grade": pd.Categorical.from_codes(rng.integers(0, 3, N), ["lo", "mid", "hi"], True),
        "flag": rng.random(N) < chance,
        "count": rng.poisson(t * np.exp(1 + 0.6 * a)),
        "spread": rng.negative_binomial(2, 2 / (2 + np.exp(2 + 0.6 * a))),
        "cost": rng.gamma(8, np.exp(0.4 * a) / 8).round(3),
        "hits": hits,
        "trials": trials,
        "fold": np.arange(N) % 4,
        "site": rng.permutation(N) // 4,
    }
    return pd.DataFrame(columns).assign(answer=lambda d: np.where(d.flag, "yes", "no"))


D = make_data()
NEW = D.iloc[[0, 1, 2, 5, 8]].assign(a=lambda d: 0.9 * d.a).to_dict("list")
X = D[["a", "b", "c"]].to_numpy()
WIDE = np.random.default_rng(2).standard_normal((20, 45)).round(1)
WIDE_Y = 4 * WIDE[:, 0] + np.sin(np.arange(20)) / 2


def on(formula, names, **options):
    """A fit to the named columns alone, since a pickle holds all of its data."""
    return fit(formula, D[names.split()], **options)


def plain(**options):
    return on(PLAIN, "y a b c", **options)


def losses_and_penalties():
    return {
        "default": plain(),
        "huber lasso": plain(loss=robfit.Huber(c=1.5), penalty="lasso"),
        "tukey mcp": plain(loss=robfit.Tukey(efficiency=0.9), penalty=robfit.MCP(2.5, 0.8)),
        "welsch adaptive": plain(loss="welsch", penalty="adaptive"),
        "cauchy enet": plain(loss="cauchy", penalty=robfit.ElasticNet(0.7), lam=0.1),
        "hampel scale": plain(loss="hampel", penalty="none", scale=0.6),
        "classical": plain(loss="classical", penalty=robfit.SCAD(3.0), relax=False),
        "ridge": plain(penalty="ridge", lam=CV(3)),
        "lad": plain(loss="lad"),
        "quantile wlj": plain(loss=robfit.Quantile(0.3), penalty="adaptive", lam=robfit.WLJ()),
        "quantile cv": plain(loss=robfit.Quantile(0.7), penalty="enet", lam=CV(3)),
        "quantile scale": plain(loss=robfit.Quantile(0.3), penalty="none", scale=0.6),
        "quantile bound": plain(loss="lad", penalty="lasso", lam=0.01, l1_bound=1.5),
        "trimmed": plain(loss="lts", penalty="lasso"),
        "trimmed raw": plain(loss=robfit.Trimmed(0.8, reweight=False), penalty="lasso", lam=0.05),
        "trimmed h": plain(loss=robfit.Trimmed(h=30), penalty="none"),
        "trimmed scale": plain(loss="lts", lam=0.1, scale=0.6),
        "trimmed cv": plain(loss=robfit.Trimmed(h=32), penalty="enet", lam=CV(3)),
    }


def families():
    binomial, raw = {"family": "binomial"}, robfit.Trimmed(0.9, reweight=False)
    probit, cloglog = robfit.Binomial("probit"), robfit.Binomial("cloglog")
    counts = "count ~ a + b + offset(log(t))"
    return {
        "logical": on("flag ~ a + b", "flag a b", **binomial),
        "text probit": on("answer ~ a + b", "answer a b", family=probit, lam=0.02),
        "cbind cloglog": on("cbind(hits, trials - hits) ~ a", "hits trials a", family=cloglog),
        "shares": on(
            "I(hits / trials) ~ a + b",
            "hits trials a b",
            weights="trials",
            loss="classical",
            lam=CV(3),
            **binomial,
        ),
        "binomial trimmed": on("flag ~ a + b", "flag a b", loss="lts", lam=0.03, **binomial),
        "binomial raw": on("flag ~ a + b", "flag a b", loss=raw, lam=0.03, **binomial),
        "separation": on("I(a > 0) ~ a + b", "a b", penalty="none", **binomial),
        "poisson offset": on(counts, "count a b t", family=robfit.Poisson(0)),
        "overdispersed": on("spread ~ a + b", "spread a b", family="poisson", lam=0.05),
        "poisson leverage": on(counts, "count a b t", family="poisson", leverage="schweppe", lam=0),
        "gamma": on("cost ~ a + b", "cost a b", family="gamma"),
        "gamma weights": on("cost ~ a", "cost a t", family="gamma", weights="t", penalty="none"),
    }


def options():
    zeros = np.where(np.arange(N) % 9 == 0, 0, D.t)
    matrix = np.triu(np.ones((3, 3)))
    return {
        "mallows": plain(loss="huber", leverage="mallows"),
        "hill-ryan b": plain(leverage=robfit.HillRyan(b=1.5), lam=0.1),
        "schweppe B": plain(loss="huber", leverage=robfit.Schweppe(2, matrix), lam=0.1),
        "lad mallows B": plain(loss="lad", leverage=robfit.Mallows(B=[1, 2, 1]), lam=0.05),
        "ebic": plain(lam=robfit.EBIC(0.5), standardize=False, unpenalized="c"),
        "robebic": plain(lam=robfit.RobEBIC(), penalty_factor={"a": 0.5, "c": 2}),
        "cv column": on(PLAIN, "y a b c fold", penalty="lasso", lam=CV("fold", rule="1se")),
        "cv array": plain(penalty="lasso", lam=CV(np.arange(N) % 3), relax=True),
        "cv groups": on(PLAIN, "y a b c site", lam=CV(3, groups="site"), seed=4),
        "fixed relaxed": plain(penalty="lasso", lam=0.3, relax=True),
        "bound": plain(loss="huber", penalty="lasso", lam=0.01, l1_bound=1.5),
        "weights column": on(PLAIN, "y a b c t", weights="t", lam=0.1),
        "weights zeros": plain(weights=zeros, lam=0.1),
    }


def formulas():
    outside, k = D.c.to_numpy() + D.b.to_numpy() ** 2, 2  # noqa: F841
    block = X[:, 1:]  # noqa: F841
    bend = lambda values: values * abs(values)  # noqa: E731, F841
    base, whole = D[["y", "a", "b", "c"]], {"penalty": "none", "loss": "huber"}
    holes = base.assign(a=base.a.mask(base.index % 13 == 4))
    levels = pd.MultiIndex.from_product([list("pqrs"), range(N // 4)], names=["block", "plot"])
    return {
        "factors": on("y ~ a * g + grade + flag", "y a g grade flag", **whole),
        "single columns": on("y ~ a + b + g", "y a b g", group_terms=False),
        "grouped": on("y ~ poly(a, 2) + b + g + factor(fold)", "y a b g fold"),
        "bases": on("y ~ ns(a, 2) + bs(b, df = 4) + scale(c) + cut(t, 3)", "y a b c t", **whole),
        "no intercept": on("y ~ 0 + g + a + offset(-b)", "y g a b", lam=0.05),
        "dropped rows": fit("y ~ .", holes, lam=0.1),
        "variable": fit("y ~ a + outside", base, **whole),
        "variable matrix": fit("y ~ a + block", base, **whole),
        "constant": fit("y ~ I(k * a) + I(b - mean(b)) + np.log(t)", base.assign(t=D.t), **whole),
        "lambda": fit("y ~ bend(a) + b", base, **whole),
        "string labels": fit(PLAIN, base.rename(index="row {}".format), lam=0.1),
        "date labels": fit(PLAIN, base.set_axis(pd.date_range("2020-01-01", periods=N)), lam=0.1),
        "two labels": fit(PLAIN, base.set_axis(levels), lam=0.1),
        "polars": fit("y ~ a + g", pl.DataFrame(D[["y", "a", "g"]].to_dict("list")), **whole),
        "dict": fit("y ~ a + g", D[["y", "a", "g"]].to_dict("list"), **whole),
    }


def stages():
    """Fits whose record has the parts of a learned prior, a screen, a law or fixed effects."""
    spoilt = D[list("yabcg")].mask(np.eye(N, 5, 1, dtype=bool) | np.eye(N, 5, -9, dtype=bool))
    spoilt.loc[20, "a"] = -999
    counts = "spread ~ a + b"
    return {
        "learned": plain(penalty="learned"),
        "cells": fit("y ~ .", spoilt, na_action="fill"),
        "frequencies": on(PLAIN, "y a b c trials", frequencies="trials"),
        "treatment clusters": on(PLAIN, "y a b c site", treatment="c", cluster="site"),
        "limits": plain(limits={"a": (0, 1.5)}),
        "negbin": on(counts, "spread a b", family="negbin"),
        "quasipoisson": on(counts, "spread a b", family=robfit.QuasiPoisson("sqrt")),
        "quasibinomial": on("I(hits / trials) ~ a", "hits trials a", family="quasibinomial"),
        "tweedie": on("I(cost * count) ~ a + b", "cost count a b", family="tweedie"),
        "fixed effects": on("y ~ a + b | g + fold", "y a b g fold"),
        "fixed counts": on("count ~ a | g", "count a g", family="poisson", cluster="g"),
    }


def coupled_and_sparse():
    times, rng = "Surv(cost, flag) ~ a + b", np.random.default_rng(3)
    x = rng.random((500, 2000)) < 0.004
    x[:, 0] = rng.random(500) < 0.2
    y, against = (3 * x[:, 0] + rng.standard_normal(500)).round(1), robfit.Multinomial("v")
    by_strata = on(f"{times} + strata(g)", "cost flag a b g", family="cox", penalty="none")
    return {
        "multinomial": (
            on("g ~ a + y", "g a y", family=against, lam=0.05),
            NEW | {"y": [1] * 5},
            {},
        ),
        "multinomial of two": (on("answer ~ a", "answer a", family="multinomial"), NEW, {}),
        "cox": (on(times, "cost flag a b", family="cox", lam=0.05), NEW, {}),
        "cox strata": (by_strata, NEW, {"type": "survival", "times": [0.5, 1.0]}),
        "sparse": (fit_matrix(1.0 * x, y), 1.0 * x[:2], {}),
    }


def cases():
    """Each name, with its result, its new rows and the keywords for `predict`."""
    results = losses_and_penalties() | families() | options() | formulas() | stages()
    results["path"] = robfit.path("y ~ a + b + g", D[["y", "a", "b", "g"]], penalty="lasso")
    results["path of a fit"] = results["cv column"].path
    results["path trimmed"] = robfit.path(PLAIN, D[list("yabc")], loss="lts", lam=[0.5, 0.05])
    found = {name: (result, NEW, {}) for name, result in results.items()}
    y, rows, t = D.y.to_numpy(), 0.9 * X[:5], D.t.to_numpy()
    pairs = np.column_stack([D.hits, D.trials - D.hits])
    shifted = fit_matrix(X, y, offset=t, intercept=False, lam=0.1)
    regressor = robfit.sklearn.RobustRegressor(lam=0.1).fit(X, y)
    classifier = robfit.sklearn.RobustClassifier(lam=0.02).fit(X, D.answer.to_numpy())
    found |= coupled_and_sparse()
    return found | {
        "variable": (results["variable"], NEW | {"outside": [0.1, 0.5, 1, 2, 3]}, {}),
        "variable matrix": (results["variable matrix"], None, {}),
        "text probit": (results["text probit"], NEW, {"type": "class"}),
        "gamma": (results["gamma"], NEW, {"type": "link"}),
        "matrix offset": (shifted, rows, {"offset": t[:5]}),
        "matrix frame": (fit_matrix(D[["a", "b", "c"]], D.y, lam=0.1), NEW, {}),
        "matrix pairs": (fit_matrix(X, pairs, family="binomial", lam=0.05), rows, {}),
        "wide": (fit_matrix(WIDE, WIDE_Y), 0.9 * WIDE[:5], {}),
        "wide ridge": (fit_matrix(WIDE, WIDE_Y, penalty="ridge", lam=CV(3)), 0.9 * WIDE[:5], {}),
        "path matrix": (robfit.path_matrix(X, y, loss="huber", lam=[1, 0.1, 0.01]), rows, {}),
        "sklearn regressor": (regressor, rows, {}),
        "sklearn classifier": (classifier, rows, {}),
    }


def array(values):
    """Numbers, or else text, so that the expected values need only NumPy to open."""
    if values is None:
        return None
    values = np.array(values)
    return values.astype(str) if values.dtype == object else values


def of_path(path):
    names = ("lams", "coef", "criterion", "criterion_se")
    return {f"path.{name}": array(getattr(path, name)) for name in names} | {
        "path.chosen": None if path.chosen is None else int(path.chosen)
    }


def of_fit(model, refit=True):
    """What a fit refuses to compute is left out."""
    by_row = ("fitted", "residuals", "robustness_weights", "leverage_weights")
    found = {name: array(getattr(model, name)) for name in ("coef", "penalized_coef", *by_row)}
    found |= {name: getattr(model, name) for name in ("lam", "scale", "objective")}
    found["names"] = array(model.coef.index)
    computed = {
        "influence": lambda: array(model.influence()),
        "diagnostics": lambda: array(model.diagnostics()),
        "vcov": lambda: array(model.vcov("hc0")),
        "outliers": lambda: np.array([str(label) for label in model.outliers().index], dtype=str),
    } | ({"update.nobs": lambda: model.update().nobs} if refit else {})
    for name, compute in computed.items():
        with suppress(robfit.RobfitError):
            found[name] = compute()
    return found | of_path(model.path)


def saved(result, data, keywords):
    stored = pickle.dumps(result)
    expected = {"predictions": array(result.predict(data, **keywords))}
    if isinstance(result, robfit.Fit):
        expected |= of_fit(result)
        try:  # the caller's variables are not saved, so a saved fit may be unable to refit
            pickle.loads(stored).update()
        except robfit.InputError:
            expected.pop("update.nobs", None)
    elif isinstance(result, robfit.Path):
        expected |= of_path(result) | {"scale": result.scale}
    return {"pickle": stored, "data": data, "predict": keywords, "expected": expected}


if __name__ == "__main__":
    target, pattern = [*sys.argv, ""][1:3]
    warnings.simplefilter("ignore", robfit.RobfitWarning)
    everything = {name: saved(*case) for name, case in cases().items() if re.match(pattern, name)}
    Path(target).write_bytes(gzip.compress(pickle.dumps(everything), mtime=0))
