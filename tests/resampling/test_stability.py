"""Stability selection on data with a known truth."""

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.resampling.stability import _Halves
from tests.support.resample_data import linear, linear_fit, predictors, stable


@pytest.mark.parametrize("outliers", [0, 10])
def test_it_finds_the_effects_and_keeps_its_bound(outliers):
    false = []
    for run in range(3):
        found = stable(linear_fit(run, 100, 100, outliers), subsamples=14, seed=run)
        assert {"x1", "x5"} <= set(found.selected)
        assert found.frequencies.sum() == pytest.approx(found.terms)
        false.append(len(found.selected) - 2)
    assert np.mean(false) <= found.bound == 1


def test_the_threshold_solves_the_bound():
    found = stable(linear_fit(0), subsamples=2, terms=3, false_selections=0.5)
    assert 3**2 / ((2 * found.threshold - 1) * 30) == pytest.approx(0.5)
    assert stable(linear_fit(0), subsamples=2).threshold <= 0.75


def test_the_strongest_term_is_kept_when_there_is_room_for_one():
    assert stable(linear_fit(1, n=200), subsamples=4, terms=1).frequencies["x1"] == 1


@pytest.mark.parametrize("n", [40, 41])
def test_halves_are_disjoint_and_share_out_each_class(n):
    x, y = predictors(np.random.default_rng(0), n, 4), np.arange(n) % 10 == 0
    estimate = robfit.fit_matrix(x, y, family="binomial")._estimate
    halves = _Halves(estimate.data, estimate.settings, 1)
    for seed in range(5):
        first, second = halves.rows(seed, 0), halves.rows(seed, 1)
        assert len(first) == len(second) == 20 == len(np.setdiff1d(first, second))
        assert abs(y[first].sum() - y[second].sum()) <= 1
        assert y[first].sum() + y[second].sum() == y.sum()


@pytest.mark.parametrize(
    "options", [{"loss": "lad"}, {"loss": "lts"}, {"penalty": "enet"}, {"penalty": "adaptive"}]
)
def test_other_estimators(options):
    found = stable(linear_fit(2, outliers=5, **options), subsamples=4)
    assert found.frequencies[["x1", "x5"]].tolist() == [1, 1]


@pytest.mark.parametrize(("whole", "names"), [(True, ["g"]), (False, ["g1", "g2"])])
def test_frequencies_are_by_penalized_term(whole, names):
    x, y = linear(3, p=8)
    level = np.arange(80) % 3
    frame = pd.DataFrame(x, columns=list("abcdefhi"))
    frame = frame.assign(g=pd.Categorical(level), y=y + 3 * (level == 1))
    fit = robfit.fit("y ~ .", frame, unpenalized="a", group_terms=whole)
    found = stable(fit, subsamples=6)
    assert found.frequencies.index.tolist() == [*"bcdefhi", *names]
    assert set(found.selected) == {"e", names[0]}


def test_repr():
    found = robfit.Stability(pd.Series({"age": 0.75, "b": 0.2, "c": 1.0}), 0.75, 1.0, 2, 100)
    assert repr(found).splitlines() == [
        "Stability selection: 100 half-samples, each selecting 2 of 3 terms",
        "2 selected (*) at a frequency of 0.75 or more; expected false selections at most 1",
        "",
        "c    1.00 *",
        "age  0.75 *",
        "b    0.20",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subsamples": 7}, "even"),
        ({"terms": 31}, "terms=31"),
        ({"terms": 10}, "false_selections=1.0 .* at least 3.33"),
        ({"false_selections": 0}, "false_selections"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(robfit.InputError, match=message):
        stable(linear_fit(0), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "none"}, "selects"),
        ({"penalty": "ridge", "lam": 1}, "selects"),
        ({"n": 6}, "few"),
    ],
)
def test_fits_that_cannot_be_subsampled(options, message):
    with pytest.raises(robfit.InputError, match=message):
        stable(linear_fit(0, p=6, **options))
