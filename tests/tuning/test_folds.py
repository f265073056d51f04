"""What the folds spare themselves changes neither their honesty nor their errors."""

import numpy as np
import pytest

import robfit
from robfit.tuning import cross_validation, folds, sketch

FOLD_OF = np.arange(100) % 4


def sample(p=30):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, p))
    return x, x[:, :3] @ [2, -1, 1] + 0.5 * rng.standard_normal(100)


def fold_starts(monkeypatch, x, y):
    found, start = [], folds._start
    with monkeypatch.context() as patch:
        patch.setattr(folds, "_start", lambda *task: found.append(start(*task)) or found[-1])
        robfit.fit_matrix(x, y, penalty="enet", lam=robfit.CV(FOLD_OF))
    return [start for start, *_ in found]


def test_a_folds_start_does_not_learn_from_its_held_out_rows(monkeypatch):
    x, y = sample()
    first, second = (
        fold_starts(monkeypatch, x, each)[0] for each in (y, y + 0.5 * x[:, 9] * (FOLD_OF == 0))
    )
    assert np.array_equal(first.fit.eta, second.fit.eta)
    assert np.array_equal(first.weights, second.weights)


def test_every_fold_rejects_bad_leverage(monkeypatch):
    x, y = sample()
    x[:24, :3], y[:24] = x[:24, :3] / 3 + [3, -3, 3], y[:24] / 10 - 2
    for fold, start in enumerate(fold_starts(monkeypatch, x, y)):
        assert not start.weights[(np.arange(100) < 24)[fold != FOLD_OF]].any()


@pytest.mark.parametrize(
    "options",
    [{"penalty": "enet"}, {"penalty": "ridge"}, {"penalty": "scad"}, {"relax": True}],
    ids=str,
)
def test_interpolated_errors_are_those_of_solving_at_every_lambda(monkeypatch, options):
    x, y = sample()
    y[:10] += 20
    options = {"penalty": "lasso", "lam": robfit.CV(FOLD_OF)} | options
    quick = robfit.fit_matrix(x, y, **options).path.criterion
    monkeypatch.setattr(sketch, "_LONGEST_STRIDE", 1)
    full = robfit.fit_matrix(x, y, **options).path.criterion
    assert np.asarray(quick) == pytest.approx(np.asarray(full), rel=5e-3)


def test_a_path_that_overfits_ends_early_with_the_same_choice(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((600, 300))
    y = x[:, :3] @ [2, -1, 1] + rng.standard_normal(600)
    short = robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(3))
    monkeypatch.setattr(cross_validation, "_RISEN", np.inf)
    resumed = robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(3))
    monkeypatch.setattr(cross_validation, "_FEW", np.inf)
    whole = robfit.fit_matrix(x, y, penalty="lasso", lam=robfit.CV(3))
    assert len(short.path.lams) < len(whole.path.lams) and short.lam == whole.lam
    np.testing.assert_allclose(resumed.path.criterion, whole.path.criterion, rtol=5e-3)
