import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import robfit
from robfit.objective.scales import m_scale, median_scale, reweighted_scale

KINDS = [robfit.Huber, robfit.Tukey, robfit.Welsch, robfit.Cauchy, robfit.Hampel]
POINTS = np.linspace(-12, 12, 97) + 0.0123


@pytest.mark.parametrize("kind", [*KINDS, robfit.Classical])
def test_the_formulas_are_each_others_derivatives(kind):
    loss, step = kind(), 1e-6
    for function, derivative in ((loss.rho, loss.psi), (loss.psi, loss.psi_prime)):
        slope = (function(POINTS + step) - function(POINTS - step)) / (2 * step)
        assert slope == pytest.approx(derivative(POINTS), abs=1e-7)
    assert loss.weight(POINTS) * POINTS == pytest.approx(loss.psi(POINTS))
    assert loss.rho(np.zeros(1)) == 0
    assert loss.weight(np.zeros(1)) == loss.psi_prime(np.zeros(1)) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("efficiency", [0.85, 0.95])
def test_the_constant_gives_the_efficiency(kind, efficiency):
    loss = kind(efficiency=efficiency)

    def mean(function):
        knots = [min(loss.c * knot, 9) for knot in loss.knots]
        return 2 * quad(lambda u: function(np.array(u)) * norm.pdf(u), 0, 10, points=knots)[0]

    assert mean(lambda u: u * loss.psi(u)) ** 2 / mean(lambda u: loss.psi(u) ** 2) == pytest.approx(
        efficiency, abs=1e-7
    )


@pytest.mark.parametrize("kind", KINDS)
def test_huge_residuals_give_finite_values(kind):
    loss, huge = kind(), np.array([-1e300, 1e300])
    for function in (loss.rho, loss.psi, loss.psi_prime, loss.weight):
        assert np.isfinite(function(huge)).all()


@pytest.mark.parametrize("scale", [median_scale, m_scale, reweighted_scale])
def test_scales_are_consistent_and_resist_outliers(scale):
    residuals = 3 * np.random.default_rng(0).standard_normal(50_000)
    assert scale(residuals) == pytest.approx(3, rel=0.015)
    residuals[:15_000] = 1e200
    assert 2.9 < scale(residuals) < 5.3


@pytest.mark.parametrize(
    "make",
    [
        lambda: robfit.Tukey(c=-1),
        lambda: robfit.Tukey(c=4, efficiency=0.9),
        lambda: robfit.Huber(efficiency=0.5),
        lambda: robfit.SCAD(a=2),
        lambda: robfit.MCP(alpha=1.5),
        lambda: robfit.EBIC(gamma=-1),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(robfit.InputError):
        make()


@pytest.mark.parametrize("loss", [robfit.Huber(), robfit.Tukey(c=3)])
def test_compiled_derivatives_are_those_of_the_formulas(loss):
    y, size = np.array([-1e100, -7, -2, -0.0, 0.4, 1.2, 5, np.nan]), np.arange(1.0, 9)
    eta, rate = np.full(8, 0.1), np.full(8, 0.7)
    u = (y - eta) * rate
    expected = size * loss.psi(u), size * rate * loss.psi_prime(u)
    np.testing.assert_allclose(loss.derivatives(y, eta, rate, size), expected, rtol=1e-13)
