"""The posterior mean under a prior that is learned from the data, by expectation propagation.

Each term's standardized coefficients are drawn from one of a few centred normals, whose shares
are estimated. Each iteration replaces every coefficient's prior by the one normal, its *site*,
that gives it the same posterior mean and variance. So it costs one ridge regression.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.solvers.normal import NormalModel, Posterior

FLAT = 1e4  # the prior variance of a free coefficient, over that of the target
_COMPONENTS = 12
_NEGLIGIBLE = 0.01  # of the noise: what the narrowest component explains, in all columns together
_PSEUDO_COUNT = 0.1  # terms that each component is given beforehand
_WIDEST = 3.0  # a site's variance over that of the centred site which gives the same mean
_DAMPING = 0.5
_SHARE_STEPS = 20


@dataclass(frozen=True)
class Prior:
    """The mixture and the sites. Arrays follow the model's active columns."""

    penalized: Bools
    starts: Ints  # of the terms, among the penalized columns
    sizes: Floats  # of each penalized column's prior variance, relative to the others'
    components: Floats  # their variances
    shares: Floats
    mean: Floats
    variance: Floats
    noise: float
    learns_noise: bool

    @classmethod
    def initial(
        cls, group: Ints, sizes: Floats, rows: int, unit: float, noise: float, learns_noise: bool
    ) -> Self:
        """`sizes` is infinite for a free column. `unit` is the variance of the target."""
        penalized = np.isfinite(sizes)
        p, starts = max(penalized.sum(), 1), np.flatnonzero(np.diff(group[penalized], prepend=-1))
        ends = _NEGLIGIBLE * min(noise, unit) / max(rows, p), unit * (30 if p < rows else 1)
        components = np.geomspace(*ends, _COMPONENTS)
        shares = np.minimum(1, unit / p / components)  # none explains more than the others
        mixture = components, shares / shares.sum()
        variance = unit * np.where(penalized, 0.5 / p, FLAT)
        sites = np.zeros(len(sizes)), variance
        return cls(penalized, starts, sizes[penalized], *mixture, *sites, noise, learns_noise)

    def around(self, coef: Floats) -> Self:
        """With room in the sites for these coefficients."""
        return replace(
            self, variance=np.maximum(self.variance, np.square(np.atleast_2d(coef)).mean(axis=0))
        )


@dataclass(frozen=True)
class Mixture:
    """The fit under a learned prior."""

    prior: Prior
    posterior: Posterior
    deviance: float  # -2 log of the target's marginal likelihood, at unit weights
    freedom: float  # the trace of the hat matrix
    settled: bool
    variances: Floats  # of the sites that match the posterior's variances, without a limit


def propagate(
    model: NormalModel, prior: Prior, rows: float, steps: int, tolerance: float
) -> Mixture:
    """Iterate until the fit moves by less than `tolerance` noise variances a row."""
    before: Floats | float = np.inf
    for step in range(steps):
        posterior = model.posterior(prior.mean, prior.variance, prior.noise)
        freedom = float(posterior.precision @ prior.variance)
        updated, correction, exact = prior, 0.0, prior.variance
        if len(prior.starts):
            updated, correction, exact = _updated(prior, posterior)
        noise = prior.noise
        if prior.learns_noise:
            least = max(posterior.least_noise, 1e-6 * prior.components[0])  # a fit may be exact
            noise = max(posterior.squares / max(rows - freedom, 1e-3), least)
        moved = model.weights.sum() * np.sum((posterior.coef - before)[..., prior.penalized] ** 2)
        settled = moved < tolerance * rows * noise and abs(noise / prior.noise - 1) < 0.03
        if settled or step == steps - 1:
            break
        prior, before = replace(updated, noise=noise), posterior.coef
    if len(prior.starts):  # how the fit responds to a row is given by the exact variances
        model.posterior(prior.mean, exact := np.maximum(exact, prior.variance), prior.noise)
    deviance = (
        model.depth * rows * np.log(2 * np.pi * prior.noise) + posterior.deviance + correction
    )
    return Mixture(prior, posterior, float(deviance), freedom, bool(settled), exact)


def _updated(prior: Prior, posterior: Posterior) -> tuple[Prior, float, Floats]:
    """New shares and sites; the mixture's deviance less the sites'; and sites without a limit."""
    at = prior.penalized
    mean, variance = prior.mean[..., at], prior.variance[at]
    # Without its own prior, each coefficient is observed as `seen` with the variance `error`.
    precision = np.maximum(posterior.precision[at], 1e-12 / variance)
    seen = mean + posterior.gradient[..., at] / precision
    depth, squares = len(each := np.atleast_2d(seen)), np.square(each).sum(axis=0)
    error = np.maximum(1 / precision - variance, 1e-12 * variance)
    components = prior.components[:, None] * prior.sizes
    total = error + components
    logs = -(depth * np.log(total) + squares / total) / 2
    grouped = len(prior.starts) < len(squares)
    logs = np.add.reduceat(logs, prior.starts, axis=1) if grouped else logs
    top = logs.max(axis=0)
    likelihood, shares = np.exp(logs - top), prior.shares
    for _ in range(_SHARE_STEPS):
        counts = shares * (likelihood @ (1 / (shares @ likelihood))) + _PSEUDO_COUNT
        shares = counts / counts.sum()
    member = shares[:, None] * likelihood
    member /= (marginal := member.sum(axis=0))
    if grouped:
        member = np.repeat(member, np.diff(prior.starts, append=len(squares)), axis=1)
    kept = np.divide(components, total, out=components)
    first, second = (
        np.einsum("kj,kj->j", member, kept),
        np.einsum("kj,kj,kj->j", member, kept, kept),
    )
    tilted = first * error + np.maximum(second - first**2, 0) * squares / depth
    # Wider sites would let correlated columns run away together.
    site = np.maximum(1 / tilted - 1 / error, np.maximum(1 / first - 1, 1e-15) / error / _WIDEST)
    damped = _DAMPING / variance + (1 - _DAMPING) * site
    shift = seen * (first * (site + 1 / error) - 1 / error)
    means, variances = prior.mean + 0 * posterior.coef, prior.variance.copy()
    means[..., at], variances[at] = (
        (_DAMPING * mean / variance + (1 - _DAMPING) * shift) / damped,
        1 / damped,
    )
    exact = prior.variance.copy()
    exact[at] = 1 / np.maximum(1 / tilted - 1 / error, 1 / (prior.components[-1] * prior.sizes))
    sites = np.sum(np.log(error + variance) + (seen - mean) ** 2 / (error + variance))
    correction = -2 * np.sum(top + np.log(marginal)) - sites
    return replace(prior, shares=shares, mean=means, variance=variances), float(correction), exact
