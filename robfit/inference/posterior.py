"""Intervals for a shrunken fit that cannot be refitted: those of its normal posterior."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import issparse

from robfit.arrays import Floats
from robfit.errors import InputError
from robfit.estimate.record import Estimate
from robfit.inference.basis import Basis, gram, inverted
from robfit.inference.covariance import Wald
from robfit.objective.coupled import CoupledFit
from robfit.solvers.beliefs import Beliefs
from robfit.sparsity import Stored, dense

POSTERIOR = "posterior"
_MOST_COEFFICIENTS = 5000  # whose covariance matrix is formed


def intervals_of(estimate: Estimate, kind: str = "sandwich", asymptotic: bool = False) -> Wald:
    """Wald's, unless the fit is under a learned prior and its refit is unstable or infinite."""
    assessment = estimate.assessment
    if assessment is None or assessment.prior_variances is None or kind != "sandwich":
        return Wald.of(estimate, kind, asymptotic)
    few = len(estimate.slopes) <= estimate.data.most_terms
    if few and not (wald := Wald.of(estimate, kind, asymptotic)).obstacle:
        return wald
    numbers, datafit = estimate.selected, estimate.datafit
    basis, prior = Basis.of(estimate, numbers), assessment.prior_variances[numbers]
    z = basis.rows(estimate.data.x)
    weights = datafit.irls_weights(estimate.eta) / assessment.noise
    family = estimate.family
    known = (
        POSTERIOR,
        0,
        family.repeated(numbers),
        family.reported(estimate.coef.at(numbers)),
        basis,
    )
    level = 0.0 if family.has_level else estimate.coef.intercept.item()
    determined = np.empty((0, len(numbers)))
    if issparse(z) and not few:  # the coefficients are taken as independent
        variances = Beliefs(z).update(weights, prior).variances
        return WidePosterior(*known, determined, determined, level=level, prior=variances)
    if len(numbers) <= len(weights):
        coupled = isinstance(datafit, CoupledFit) and datafit.at(estimate.eta)
        information = coupled.hessian(dense(z).T) if coupled else gram(z, weights)
        inner = inverted(information + np.diag(np.repeat(1 / prior, basis.depth)))[0]
        return Wald(*known, inner, inner[:0], level=level)
    z *= np.sqrt(weights)[:, None]
    factor = np.linalg.cholesky(z * prior @ z.T + np.eye(len(weights)))
    inner = solve_triangular(factor, z * prior, lower=True)
    return WidePosterior(*known, inner, determined, level=level, prior=prior)


@dataclass(frozen=True)
class WidePosterior(Wald):
    """With more columns than rows, the covariance is diag(prior) - inner' inner.

    Several linear predictors each have that one, and are taken as independent.
    """

    prior: Floats = field(kw_only=True)

    def variances(self, z: Stored) -> Floats:
        return np.maximum(z**2 @ self.prior - np.square(z @ self.inner.T).sum(axis=1), 0)

    @cached_property
    def errors(self) -> Floats:
        basis = self.basis
        errors = (
            np.sqrt(np.maximum(self.prior - np.square(self.inner).sum(axis=0), 0)) / basis.spread
        )
        if self.numbers[0] == 0:
            errors[0] = np.sqrt(
                self.variances(np.append(1, -basis.centre[1:] / basis.spread[1:])[None])
            )[0]
        return (
            errors
            if basis.effects is None
            else np.outer(errors, np.hypot.reduce(basis.effects, axis=1)).ravel()
        )

    @property
    def has_matrix(self) -> bool:
        return len(self.numbers) <= _MOST_COEFFICIENTS

    def covariance_in(self, units: Floats) -> Floats:
        if not self.has_matrix:
            raise InputError(
                f"The fit has {len(units):,} coefficients, and a covariance matrix has at most "
                f'{_MOST_COEFFICIENTS:,}. Use confint(), or penalty="scad" for few terms.'
            )
        inner = np.diag(self.prior) - self.inner.T @ self.inner
        each: Any = np.kron(inner, np.eye(self.basis.depth))
        return self.basis.to_data(self.basis.to_data(each).T) / np.outer(units, units)
