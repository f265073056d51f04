"""Many outliers can pass for overdispersion. A second search, under the strict family, tells."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.families import Family
from robfit.objective.glm.counts import saturated
from robfit.objective.glm.family import GLMFamily
from robfit.objective.sample import Sample
from robfit.start.evidence import choice_deviance, terms_deviance
from robfit.start.refinement import Start, refine
from robfit.start.search import Search

_MASKING = 3.0  # the factor of the variance from which it could hide outliers


def unmasked(data: Data, settings: Settings, search: Search, start: Start) -> Start:
    """The start, or a likelier one with a narrower law and fewer rows."""
    strict, eta = start.family.strict, start.fit.eta
    if start.kept is None or strict is None:
        return start

    def narrower(family: Family) -> bool:
        own, wide = (each.pearson_residuals(data.sample, eta) for each in (family, start.family))
        return bool(np.median(own**2 / (wide**2 + 1e-300)) > _MASKING)

    if not narrower(strict):
        return start
    search = replace(search, family=strict)
    coef = search.coefficients(search.run(np.random.default_rng(settings.seed)))
    other = refine(data, settings, coef, settings.family)
    likelier = narrower(other.family) and _deviance(data, other) < _deviance(data, start)
    return other if likelier else start


def _deviance(data: Data, start: Start) -> float:
    """-2 log likelihood, with the cost of naming the terms and the rejected rows."""
    sample, family = data.sample, start.family
    assert start.kept is not None and isinstance(family, GLMFamily)
    kept, terms = start.kept > 0.5, len(start.fit.coef.support)
    deviance = rows_deviance(family, sample.take(kept), start.fit.eta[kept])
    deviance += terms * np.log(len(kept)) + terms_deviance(terms, data.x.shape[1])
    if not kept.all():
        deviance += _of_rejected(family, sample.take(~kept), start.fit.eta[~kept])
    return float(deviance + choice_deviance(int(np.sum(~kept)), len(kept)))


def _of_rejected(family: GLMFamily, sample: Sample, eta: Floats) -> float:
    """They have their own level and spread, and follow x as the others do or not at all."""
    own, fitted = (
        family.initial_eta(np.full(len(eta), np.mean(values)), sample.weights)
        for values in (sample.y, family.mean(eta))
    )
    deviances = [
        rows_deviance(family.classically(sample, each, 0), sample, each)
        for each in (own, own + eta - fitted)
    ]
    return float(np.nanmin(deviances))


def rows_deviance(family: GLMFamily, sample: Sample, eta: Floats) -> float:
    """-2 log likelihood."""
    squares = np.square(family.deviance_residuals(sample, eta) / family.scale)
    return float(
        np.sum(sample.copies * (squares - 2 * saturated(family, sample.y, sample.weights)))
    )
