"""Wald tests and intervals."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from robfit.arrays import Floats
from robfit.design import Design
from robfit.inference.basis import inverted
from robfit.inference.covariance import Wald

TEST_COLUMNS = ("df", "chi_square", "p_value", "F", "df_error")


def critical_value(level: float, freedom: Any = np.inf) -> Any:
    return -stdtrit(freedom, (1 - level) / 2)


def t_tests(
    estimate: Floats, errors: Floats, stretch: Any, freedom: Any, level: float
) -> dict[str, Floats]:
    """The columns of a table, where an estimate's error over stretch * errors has the t law."""
    z, reach = estimate / errors, critical_value(level, freedom) * stretch * errors
    return {
        "std_error": errors,
        "z": z,
        "p_value": 2 * stdtr(freedom, -np.abs(z) / stretch),
        "lower": estimate - reach,
        "upper": estimate + reach,
    }


def coefficient_tests(wald: Wald, level: float) -> dict[str, Floats]:
    """The columns of a table of the refit's coefficients."""
    return t_tests(wald.coef, wald.errors, *wald.references, level)


def f_test(count: int, chi_square: float, f: float, freedom: float) -> dict[str, float]:
    p = chdtrc(count, count * f) if freedom == np.inf else fdtrc(count, freedom, f)
    return dict(zip(TEST_COLUMNS, (count, chi_square, p, f, freedom), strict=True))


class JointTests:
    """Of hypotheses on the refit's coefficients, by Hotelling's T^2 written as an F."""

    def __init__(self, wald: Wald) -> None:
        errors = wald.errors
        self._wald, self.known = wald, np.isfinite(errors)
        self._units = np.where(errors > 0, errors, 1)  # the data's own may overflow when squared
        self._covariance = wald.covariance_in(self._units)
        self._ways = [(way, way.covariance_in(self._units)) for way in wald.ways]

    def test(self, contrasts: Floats, values: Floats | float = 0.0) -> dict[str, float]:
        """That contrasts @ coef = values. Two ways give no smaller p-value than either alone."""
        count, used = len(contrasts), contrasts.any(axis=0)
        if not count or not self.known[used].all():
            return f_test(count, np.nan, np.nan, np.nan)
        sizes = np.abs(contrasts * self._units).max(axis=1)
        contrasts = contrasts / sizes[:, None]
        gap = contrasts[:, used] @ self._wald.coef[used] - values / sizes
        scaled = (contrasts * self._units)[:, used]
        own = scaled @ self._covariance[np.ix_(used, used)] @ scaled.T
        chi_square, tests = _quadratic(gap, own), []
        for wald, covariance in self._ways or [(self._wald, self._covariance)]:
            unbias, wishart = wald.joint_reference(contrasts)
            exact = wald.kind == "model" or wishart == np.inf  # at most one variance is estimated
            freedom = wishart if exact else np.maximum(wishart - count + 1, 1)
            both = own, scaled @ covariance[np.ix_(used, used)] @ scaled.T
            square = np.fmin.reduce([_quadratic(gap, unbias @ each @ unbias.T) for each in both])
            f = square / count * (1 if exact else freedom / wishart)
            tests.append(f_test(count, chi_square, f, freedom))
        return tests[int(np.argmax([test["p_value"] for test in tests]))]


def _quadratic(gap: Floats, covariance: Floats) -> float:
    """NaN unless the covariance is positive definite."""
    precision, loose = inverted(covariance)
    definite = not len(loose) and np.linalg.eigvalsh(precision)[0] > 0
    return float(gap @ precision @ gap) if definite else np.nan


def term_tests(design: Design, wald: Wald) -> dict[str, Any]:
    """For each selected term, the test that its coefficients are all 0, given the other terms."""
    term_of, tests = np.append(-1, design.term_of)[wald.numbers], JointTests(wald)
    terms, identity = np.unique(term_of[term_of >= 0]), np.eye(len(term_of))
    rows = [
        tests.test(identity[(term_of == term) & tests.known & wald.independent]) for term in terms
    ]
    return {"terms": terms} | {name: np.array([row[name] for row in rows]) for name in TEST_COLUMNS}
