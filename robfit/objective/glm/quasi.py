"""The robust quasi-likelihood, for any smooth loss and any GLM family."""

from functools import cached_property

import numpy as np

from robfit.arrays import Floats
from robfit.objective.datafit import DataFit
from robfit.objective.families import typical_size
from robfit.objective.glm.consistency import FAR, Consistency, Constant, consistency_for
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.quadrature import (
    NODE_WEIGHTS,
    NODES,
    in_blocks,
    loss_breaks,
    panels,
    runs,
)
from robfit.objective.losses import SmoothLoss
from robfit.objective.sample import Sample

_SHORTFALL = 0.2  # no usable fit misses the level of the responses by such a factor
_WIDEST_PANEL = 1.5
_MARGIN = 1e-6  # in the link's units: how near to the edge of its domain eta is followed


class QuasiFit(DataFit):
    """The score is leverage (psi(stretch r) - E psi(stretch r)) (d mean / d eta) / sd.

    The loss is its integral from the mean y. Past the link's limits the score is constant, or 0
    if it would lead further out. Under a redescending psi the loss can be negative: that of a
    rejected row goes on changing by the integral of E psi.

    Where the link's domain ends, a steep quadratic holds in the rows that are not rejected.
    """

    family: GLMFamily
    loss: SmoothLoss
    costly_losses = True

    def __init__(self, family: GLMFamily, loss: SmoothLoss, sample: Sample) -> None:
        super().__init__(family, loss, sample)
        self._link = family.link_function
        self._size, multiplier = family.split(sample.weights)
        self._factor = multiplier * sample.copies * sample.leverage * family.scale**2
        self._confined = bool(np.isfinite(self._link.domain).any())
        margin = _MARGIN * family.link_unit(sample)
        self._limits = np.clip(np.add(self._link.domain, [margin, -margin]), *self._link.limits)

    def _bounded(self, eta: Floats) -> Floats:
        return np.minimum(np.maximum(eta, self._limits[0]), self._limits[1])

    @cached_property
    def _consistency(self) -> Consistency:
        stretch = self.sample.stretch
        if not self.loss.robust:
            return Constant(np.zeros(len(stretch)), stretch, stretch**2)
        return consistency_for(self.family, self.loss, self._size, stretch)

    def _standardized(self, eta: Floats) -> tuple[Floats, Floats]:
        """The Pearson residual, and its gain in eta."""
        eta = self._bounded(eta)
        odds = np.exp(self._link.position(eta))
        residual, gain = self.family.standardized(self.sample.y, odds, self._size)
        return residual, gain * self._link.slope(eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        near = self._bounded(eta)
        position, stretch = self._link.position(near), self.sample.stretch
        odds = np.exp(position)
        residual, gain = self.family.standardized(self.sample.y, odds, self._size)
        sd_rate, gain_rate = self.family.rates(odds, self._size)
        correction, correction_slope = self._consistency.correction(position)
        argument = stretch * residual
        psi, slope = self.loss.psi(argument), stretch * self.loss.psi_prime(argument)
        bend = slope * residual * sd_rate - psi * gain_rate
        score, curvature = self._link.chained(
            near, psi * gain - correction, gain * (slope * gain + bend) + correction_slope
        )
        if (beyond := near != eta).any():
            if self._confined:
                kept = 1.0 if self.loss.convex else self.loss.weight(argument)
                wall = stretch * self.loss.weight(argument) * (gain * self._link.slope(near)) ** 2
                score = np.where(beyond, kept * score + wall * (near - eta), score)
                curvature = np.where(beyond, wall, curvature)
            else:
                score = score * (score * np.sign(eta - near) <= 0)
        return self._factor * score, self._factor * curvature

    def losses(self, eta: Floats) -> Floats:
        near, y, stretch = self._bounded(eta), self.sample.y, self.sample.stretch
        if self.loss.robust:
            start, end = np.clip(self.family.position_of(y), -FAR, FAR), self._link.position(near)
            losses = self._consistency.integral(start, end)
            losses -= in_blocks(self._psi_integral, start, end, y, self._size, stretch)
        else:
            losses = stretch * self.family.precision(self._size) * self.family.deviance(y, near) / 2
        if (near == eta).all():
            return self._factor * losses
        score, curvature = self.derivatives(eta)
        mean_score = score - curvature * (near - eta) / 2 if self._confined else score
        return self._factor * losses + mean_score * (near - eta)

    def _psi_integral(
        self, start: Floats, end: Floats, y: Floats, size: Floats, stretch: Floats
    ) -> Floats:
        """The integral of psi times the gain, over the position."""
        way = np.where(end < start, -1.0, 1.0)
        row, left, width = panels(self._edges(way, start, end, y, size, stretch))
        parts = np.where(left == -FAR, 1, np.ceil(width / _WIDEST_PANEL)).astype(int)
        panel, place = runs(parts)
        row, width = row[panel], (width / parts)[panel]
        right = left[panel] + width * (place + 1)
        # In the root of the odds the integrand is smooth right up to a y on the boundary.
        power = self.family.boundary_power
        span = -np.expm1(-power * width / 2)
        root = 1 - span[:, None] * NODES
        odds = np.exp(right)[:, None] * root ** (2 / power)
        np.reciprocal(odds, out=odds, where=way[row, None] < 0)
        residual, gain = self.family.standardized(y[row, None], odds, size[row, None])
        heights = self.loss.psi(stretch[row, None] * residual) * gain / root
        return way * np.bincount(row, 2 / power * span * (heights @ NODE_WEIGHTS), len(y))

    def _edges(
        self, way: Floats, start: Floats, end: Floats, y: Floats, size: Floats, stretch: Floats
    ) -> Floats:
        """Positions between which the integrand is smooth, times `way` so that they increase."""
        breaks = loss_breaks(self.loss) / stretch[:, None]
        # A panel from the boundary ends before the variance's quadratic term takes over.
        short = 1 / np.sqrt(1 + 3 * np.abs(self.family.variance_terms(size)[1]))
        breaks = np.column_stack([breaks, np.where(np.abs(start) == FAR, short, breaks[:, 0])])
        crossings = self.family.crossing(y[:, None], size[:, None], -way[:, None] * breaks)
        edges = way[:, None] * np.column_stack([start, crossings, end])
        return np.clip(edges, edges[:, :1], edges[:, -1:])

    def irls_weights(self, eta: Floats) -> Floats:
        residual, gain = self._standardized(eta)
        stretch = self.sample.stretch
        return self._factor * stretch * self.loss.weight(stretch * residual) * gain**2

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        slope, variance = self._consistency.spread(self._link.position(self._bounded(eta)))
        information = self._factor * self._standardized(eta)[1] ** 2
        return information * slope, self._factor * information * variance / self.sample.copies

    def corrections(self, eta: Floats) -> Floats:
        """What is taken off each row's score to give it mean 0."""
        near = self._bounded(eta)
        correction = self._consistency.correction(self._link.position(near))[0]
        return self._factor * correction * self._link.slope(near)

    def model_scores(self, eta: Floats, fitted: int) -> tuple[Floats, Floats]:
        """Cantoni and Ronchetti's Q, which takes off the mean correction and not each row's own.

        As in R, a prior weight that multiplies a row's loss counts as that many observations.
        """
        copies, corrections = self.family.split(self.sample.weights)[1], self.corrections(eta)
        squares = (self.expected(eta)[1] + corrections**2 / self.sample.copies) / copies
        return squares, corrections / np.sqrt(np.sum(copies * self.sample.copies))

    def ran_away(self, eta: Floats) -> bool:
        """So it has if its means are far above every y, or far short of the ordinary ones."""
        if self.loss.convex or self.family.separable:
            return False
        y, mean = self.sample.y, self.family.mean(eta)
        short = mean.sum() < _SHORTFALL * np.minimum(y, typical_size(y)).sum()
        return bool(short or np.median(mean) > y.max() / _SHORTFALL)

    def scored(self, start: Floats) -> DataFit:
        return self if self.loss.convex else ComparableFit(self.family, self.loss, self.sample)

    def robustness_weights(self, eta: Floats) -> Floats:
        return self.loss.weight(self.sample.stretch * self._standardized(eta)[0])


class ComparableFit(QuasiFit):
    """For comparing fits that are far apart, under a redescending psi.

    The loss of a rejected row changes without bound, up or down. So each row's loss is kept within
    1 of rho of its deviance residual, which it otherwise is anyway.
    """

    def losses(self, eta: Floats) -> Floats:
        stretch, size = self.sample.stretch, self.family.precision(self._size)
        residual = np.sqrt(size * np.abs(self.family.deviance(self.sample.y, eta)))
        plain = self._factor * self.loss.rho(stretch * residual) / stretch
        return np.clip(super().losses(eta), plain - self._factor, plain + self._factor)
