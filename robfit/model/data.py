"""The design joined with the settings that refer to its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.design.layout import Layout
from robfit.design.record import Design
from robfit.errors import InputError, suggestion
from robfit.matrix.groups import Groups
from robfit.matrix.solution import Solution
from robfit.model.limits import Limits
from robfit.model.settings import Settings
from robfit.objective.families import Response
from robfit.objective.sample import Sample
from robfit.sizes import MAX_JOINT, require_joint
from robfit.sparsity import Stored


@dataclass(frozen=True)
class Data:
    """Plain arrays, of which folds and resamples take rows."""

    x: Stored
    sample: Sample
    intercept: bool
    starts: Ints  # group g is x[:, starts[g]:starts[g + 1]]
    factors: Floats  # each group's penalty factor
    excluded: Ints  # columns, numbered as in a Solution, that are fixed at 0
    units: Ints | None = None  # rows with one code stay together in a fold
    clusters: Ints | None = None  # (rows, ways): the codes of dependent rows, in one way or two
    margins: dict[int, Ints] | None = None  # group -> the columns that must come with it
    limits: Floats | None = None  # (2, columns numbered as in a Solution): lower and upper
    layout: Layout | None = None  # without it, the cells are not screened
    given: Stored | None = None  # x as it came, if the screen has replaced any cell
    unweighed: Sample | None = None  # the sample as it came, if the screen has weighed its rows
    groups: Groups | None = None  # if a refit moves their effects, which stand in the offset

    @classmethod
    def of(
        cls,
        design: Design,
        settings: Settings,
        units: Ints | None = None,
        clusters: Ints | None = None,
    ) -> Self:
        family = settings.family
        sample = family.sample(response_of(design), design.offset)
        if design.frequencies is not None:
            sample = replace(sample, copies=design.frequencies)
        p = design.x.shape[1]
        starts = np.arange(p + 1)
        if settings.group_terms and len(design.term_names) < p:
            first = np.diff(design.term_of, prepend=-1) | np.isin(design.term_of, design.matrices)
            starts = np.append(np.flatnonzero(first), p)
        factors = np.full(len(starts) - 1, float(settings.penalty.penalizes))
        for name, factor in (settings.penalty_factor or {}).items():
            factors[groups_named(design, starts, "penalty_factor", name)] = factor
        for name in settings.unpenalized:
            factors[groups_named(design, starts, "unpenalized", name)] = 0
        excluded = np.zeros(0, dtype=int)
        intercept = design.intercept or not family.has_level  # which then only centres eta
        data = cls(design.x, sample, intercept, starts, factors, excluded, units, clusters)
        data = replace(data, layout=Layout.of(design))
        if settings.limits is not None:
            data = replace(data, **_limited(data, design, settings.limits))
        if settings.hierarchy and (settings.penalty.selects or settings.penalty.dense):
            data = replace(data, margins=_margins(data, design) or None)
        if len(sizes := np.diff(data.starts)):
            term = design.term_names[design.term_of[data.starts[np.argmax(sizes)]]]
            require_joint(sizes.max(), f"the term {term!r}")
        if len(data.free) < len(design.y):  # else the rows are too few, which is said later
            require_joint(len(data.free), "the terms without a penalty")
        return data

    def take(self, rows: Ints | Bools) -> Self:
        units = None if self.units is None else self.units[rows]
        clusters = None if self.clusters is None else self.clusters[rows]
        sample = self.sample.take(rows)
        taken = replace(
            self, x=self.x[rows], sample=sample, units=units, clusters=clusters, groups=None
        )
        if self.given is None:
            return taken
        unweighed = None if self.unweighed is None else self.unweighed.take(rows)
        return replace(taken, given=self.given[rows], unweighed=unweighed)

    def with_cells(self, x: Stored) -> Self:
        """With the screen's stand-ins."""
        return replace(self, x=x, given=self.x)

    def weighed(self, known: Floats, as_precision: bool) -> Self:
        """With each row's variance divided by `known`, or else its part in the loss multiplied."""
        sample = self.sample
        if as_precision:
            sample = replace(sample, weights=sample.weights * known)
        else:
            sample = replace(sample, leverage=sample.leverage * known)
        return replace(self, sample=sample, unweighed=self.sample)

    def as_given(self) -> Self:
        """As before the screen, which a fold or a resample repeats on its own rows."""
        if self.given is None:
            return self
        sample = self.sample if self.unweighed is None else self.unweighed
        return replace(self, x=self.given, sample=sample, given=None, unweighed=None)

    @property
    def absorbed(self) -> int:
        """The degrees of freedom of the fixed effects."""
        return 0 if self.groups is None else self.groups.rank

    @property
    def free(self) -> Ints:
        """The unpenalized columns, numbered as in a Solution, without the intercept."""
        return self.columns_of(self.factors == 0)

    @property
    def most_terms(self) -> int:
        """The largest model that is refitted or scored: larger ones come near interpolating."""
        n, p = self.x.shape
        return max(1, min(n - 2, 2 * n // 3 if p < n else n // 2, MAX_JOINT))

    def limited(self, columns: Ints) -> Bools:
        """Which of these columns, numbered as in a Solution, have a limit."""
        if self.limits is None:
            return np.zeros(len(columns), dtype=bool)
        lower, upper = self.limits[:, columns]
        return np.isfinite(lower) | np.isfinite(upper)

    def feasible(self, coef: Solution) -> Solution:
        """Clipped to the limits; the intercept takes up the median of what that changes.

        A scale must be measured here: at that of a fit beyond the limits, no row has weight.
        """
        if self.limits is None:
            return coef
        given = coef.dense(self.limits.shape[1])
        values, columns = np.clip(given, *self.limits), np.arange(len(given))
        values[0] += self.intercept * np.median(Solution(columns, given - values).predict(self.x))
        return replace(coef, columns=columns, values=values)

    def columns_of(self, groups: Bools) -> Ints:
        """The groups' columns, numbered as in a Solution."""
        return np.flatnonzero(np.repeat(groups, np.diff(self.starts))) + 1

    def whole_groups(self, columns: Ints) -> Ints:
        """The columns of every group that has one of these, and of those groups' margins."""
        if len(self.factors) == self.x.shape[1] and not self.margins:
            return columns
        touched = np.zeros(len(self.factors), dtype=bool)
        touched[np.searchsorted(self.starts, columns - 1, side="right") - 1] = True
        lower = [
            (self.margins or {}).get(group, columns[:0])
            for group in np.flatnonzero(touched).tolist()
        ]
        return np.unique(np.concatenate([self.columns_of(touched), *lower]))


def response_of(design: Design) -> Response:
    rows, strata = (
        np.asarray(design.index),
        None if design.strata is None else design.strata.codes[0],
    )
    return Response(design.y, design.weights, design.response, design.y_levels, rows, strata)


def _margins(data: Data, design: Design) -> dict[int, Ints]:
    """An interaction brings in its margins with either sign, so a limit on any of them lifts it."""
    bounds, found = np.searchsorted(design.term_of, np.arange(len(design.term_names) + 1)) + 1, {}
    for group, term in enumerate(design.term_of[data.starts[:-1]] if design.margins else ()):
        if lower := (design.margins or {}).get(term):
            columns = np.concatenate([np.arange(bounds[each], bounds[each + 1]) for each in lower])
            if not data.limited(np.append(columns, bounds[term])).any():
                found[group] = columns
    return found


def _limited(data: Data, design: Design, given: Limits) -> dict[str, Any]:
    """The fields that limits change: each column of a limited term is a group of its own."""
    p = len(design.names)
    limits, singles = np.repeat([[-np.inf], [np.inf]], p + 1, axis=1), np.arange(p + 1)
    for name, pair in given.items() if isinstance(given, Mapping) else [(None, given)]:
        columns = singles[:-1] if name is None else groups_named(design, singles, "limits", name)
        limits[:, columns + 1] = np.array(pair)[:, None]
    sizes = np.diff(data.starts)
    group_of = np.repeat(np.arange(len(sizes)), sizes)
    limited = np.isin(group_of, group_of[np.isfinite(limits[:, 1:]).any(axis=0)])
    if (whole := limited & ((sizes > 1) & (data.factors > 0))[group_of]).any():
        term = design.term_names[design.term_of[whole.argmax()]]
        raise InputError(
            f"limits hold single coefficients, but the term {term!r} is penalized whole. Set "
            'group_terms=False, or limit only other terms, as in limits={"x": (0, None)}.'
        )
    starts = np.union1d(data.starts, np.flatnonzero(limited))
    return {"starts": starts, "factors": data.factors[group_of[starts[:-1]]], "limits": limits}


def groups_named(design: Design, starts: Ints, argument: str, name: str) -> Ints:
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
