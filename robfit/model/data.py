"""The design joined with the settings that refer to its columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.design.record import Design
from robfit.errors import InputError, suggestion
from robfit.model.settings import Settings
from robfit.objective.families import Response
from robfit.objective.sample import Sample


@dataclass(frozen=True)
class Data:
    """Plain arrays, of which folds and resamples take rows."""

    x: Floats
    sample: Sample
    intercept: bool
    starts: Ints  # group g is x[:, starts[g]:starts[g + 1]]
    factors: Floats  # each group's penalty factor
    excluded: Ints  # columns, numbered as in a Solution, that are fixed at 0
    units: Ints | None = None  # rows with one code stay together in a fold
    clusters: Ints | None = None  # (rows, ways): the codes of dependent rows, in one way or two
    margins: dict[int, Ints] | None = None  # group -> the columns that must come with it

    @classmethod
    def of(cls, design: Design, settings: Settings, units: Ints | None = None) -> Self:
        rows = np.asarray(design.index)
        response = Response(design.y, design.weights, design.response, design.y_levels, rows)
        sample = Sample.plain(*settings.family.checked(response), design.offset)
        p = design.x.shape[1]
        starts = np.arange(p + 1)
        if settings.group_terms and len(design.term_names) < p:
            starts = np.append(np.flatnonzero(np.diff(design.term_of, prepend=-1)), p)
        factors = np.full(len(starts) - 1, float(settings.penalty.penalizes))
        for name, factor in (settings.penalty_factor or {}).items():
            factors[_groups_named(design, starts, "penalty_factor", name)] = factor
        for name in settings.unpenalized:
            factors[_groups_named(design, starts, "unpenalized", name)] = 0
        excluded = np.zeros(0, dtype=int)
        margins = (
            _margins(design, starts)
            if settings.hierarchy and (settings.penalty.selects or settings.penalty.dense)
            else None
        )
        layout = design.intercept, starts, factors, excluded
        return cls(design.x, sample, *layout, units, margins=margins)

    def take(self, rows: Ints | Bools) -> Self:
        units = None if self.units is None else self.units[rows]
        clusters = None if self.clusters is None else self.clusters[rows]
        sample = self.sample.take(rows)
        return replace(self, x=self.x[rows], sample=sample, units=units, clusters=clusters)

    @property
    def free(self) -> Ints:
        """The unpenalized columns, numbered as in a Solution, without the intercept."""
        return self.columns_of(self.factors == 0)

    @property
    def most_terms(self) -> int:
        """The largest model that is refitted or scored: larger ones come near interpolating."""
        n, p = self.x.shape
        return max(1, min(n - 2, 2 * n // 3 if p < n else n // 2))

    def columns_of(self, groups: Bools) -> Ints:
        """The groups' columns, numbered as in a Solution."""
        return np.flatnonzero(np.repeat(groups, np.diff(self.starts))) + 1

    def whole_groups(self, columns: Ints) -> Ints:
        """The columns of every group that has one of these, and of those groups' margins."""
        if len(self.factors) == self.x.shape[1] and not self.margins:
            return columns
        touched = np.zeros(len(self.factors), dtype=bool)
        touched[np.searchsorted(self.starts, columns - 1, side="right") - 1] = True
        lower = [(self.margins or {}).get(group, columns[:0]) for group in np.flatnonzero(touched)]
        return np.unique(np.concatenate([self.columns_of(touched), *lower]))


def _margins(design: Design, starts: Ints) -> dict[int, Ints] | None:
    if not design.margins:
        return None
    bounds = np.searchsorted(design.term_of, np.arange(len(design.term_names) + 1)) + 1
    return {
        group: np.concatenate([np.arange(bounds[t], bounds[t + 1]) for t in design.margins[term]])
        for group, term in enumerate(design.term_of[starts[:-1]].tolist())
        if term in design.margins
    }


def _groups_named(design: Design, starts: Ints, argument: str, name: str) -> Ints:
    """The groups that a term's or a coefficient's name stands for."""
    for spelling in (name, name.replace("`", "")):
        named = (design.term_names == spelling)[design.term_of]
        named = named if named.any() else design.names == spelling
        if named.any():
            break
    else:
        hint = suggestion(name, [*design.term_names, *design.names])
        raise InputError(f"{argument} names {name!r}, which is not a term of the model.{hint}")
    counts = np.add.reduceat(named.astype(int), starts[:-1])
    if np.any((counts > 0) & (counts < np.diff(starts))):
        term = design.term_names[design.term_of[np.argmax(named)]]
        raise InputError(
            f"{argument} names {name!r}, one column of the term {term!r}, which is penalized "
            "whole. Name the term, or set group_terms=False."
        )
    return np.flatnonzero(counts)
