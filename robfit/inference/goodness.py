"""How well a model fits: R's statistics under the classical loss, and their robust counterparts.

Under a robust loss each row's deviance is capped at that of a row on the outlier cutoff. So two
models are compared on the same rows, and an outlier costs both of them the same.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robfit.arrays import Bools
from robfit.estimate.record import Estimate
from robfit.inference.influence import Expansion
from robfit.inference.outliers import Outliers, r_squared
from robfit.matrix.solution import Solution
from robfit.model.refit import Refitter
from robfit.objective.coupled import CoupledFit
from robfit.objective.coupled.concordance import concordance
from robfit.objective.datafits import datafit_for
from robfit.objective.glm import GLMFamily
from robfit.objective.glm.counts import saturated
from robfit.objective.losses import Classical
from robfit.objective.scales import OUTLIER_CUTOFF


@dataclass(frozen=True)
class Goodness:
    deviance: float
    loglik: float
    parameters: float  # the effective number, with the dispersion
    r_squared: float
    nobs: int
    outliers: int
    events: float | None = None  # the n of the BIC, if it is not `nobs`
    concordance: float | None = None

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        family, sample, robust = (
            estimate.family,
            estimate.data.sample,
            estimate.settings.loss.robust,
        )
        flagged = Outliers(estimate).flagged
        if isinstance(estimate.datafit, CoupledFit):
            return cls._coupled(estimate, estimate.datafit, flagged)
        copies = family.split(sample.weights)[1] if isinstance(family, GLMFamily) else 1
        scale = family.scale * estimate.sample.spread
        cap = copies * (OUTLIER_CUTOFF * scale) ** 2 if robust else np.inf
        squares = np.fmin(family.deviance_residuals(sample, estimate.eta) ** 2, cap)
        deviance = float(np.sum(sample.copies * squares))
        kept = ~(flagged & robust)
        share = r_squared(estimate, kept) if family.linear else _explained(estimate, kept)
        parameters = _coefficients(estimate) + estimate.data.absorbed + _dispersions(estimate)
        loglik = _loglik(estimate, deviance)
        return cls(deviance, loglik, parameters, share, estimate.nobs, int(flagged.sum()))

    @classmethod
    def _coupled(cls, estimate: Estimate, datafit: CoupledFit, flagged: Bools) -> Self:
        """A row pays the cap for as much of it as is rejected."""
        sample, eta, family = datafit.sample, estimate.eta, datafit.family
        rejected = (1 - datafit.robustness_weights(eta)) @ (sample.weights * sample.copies)
        cap, left = OUTLIER_CUTOFF**2 * float(rejected), 2 * float(datafit.at(eta).losses.sum())
        none = Refitter(estimate.data, np.zeros(0, dtype=int), sample.weights).fit(
            datafit, Solution()
        )
        share = 1 - left / (2 * float(datafit.at(none.eta).losses.sum()))
        statistics = left + cap, datafit.loglik(eta) - cap / 2, _coefficients(estimate), share
        ranked = None if sample.times is None else concordance(sample, eta)
        return cls(
            *statistics, estimate.nobs, int(flagged.sum()), family.observations(sample), ranked
        )

    @property
    def aic(self) -> float:
        return 2 * (self.parameters - self.loglik)

    @property
    def bic(self) -> float:
        return float(np.log(self.events or self.nobs) * self.parameters - 2 * self.loglik)


def _coefficients(estimate: Estimate) -> float:
    """Their number, or for a shrunk fit the trace of its hat matrix."""
    if not estimate.shrunk:
        return len(estimate.selected) * estimate.family.dimensions
    expansion = Expansion.of(estimate)
    return float(expansion.curvature @ expansion.reach)


def _dispersions(estimate: Estimate) -> int:
    """The scale if the family has one, and 1 if the fit has estimated another parameter of it."""
    family, given = estimate.family, estimate.settings.family
    return family.has_scale + (replace(family, scale=given.scale) != given)


def _loglik(estimate: Estimate, deviance: float) -> float:
    """That of the saturated model less half the scaled deviance. The dispersion is R's."""
    family, y, weights = estimate.family, estimate.data.sample.y, estimate.data.sample.weights
    times, n = estimate.data.sample.copies, estimate.data.sample.count
    if not family.has_likelihood:
        return np.nan
    if not isinstance(family, GLMFamily):
        return (
            float(np.sum(times * np.log(weights)) - n * (np.log(2 * np.pi * deviance / n) + 1)) / 2
        )
    if family.has_scale:
        family = replace(family, scale=float(np.sqrt(deviance / np.sum(times * weights))))
        times, weights = times * weights, np.ones(len(y))
    return float(np.sum(times * saturated(family, y, weights)) - deviance / family.scale**2 / 2)


def _explained(estimate: Estimate, rows: Bools) -> float:
    """The share of these rows' null deviance. The null model has the intercept and the offset."""
    if not rows.any():
        return np.nan
    family, data = estimate.family, replace(estimate.data, x=estimate.data.x[:, :0]).take(rows)
    sample, null = data.sample, data.sample.offset
    if data.intercept:
        level = np.average(estimate.eta[rows] - null, weights=sample.weights)
        start = Solution(np.zeros(1, dtype=int), np.array([level]))
        refitter = Refitter(data, np.zeros(0, dtype=int), sample.weights)
        null = refitter.fit(datafit_for(family, Classical(), sample), start).eta
    left, total = (
        np.sum(sample.copies * family.deviance_residuals(sample, eta) ** 2)
        for eta in (estimate.eta[rows], null)
    )
    return float(1 - left / total)
