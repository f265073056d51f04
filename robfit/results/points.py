"""The influence function at points that the user gives."""

from typing import Any

import numpy as np
import pandas as pd

from robfit.arrays import Floats
from robfit.design import NewRows
from robfit.inference.influence import Expansion
from robfit.results.model import Model
from robfit.results.rows import checked_sample, linear_predictor, rows_of


def influence_at(
    model: Model, expansion: Expansion, newdata: Any, weights: Any, offset: Any
) -> tuple[Floats, pd.Index]:
    """In the expansion's basis; NaN for a point that lacks a value."""
    design, estimate = model._design, model._estimate
    weigher = getattr(estimate.datafit.sample, "weigher", None)
    columns = expansion.basis.slopes if weigher is None else np.arange(len(design.names))
    given = rows_of(design, newdata, columns, offset, response=True)
    prior = model._prior(newdata, given, weights)
    assert given.y is not None
    known = ~np.isnan(np.column_stack([given.x, given.y, given.offset, prior])).any(axis=1)
    values = np.full((len(prior), len(expansion.basis.numbers)), np.nan)
    if known.any():
        rows = NewRows(given.x[known], given.offset[known], given.index[known], given.y[known])
        sample = checked_sample(design, estimate.datafit.family, rows, prior[known])
        sample = sample if weigher is None else weigher.applied(sample, rows.x)
        eta = linear_predictor(estimate.coef, rows, columns)
        score = estimate.datafit.on(sample).derivatives(eta)[0]
        z = expansion.basis.rows(rows.x, columns)
        values[known] = expansion.influence(z, score, sample.weights)
    return values, given.index
