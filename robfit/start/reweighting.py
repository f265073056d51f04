"""The start under a GLM's default loss: the law, the rows' weights and the fit, in turn."""

from dataclasses import dataclass, replace

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.model.data import Data
from robfit.model.refit import Refit, Refitter
from robfit.model.settings import Settings
from robfit.objective.datafits import datafit_for
from robfit.objective.families import Family
from robfit.objective.glm.surprise import WeighedFamily, bulk
from robfit.objective.sample import Sample
from robfit.objective.scales import TIGHT_RAMP, ramp
from robfit.solvers.base import ON_PATH

_MOST_TURNS, _MOST_VERDICTS = 100, 15  # after the latter the weights stand, lest they cycle
REJECTION = 13.0  # in deviance: what a rejected label costs, as one of the chance 0.15% does


@dataclass(frozen=True)
class Verdict:
    fit: Refit
    family: WeighedFamily  # with its dispersion, and the law that judged the rows
    kept: Floats


def judged(
    family: Family, sample: Sample, eta: Floats, kept: Floats, suspect: Bools, fitted: int
) -> tuple[WeighedFamily, Floats]:
    """The law of the kept rows, and every row's weight under it.

    A `suspect` row has outlying predictors and disagreed with the search: it must be no surprise.
    Only far rows can have improbable labels, so there it counts towards an excess of surprises.
    """
    assert isinstance(family, WeighedFamily)
    family = family.with_law(sample, eta, kept, ~suspect, fitted)
    assert family.surprise is not None
    scores = family.normal_scores(replace(sample, kept=kept), eta)
    family = replace(
        family, surprise=family.surprise.calibrated(scores[~suspect | family.separable])
    )
    weights = np.where(suspect, ramp(scores, TIGHT_RAMP[0]), family.tail_weights(scores))
    if weights.min() < 1:
        weights = np.maximum(weights, bulk(sample, np.abs(scores), ~suspect))
    return family, weights


def dispersed(
    family: WeighedFamily,
    settings: Settings,
    sample: Sample,
    eta: Floats,
    kept: Floats,
    fitted: int,
) -> WeighedFamily:
    """The family with the classical dispersion of the kept rows, unless the user fixed it."""
    family = family.fitted_to(sample, eta, kept, fitted)
    return family if settings.scale is None else replace(family, scale=settings.scale)


@dataclass(frozen=True)
class Reweighting:
    data: Data
    settings: Settings
    refitter: Refitter
    suspect: Bools
    precision: float
    allowed: Floats | Bools | bool = True  # False for rows that have been left out beforehand

    @property
    def sample(self) -> Sample:
        return self.data.sample

    def run(self, fit: Refit, family: Family) -> Verdict:
        """Set out from the rows nearest to the fit, and widen until a gap is met or all are in.

        Labels have no spread to widen. Their suspects are heard once, by the fit to the others:
        each that returned would flatten the fit, and so vouch for the next.
        """
        sample, ordinary = self.sample, ~self.suspect
        if family.scale_range()[1] > 1 or not family.separable:
            sizes = np.abs(family.deviance_residuals(sample, fit.eta))
            return self._alternated(fit, family, bulk(sample, sizes, ordinary).astype(float))
        verdict = replace(self, allowed=self.allowed * ordinary)._of_labels(fit, family)
        fit, family, kept = verdict.fit, verdict.family, verdict.kept
        heard = judged(family, sample, fit.eta, kept, self.suspect, fit.rank)[1] * self.suspect
        if not heard.any():
            return verdict
        return replace(self, allowed=self.allowed * (ordinary + heard))._alternated(
            fit, family, kept
        )

    def _of_labels(self, fit: Refit, family: Family) -> Verdict:
        """Rejecting the few overlapping rows can separate the classes.

        So the fit that sets out from all the rows stands unless it is clearly worse.
        """
        ordinary, narrow = ~self.suspect, self._alternated(fit, family, self._first(fit, family))
        if narrow.kept[ordinary].min() == 1:
            return narrow
        refit = self._refit(narrow.fit, narrow.family, ordinary.astype(float))
        return min(
            self._alternated(refit, family, ordinary.astype(float)), narrow, key=self._deviance
        )

    def _first(self, fit: Refit, family: Family) -> Floats:
        """The labels' weights from which the narrower fit sets out."""
        return (~self.suspect).astype(float)

    def held(self, fit: Refit, family: Family, kept: Floats) -> Verdict:
        """The fit, the dispersion and the law, at weights that are given."""
        assert isinstance(family, WeighedFamily)
        verdict = self._alternated(fit, family, kept, standing=True)
        fit = verdict.fit
        return replace(
            verdict, family=verdict.family.with_law(self.sample, fit.eta, kept, kept > 0, fit.rank)
        )

    def _deviance(self, verdict: Verdict) -> float:
        squares = np.square(verdict.family.deviance_residuals(self.sample, verdict.fit.eta))
        return float(np.fmin(squares, REJECTION)[~self.suspect].sum())

    def _refit(self, fit: Refit, family: Family, kept: Floats) -> Refit:
        datafit = datafit_for(family, self.settings.loss, replace(self.sample, kept=kept))
        return self.refitter.finite(datafit, self.refitter.fit(datafit, fit.coef, ON_PATH))

    def _alternated(
        self, fit: Refit, family: Family, kept: Floats, standing: bool = False
    ) -> Verdict:
        sample, variance, moved = self.sample, np.nan, 0.0
        for turn in range(_MOST_TURNS):
            if not standing:
                before = kept
                family, kept = judged(family, sample, fit.eta, kept, self.suspect, fit.rank)
                kept = kept * self.allowed
                moved = np.abs(kept - before).sum() / (1 + 0.1 * np.sum(1 - kept))
                standing = bool(turn and moved < 0.05) or turn == _MOST_VERDICTS
            assert isinstance(family, WeighedFamily)
            family = dispersed(family, self.settings, sample, fit.eta, kept, fit.rank)
            last, variance = variance, family.typical_variance(fit.eta)
            if standing and not moved and abs(last / variance - 1) <= self.precision:
                break
            fit, moved = self._refit(fit, family, kept), 0.0
        assert isinstance(family, WeighedFamily)
        return Verdict(fit, family, kept)
