"""Every interval and resample under clusters: a method's own, and those of the fit."""

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.resampling.stability import _Halves

LM = {"loss": "classical", "penalty": "none"}


def panel(seed=0, firms=8, rows=20):
    rng = np.random.default_rng(seed)
    firm = np.repeat(np.arange(firms), rows)
    x, y = (rng.normal(size=firms)[firm] + 0.3 * rng.normal(size=len(firm)) for _ in range(2))
    year, w = np.arange(len(firm)) % rows, rng.normal(size=len(firm))
    return pd.DataFrame({"x": x, "w": w, "y": y, "firm": firm, "year": year})


def width(bounds):
    return (bounds["upper"] - bounds["lower"]).iloc[0]


@pytest.mark.parametrize("method", ["wald", "debiased"])
def test_eight_clusters_cover(method):
    fits = (robfit.fit("y ~ x + w", panel(seed), **LM) for seed in range(100))
    bounds = pd.concat(fit.confint("x", method=method, cluster="firm") for fit in fits)
    assert 0.9 <= np.mean(bounds["lower"] * bounds["upper"] < 0) < 1


@pytest.mark.parametrize("cluster", ["firm", ["firm", "year"]])
def test_the_methods_agree_and_are_far_wider_than_for_independent_rows(cluster):
    model = robfit.fit("y ~ x + w", panel(firms=12), **LM)
    wald = width(model.confint("x", cluster=cluster))
    assert wald > 3 * width(model.confint("x"))
    for options in ({"method": "debiased"}, {"method": "bootstrap", "resamples": 79}):
        assert 0.7 < width(model.confint("x", cluster=cluster, **options)) / wald < 1.5
    new = {"x": [1], "w": [0]}
    assert width(model.predict(new, interval="confidence", cluster=cluster)) > 3 * width(
        model.predict(new, interval="confidence")
    )


def test_the_clusters_of_the_fit_are_the_default(tmp_path):
    frame = panel()
    plain = robfit.fit("y ~ x + w", frame, **LM)
    model = plain.update(cluster="firm")
    for call in (
        lambda m, **c: m.confint(**c),
        lambda m, **c: m.confint(method="debiased", **c),
        lambda m, **c: m.confint(method="bootstrap", resamples=39, **c),
        lambda m, **c: m.predict(frame, interval="prediction", se=True, **c),
        lambda m, **c: m.anova(**c),
    ):
        pd.testing.assert_frame_equal(call(model), call(plain, cluster="firm"))
        pd.testing.assert_frame_equal(call(model, cluster=False), call(plain))
    model.save(tmp_path / "m", data=False)
    assert str(robfit.load(tmp_path / "m").summary()) == str(plain.summary(cluster="firm"))


def test_two_ways_are_never_shorter_than_one():
    model = robfit.fit("y ~ x + w", panel(rows=5), **LM)
    lengths = [model.confint(cluster=c).diff(axis=1)["upper"] for c in ("firm", "year")]
    both = model.confint(cluster=["firm", "year"]).diff(axis=1)["upper"]
    assert (both >= np.maximum(*lengths) * (1 - 1e-9)).all()
    assert "in 5 by 8 clusters" in str(model.summary(cluster=["firm", "year"]))


def test_half_samples_hold_whole_clusters():
    frame = panel(firms=9)
    model = robfit.fit("y ~ x + w", frame, loss="classical")
    halves = _Halves(model._estimate.data, model._estimate.settings, 1, frame["firm"].to_numpy())
    left, right = (frame["firm"][halves.rows(5, side)].value_counts() for side in (0, 1))
    assert left.tolist() == right.tolist() == [20] * 4
    assert left.index.intersection(right.index).empty
    assert model.stability(cluster="firm", subsamples=4).frequencies.sum() <= 1


def test_too_few_clusters_are_not_resampled():
    model = robfit.fit("y ~ x + w", panel(firms=4), loss="classical")
    with pytest.raises(robfit.InputError, match="8 clusters or more"):
        model.confint(method="bootstrap", cluster="firm")
    with pytest.raises(robfit.InputError, match="8 clusters or more"):
        model.stability(cluster="firm")
    with pytest.raises(robfit.InputError, match="one grouping or two"):
        model.vcov(cluster=["firm", "year", "x"])
