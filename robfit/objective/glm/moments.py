"""Expectations of functions of the Pearson residual r under the model."""

from collections.abc import Callable, Sequence

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.quadrature import in_blocks, loss_breaks, panels
from robfit.objective.losses import Huber, SmoothLoss

_BODY = np.arange(-7.5, 8, 2.5)  # in standard deviations
_TAIL = np.array([4.0, 11, 24])  # in lengths over which the upper tail falls by a factor e
_NEAR_ZERO = 4.0 ** np.array([1, *range(-10, 0)])  # in means: a density may have a pole at 0


def _edges(mean: Floats, sd: Floats) -> Floats:
    """Outcomes that span the distribution, and between which its density is smooth."""
    body = mean + sd * _BODY
    near_zero = np.clip(mean * _NEAR_ZERO, body[:, :1], body[:, 4:5])
    return np.hstack([body, near_zero, body[:, -1:] + sd * sd / mean * _TAIL])


def expectations(
    family: GLMFamily,
    functions: Callable[[Floats, Ints], Sequence[Floats]],
    position: Floats,
    size: Floats,
    breaks: Floats,
) -> Floats:
    """The means of functions(r, row), which are smooth but where |r| is in the row's breaks."""
    mean, sign = family.folded(position, size)
    sd = np.sqrt(family.outcome_variance(mean, size))
    kinks = mean[:, None] + sd[:, None] * np.hstack([-breaks, breaks])
    edges = family.outcome_edges(_edges(mean[:, None], sd[:, None]), kinks, size[:, None])
    row, start, width = panels(edges)
    outcome, mass = family.outcome_rule(start, width)
    mass *= np.exp(family.log_density(outcome, mean[row, None], size[row, None]))
    first = np.searchsorted(row, np.arange(len(mean)))
    # Mass that the rule misses lies against the pole at 0, where r hardly varies.
    mass[first, 0] += 1 - np.add.reduceat(mass.ravel(), first * mass.shape[1])
    residual = (outcome - mean[row, None]) * (sign / sd)[row, None]
    terms = np.array([np.einsum("ij,ij->i", mass, values) for values in functions(residual, row)])
    return np.add.reduceat(terms, first, axis=1)


def psi_moments(
    loss: SmoothLoss, family: GLMFamily, position: Floats, size: Floats, stretch: Floats
) -> Floats:
    """E psi, E psi r, E psi^2, E psi' and E psi' r, with psi taken at stretch times r."""
    if (closed := family.closed_moments(loss, position, size, stretch)) is not None:
        return closed

    def block(position: Floats, size: Floats, stretch: Floats) -> Floats:
        def functions(residual: Floats, row: Ints) -> list[Floats]:
            argument = stretch[row, None] * residual
            psi, slope = loss.psi(argument), loss.psi_prime(argument)
            return [psi, psi * residual, psi * psi, slope, slope * residual]

        return expectations(family, functions, position, size, loss_breaks(loss) / stretch[:, None])

    return in_blocks(block, position, size, stretch)


def huber_count_moments(
    loss: Huber, family: GLMFamily, position: Floats, size: Floats, stretch: Floats
) -> Floats:
    """Ten times as quick, from Stein's identity for Poisson and (negative) binomial counts."""
    mean, sign = family.folded(position, size)
    variance, cut = family.outcome_variance(mean, size), loss.c / stretch
    sd = np.sqrt(variance)
    ends = np.floor(mean + np.array([[-1], [1]]) * cut * sd)
    count = np.clip(ends, 0, family.largest(size))
    above = np.where(ends < 0, 1, family.survival(count, mean, size))
    mass = np.exp(family.log_density(count, mean, size)) * (ends >= 0)
    first = mean * (1 + family.variance_terms(size)[1] * count) * mass / sd  # E r above each end
    second = above + first * (count - mean + variance / mean) / sd  # E r^2 above each end
    share, inner, inner_square = (values[0] - values[1] for values in (above, first, second))
    lower, upper = 1 - above[0], above[1]
    return np.array(
        [
            sign * stretch * (cut * (upper - lower) + inner),
            stretch * (cut * (first[0] + first[1]) + inner_square),
            stretch**2 * (cut**2 * (upper + lower) + inner_square),
            share,
            sign * inner,
        ]
    )
