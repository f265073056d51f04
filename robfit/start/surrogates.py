"""A first fit for a coupled family, from searches on simpler problems."""

from dataclasses import replace

import numpy as np

from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.refit import Refitter
from robfit.model.settings import Settings
from robfit.objective.datafits import datafit_for
from robfit.objective.scales import TIGHT_RAMP
from robfit.solvers.base import ROUGH
from robfit.start.extremes import saturating_rows
from robfit.start.refinement import Start, refine
from robfit.start.search import Search


def from_surrogates(
    data: Data, settings: Settings, search: Search, rng: np.random.Generator
) -> Start:
    """It sets out from the terms that any search finds, and the rows that surprise none."""
    family, columns, kept = settings.family, data.free, np.ones(len(data.sample), dtype=bool)
    problems = zip(family.surrogates(search.sample), family.surrogates(data.sample), strict=True)
    for (simpler, seen), (_, sample) in problems:
        own = replace(search, family=simpler, sample=seen)
        coef = own.coefficients(own.run(rng))
        columns = np.union1d(columns, data.whole_groups(coef.support))
        eta = coef.predict(data.x) + sample.offset
        scores = simpler.estimated(settings.loss, sample, eta, len(coef.columns)).normal_scores(
            sample, eta
        )
        kept &= (np.abs(scores) <= TIGHT_RAMP[0]) | (not settings.loss.robust)
    strata = family.strata(data.sample)
    kept |= (2 * np.bincount(strata, kept) < np.bincount(strata))[strata]  # a rare class stays
    if settings.loss.robust:
        kept &= ~saturating_rows(data.x, columns)
    sample = replace(data.sample, kept=1.0 * kept)
    refitter = Refitter(data, columns, kept * sample.weights * sample.copies)
    fit = refitter.stabilized(datafit_for(family, settings.loss, sample), Solution(), ROUGH)
    return refine(data, settings, fit.coef, family.completed(sample, fit.eta))
