"""The shipped data sets against their listing and R's factor levels."""

import json
from pathlib import Path

import pandas as pd
import pytest

from robfit import datasets
from robfit.errors import InputError

LISTING = datasets.listing()


@pytest.mark.parametrize("name", LISTING.index)
def test_each_set_has_its_listed_size_and_a_credit(name):
    frame, entry = datasets.load(name), LISTING.loc[name]
    assert frame.shape == (entry["rows"], entry["columns"])
    assert isinstance(frame.index, pd.RangeIndex)
    assert all(entry[["description", "source", "credit", "licence"]].str.len() > 5)


def test_every_file_is_listed():
    files = (Path(__file__).parents[1] / "datasets").glob("*.csv*")
    assert {path.name.split(".")[0] for path in files} == set(LISTING.index)


def test_factors_have_the_levels_of_r():
    cases = json.loads((Path(__file__).parent / "reference" / "cases.json").read_text())
    levels = {case["data"]: case["factor_levels"] for case in cases if "factor_levels" in case}
    assert len(levels) >= 8
    for file, factors in levels.items():
        frame = datasets.load(file.removesuffix(".csv"))
        for column, expected in factors.items():
            assert list(map(str, frame[column].cat.categories)) == expected
            assert not frame[column].cat.ordered


def test_only_the_known_cells_are_missing():
    assert datasets.load("topgear").isna().sum().sum() == 120


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'stackloss'"):
        datasets.load("stakloss")
