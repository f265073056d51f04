"""The influence function at new rows."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.design import Design, NewRows
from robfit.estimate.record import Estimate
from robfit.inference.influence import Expansion
from robfit.objective.families import Family, Response
from robfit.objective.leverage import WeighedSample
from robfit.objective.sample import Sample
from robfit.sparsity import dense


def columns_read(estimate: Estimate, expansion: Expansion) -> Ints:
    """Of the design: the model's, and those on which a row's leverage weight and spread rest."""
    if isinstance(estimate.sample, WeighedSample):
        return np.arange(estimate.data.x.shape[1])
    slopes = expansion.basis.slopes
    return slopes if estimate.spread is None else np.union1d(slopes, estimate.spread.columns)


def influence_at(
    design: Design,
    estimate: Estimate,
    expansion: Expansion,
    given: NewRows,
    weights: Floats,
    strata: Ints | None,
) -> Floats:
    """In the expansion's basis, at rows with the `columns_read`; NaN for one that lacks a value."""
    assert given.y is not None
    x, columns, basis = dense(given.x), columns_read(estimate, expansion), expansion.basis
    known = ~np.isnan(np.column_stack([x, given.y, given.offset, weights])).any(axis=1)
    if strata is not None:
        strata = strata[known := known & (strata >= 0)]
    values = np.full((len(weights), len(basis.numbers) * basis.depth), np.nan)
    if not known.any():
        return values
    rows = NewRows(x := x[known], given.offset[known], given.index[known], given.y[known])
    sample = _sample(design, estimate.datafit.family, rows, weights[known], strata)
    if isinstance(estimate.sample, WeighedSample) and estimate.sample.weigher:
        sample = estimate.sample.weigher.applied(sample, x)
    if estimate.spread is not None:
        sample = replace(sample, spread=estimate.spread(x, columns))
    eta = estimate.coef.predict(x, columns) + rows.offset
    values[known] = expansion.at_new(basis.rows(x, columns), eta, sample)
    return values


def _sample(
    design: Design, family: Family, rows: NewRows, weights: Floats, strata: Ints | None
) -> Sample:
    """Complete new rows as a Sample. They are checked beside the fit's, which hold every class."""
    assert rows.y is not None
    labels = np.append(np.asarray(rows.index, dtype=object), np.asarray(design.index, dtype=object))
    values, both = np.concatenate([rows.y, design.y]), np.append(weights, design.weights)
    if design.strata is not None and strata is not None:
        strata = np.append(strata, design.strata.codes[0])
    response = Response(values, both, design.response, design.y_levels, labels, strata)
    return family.sample(response, np.append(rows.offset, design.offset)).take(
        np.arange(len(weights))
    )
