"""The start of a linear model without a penalty."""

from dataclasses import replace

import numpy as np

from robfit.matrix.standardizing import standardize
from robfit.model.data import Data
from robfit.model.refit import Refit
from robfit.model.settings import Settings
from robfit.objective.families import fits_exactly
from robfit.objective.scales import tie_proof
from robfit.start.dense import wider_rows
from robfit.start.evidence import columns_deviance, rejection_deviance
from robfit.start.held_out import ROWS_A_COLUMN, Judge, Judged, kept_rows
from robfit.start.refinement import Start, outlying_rows, refine
from robfit.start.uneven import uneven


def full_model_start(data: Data, settings: Settings, s_estimate: Start) -> Start:
    """A named loss keeps the S-estimate, as in lmrob, unless ties have collapsed its scale.

    With few rows for each column that estimate rejects good rows. So under loss="auto" they are
    judged again out of sample, and so are all the ordinary rows; the likelier verdict stands.
    """
    start, sample = s_estimate, data.sample
    residuals = start.family.pearson_residuals(sample, start.fit.eta)
    scale = tie_proof(start.family.scale, residuals, start.fit.rank, sample.ties)
    if settings.scale is None and scale > start.family.scale:
        start = refine(data, settings, start.fit.coef, replace(start.family, scale=scale))
    if not settings.adaptive_loss or fits_exactly(start.family, sample):
        return start
    if len(sample) < ROWS_A_COLUMN * start.fit.rank and data.limits is None:
        start = _judged_again(data, settings, start)
    return uneven(data, settings, start)


def _judged_again(data: Data, settings: Settings, start: Start) -> Start:
    sample = data.sample
    kept = kept_rows(settings, start.family, start.family.normal_scores(sample, start.fit.eta))
    columns = standardize(data.x, sample.weights * kept, data.intercept)
    judge = Judge(data, settings, columns, np.full(len(columns), np.inf))
    origin = columns.from_data(start.fit.coef)
    fits = [judge.fit(origin, start.family, kept)]
    if (wider := wider_rows(data, settings, start, fits[0])) is not None:
        fits.append(judge.fit(origin, *wider))

    suspect = outlying_rows(data, start.fit, start.weights)

    def deviance(fit: Judged) -> float:
        every, model = np.arange(len(columns)), fit.model
        regression = model.weights, model.target, fit.counts.sum()
        kept = columns_deviance(columns, every[:1], every[1:], *regression, None)
        return kept + rejection_deviance(sample, fit.kept, suspect)

    fit = min(fits, key=deviance)
    refit = Refit(columns.to_data(fit.coef), fit.eta, start.fit.rank)
    return replace(start, fit=refit, family=fit.family, weights=sample.weights * fit.counts)
