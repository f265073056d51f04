"""The laws' conditional means and variances, against the textbook's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robfit.screen.normal import FactorNormal, FullNormal


@pytest.mark.parametrize("kind", ["full", "factor"])
def test_the_hidden_cells_have_their_conditional_law(kind):
    rng = np.random.default_rng(0)
    mean, loadings, noise = rng.normal(size=7), rng.normal(size=(7, 2)), rng.uniform(0.2, 1, 7)
    sigma = loadings @ loadings.T + np.diag(noise)
    law = FactorNormal(mean, loadings, noise)
    law = FullNormal(mean, np.linalg.inv(sigma), True) if kind == "full" else law
    z, hidden, slopes = rng.normal(size=(30, 7)), rng.random((30, 7)) < 0.3, rng.normal(size=7)
    found = law.given(z, hidden, slopes[np.nonzero(hidden)[1]])
    means, variances, along = [], [], []
    for row, m in zip(z, hidden, strict=True):
        gain = sigma[m][:, ~m] @ np.linalg.inv(sigma[~m][:, ~m])
        left = sigma[m][:, m] - gain @ sigma[~m][:, m]
        means += list(mean[m] + gain @ (row - mean)[~m])
        variances += list(np.diag(left))
        along.append(slopes[m] @ left @ slopes[m])
    assert_allclose(found.means, means)
    assert_allclose(found.variances, variances)
    assert_allclose(found.along, along)
