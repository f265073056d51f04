"""Data on which one rule of the start decides the result."""

import numpy as np
import pandas as pd
import pytest

import robfit
from tests.support.scenarios import SCENARIOS, error_and_oracle


def test_many_equal_effects_are_found_from_the_learned_fits_ranking():
    errors = []
    for seed in range(6):
        rng, beta = np.random.default_rng(seed), 1.0 * (np.arange(1000) < 16)
        x = rng.normal(size=(100, 1000))
        m = robfit.fit_matrix(x, x @ beta + 0.5 * rng.normal(size=100))
        errors.append(np.linalg.norm(m.coef.to_numpy()[1:] - beta))
    assert np.sum(np.array(errors) < 0.5) >= 5


@pytest.mark.parametrize("run", [24, 32])
def test_random_weights_find_terms_whose_correlation_the_bad_rows_cancel(run):
    sample = SCENARIOS["opposite_slope"](np.random.default_rng([0, run]))
    assert error_and_oracle(sample).missed == 0


def test_a_redescending_loss_rejects_amounts_far_below_their_mean():
    """Their Pearson residuals are bounded, so the loss alone would keep them."""
    sample = SCENARIOS["gamma_leverage"](np.random.default_rng(0))
    error, oracle, *_ = error_and_oracle(sample, loss="tukey")
    assert error < 2 * oracle


def test_many_inflated_counts_do_not_pass_for_overdispersion():
    errors = []
    for seed in range(8):
        rng, beta = np.random.default_rng(seed), np.array([0.5, -0.4, 0.3, 0, 0])
        x = rng.normal(size=(200, 5))
        y = rng.poisson(np.exp(2 + x @ beta)) + 40 * (np.arange(200) < 80)
        m = robfit.fit_matrix(x, y, family="poisson")
        errors.append(np.abs(m.coef.to_numpy() - [2, *beta]).max())
    assert np.median(errors) < 0.1


@pytest.mark.parametrize("seed", [6, 8])
def test_a_start_on_one_arm_of_a_hinge_gives_way_to_the_fit_to_all_ordinary_rows(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[rng.exponential(size=300), rng.normal(size=(300, 4)), rng.random(300) < 0.3]
    y = 8 * np.maximum(x[:, 0] - 0.7, 0) + 0.3 * x[:, 1] + 0.1 * rng.normal(size=300)
    assert len(robfit.fit_matrix(x, y).outliers()) < 15


def test_a_far_value_that_recurs_in_a_tied_column_is_no_wrong_cell():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "y"])
    frame["term"] = np.where(np.arange(300) < 9, 360, rng.integers(10, 60, 300))
    assert "term" not in robfit.fit("y ~ .", frame).cells().index.get_level_values("column")


def test_few_rows_give_few_terms_unless_many_effects_are_evident():
    samples = (SCENARIOS["few_rows"](np.random.default_rng([9, run])) for run in range(25))
    false = [error_and_oracle(sample).false for sample in samples]
    assert np.mean(false) < 2
