"""Wrong rows that pass one by one, but are too many together.

A label or a time cannot lie far from its fit, so many wrong ones only flatten it. The test for
them is a mixture, in which a small share of the responses has nothing to do with the predictors.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from robfit.arrays import Floats
from robfit.matrix.solution import Solution
from robfit.model.refit import Refit, Refitter
from robfit.objective.coupled import CoupledFamily
from robfit.objective.datafits import datafit_for
from robfit.objective.families import Family
from robfit.objective.scales import TIGHT_RAMP, ramp
from robfit.solvers.base import ROUGH
from robfit.start.reweighting import REJECTION, Reweighting, Verdict

_FIRST_SHARE, _MOST_SHARE = 0.1, 0.15
_EVIDENT = 6.0  # in deviance, which clean data reach less than once in a hundred times
_RAMP = (0.5, 1.5)  # the log odds of being wrong, over which a row's weight falls to 0
_MOST_TURNS, _SETTLED = 40, 0.02  # the latter is in deviance too


class MixtureReweighting(Reweighting):
    """For a coupled family. Its suspects need no hearing apart, as the mixture test follows."""

    def run(self, fit: Refit, family: Family) -> Verdict:
        verdict = self._of_labels(fit, family)
        return _mixed(self, verdict) if len(verdict.fit.coef.support) else verdict

    def _first(self, fit: Refit, family: Family) -> Floats:
        """Improbable rows could make each other probable."""
        return ~self.suspect * ramp(family.normal_scores(self.sample, fit.eta), TIGHT_RAMP[0])

    def _deviance(self, verdict: Verdict) -> float:
        """Its rows have no deviances of their own to cap."""
        rejected = REJECTION * float(np.sum((1 - verdict.kept) * ~self.suspect))
        return rejected + verdict.family.total_deviance(self.sample, verdict.fit.eta, verdict.kept)


def _mixed(reweighting: Reweighting, verdict: Verdict) -> Verdict:
    """The verdict; or if the mixture is evident in the rows that it keeps, that by EM.

    It rejects the rows that are probably wrong. Weights by their posterior chances would be best if
    the mixture held exactly, but they steepen the fit when the wrong responses are not random.
    """
    family, sample, refitter = verdict.family, reweighting.sample, reweighting.refitter
    assert isinstance(family, CoupledFamily)
    loss, counts = reweighting.settings.loss, verdict.kept * sample.weights * sample.copies
    datafit = datafit_for(family, loss, replace(sample, kept=verdict.kept))
    empty = Refitter(reweighting.data, np.zeros(0, dtype=int), counts).fit(
        datafit, Solution(), ROUGH
    )
    unrelated = family.log_densities(sample, empty.eta, verdict.kept)

    def log_ratios(eta: Floats, kept: Floats) -> Floats:
        return np.nan_to_num(family.log_densities(sample, eta, kept) - unrelated)

    fit, kept, share, gain = verdict.fit, verdict.kept, _FIRST_SHARE, -np.inf
    plain = counts @ (ratios := log_ratios(fit.eta, kept))
    for _ in range(_MOST_TURNS):
        kept = verdict.kept * expit(ratios - logit(share))
        datafit = datafit_for(family, loss, replace(sample, kept=kept))
        fit = refitter.stabilized(datafit, fit.coef, ROUGH)
        ratios = log_ratios(fit.eta, kept)
        for _ in range(10):
            share = min(np.average(expit(logit(share) - ratios), weights=counts), _MOST_SHARE)
        both = np.logaddexp(np.log1p(-share) + ratios, np.log(share))
        before, gain = gain, 2 * (counts @ both - plain)
        if gain < before + _SETTLED:
            break
    if gain < _EVIDENT:
        return verdict
    kept = verdict.kept * np.interp(logit(share) - ratios, _RAMP, [1.0, 0.0])
    datafit = datafit_for(family, loss, replace(sample, kept=kept))
    fit = refitter.stabilized(datafit, fit.coef, ROUGH)
    return Verdict(fit, family.with_law(sample, fit.eta, kept, kept > 0, fit.rank), kept)
