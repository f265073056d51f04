"""The part of a large sparse design that the search sees, as a small dense one.

The search takes single columns, and needs ten rows or so for each. So a factor of many levels is
left out of it and fitted by the medians of its levels, and a rare column is searched only if the
response stands out in its rows. The path may still select any of the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, issparse

from robfit import sparsity
from robfit.arrays import Floats, Ints
from robfit.matrix.groups import Groups
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.families import typical_size
from robfit.objective.scales import reweighted_scale
from robfit.start.subsets import RARE, subsample

_MANY_LEVELS = 50
_MOST_CELLS = 10_000_000
_BOUND = 3.0  # median sizes: a few outliers that meet in a rare column do not make it stand out
_ROUNDS = 3  # of medians, in turn over several factors


@dataclass(frozen=True)
class LargeFactor:
    columns: Ints  # its dummies, numbered as in a Solution
    codes: Ints  # 0 in the rows of its baseline, else the place of the row's dummy from 1
    free: bool


def large_factors(data: Data) -> list[LargeFactor]:
    """The terms of a sparse design that are many dummies, of which no row has two."""
    found = []
    for group in np.flatnonzero((np.diff(data.starts) >= _MANY_LEVELS) & issparse(data.x)):
        columns = np.arange(*data.starts[group : group + 2])
        x = data.x[:, columns]
        if np.all(sparsity.values(x) == 1) and (x @ np.ones(len(columns))).max() == 1:
            codes = (x @ np.arange(1.0, len(columns) + 1)).astype(int)
            found.append(LargeFactor(columns + 1, codes, not data.factors[group]))
    return found


def searched_part(
    data: Data, settings: Settings, size: int, rng: np.random.Generator
) -> tuple[Data, Ints | None]:
    """About `size` rows, if there are many more; and the columns left, unless all of them are.

    Those are numbered as in a Solution, and each is a term of its own.
    """
    (n, p), factors = data.x.shape, large_factors(data)
    open_columns = np.delete(np.arange(p + 1), [0, *(*f.columns for f in factors)])
    free = np.isin(open_columns, data.free)
    size = max(size, 10 * (int(free.sum()) + data.intercept))
    if not (factors or (issparse(data.x) and not free.all() and _is_unwieldy(data.x))):
        data = replace(data, x=sparsity.dense(data.x))
        return data.take(subsample(data.x, size, rng)) if n > 1.5 * size else data, None
    rows = np.sort(rng.choice(n, size, replace=False)) if n > 1.5 * size else np.arange(n)
    x = data.x[:, open_columns - 1]
    merit = np.where(free, np.inf, _squared_scores(x, data, settings))
    rare = sparsity.entry_counts(x[rows]) < RARE
    order = np.argsort(-merit, kind="stable")
    notable = order[(rare & (merit > 2 * np.log(p)))[order]][: size // RARE + free.sum()]
    chosen = np.union1d(notable, order[~rare[order]][: _MOST_CELLS // len(rows) + free.sum()])
    entries = csc_array(x[:, notable])
    own = (rng.permutation(each)[:RARE] for each in np.split(entries.indices, entries.indptr[1:-1]))
    part = data.take(np.unique(np.concatenate([rows, *own])))
    numbers, group_of = open_columns[chosen], np.repeat(data.factors, np.diff(data.starts))
    narrow = sparsity.dense(part.x[:, numbers - 1]), part.sample, data.intercept
    layout = np.arange(len(numbers) + 1), group_of[numbers - 1], np.zeros(0, dtype=int)
    return Data(*narrow, *layout), numbers


def _is_unwieldy(x: sparsity.Stored) -> bool:
    return bool(prod(x.shape) > _MOST_CELLS or sparsity.entry_counts(x).min() < RARE)


def _squared_scores(x: sparsity.Stored, data: Data, settings: Settings) -> Floats:
    """Of each column by itself, for the response with its outliers pulled in."""
    variances, scores = sparsity.moments(x, np.full(n := x.shape[0], 1 / n))[1], []
    for family, sample in settings.family.surrogates(data.sample):
        linked = family.initial_eta(sample.y, sample.weights) - sample.offset
        linked = linked - np.median(linked)
        bounded = np.clip(linked / typical_size(linked), -_BOUND, _BOUND)
        bounded -= bounded.mean()
        scores.append(np.square(bounded @ x) / variances / (bounded @ bounded))
    return np.nan_to_num(scores, posinf=0).max(axis=0)


def with_large_factors(
    data: Data, settings: Settings, coef: Solution, searched: Callable[[Data], Solution]
) -> Solution:
    """A linear model's start with the large factors that are free or that lower its scale.

    `coef` was found without them. The search is repeated on what their medians leave of y and of
    the full columns, but for the rows that are those medians.
    """
    if not (factors := large_factors(data) if settings.family.linear else []):
        return coef
    sample, y = data.sample, data.sample.y - data.sample.offset
    residuals = y - coef.predict(data.x)
    factors = [f for f in factors if f.free or _explains(f, residuals, sample.weights)]
    if not factors:
        return coef
    groups = Groups(np.array([np.unique(f.codes, return_inverse=True)[1] for f in factors]))
    full = np.flatnonzero(sparsity.entry_counts(data.x) > len(y) / 2)
    within = groups.polished(np.column_stack([y, sparsity.dense(data.x[:, full])]))
    if len(rows := np.flatnonzero(within[:, 0])) > 10 * (len(full) + 1):
        x = sparsity.with_columns(data.x, full, within[:, 1:])
        coef = searched(
            replace(data, x=x, sample=replace(sample, y=within[:, 0], offset=0 * y)).take(rows)
        )
    values = coef.dense(data.x.shape[1] + 1)
    for factor in factors * (_ROUNDS if len(factors) > 1 else 1):
        shifts = _medians(factor, y - values[0] - data.x @ values[1:])
        values[0] += data.intercept * shifts[0]
        values[factor.columns] += shifts[1:] - data.intercept * shifts[0]
    return Solution(np.flatnonzero(values), values[values != 0])


def _medians(factor: LargeFactor, residuals: Floats) -> Floats:
    medians = pd.Series(residuals).groupby(factor.codes).median()
    return medians.reindex(range(len(factor.columns) + 1), fill_value=medians.median()).to_numpy()


def _explains(factor: LargeFactor, residuals: Floats, weights: Floats) -> bool:
    """Do its medians lower the residuals' variance by more than its columns cost a refit?"""
    k, left = len(factor.columns), residuals - _medians(factor, residuals)[factor.codes]
    before, after = (
        reweighted_scale(r * np.sqrt(weights), f) for r, f in ((residuals, 0), (left, k))
    )
    return bool(after**2 * (1 + k / len(left)) < before**2)
