"""The density estimate, and the methods of a fit under the check loss."""

import pickle

import numpy as np
import pytest
from scipy import stats

import robfit
from robfit.objective.density import density_at_zero, hall_sheather
from tests.support.quantile_oracle import DATA


def test_the_band_is_quantregs():
    assert hall_sheather(0.5, 100) == pytest.approx(0.209316046947, rel=1e-9)
    assert hall_sheather(0.9, 1000) == pytest.approx(0.0345994625474, rel=1e-9)


@pytest.mark.parametrize(
    "errors", [stats.norm(), stats.t(2), stats.expon()], ids=["normal", "t", "skewed"]
)
@pytest.mark.parametrize("tau", [0.1, 0.5, 0.75])
def test_the_density_is_consistent(errors, tau):
    sample = errors.ppf((np.arange(20_000) + 0.5) / 20_000) - errors.ppf(tau)
    density = density_at_zero(sample, tau, len(sample))[0]
    assert density == pytest.approx(errors.pdf(errors.ppf(tau)), rel=0.02)


def test_intervals_cover_under_unequal_spread():
    rng, tau, covered = np.random.default_rng(0), 0.75, []
    for _ in range(60):
        x = rng.normal(size=(200, 5))
        y = x.sum(axis=1) + np.exp(x[:, 0] / 2) * (rng.standard_t(4, 200) - stats.t.ppf(tau, 4))
        model = robfit.fit_matrix(x, y, loss=robfit.Quantile(tau), penalty="none")
        bounds = model.confint()[1:]
        covered.append((bounds.lower < 1) & (bounds.upper > 1))
    assert 0.91 < np.mean(covered) < 0.99


def test_weights_are_precisions_in_the_variance():
    rng = np.random.default_rng(1)
    x, weights = rng.normal(size=(5000, 1)), rng.choice([1.0, 9.0], 5000)
    y = rng.normal(size=5000) / np.sqrt(weights)
    model = robfit.fit_matrix(x, y, loss="lad", penalty="none", weights=weights)
    expected = np.pi / 2 * np.sum(weights**2) / np.sum(weights**1.5) ** 2
    for kind in ("sandwich", "model"):
        np.testing.assert_allclose(np.diag(model.vcov(kind)), expected, rtol=0.25)


def test_outliers_and_predictions_are_centred_on_the_bulk():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(2400, 2))
    y = x[:, 0] + rng.normal(size=2400)
    y[:5] -= 12
    model = robfit.fit_matrix(x[:400], y[:400], loss=robfit.Quantile(0.9))
    assert set(range(5)) <= set(model.outliers().index)
    assert len(model.outliers()) < 12
    bounds = model.predict(x[400:], interval="prediction")
    assert np.mean((bounds.lower < y[400:]) & (y[400:] < bounds.upper)) == pytest.approx(
        0.95, abs=0.025
    )


@pytest.mark.filterwarnings("ignore:.* is tied at")
@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("options", [{}, {"penalty": "enet", "lam": 0.05}], ids=str)
def test_every_method_works(kind, options):
    x, y = DATA[kind](np.random.default_rng(3), 60, 4)
    model = robfit.fit_matrix(x, y, loss=robfit.Quantile(0.6), **options)
    assert "tau = 0.6" in str(pickle.loads(pickle.dumps(model)).summary())
    tables = [model.vcov(), model.vcov("model"), model.confint(), model.influence()]
    tables += [model.predict(x[:3], interval=interval) for interval in ("confidence", "prediction")]
    tables += [model.diagnostics(), model.robustness_weights]
    assert all(np.isfinite(table.to_numpy()).all() for table in tables)
    assert model.robustness_weights.between(0, 1).all()
    assert len(model.outliers(all=True)) == 60
    assert len(model.anova()) == len(model.support)
