"""Under a log link, a mean that grows like a power of a skewed predictor, and not exponentially.

A fit to the bulk of such rows overshoots the largest, which then look like bad leverage. So the
rows get a second hearing on the predictor's log. The model that is fitted stays the user's.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import issparse

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.solution import Solution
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

_SKEWED = 2.0  # one extreme's distance from the median, over the other's
_FURTHER = (1, 4, 16)  # a mean with a part that does not grow is linear in a flatter log
_EVIDENT = 6.0  # in deviance
_MOST_VOUCHING = 25.0  # in deviance: rows may be wrong in x and y alike, so the others can veto
_MISS, _CHANCE = 0.1, 3.0  # a fitted total's error that matters: as a share, and in its SDs


def with_far_rows(data: Data, settings: Settings, start: Start) -> Start:
    """The start, with the rejected rows that are ordinary given the logs of skewed predictors."""
    family = start.family
    logarithmic = isinstance(family, GLMFamily) and family.link_function is MEAN_LINKS["log"]
    if start.kept is None or not logarithmic or family.separable or data.groups is not None:
        return start
    kept = start.kept * start.trusted
    if (wider := _kept_on_logs(data, settings, start, kept)) is not None:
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
    every = np.arange(len(columns) + 1)

    def fitted(origins: dict[int, float]) -> tuple[Data, Refit]:
        logs = Data(_logged(x, origins), sample, True, every, np.zeros(len(columns)), every[:0])
        refitter = Refitter(logs, every[1:], start.weights)
        return logs, _weighted_fit(logs, settings, family, kept, refitter)

    fits = map(fitted, origins)
    logs, fit = min(fits, key=lambda each: family.total_deviance(sample, each[1].eta, kept))
    other = refine(logs, settings, fit.coef, family, rough=True)
    assert other.kept is not None
    wider = np.maximum(kept, other.kept * other.trusted)
    if np.array_equal(new := wider > 0.5, old):
        return None
    as_given = _deviances(family, sample, start.fit.eta, old).sum()
    unrelated = _deviances(family, sample, sample.offset + _level(sample, wider), new)[~old[new]]
    on_logs = _deviances(other.family, sample, other.fit.eta, new)
    lead = as_given - on_logs[old[new]].sum()
    vouching = min(np.sum(unrelated - on_logs[~old[new]]), _MOST_VOUCHING)
    return wider if lead + vouching > _EVIDENT else None


def _origins(x: Stored) -> list[dict[int, float]]:
    """Points from which to take the logs of the skewed columns; none if there is no such column.

    They are the log-normal thresholds, points further off, and 0 for the positive columns.
    """
    found = {j: _threshold(column(x, j)) for j in np.flatnonzero(~two_valued(x))}
    if not (ends := {j: each for j, each in found.items() if each}):
        return []
    origins = [{j: end + far * gap for j, (end, gap) in ends.items()} for far in _FURTHER]
    sizes = {j: 0.0 for j, (end, gap) in ends.items() if gap < 0 < end}
    return origins + [origins[0] | sizes] * bool(sizes)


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


def _logged(x: Stored, origins: dict[int, float]) -> Stored:
    """With the log of the distance from its origin in each such column, up to a constant."""
    logs = x.copy()
    for j, origin in origins.items():
        cells = logs.data[slice(*logs.indptr[j : j + 2])] if issparse(x) else logs[:, j]
        unit = -origin if len(cells) < x.shape[0] else cells[0] - origin  # zeros stay 0
        cells[:] = np.log((cells - origin) / unit)
    return logs


def _deviances(family: Family, sample: Sample, eta: Floats, rows: Bools) -> Floats:
    """-2 log of these rows' densities, at their own dispersion."""
    assert isinstance(family, GLMFamily)
    family, sample = family.fitted_to(sample, eta, 1.0 * rows, 0), sample.take(rows)
    size, times = family.split(sample.weights)
    return -2 * times * sample.copies * family.log_density(sample.y, family.mean(eta[rows]), size)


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
    other = _fitted_to(data, settings, start, balanced, kept)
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
    refitter = Refitter(data, _columns(data, start), weights)
    precision = 1e-3 if data.factors.any() else 1e-9
    first = _weighted_fit(data, settings, family, kept, refitter)
    held = Reweighting(data.sample, settings, refitter, kept == 0, precision).held(
        first, family, kept
    )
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
