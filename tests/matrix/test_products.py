"""Each product of the design equals the plain arithmetic."""

import numpy as np
from numpy.testing import assert_allclose

from robfit.matrix.standardizing import standardize


def test_products():
    rng = np.random.default_rng(0)
    x, weights, values = rng.normal(2, 3, (30, 6)), rng.random(30), rng.normal(size=30)
    centred = x - np.average(x, 0, weights)
    z = np.c_[np.ones(30), centred / np.sqrt(np.average(centred**2, 0, weights))]
    columns, some, coef = standardize(x, weights, True), np.array([4, 0, 2]), rng.random(3)
    matrix = columns.matrix
    assert_allclose(matrix.block(some), z[:, some].T)
    assert_allclose(matrix.correlate(values), values @ z)
    assert_allclose(matrix.correlate(values, some, 2.0), 2 * values @ z[:, some])
    assert_allclose(matrix.combine(some, coef, values), values + z[:, some] @ coef)
    assert_allclose(matrix.outer(some, coef), z[:, some] * coef @ z[:, some].T)
    assert_allclose(columns.gram(some, weights), z[:, some].T * weights @ z[:, some], atol=1e-12)
    levels = matrix.entry_levels(columns.starts, np.ones(7))
    levels.update(values, np.ones(7, dtype=bool), 0.0)
    assert_allclose(levels.sizes, np.abs(values @ z))
