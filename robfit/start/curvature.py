"""Under a log link, a mean that grows like a power of a skewed predictor, and not exponentially.

A fit to the bulk of such rows overshoots the largest, which then look like bad leverage. So the
rows get a second hearing on the predictor's log. The model that is fitted stays the user's.
"""

from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np
from scipy.sparse import issparse

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.solution import Solution
from robfit.model.absorbing import refitter_for
from robfit.model.data import Data
from robfit.model.refit import Refit, Refitter
from robfit.model.settings import Settings
from robfit.objective.datafits import datafit_for
from robfit.objective.families import Family
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.links import MEAN_LINKS
from robfit.objective.sample import Sample
from robfit.solvers.base import ROUGH
from robfit.sparsity import Stored, column, selected, two_valued
from robfit.start.refinement import Start, refine
from robfit.start.reweighting import Reweighting
from robfit.start.unmasking import rows_deviance

_SKEWED = 2.0  # one extreme's distance from the median, over the other's
_FURTHER = (1, 4, 16)  # a mean with a part that does not grow is linear in a flatter log
_EVIDENT = 6.0  # in deviance
_MOST_VOUCHING = 25.0  # in deviance: rows may be wrong in x and y alike, so the others can veto
_MISS, _CHANCE = 0.1, 3.0  # a fitted total's error that matters: as a share, and in its SDs

Origins = dict[int, float]  # by column


def with_far_rows(data: Data, settings: Settings, start: Start, x: Stored | None = None) -> Start:
    """The start, with the rejected rows that are ordinary given the logs of skewed predictors.

    If `data` has fixed effects, `x` is its columns before they were demeaned.
    """
    family = start.family
    logarithmic = isinstance(family, GLMFamily) and family.link_function is MEAN_LINKS["log"]
    if start.kept is None or not logarithmic or family.separable:
        return start
    kept = start.kept * start.trusted
    if (
        wider := _kept_on_logs(data if x is None else replace(data, x=x), settings, start, kept)
    ) is not None:
        start, kept = _fitted_to(data, settings, start, family, wider), wider
    return _with_its_total(data, settings, start, kept)


def _kept_on_logs(data: Data, settings: Settings, start: Start, kept: Floats) -> Floats | None:
    """Each row's greater weight, as given and on the logs; None unless the logs are likelier.

    They compete with the start on its rows, and with bad leverage on those that they restore:
    there, y would have nothing to do with x.
    """
    sample, family, columns, old = data.sample, start.family, _columns(data, start), kept > 0.5
    if old.all() or not len(columns):
        return None
    if not (origins := _origins(x := selected(data.x, columns - 1))):
        return None
    every, groups = np.arange(len(columns) + 1), data.groups

    def fitted(further: int, origins: Origins) -> tuple[int, Data, Refit]:
        z = _logged(x, origins)
        z = z if groups is None else groups.demeaned(z, start.weights)
        logs = Data(
            z, sample, groups is None, every, np.zeros(len(columns)), every[:0], groups=groups
        )
        refitter = refitter_for(logs, every[1:], start.weights)
        return further, logs, _weighted_fit(logs, settings, family, kept, refitter)

    further, logs, fit = min(
        starmap(fitted, origins), key=lambda each: family.total_deviance(sample, each[2].eta, kept)
    )
    if groups is not None:
        logs = replace(logs, sample=replace(sample, offset=fit.eta - fit.coef.predict(logs.x)))
    other = refine(logs, settings, fit.coef, family, rough=True)
    assert other.kept is not None
    wider = np.maximum(kept, other.kept * other.trusted)
    if np.array_equal(new := wider > 0.5, old):
        return None
    unrelated = sample.offset + _level(sample, wider)

    def deviance(eta: Floats, counted: Bools, rows: Bools) -> float:
        assert isinstance(family, GLMFamily)
        dispersed = family.fitted_to(sample, eta, counted.astype(float), 0)
        return rows_deviance(dispersed, sample.take(rows), eta[rows])

    lead = deviance(start.fit.eta, old, old) - deviance(other.fit.eta, new, old)
    vouching = deviance(unrelated, new, new & ~old) - deviance(other.fit.eta, new, new & ~old)
    # The flatter the log, the less the other rows can tell it from x and use their veto.
    return wider if lead + min(vouching, _MOST_VOUCHING / further) > _EVIDENT else None


