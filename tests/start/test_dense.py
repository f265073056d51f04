"""Starts and scales with many effects, few rows, uneven noise, ties and rare levels."""

import numpy as np
import pandas as pd
import pytest

import robfit

both = pytest.mark.parametrize("options", [{}, {"loss": "tukey", "penalty": "scad"}])


def rngs(count):
    return map(np.random.default_rng, range(count))


@both
def test_outliers_do_not_hide_behind_many_effects(options):
    for rng in rngs(3):
        x = rng.normal(size=(110, 35))
        y = x.sum(axis=1) + 0.4 * rng.normal(size=110) + 12 * (np.arange(110) < 11)
        fit = robfit.fit_matrix(x, y, **options)
        assert len(fit.support) == 35 and 0.3 < fit.scale < 0.5
        assert set(range(11)) <= set(fit.outliers().index) and len(fit.outliers()) < 15


@both
def test_noise_on_few_rows_keeps_its_scale(options):
    fits = [
        robfit.fit_matrix(r.normal(size=(16, 80)), r.normal(size=16), **options) for r in rngs(15)
    ]
    assert sum(bool(fit.support) for fit in fits) <= 3
    assert 0.8 < np.median([fit.scale for fit in fits]) < 1.25


def test_the_scale_of_a_full_model_on_few_rows():
    scales = []
    for rng in rngs(25):
        x = rng.normal(size=(24, 12))
        scales.append(
            robfit.fit_matrix(x, x.sum(axis=1) + rng.normal(size=24), penalty="none").scale
        )
    assert 0.88 < np.mean(scales) < 1.15


def test_far_rows_that_lie_where_their_predictions_point_are_kept():
    """The response is nearly 0 but in a few rows, and one column of many measures it."""
    rng = np.random.default_rng(0)
    amount = np.where(np.arange(120) < 10, rng.uniform(3, 20, 120), rng.uniform(0, 1, 120))
    x = rng.normal(size=(120, 150))
    x[:, 0] = amount + 0.4 * rng.normal(size=120)
    fit = robfit.fit_matrix(x, amount + 0.05 * rng.normal(size=120))
    assert fit.coef["x1"] > 0.8 and len(fit.outliers()) <= 3


def test_a_noisier_group_has_its_own_scale_and_prediction_intervals():
    for rng in rngs(5):
        noisy = np.arange(400) < 90
        frame = pd.DataFrame(
            {"g": noisy, "y": 3 * noisy + np.where(noisy, 4, 0.5) * rng.normal(size=400)}
        )
        fit = robfit.fit("y ~ g", frame)
        assert fit.coef["gTRUE"] == pytest.approx(3, abs=1.4) and len(fit.outliers()) < 8
        limits = fit.predict({"g": [False, True]}, interval="prediction")
        np.testing.assert_allclose((limits["upper"] - limits["lower"]) / 3.92, [0.5, 4], rtol=0.35)
        assert "uneven" in str(fit.summary()) and "uneven" not in str(
            fit.update(loss="tukey").summary()
        )
        np.testing.assert_allclose(fit.influence(frame), fit.influence(), atol=1e-8)


def test_wrong_rows_on_one_side_are_no_noisier_group():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = 2 * x[:, 0] + 0.5 * rng.normal(size=300)
    x[:60, 0] += rng.uniform(5, 9, 60)
    fit = robfit.fit_matrix(x, y)
    assert set(range(60)) <= set(fit.outliers().index)
    assert "lie mostly below the fit: the fitted mean" in str(fit.summary())


@pytest.mark.parametrize("loss", ["auto", "tukey", "huber", "lts"])
@pytest.mark.parametrize("penalty", ["auto", "none"])
def test_ratings_keep_their_slope_and_an_exact_fit_stays_exact(loss, penalty):
    rng = np.random.default_rng(1)
    x, options = rng.normal(size=(300, 1)), {"loss": loss, "penalty": penalty}
    y = np.round(3 + 0.35 * x[:, 0] + 0.4 * rng.normal(size=300))
    assert robfit.fit_matrix(x, y, **options).coef["x1"] > 0.6 * np.polyfit(x[:, 0], y, 1)[0]
    steps = rng.integers(0, 5, (300, 1))
    exact = robfit.fit_matrix(steps, 2 * steps[:, 0] + 30 * (np.arange(300) < 30), **options)
    assert exact.coef["x1"] == pytest.approx(2) and len(exact.outliers()) == 30


@both
def test_one_level_of_many_keeps_its_effect_and_single_rows_stay_finite(options):
    for rng in rngs(3):
        level, x = np.append(rng.integers(0, 25, 400), [25, 26, 26]), rng.normal(size=403)
        y = x + 10 * (level == 7) + 20 * (np.arange(403) == 402) + rng.normal(size=403)
        fit = robfit.fit("y ~ x + factor(g)", {"y": y, "x": x, "g": level}, **options)
        assert (fit.fitted - x)[level == 7].mean() == pytest.approx(10, abs=1)
        assert fit.converged and fit.coef.abs().max() < 30


def test_an_exact_fit_to_most_levels_does_not_reject_the_others():
    level, rng = np.arange(90) % 9, np.random.default_rng(0)
    data = {"g": level, "x": rng.normal(size=90), "y": np.where(level < 6, level, level**2)}
    fit = robfit.fit("y ~ factor(g) + x + I(g + 0)", data)
    np.testing.assert_allclose(fit.fitted, data["y"], atol=1e-6)
