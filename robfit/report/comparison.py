"""Fits side by side, and a fit's numbers as other packages' tables take them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from robfit.arrays import Floats
from robfit.design import Design
from robfit.estimate.record import Model
from robfit.inference.covariance import Wald
from robfit.inference.goodness import Goodness
from robfit.inference.significance import coefficient_tests
from robfit.report import wording
from robfit.report.describe import coefficient_names, exponentiated, ratio_name, term_names
from robfit.report.summary import Report, printable, strongest, tabulated

_FORMATS = {"Rows": ",.0f", "Outliers": ",.0f", "Scale": ".4g", "R-squared": ".3f", "AIC": ".1f"}


@dataclass(frozen=True)
class Column:
    """What a table shows of one fit."""

    table: pd.DataFrame
    terms: list[str]  # of its rows
    settings: dict[str, str]
    statistics: dict[str, float]
    ratio: str

    @classmethod
    def of(cls, design: Design, model: Model, wald: Wald, goodness: Goodness) -> Self:
        """A shrunk estimate is shown without the standard error, which is that of the refit."""
        estimate, tests = (
            model.family.reported(model.coef.at(wald.columns)),
            coefficient_tests(wald, 0.95),
        )
        centred = 1 if np.array_equal(estimate, wald.coef) else np.nan
        columns = {"estimate": estimate} | {name: centred * each for name, each in tests.items()}
        settings = {
            "Response": design.response,
            "Family": model.family.name,
            "Loss": type(model.settings.loss).__name__.replace("TailW", "Tail-w"),
            "Penalty": model.settings.penalty.label.partition(" (")[0],
            "Clusters": f"{wald.clusters:,}" if wald.clusters else "",
        }
        scale = model.family.scale if model.family.has_scale else np.nan
        numbers = (goodness.nobs, goodness.outliers, scale, goodness.r_squared, goodness.aic)
        table = pd.DataFrame(columns, model.family.named(coefficient_names(design, wald.numbers)))
        statistics = dict(zip(_FORMATS, numbers, strict=True))
        return cls(
            table, term_names(design, wald.numbers), settings, statistics, ratio_name(model.family)
        )


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Report):
    """What `robfit.compare` returns. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    table : DataFrame
        A row for each coefficient, and under each fit's name the columns of `Summary.table`.
    statistics : DataFrame
        A column for each fit, with its rows, outliers, scale, R-squared and AIC.

    Examples
    --------
    >>> import robfit
    >>> m = robfit.fit("log.light ~ log.Te", robfit.datasets.load("starsCYG"), penalty="none")
    >>> m.compare().table.loc["log.Te"].xs("estimate", level=1).round(1).to_dict()
    {'Robust': 2.3, 'Classical': -0.4}
    """

    table: pd.DataFrame
    statistics: pd.DataFrame
    rows: list[list[str]]  # as printed
    remarks: list[str]

    def _tabulated(self, style: str, escape: Callable[[str], str]) -> str:
        headings, *rows = ([escape(printable(cell)) for cell in row] for row in self.rows)
        return tabulated(rows, headings, style)

    def _lines(self) -> tuple[list[str], ...]:
        return [], self.remarks, []


def side_by_side(columns: dict[str, Column], exponentiate: bool, most: int | None) -> Comparison:
    tables = {name: column.table for name, column in columns.items()}
    if exponentiate:
        tables = {name: pd.DataFrame(exponentiated(dict(t.items()))) for name, t in tables.items()}
    term_of = {n: t for c in columns.values() for n, t in zip(c.table.index, c.terms, strict=True)}
    codes = pd.factorize(np.array(list(term_of.values()), dtype=object))[0]
    order = np.argsort(codes, kind="stable")
    table = pd.concat(tables, axis=1).reindex([list(term_of)[place] for place in order])
    sizes = (
        table.xs("z", axis=1, level=1).abs().max(axis=1).mask(table.index == "(Intercept)", np.inf)
    )
    shown = strongest(sizes.to_numpy(), codes[order], most)
    cells = [
        _cells(*(table[name][c].to_numpy()[shown] for c in ("estimate", "std_error")))
        for name in tables
    ]
    rows = [["", *columns], *map(list, zip(table.index[shown], *cells, strict=True))]
    rows.append([""] * len(rows[0]))
    settings = pd.DataFrame({name: column.settings for name, column in columns.items()})
    rows += [[key, *row] for key, row in settings.iterrows() if any(row)]
    statistics = pd.DataFrame({name: column.statistics for name, column in columns.items()})
    comparable = settings.loc[["Response", "Loss"]].nunique(axis=1).max() == 1
    comparable &= statistics.loc["Rows"].nunique() == 1
    rows += [
        [key, *(wording.number(value, _FORMATS[key]) for value in row)]
        for key, row in statistics.iterrows()
        if row.notna().any() and (comparable or key != "AIC")
    ]
    ratios = {column.ratio for column in columns.values()}
    what = "Estimate" if not exponentiate else ratios.pop() if len(ratios) == 1 else "exp(Estimate)"
    remarks = [f"{what} (standard error). A blank is a coefficient that is not in the model."]
    if any(column.table["std_error"].isna().any() for column in columns.values()):
        remarks.append("A shrunken or undetermined estimate has no standard error.")
    if any(settings.loc["Loss"] != "Classical"):
        remarks.append("A robust fit's R-squared leaves out its outliers.")
    if len(shown) < len(table):
        remarks.insert(0, f"... and {len(table) - len(shown):,} more: see .table.")
    return Comparison(table, statistics, rows, remarks)


def _cells(estimates: Floats, errors: Floats) -> list[str]:
    below, above = wording.estimates([errors, estimates])
    return [
        f"{value} ({error})" if error else value for value, error in zip(above, below, strict=True)
    ]
