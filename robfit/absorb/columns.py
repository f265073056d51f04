"""Columns less their part in the fixed effects."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.errors import InputError
from robfit.matrix.groups import Groups
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.refit import Refitter
from robfit.objective.families import typical_size

_ROUNDING = 1e-9  # the share of a column's size that demeaning may leave in place of 0
_GLANCE = 10_000  # rows that tell a column's typical size


def identified(data: Data, groups: Groups) -> tuple[Data, Data]:
    """The data with 0 for the columns that the effects and earlier free ones span; and demeaned."""
    x = data.x - np.quantile(_glance(data.x), 0.5, axis=0, method="lower")
    ones = np.ones(len(x))
    within = cleaned(groups.demeaned(x, ones), x)
    within[:, _largest(within) <= _ROUNDING * _largest(x)] = 0
    refitter = Refitter(replace(data, x=within), data.free, ones)
    within[:, refitter.aliased - 1] = 0
    x[:, ~within.any(axis=0)] = 0
    if len(x) <= max(count := groups.rank + refitter.rank, groups.rank + 1):
        raise InputError(
            f"Too few rows: {len(x):,}, for {count:,} fixed effects and coefficients without a "
            "penalty. Give more rows, or fewer fixed effects."
        )
    return replace(data, x=x), replace(data, x=within)


def _glance(x: Floats) -> Floats:
    return x[:: len(x) // _GLANCE + 1]


def _largest(x: Floats) -> Floats:
    return np.maximum(x.max(axis=0), -x.min(axis=0))


def cleaned(centred: Floats, x: Floats) -> Floats:
    """Without the rounding errors in place of zeros, which a robust spread would take as units."""
    for column, given in zip(centred.T, _glance(x).T, strict=True):
        column[np.abs(column) < _ROUNDING * typical_size(given) * given.any()] = 0
    return centred


def demeaned(data: Data, groups: Groups, weights: Floats, coef: Solution, eta: Floats) -> Data:
    """The data with its columns demeaned under these weights, and an offset that keeps eta."""
    x = cleaned(groups.demeaned(data.x, weights), data.x)
    return replace(data, x=x, sample=replace(data.sample, offset=eta - coef.predict(x)))
