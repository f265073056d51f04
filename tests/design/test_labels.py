"""Labels that were typed in two ways, and rows of totals. Any other warning fails a test."""

import numpy as np
import pandas as pd
import pytest

from robfit import InputError, RobfitWarning
from robfit.design import from_formula, from_matrix


def built(counts, term="g", kind=object):
    g = pd.Series(np.repeat(list(counts), list(counts.values())), dtype=kind)
    return from_formula(f"y ~ {term}", pd.DataFrame({"y": np.sin(g.index), "g": g}), context={})


@pytest.mark.parametrize("typed", ["river bank ", "river\xa0bank", "river  bank", " river bank"])
def test_stray_spaces_are_refused(typed):
    counts = {"river bank": 20, "field": 20, typed: 1}
    with pytest.raises(InputError, match=r"'g' has labels.*\(1\) beside 'river bank' \(20\)"):
        built(counts)
    assert len(built(counts, "factor(g)").names) == 2
    with pytest.warns(RobfitWarning, match="look alike"):
        built(counts, kind="category")


@pytest.mark.parametrize("term", ["g", "C(g, contr.sum)"])
@pytest.mark.parametrize(
    "counts",
    [
        {"Male": 20, "male": 15},
        {"M": 20, "m": 1},
        {"AA": 30, "aa": 1},
        {"caf\xe9": 9, "cafe\u0301": 8},
    ],
)
def test_another_case_or_encoding_warns(counts, term):
    with pytest.warns(RobfitWarning, match="'g' has labels that look alike"):
        assert "look alike" in built(counts, term).notes[0]


@pytest.mark.parametrize(
    "counts",
    [
        {"AA": 15, "Aa": 20, "aa": 12},
        {"AA": 81, "Aa": 18, "aa": 1},
        {"WD ": 20, "New": 9, "All": 5},
    ],
)
def test_genotypes_and_padding_without_a_twin_are_labels(counts):
    design = built(counts)
    assert len(design.names) == 2
    assert not design.notes


def sales(label):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"site": ["a", "b"] * 15, "x": rng.uniform(1, 9, 30), "y": rng.gamma(5, size=30)}
    )
    data.loc[30] = [label, data["x"].sum(), data["y"].sum()]
    return data.round(1)


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ .", sales("Total")),
        ("log(y) ~ log(x)", sales(None).sample(frac=1, random_state=0)),
        ("y ~ .", sales("Grand total").assign(y=np.cos(range(31)))),
    ],
)
def test_a_row_of_totals_is_named(formula, data):
    with pytest.warns(RobfitWarning, match="totals .* row 30"):
        from_formula(formula, data, context={})
    assert not from_formula(formula, data.drop(30), context={}).notes
    assert len(from_formula(formula, data, subset=data.index < 30, context={}).y) == 30


def test_a_row_of_totals_in_a_matrix():
    data = sales("Total")
    with pytest.warns(RobfitWarning, match="totals .* row 30"):
        from_matrix(data[["x"]], data["y"])