def _origins(x: Stored) -> list[tuple[int, Origins]]:
    """Points from which to take the logs of the skewed columns; none if there is no such column.

    They are the log-normal thresholds, points some times further off, and 0 for positive columns.
    """
    found = {j: _threshold(column(x, j)) for j in np.flatnonzero(~two_valued(x)).tolist()}
    if not (ends := {j: each for j, each in found.items() if each}):
        return []
    origins = [(far, {j: end + far * gap for j, (end, gap) in ends.items()}) for far in _FURTHER]
    sizes = {j: 0.0 for j, (end, gap) in ends.items() if gap < 0 < end}
    return origins + [(1, origins[0][1] | sizes)] * bool(sizes)


def _threshold(cells: Floats) -> tuple[float, float] | None:
    """The short tail's end, and the step from it to the threshold; None without skew.

    Measured from the threshold, the median is the geometric mean of the extremes.
    """
    low, high = cells.min(), cells.max()
    middle = np.median(cells[(cells > low) & (cells < high)])
    short, long = sorted([middle - low, high - middle])
    if long <= _SKEWED * short:
        return None
    end, side = (low, -1) if middle - low == short else (high, 1)
    return end, side * max(short * (short / (long - short)), 1e-9 * abs(end))


def _logged(x: Any, origins: Origins) -> Stored:
    """With the log of the distance from its origin in each such column, up to a constant."""
    logs = x.copy()
    for j, origin in origins.items():
        cells = logs.data[slice(*logs.indptr[j : j + 2])] if issparse(x) else logs[:, j]
        unit = -origin if len(cells) < x.shape[0] else cells[0] - origin  # zeros stay 0
        cells[:] = np.log((cells - origin) / unit)
    return logs


def _with_its_total(data: Data, settings: Settings, start: Start, kept: Floats) -> Start:
    """The start; or that of the family's `balanced` form, if it misses the total beyond chance.

    A variance that grows faster than the mean gives the largest means little say, which is
    efficient if they are right, and lets them run away if not.
    """
    family, sample = start.family, data.sample
    assert isinstance(family, GLMFamily)
    if (balanced := family.balanced) is None:
        return start
    counts = kept * sample.weights * sample.copies * sample.leverage
    miss = counts @ np.where(kept > 0, family.mean(start.fit.eta) - sample.y, 0)
    if miss <= _MISS * counts @ sample.y:
        return start
    other = replace(_fitted_to(data, settings, start, balanced, kept), balanced=True)
    if start.firm:  # the logs have shown that the means are not right
        return other
    rows = counts > 0
    mean = family.mean(eta := (start.fit.eta + other.fit.eta)[rows] / 2)
    # The residuals' sum varies only in the part that the fit's own equations do not hold at 0.
    sds = np.sqrt(family.variance(mean) * counts[rows])
    held = np.column_stack([np.ones(len(eta)), eta - sample.offset[rows]])
    held *= (counts[rows] * mean / sds)[:, None]
    spread = np.linalg.norm(sds - held @ np.linalg.lstsq(held, sds)[0])
    return other if miss > _CHANCE * spread else start


def _fitted_to(data: Data, settings: Settings, start: Start, family: Family, kept: Floats) -> Start:
    """The start's terms, refitted at these weights."""
    weights = data.sample.weights * data.sample.copies * kept
    refitter = refitter_for(data, _columns(data, start), weights)
    precision = 1e-3 if data.factors.any() else 1e-9
    first = _weighted_fit(data, settings, family, kept, refitter)
    held = Reweighting(data, settings, refitter, kept == 0, precision).held(first, family, kept)
    return Start(held.fit, held.family, weights, start.trusted | (kept > 0), kept=kept, firm=True)


def _weighted_fit(
    data: Data, settings: Settings, family: Family, kept: Floats, refitter: Refitter
) -> Refit:
    """It sets out from a constant, since the start's means may be huge in rows that now count."""
    level = np.array([_level(data.sample, kept) * data.intercept])
    datafit = datafit_for(family, settings.loss, replace(data.sample, kept=kept))
    return refitter.fit(datafit, data.feasible(Solution(np.zeros(1, dtype=int), level)), ROUGH)


def _level(sample: Sample, kept: Floats) -> float:
    """The intercept of a fit without terms."""
    counts, top = kept * sample.weights * sample.copies, sample.offset.max()
    return float(
        np.log((counts @ sample.y + 1e-300) / (counts @ np.exp(sample.offset - top))) - top
    )


def _columns(data: Data, start: Start) -> Ints:
    return np.union1d(data.whole_groups(start.fit.coef.support), data.free)
