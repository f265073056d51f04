"""The parts of a prediction, and their standard errors."""

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.estimate.record import Estimate, Model
from robfit.inference.covariance import Wald


def column_means(estimate: Estimate) -> Floats:
    """At which, as in R, the selected columns' parts are 0. Without an intercept, 0 itself."""
    return estimate.data.x[:, estimate.slopes].mean(axis=0) * estimate.data.intercept


def term_parts(model: Model, term_of: Ints, x: Floats) -> Floats:
    """A column for each selected term. x holds the selected columns, less their means."""
    parts = x * model.coef.at(model.slopes + 1)
    firsts = np.unique(term_of[model.slopes], return_index=True)[1]
    return np.add.reduceat(parts, firsts, axis=1) if len(firsts) else parts


def term_errors(wald: Wald, term_of: Ints, x: Floats) -> Floats:
    """Of those parts, in the refit."""
    units, slopes = np.where(wald.errors > 0, wald.errors, 1), wald.numbers > 0
    covariance = wald.covariance_in(units)[np.ix_(slopes, slopes)]
    terms, x = term_of[wald.numbers[slopes] - 1], x * units[slopes]
    variances = np.empty((len(x), len(np.unique(terms))))
    for place, term in enumerate(np.unique(terms)):
        own = terms == term
        variances[:, place] = np.sum(x[:, own] @ covariance[np.ix_(own, own)] * x[:, own], axis=1)
    return np.sqrt(variances.clip(0))
