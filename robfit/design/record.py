"""What the rest of robfit knows of the user's data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import pandas as pd

from robfit.arrays import Bools, Floats, Ints
from robfit.design.grouping import Grouping
from robfit.sparsity import Stored


@dataclass(frozen=True)
class NewRows:
    """New data as numbers: one row for each input row, NaN where a value is missing."""

    x: Stored  # (m, number of columns asked for)
    offset: Floats
    index: pd.Index
    y: Floats | None = None  # coded as Design.y; only when asked for


class Encoder(Protocol):
    """Turns new data into columns of the training design."""

    def encode(
        self, data: Any, columns: Ints, response: bool = False, unseen: str = "raise"
    ) -> NewRows:
        """Build only the given columns, from only the variables that they need.

        A level that the fit has not seen is an error, or with `unseen="nan"` a missing value.
        """
        ...

    def with_gaps(self, data: Any, needed: Ints, unseen: str) -> tuple[Floats, Bools]:
        """All the columns, with NaN only in the terms that lack a value or a variable.

        Also the rows that have a new level in one of the `needed` columns.
        """
        ...

    def without_rows(self) -> Encoder:
        """Without what it remembers of single training rows."""
        ...


@dataclass(frozen=True)
class Design:
    """The rows of the fit as float64 numbers, which are finite but for the gaps in x."""

    x: Stored  # (n, p) without the intercept, by columns; never written to
    y: Floats  # (n,), or (n, 2) for cbind(); labels are coded 0, 1, ... in the order of y_levels
    weights: Floats  # prior weights, all positive
    offset: Floats
    intercept: bool
    names: pd.Index  # R's name for each column of x
    term_names: pd.Index
    term_of: Ints  # each column's position in term_names; a term's columns are adjacent
    response: str
    y_levels: tuple[Hashable, ...] | None  # for a bool, text or categorical response
    formula: str | None  # None for matrix input
    index: pd.Index  # the data's labels of the n rows
    positions: Ints  # where the n rows stand in the data
    n_input: int  # rows in the data
    missing: Mapping[str, int]  # variable -> rows in which it is missing
    n_incomplete: int  # rows dropped for missing values
    notes: tuple[str, ...]  # remarks for the summary
    encoder: Encoder
    margins: Mapping[int, tuple[int, ...]] | None = None  # interaction -> the terms within it
    given_offset: bool = False  # has a formula's offset a part that new data cannot supply?
    matrices: tuple[int, ...] = ()  # terms with a matrix of the data, selected column by column
    frequencies: Floats | None = None  # how many observations each row stands for
    fills: bool = False  # are gaps in the predictors kept, as NaN, for the screen to fill?
    grouping: Grouping | None = None  # the fixed effects
    strata: Grouping | None = None  # of a survival model, as one term

    def without_rows(self) -> Design:
        """Enough to name coefficients and to encode new data."""
        rows = {name: getattr(self, name)[:0] for name in ("x", "y", "weights", "offset", "index")}
        rows["grouping"] = self.grouping and self.grouping.without_rows()
        rows["strata"] = self.strata and self.strata.without_rows()
        return replace(
            self,
            positions=self.positions[:0],
            encoder=self.encoder.without_rows(),
            frequencies=None,
            **rows,
        )
