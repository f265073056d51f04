"""Robust scales of residuals. Each works along the last axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from robfit.arrays import Bools, Floats, Ints
from robfit.objective.losses import Tukey

OUTLIER_CUTOFF = 3.0  # in scales: 0.27% of normal residuals lie beyond
# Normal scores up to which a GLM's row counts in full, and beyond which it does not count at all.
USUAL_RAMP, TIGHT_RAMP = (4.0, 5.5), (2.5, 3.0)
BREAKDOWN_LOSS = Tukey(c=1.54764)  # its mean under the normal is half its maximum
_COLLAPSED = 0.5  # no honest scale is this small a share of another
_MANY_TIES = 0.15  # a smaller share of rows at one value cannot shrink a median by much
NORMAL_MEDIAN = 0.6744897501960817


def ramp(scores: Floats, cutoff: Floats | float) -> Floats:
    """1 up to the cutoff, and then falling to 0: the faster, the lower the cutoff is."""
    end = np.interp(cutoff, *np.transpose([TIGHT_RAMP, USUAL_RAMP]))
    return np.clip((end - np.nan_to_num(np.abs(scores), nan=np.inf)) / (end - cutoff), 0, 1)


def median_scale(residuals: Floats, fitted: Ints | int = 0) -> Floats:
    """The median absolute residual, passing over the `fitted` ones that a fit can zero."""
    sizes = np.sort(np.abs(residuals), axis=-1)
    n = sizes.shape[-1]
    middle = np.broadcast_to(np.minimum((n + fitted) // 2, n - 1), sizes.shape[:-1]).astype(int)
    return np.take_along_axis(sizes, middle[..., None], axis=-1)[..., 0] / NORMAL_MEDIAN


def m_scale(residuals: Floats, fitted: Ints | int = 0, tolerance: float = 1e-12) -> Floats:
    """The s at which sum(rho(r / s)) is (n - fitted) / 2 times rho's maximum: lmrob's S-scale."""
    loss, n = BREAKDOWN_LOSS, residuals.shape[-1]
    target = np.maximum(n - fitted, 1) / 2 * loss.c**2 / 6
    scale = np.maximum(median_scale(residuals, fitted), 1e-150)
    for _ in range(100):
        u = np.minimum(np.abs(residuals), loss.c * scale[..., None]) / scale[..., None]
        excess = loss.rho(u).sum(axis=-1) - target
        step = np.clip(excess / (np.sum(u * loss.psi(u), axis=-1) + 1e-9), -0.3, 0.3)
        scale = np.maximum(scale * np.exp(step), 1e-150)
        if np.all((np.abs(step) < tolerance) | (scale == 1e-150)):
            break
    return scale


def truncated_variance(cutoff: float) -> float:
    """The variance of a standard normal, given that it lies within the cutoff."""
    density = np.exp(-(cutoff**2) / 2) / np.sqrt(2 * np.pi)
    return float(1 - 2 * cutoff * density / (2 * ndtr(cutoff) - 1))


@dataclass(frozen=True)
class Ties:
    """Equal responses, which a fit can match exactly without explaining anything."""

    others: Bools  # the rows off the commonest value
    step: float  # the least distance between two values, at the median weight

    @property
    def many(self) -> bool:
        """Enough to shrink a median?"""
        return bool(self.others.mean() < 1 - _MANY_TIES)

    @classmethod
    def of(cls, y: Floats, weights: Floats) -> Self | None:
        values, counts = np.unique(y, return_counts=True)
        if not 1 < len(values) < len(y):
            return None
        step = np.diff(values).min() * np.sqrt(np.median(weights))
        return cls(y != values[counts.argmax()], float(step))


def tie_proof(scale: float, residuals: Floats, fitted: int, ties: Ties | None) -> float:
    """A scale of the best rows, unless those are the tied ones; then that of `reweighted_scale`."""
    proof = 0.0 if ties is None else float(reweighted_scale(residuals, fitted, ties))
    return proof if scale < _COLLAPSED * proof else scale


def reweighted_scale(residuals: Floats, fitted: Ints | int = 0, ties: Ties | None = None) -> Floats:
    """The standard deviation of the residuals within the outlier cutoff.

    Far outliers inflate an M-scale (by 65% if they are 30% of the rows) but not this. Ties cannot
    close the window: it holds the neighbouring values of y, and is as wide as the other rows' own.
    """
    scale, sizes, least = median_scale(residuals, fitted), np.abs(residuals), np.array(1e-150)
    if ties is not None:
        least = np.maximum(least, ties.step / 2)
        if ties.many:
            least = np.maximum(least, reweighted_scale(residuals[..., ties.others]))
    for _ in range(4):
        unit = np.maximum(scale, least)[..., None]
        inside = sizes <= OUTLIER_CUTOFF * unit
        squares = np.square(np.where(inside, sizes, 0) / unit).sum(axis=-1)
        freedom = np.maximum(inside.sum(axis=-1) - fitted, 1)
        scale = unit[..., 0] * np.sqrt(squares / freedom / _TRUNCATED)
    return scale


_TRUNCATED = truncated_variance(OUTLIER_CUTOFF)
