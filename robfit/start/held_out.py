"""Fits under normal priors whose rows are judged out of sample, each by the other rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtrit

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.families import Family, rounding_scale
from robfit.objective.sample import Sample
from robfit.objective.scales import median_scale, reweighted_scale
from robfit.solvers.normal import NormalModel
from robfit.solvers.propagation import Mixture, Prior, propagate
from robfit.solvers.table import normal_model
from robfit.start.evidence import target_variance
from robfit.start.reweighting import dispersed, judged

ROWS_A_COLUMN = 20  # with more, a row's residual hardly depends on whether it was fitted
_MOST_ROUNDS, _STEPS, _TOLERANCE = 14, 8, 1e-4  # rounds of judging; the propagation in each
# In normal units: a row counts in full up to the first, and not at all beyond the second.
_LINEAR_RAMP, _TIGHT_RAMP = np.array([[3.0, 4.5], [1.5, 2.5]])
_FREE_ROUNDS = 9
_PAYS = 0.85  # concentration goes on while each round brings the scale down to this share
_RISE = 1.5  # of the deviance in one step, which more shrinkage can explain
_GAIN = 0.2  # in deviance
_EASIEST = 0.02  # or classes that separate would lose their prior altogether
_UNPREDICTED = 30.0  # a row whose prediction is this many times less sure than the noise


@dataclass(frozen=True)
class Judged:
    """`model` is the weighted regression of the last step, and `mixture` its fit."""

    model: NormalModel
    mixture: Mixture
    family: Family  # with the scale or dispersion of the held-out residuals
    kept: Floats  # how much each row counts, from 0 to 1
    eta: Floats
    held_out: Floats  # each row's eta, had it been left out
    doubt: Floats  # the SD of each row's held-out error over that of its noise
    sample: Sample
    variances: Floats = field(
        default_factory=lambda: np.zeros(1)
    )  # of the held-out etas, in units of the noise

    @property
    def counts(self) -> Floats:
        return self.kept * self.sample.copies

    @property
    def coef(self) -> Solution:
        """On the standardized columns."""
        return Solution(self.model.active, self.mixture.posterior.coef)

    @property
    def fitted(self) -> Floats:
        """eta without the offset."""
        return self.model.fitted(self.mixture.posterior.coef)

    @property
    def halfway(self) -> Floats:
        """The eta around which a GLM's y varies about as it does around its true mean."""
        return self.eta + (self.held_out - self.eta) / (1 + self.doubt)

    @property
    def noise(self) -> float:
        return self.mixture.prior.noise

    @cached_property
    def _sites(self) -> tuple[Floats, Floats, Floats] | None:
        return self.family.matched(self.sample, self.held_out, self.variances)

    @cached_property
    def beyond(self) -> float:
        """The rows' own deviance, less that of the regression that stands for them.

        That is Laplace's approximation, or expectation propagation's if the rows are matched.
        """
        model, target = self.model, self.model.target + self.sample.offset
        if self._sites is None:
            quadratic = np.sum(np.square(target - self.eta) @ model.weights)
            return self.family.total_deviance(self.sample, self.eta, self.kept) - float(quadratic)
        copies = np.maximum(self.sample.copies, 1)
        inflation = 1 + model.weights * self.variances / copies
        quadratic = np.sum(np.square(target - self.held_out) @ (model.weights / inflation))
        volume = model.depth * np.sum(copies * np.log(inflation))
        return float(self.counts @ self._sites[2] - quadratic - volume)

    @property
    def easing(self) -> float:
        """The factor on the priors' precisions under which the mode lies as far out as the mean.

        The two differ much only if the classes separate.
        """
        if self._sites is None or not self.family.fits_all(self.sample, self.eta):
            return 1.0
        model, fitted = self.model, self.fitted
        weights, residuals = self.family.working(self.sample, self.eta)
        slopes = fitted - (fitted @ model.weights / model.weights.sum())[..., None]
        own = np.vdot(slopes, self.counts * weights * residuals)
        return float(
            np.clip(own / np.vdot(slopes, model.weights * (model.target - fitted)), _EASIEST, 1)
        )

    def gains_on(self, last: Judged | None) -> bool:
        """Matched rows that hardly move the fit may still be widening the prior."""
        if self._sites is None or last is None:
            return self._sites is not None
        return self.mixture.deviance + self.beyond < last.mixture.deviance + last.beyond - _GAIN

    def projected(self, support: Ints) -> Solution:
        """The coefficients of these standardized columns that come nearest to the fit."""
        columns, weights = self.model.columns, self.model.weights
        if len(support) == len(self.model.active):
            return self.coef
        cross = columns.matrix.correlate(weights * self.fitted, support)
        return Solution(
            support, np.linalg.lstsq(columns.gram(support, weights), cross.T, 1e-13)[0].T
        )


