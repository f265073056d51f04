"""The products of factors' indicator columns, against the dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robfit.matrix import groups as module
from robfit.matrix.groups import Groups

RNG = np.random.default_rng(0)
ROWS = np.arange(120)
A, B, C = ROWS // 4, RNG.permutation(ROWS) % 7, RNG.permutation(ROWS) % 5
CODES = {
    "one": [A],
    "crossed": [B, A],
    "three": [A, B, C],
    "nested": [A, A // 3, B],
    "disconnected": [A, 2 * (A // 15) + ROWS % 2],
    "chain": [A, (ROWS + 2) // 4],
}


@pytest.mark.parametrize("name", CODES)
def test_demeaning_leverage_and_rank_are_those_of_the_dummies(name):
    groups, weights = Groups(np.array(CODES[name])), RNG.uniform(0.1, 3, len(ROWS))
    root, x = np.sqrt(weights)[:, None], RNG.normal(size=(len(ROWS), 2))
    dummies = root * np.hstack([np.eye(codes.max() + 1)[codes] for codes in CODES[name]])
    hat = dummies @ np.linalg.pinv(dummies, 1e-10)
    within = groups.demeaned(x, weights)
    assert_allclose(root * within, root * x - hat @ (root * x), atol=1e-10)
    assert_allclose(groups.demeaned(within, weights), within, atol=1e-10)
    assert_allclose(groups.leverages(weights), np.diag(hat), atol=1e-10)
    assert groups.rank == np.linalg.matrix_rank(dummies)


def test_approximate_leverages_add_up_to_the_rank(monkeypatch):
    groups, ones = Groups(np.array([A, B])), np.ones(len(ROWS))
    exact = groups.leverages(ones)
    monkeypatch.setattr(module, "_MOST_DENSE", 0)
    assert groups.leverages(ones).sum() == pytest.approx(groups.rank)
    assert_allclose(groups.leverages(ones), exact, atol=0.06)
