"""Bootstrap intervals, against the textbook bootstrap and on data with a known truth."""

import numpy as np
import pandas as pd
import pytest

import robfit
from robfit.parallel import task_seeds
from tests.support.resample_data import bootstrap, linear, linear_fit, predictors


def resampled_least_squares(x, y, resamples):
    design, n = np.c_[np.ones(len(y)), x], len(y)
    draws = (np.random.default_rng(seed).integers(n, size=n) for seed in task_seeds(0, resamples))
    return np.sort([np.linalg.lstsq(design[rows], y[rows])[0] for rows in draws], axis=0)


def test_without_a_penalty_it_is_the_percentile_bootstrap_of_rows():
    x, y = linear(0, p=5)
    fit = robfit.fit_matrix(x, y, loss="ls", penalty="none")
    limits = bootstrap(fit, np.arange(6), level=0.8, resamples=19)
    np.testing.assert_allclose(limits.T, resampled_least_squares(x, y, 19)[[1, -2]], atol=1e-8)


def test_a_term_that_is_left_out_spans_zero_and_its_estimate_if_added():
    x, y = linear(1, p=5)
    fit = robfit.fit_matrix(x[:, [4, 0]], y, loss="ls", lam=100, unpenalized="x1")
    lower, upper = bootstrap(fit, [2], level=0.8, resamples=19).iloc[0]
    assert lower == 0
    assert upper == pytest.approx(resampled_least_squares(x[:, [4, 0]], y, 19)[-2, 2])


def test_copies_of_rows_and_outliers_do_not_fool_it_when_p_is_large():
    fit = linear_fit(2, n=100, p=400, outliers=10)
    limits = bootstrap(fit, [1, 5, 100], resamples=39)
    assert np.all((limits["lower"] < [1.5, -1, 0]) & (limits["upper"] > [1.5, -1, 0]))
    widths = (limits["upper"] - limits["lower"]) / (2 * 1.96 * 0.5 / np.sqrt(90))
    assert np.all((widths > 0.6) & (widths < 1.8))


def test_a_falsely_selected_term_gets_an_interval_that_reaches_zero():
    x, y = linear(3, p=60)
    noise = y - 2 - 1.5 * x[:, 0] + x[:, 4]
    x[:, 30] += 1.1 * noise  # as the luckiest of very many columns would be
    fit = robfit.fit_matrix(x, y)
    assert fit.confint().loc["x31", "lower"] > 0
    assert bootstrap(fit, [31], resamples=39)["lower"].item() <= 0


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "lad"},
        {"loss": "lts"},
        {"leverage": "mallows"},
        {"penalty": "lasso", "lam": robfit.CV(3)},
    ],
)
def test_other_estimators(options):
    limits = bootstrap(linear_fit(4, p=8, outliers=5, **options), [1, 7], level=0.6, resamples=5)
    np.testing.assert_allclose(limits, [[1.5, 1.5], [0, 0]], atol=0.35)
    assert np.all(limits["lower"] < limits["upper"])


def test_counts_with_an_offset():
    rng = np.random.default_rng(5)
    x, offset = predictors(rng, 120, 6), rng.uniform(1, 3, 120)
    y = rng.poisson(np.exp(offset + 0.5 * x[:, 0]))
    fit = robfit.fit_matrix(x, y, family="poisson", offset=offset)
    limits = bootstrap(fit, [0, 1, 4], level=0.6, resamples=5)
    np.testing.assert_allclose(limits.T, [[0, 0.5, 0]] * 2, atol=0.15)


def test_the_seed_decides():
    fit = linear_fit(6, p=6)
    first, again, other = (bootstrap(fit, [1], level=0.5, resamples=3, seed=s) for s in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_a_level_of_one_row_is_warned_of_and_a_constant_has_no_interval():
    x, y = linear(7, p=7)
    x[:, 5], x[:, 6] = np.arange(80) == 3, 1.0
    with pytest.warns(robfit.RobfitWarning, match="'x6': so few rows"):
        limits = bootstrap(robfit.fit_matrix(x, y), [6, 7], level=0.8, resamples=15)
    assert limits["lower"].isna().tolist() == [False, True]


def test_too_many_terms_for_a_resample():
    with pytest.raises(robfit.InputError, match="debiased"):
        bootstrap(linear_fit(8, n=30, p=50, penalty="ridge", lam=1), [1])


@pytest.mark.parametrize("options", [{"level": 0}, {"resamples": 20}, {"seed": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(robfit.InputError, match=next(iter(options))):
        bootstrap(linear_fit(0), [1], **options)
