"""Least trimmed squares: its scales, and the rows that reweighting takes back."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from robfit.arrays import Bools, Floats
from robfit.objective.families import Family, rounding_scale
from robfit.objective.scales import reweighted_scale, tie_proof, truncated_variance
from robfit.objective.trimmed.datafit import Cut, TrimmedFit, smallest

CUTOFF = float(ndtri(0.9875))  # in raw scales, as in robustbase and robustHD
_NO_CUTOFF = 30.0  # in scales


def central_variance(share: float) -> float:
    """The variance of the central share of a standard normal."""
    return truncated_variance(min(float(ndtri((1 + share) / 2)), _NO_CUTOFF))


class TrimmedSquares(TrimmedFit):
    _known = False  # is the family's scale given rather than estimated?

    def at_known_scale(self) -> Self:
        known = copy(self)
        known._known = True
        return known

    def _sizes(self, eta: Floats) -> Floats:
        return np.abs(self.family.pearson_residuals(self.sample, eta))

    def _scale(self, central: Floats, freedom: float) -> float:
        """The scale of a normal sample whose smallest residuals are these."""
        if self._known:
            return self.family.scale
        variance = central_variance(len(central) / len(self.sample))
        scale = float(np.hypot.reduce(central) / np.sqrt(freedom * variance))
        return max(scale, self._least_scale)

    @cached_property
    def _least_scale(self) -> float:
        return rounding_scale(self.sample)

    def raw_scale(self, raw: Floats, fitted: int) -> float:
        """A fit that also chooses its rows uses up 1 / variance degrees of freedom a coefficient.

        That holds to first order; compounding it keeps some freedom as long as fitted < h.
        """
        sizes, h = self._sizes(raw), self.h
        left = (max(h - fitted, 1) / h) ** (1 / central_variance(h / len(sizes)))
        return self._scale(sizes[smallest(sizes, h)], h * left)

    def cut(self, raw: Floats, fitted: int) -> tuple[Bools, float]:
        sizes = self._sizes(raw)
        if not self.loss.reweight:
            rows = self.subset(raw)
            return rows, float(sizes[rows].max())
        scale = self.raw_scale(raw, fitted)
        if not self._known:
            scale = tie_proof(scale, sizes, fitted, self.sample.ties)
        limit = max(CUTOFF * scale, float(np.median(sizes)))
        return sizes <= limit, limit

    def reported(self, raw: Floats, eta: Floats, fitted: int) -> tuple[Family, Cut]:
        (rows, limit), sizes = self.cut(raw, fitted), self._sizes(eta)
        if self.loss.reweight:
            scale = self._scale(sizes[rows], max(int(rows.sum()) - max(fitted, 1), 1))
        else:
            scale = self.raw_scale(raw, fitted)
        # Far outliers inflate `scale`, which takes all that was cut off for the normal's tails.
        reach = limit / max(
            float(reweighted_scale(sizes, fitted, self.sample.ties)), self._least_scale
        )
        untrimmed = self.h == len(rows) and not self.loss.reweight
        slope = 1.0 if untrimmed else truncated_variance(float(np.clip(reach, 0.5, _NO_CUTOFF)))
        return replace(self.family, scale=scale), Cut(rows, np.inf if untrimmed else limit, slope)
