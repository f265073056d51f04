"""An estimate on repeated rows, told in the rows that the user gave."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Ints
from robfit.estimate.record import Estimate
from robfit.model.data import Data


def gathered(estimate: Estimate, data: Data, origins: Ints) -> Estimate:
    """`origins` gives the row of `data` that each of the estimate's rows is a copy of."""
    copies = data.sample.copies
    if not isinstance(copies, np.ndarray):
        return estimate
    first, cut = np.searchsorted(origins, np.arange(len(copies))), estimate.cut
    own = estimate.data.take(first)
    if own.given is None:
        own = replace(own, x=data.x)
    else:  # the screen has replaced cells
        own = replace(own, given=data.x, unweighed=data.sample)
    return replace(
        estimate,
        nobs=round(data.sample.count),
        data=replace(own, sample=replace(own.sample, copies=copies)),
        sample=replace(estimate.sample.take(first), copies=copies),
        weights=np.add.reduceat(estimate.weights, first),
        eta=estimate.eta[..., first],
        cut=None if cut is None else replace(cut, rows=cut.rows[first]),
    )
