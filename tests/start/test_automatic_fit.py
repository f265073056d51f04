"""The default fit on contaminated data, against least squares on the true terms and good rows."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import robfit
from tests.support.scenarios import SCENARIOS, error_and_oracle


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_error_is_near_the_oracles(name):
    runs = (error_and_oracle(SCENARIOS[name](np.random.default_rng(seed))) for seed in range(3))
    good = (run for run in runs if run.error < 2 * run.oracle)  # a broken fit has 5 or more
    assert len(list(islice(good, 2))) == 2  # of three


def test_hbk_flags_the_bad_leverage_points_alone():
    assert robfit.fit("Y ~ .", robfit.datasets.load("hbk")).outliers().index.tolist() == [
        *range(10)
    ]


@pytest.mark.parametrize("penalty", ["none", "auto"])
def test_the_giant_stars_do_not_turn_the_slope(penalty):
    model = robfit.fit("log.light ~ log.Te", robfit.datasets.load("starsCYG"), penalty=penalty)
    assert model.coef["log.Te"] > 2
    assert model.outliers().index.tolist() == [10, 19, 29, 33]


def test_nci60_finds_the_keratin_that_pairs_with_the_response():
    model = robfit.fit("KRT18 ~ .", robfit.datasets.load("nci60"), loss="tukey", penalty="scad")
    genes = robfit.datasets.load("nci60_genes")
    symbols = genes.set_index(genes.columns[0]).iloc[:, 0]
    assert 0 < len(model.support) < 10
    assert {"KRT8", "KRT18"} & set(symbols[model.support])


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "huber", "penalty": "lasso"}, {"penalty": "adaptive"}, {"penalty": "ridge"}],
    ids=str,
)
def test_equivariance(options):
    rng = np.random.default_rng(1)
    sample = SCENARIOS["vertical"](rng)
    x, y = pd.DataFrame(sample.x[:, :120]).add_prefix("x"), sample.y
    moved = (x * 10.0 ** rng.uniform(-4, 4, 120) * rng.choice([-1, 1], 120) + 3).iloc[:, ::-1]
    plain = robfit.fit_matrix(x, y, **options)
    other = robfit.fit_matrix(moved, 7 - 1000 * y, **options)
    assert set(other.support) == set(plain.support)
    assert (7 - other.fitted.to_numpy()) / 1000 == pytest.approx(plain.fitted.to_numpy(), abs=1e-5)
    assert robfit.fit_matrix(x, y, **options).coef.equals(plain.coef)


def test_a_rare_level_survives_the_subsample_of_tall_data():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.standard_normal((30_000, 3)), np.arange(30_000) < 8])
    y = x @ [1, 0, -1, 12] + rng.standard_normal(30_000)
    for penalty in ("scad", "none"):
        assert robfit.fit_matrix(x, y, penalty=penalty).coef["x4"] == pytest.approx(12, abs=1.5)


def test_terms_that_separate_few_rows_by_chance_are_not_selected():
    false = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((80, 150))
        y = rng.random(80) < expit(x[:, :3] @ [2, -2, 1.5])
        false += len(set(robfit.fit_matrix(x, y, family="binomial").support) - {"x1", "x2", "x3"})
    assert false <= 3


def test_overdispersed_counts_keep_their_total():
    samples = [SCENARIOS["poisson_overdispersed"](np.random.default_rng(seed)) for seed in range(4)]
    models = [robfit.fit_matrix(sample.x, sample.y, family="poisson") for sample in samples]
    ratio = sum(model.fitted.sum() for model in models) / sum(sample.y.sum() for sample in samples)
    assert ratio == pytest.approx(1, abs=0.03)
    assert np.mean([model.family.theta for model in models]) == pytest.approx(0.5, abs=0.1)


def test_a_wild_cell_on_the_right_side_does_not_hide_its_column():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 4))
    y = rng.random(200) < expit(2 * x[:, 0])
    x[0, 0], y[0] = 1e9, True
    assert robfit.fit_matrix(x, y, family="binomial", penalty="lasso", lam=0.05).coef["x1"] > 0.5
