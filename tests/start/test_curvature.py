"""A log link on a predictor that is a size: its largest rows are right, unless they are not."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array

import robfit


def sized(family, seed=0, n=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.standard_normal(n), "size": rng.lognormal(0, 1.3, n)})
    means = 5 * frame["size"] * np.exp(0.3 * frame["a"])
    if family == "gamma":
        return frame.assign(y=rng.gamma(8, means / 8))
    if family == "tweedie":
        return frame.assign(y=rng.gamma(rng.poisson(np.sqrt(means)), np.sqrt(means)))
    return frame.assign(y=rng.poisson(means))


def classical(frame, family, **options):
    return robfit.fit("y ~ .", frame, family=family, loss="classical", penalty="none", **options)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negbin", "gamma", "tweedie"])
@pytest.mark.parametrize("penalty", ["auto", "none"])
def test_the_largest_rows_are_kept_and_the_fit_is_the_classical_one(family, penalty):
    frame = sized(family)
    fit = robfit.fit("y ~ .", frame, family=family, penalty=penalty)
    assert fit.robustness_weights[frame["size"].nlargest(40).index].min() == 1
    assert fit.coef["size"] == pytest.approx(classical(frame, family).coef["size"], rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_counts_keep_their_total_also_when_stored(seed, tmp_path):
    frame = sized("poisson", seed, n=100)
    robfit.fit("y ~ .", frame, family="poisson").save(tmp_path / "fit")
    assert robfit.load(tmp_path / "fit").predict(frame).sum() == pytest.approx(frame.y.sum(), 0.1)


def test_the_noise_of_the_largest_counts_brings_in_no_idle_terms():
    idle = 0
    for seed in range(8):
        frame, rng = sized("poisson", seed), np.random.default_rng(100 + seed)
        frame[list("bcdefghij")] = rng.standard_normal((len(frame), 9))
        frame["y"] = rng.poisson(frame["y"] * rng.gamma(4, 1 / 4, len(frame)))
        idle += len(set(robfit.fit("y ~ .", frame, family="poisson").support) - {"a", "size"})
    assert idle <= 2


@pytest.mark.parametrize("recoded", [lambda x: x - 3, lambda x: -x, lambda x: 1e6 * (x + 50)])
def test_the_origin_and_the_sign_of_the_size_do_not_matter(recoded):
    frame = sized("poisson")
    fit = robfit.fit("y ~ .", frame.assign(size=recoded(frame["size"])), family="poisson")
    np.testing.assert_allclose(fit.fitted, classical(frame, "poisson").fitted, rtol=0.02)


def test_fixed_effects_keep_the_largest_rows_too():
    frame = sized("poisson", n=600).assign(g=np.arange(600) % 30)
    frame["y"] *= 1 + frame["g"] % 3
    fit = robfit.fit("y ~ a + size | g", frame, family="poisson")
    np.testing.assert_allclose(fit.coef, fit.update(loss="classical", penalty="none").coef, 0.02)


def test_a_sparse_size_with_an_offset_and_frequencies():
    rng, n = np.random.default_rng(0), 1500
    x = rng.lognormal(0, 1.3, (n, 60)) * (rng.random((n, 60)) < 0.04)
    offset, times = rng.normal(0, 0.5, n), rng.integers(1, 4, n)
    y = rng.poisson(np.exp(offset) * (2 + 5 * x[:, 0]))
    fit = robfit.fit_matrix(csc_array(x), y, family="poisson", offset=offset, frequencies=times)
    assert times @ fit.fitted == pytest.approx(times @ y, rel=0.1)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize(("column", "wrong"), [("size", 60), ("size", 99999), ("y", 3000)])
def test_wrong_rows_among_them_are_still_rejected(family, column, wrong):
    frame = sized(family)
    rows = frame.index[frame["size"] < 2][:12]
    frame.loc[rows, column] += wrong
    fit = robfit.fit("y ~ .", frame, family=family, penalty="none")
    assert list(frame.index[fit.robustness_weights == 0]) == list(rows)
    right = classical(frame.drop(rows), family)
    assert fit.coef["size"] == pytest.approx(right.coef["size"], rel=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_a_cluster_cannot_vouch_for_the_logs_against_the_other_rows(seed):
    rng = np.random.default_rng(seed)
    size = rng.exponential(1, 400)
    y = rng.poisson(rng.gamma(4, 3 * np.exp(0.6 * size) / 4))
    size[:20], y[:20] = size[:20] + 10, y[:20] * 10
    fit = robfit.fit_matrix(size[:, None], y, family="poisson", penalty="none")
    assert fit.coef.iloc[1] == pytest.approx(0.6, abs=0.08)


def test_overdispersion_gives_way_only_where_it_costs_the_total():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 4, (600, 1)), rng.gamma(1, 1, 600)
    right, levelling = np.exp(1.5 * x[:, 0] - 1), 40 * np.exp(-8 * np.exp(-1.5 * x[:, 0]))
    fit = robfit.fit_matrix(x, rng.poisson(right * noise), family="poisson")
    assert fit.family.theta == pytest.approx(1, abs=0.2)
    y = rng.poisson(levelling * noise)
    assert robfit.fit_matrix(x, y, family="negbin").fitted.sum() > 1.1 * y.sum()
    fit = robfit.fit_matrix(x, y, family="poisson")
    assert fit.family.label.startswith("Quasi-Poisson")
    assert fit.fitted.sum() == pytest.approx(y.sum(), rel=0.02)