def kept_rows(
    settings: Settings, family: Family, scores: Floats, freedom: float = np.inf
) -> Floats:
    """How much rows count, given their normal scores on a scale with these degrees of freedom."""
    if not settings.loss.robust:
        return np.ones(len(scores))
    if not family.linear:
        return family.tail_weights(scores)
    ends = -stdtrit(freedom, ndtr(-_LINEAR_RAMP))
    return np.interp(np.nan_to_num(np.abs(scores), nan=np.inf), ends, [1.0, 0.0])


@dataclass(frozen=True)
class Judge:
    data: Data
    settings: Settings
    columns: Columns
    sizes: Floats  # of each column's prior variance, relative to the others'; inf if it is free
    suspect: Bools | None = None  # under tail weights, the rejected rows with outlying predictors
    firm: bool = False  # if so, those weights stay as they are given

    def fit(
        self, origin: Solution, family: Family, kept: Floats, prior: Prior | None = None
    ) -> Judged:
        """Fit the kept rows and judge every row by its held-out error, until the verdicts stand.

        Many coefficients can absorb outliers. So a linear model's first rounds keep only the best
        rows, and in a GLM no row counts for more than it did at first.
        `origin` is on the standardized columns.
        """
        sample, active = self.data.sample, np.flatnonzero(self.columns.lengths > 0)
        eta, most = self.columns.predict(origin, sample.offset), 1.0 if family.linear else kept
        concentrating = prior is None and len(sample) < ROWS_A_COLUMN * len(active)
        concentrating &= family.linear and self.settings.loss.robust
        prior = prior or self._first_prior(active, family, kept, eta).around(origin.at(active))
        last = None
        for turn in range(_MOST_ROUNDS):
            fit = self._step(active, prior, family, kept, eta, last)
            rising, last = fit.gains_on(last), fit
            prior, before, eta = fit.mixture.prior, eta, _safe_step(fit, sample, eta)
            if eta is not fit.eta:
                continue
            if self.suspect is not None:
                family, kept = self._reweighted(fit, self.suspect, most)
                if self._stands(fit, before, kept) and not rising:
                    break
                continue
            family, scores, freedom = self._scores(fit)
            if turn == 0:
                first = fit, family, scores, freedom
                explains = family.scale**2 < _PAYS * target_variance(
                    fit.model.weights, fit.model.target
                )
                concentrating &= explains or len(active) < len(sample)
            if concentrating and turn >= 2 and family.scale > _PAYS * fit.family.scale:
                concentrating = False
                if family.scale > _PAYS**2 * first[1].scale:  # nothing was hidden
                    fit, family, scores, freedom = first
                    prior, eta = fit.mixture.prior, fit.eta
            if concentrating := concentrating and turn < _FREE_ROUNDS - 3:
                unit = max(float(median_scale(scores)), 0.5)  # ties must not close the window
                kept = np.interp(np.abs(scores) / unit, _TIGHT_RAMP, [1.0, 0.0])
                continue
            kept = np.minimum(kept_rows(self.settings, family, scores, freedom), most)
            if turn >= _FREE_ROUNDS:  # or a row on the border could go in and out for ever
                kept = np.minimum(kept, fit.kept)
            if self._stands(fit, before, kept) and not rising:
                break
        return replace(fit, family=family)

    def _stands(self, fit: Judged, before: Floats, kept: Floats) -> bool:
        """Have the fit and the verdicts on the rows stopped changing?"""
        moved = np.mean(np.square(fit.eta - before) @ fit.model.weights) / fit.noise
        still = (fit.family.linear and fit.mixture.settled) or moved < 0.1 * fit.mixture.freedom
        return bool(still and np.abs(kept - fit.kept).sum() < 0.3 + 0.002 * len(kept))

    def _reweighted(
        self, fit: Judged, suspect: Bools, most: Floats | float
    ) -> tuple[Family, Floats]:
        sample = self.data.sample
        family, kept = judged(fit.family, sample, fit.halfway, fit.kept, suspect, 0)
        kept = fit.kept if self.firm else np.minimum(kept, most)
        return dispersed(family, self.settings, sample, fit.halfway, kept, 0), kept

    def _first_prior(self, active: Ints, family: Family, kept: Floats, eta: Floats) -> Prior:
        weights, target = working_regression(family, self.data.sample, eta, kept)
        weights = weights * kept
        rows = round(float(np.sum((kept > 0) * self.data.sample.copies)))
        mean = (np.where(weights > 0, target, 0) @ weights / weights.sum())[..., None]
        unit = target_variance(weights, target) + float(np.mean(mean**2)) * (
            not self.data.intercept
        )
        unit = max(unit, family.scale**2 * rows / weights.sum())  # a constant target has none
        learns = self.settings.scale is None and family.scale_range()[1] == np.inf
        noise, groups = family.scale**2, self.columns.group_of[active]
        prior = Prior.initial(
            groups, self.sizes[active], rows, unit, noise * rows / weights.sum(), learns
        )
        return replace(prior, mean=mean * (active == 0), noise=noise)

    def _step(
        self,
        active: Ints,
        prior: Prior,
        family: Family,
        kept: Floats,
        eta: Floats,
        last: Judged | None,
    ) -> Judged:
        sample = self.data.sample
        weights, target = working_regression(family, sample, eta, kept)
        if last and (sites := family.matched(sample, last.held_out, last.variances)):
            new, old = sites[0] * sample.copies * kept, last.model.weights
            target = new * (last.held_out - sample.offset + sites[1]) + old * last.model.target
            target, weights = (
                target / (new + old + 1e-300),
                (new + old) / 2 / np.maximum(kept, 1e-300),
            )
        model = normal_model(self.columns, active, weights * kept, target)
        mixture = propagate(model, prior, np.sum(kept * sample.copies), _STEPS, _TOLERANCE)
        fitted = model.fitted(mixture.posterior.coef)
        variance = np.maximum(model.row_variances(), 0) / mixture.prior.noise
        left = np.maximum(
            1 - model.weights * variance / np.maximum(sample.copies, 1), 1e-9
        )  # 1 less the leverage
        held_out = fitted - (model.target - fitted) * (1 / left - 1) + sample.offset
        doubt = np.sqrt(1 + weights * variance / left / sample.spread**2 / sample.copies)
        eta, variance = fitted + sample.offset, variance / left
        return Judged(model, mixture, family, kept, eta, held_out, doubt, sample, variance)

    def _scores(self, fit: Judged) -> tuple[Family, Floats, float]:
        """The family with a new scale, the rows' studentized scores, and the scale's freedom."""
        family, sample, settings = fit.family, self.data.sample, self.settings
        if not family.linear:
            eta = fit.halfway
            if settings.scale is None:
                family = family.estimated(settings.loss, sample, eta, 0)
            return family, family.normal_scores(sample, eta), np.inf
        errors = family.pearson_residuals(sample, fit.held_out) / sample.spread
        scale = noise = self._scale(errors / fit.doubt, int(np.sum(fit.doubt > _UNPREDICTED)))
        rows, columns = fit.counts.sum(), len(fit.model.active)
        if fit.mixture.prior.penalized.any() and columns > self.data.most_terms:
            scale = self._scale(errors, 0)  # noise and many small effects look alike
        freedom = max(rows - fit.mixture.freedom if columns < rows else rows / 2, 1)
        return replace(family, scale=settings.scale or scale), errors / fit.doubt / noise, freedom

    def _scale(self, errors: Floats, fitted: int) -> float:
        sample = self.data.sample
        if self.settings.loss.robust:
            scale = reweighted_scale(errors, fitted, sample.ties)
        else:
            scale = np.hypot.reduce(errors) / np.sqrt(max(len(errors) - fitted, 1))
        return max(float(scale), rounding_scale(sample))


def working_regression(
    family: Family, sample: Sample, eta: Floats, kept: Floats
) -> tuple[Floats, Floats]:
    """The weights and the target, without the offset, of a Fisher scoring step from eta.

    The weights are without `kept`, on which only a coupled family's depend.
    """
    weights, residuals = family.working(replace(sample, kept=kept), eta)
    return weights * sample.copies, (sample.y if family.linear else eta + residuals) - sample.offset


def _safe_step(fit: Judged, sample: Sample, before: Floats) -> Floats:
    """Fisher scoring can overshoot: halve its step until the deviance has hardly risen."""
    family, eta = fit.family, fit.eta
    if not family.linear:
        limit = _RISE * family.total_deviance(sample, before, fit.kept) + family.scale**2
        for _ in range(20):
            if family.total_deviance(sample, eta, fit.kept) <= limit:
                break
            eta = (before + eta) / 2
    return eta
