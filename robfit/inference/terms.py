"""The parts of a prediction, and their standard errors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from robfit.arrays import Bools, Floats, Ints
from robfit.estimate.record import Estimate, Model
from robfit.inference.basis import quadratic
from robfit.inference.covariance import Wald
from robfit.sparsity import Stored, selected


def column_means(estimate: Estimate) -> Floats:
    """At which, as in R, the selected columns' parts are 0. Without an intercept, 0 itself."""
    return estimate.data.x[:, estimate.slopes].mean(axis=0) * estimate.data.intercept


def _by_term(term_of: Ints, x: Any, means: Floats) -> Iterator[tuple[Bools, Any, Floats]]:
    """Each term's places, its columns, and the means that sparse ones have yet to lose."""
    for term in np.unique(term_of):
        block, centre = selected(x, np.flatnonzero(own := term_of == term)), means[own]
        yield (own, block, centre) if issparse(block) else (own, block - centre, 0 * centre)


def term_parts(model: Model, term_of: Ints, x: Stored, means: Floats) -> Floats:
    """A column for each selected term. x holds the selected columns, which have these means."""
    coef, terms = model.coef.at(model.slopes + 1), _by_term(term_of[model.slopes], x, means)
    parts = [block @ coef[own] - centre @ coef[own] for own, block, centre in terms]
    return np.reshape(parts, (len(parts), x.shape[0])).T


def term_errors(wald: Wald, term_of: Ints, x: Stored, means: Floats) -> Floats:
    """Of those parts, in the refit."""
    units, slopes = np.where(wald.errors > 0, wald.errors, 1), wald.numbers > 0
    covariance, variances = wald.covariance_in(units)[np.ix_(slopes, slopes)], []
    for own, block, centre in _by_term(term_of[wald.numbers[slopes] - 1], x, means):
        block, centre = block * units[slopes][own], centre * units[slopes][own]
        pulled = (within := covariance[np.ix_(own, own)]) @ centre
        variances.append(quadratic(block, within) - 2 * (block @ pulled) + centre @ pulled)
    return np.sqrt(np.reshape(variances, (len(variances), x.shape[0])).T.clip(0))
