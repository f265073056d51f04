"""The trimmed binomial deviance (enetLTS), with the same share of each class kept."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from scipy.special import expit, ndtr

from robfit.arrays import Bools, Floats
from robfit.errors import InputError
from robfit.objective.datafit import DataFit, Sample
from robfit.objective.glm.binomial import Binomial
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.quasi import quasi_fit
from robfit.objective.scales import OUTLIER_CUTOFF
from robfit.objective.trimmed.datafit import ReportedFit, TrimmedFit, smallest
from robfit.objective.trimmed.loss import Trimmed

FALSE_FLAGS = 0.1  # the share of the flagged rows that the model may itself account for
SOFTENING = 0.01  # of one trial, moved to the other class
_BEND = 0.5  # the deviance at which the Bianco-Yohai loss starts to level off
_MOST_STEPS, _SMALL_GAIN = 30, 1e-3


def _depth(odds: Floats) -> Floats:
    """The root of half the deviance of a label with these log odds, but no less than the bend's."""
    return np.sqrt(np.maximum(np.logaddexp(0, -odds), _BEND))


def bianco_yohai(odds: Floats) -> Floats:
    """The loss of a label that the fit gave these log odds: bounded, and Fisher consistent."""

    def correction(odds: Floats) -> Floats:
        z = _depth(odds)
        tail = np.exp(0.25) * np.sqrt(np.pi) * ndtr(-np.sqrt(2) * (z + 0.5))
        return expit(odds) * np.exp(-z) - tail

    z, root = _depth(odds), np.sqrt(_BEND)
    straight = np.minimum(np.logaddexp(0, -odds), _BEND) * np.exp(-root)
    curved = 2 * (np.exp(-root) * (1 + root) - np.exp(-z) * (1 + z))
    return straight + curved + correction(odds) + correction(-odds)


def _bianco_yohai_weight(odds: Floats) -> Floats:
    """The loss's score over the likelihood's, which is the same for both labels."""
    return expit(-odds) * np.exp(-_depth(odds)) + expit(odds) * np.exp(-_depth(-odds))


class TrimmedDeviance(TrimmedFit):
    family: Binomial

    def __init__(self, family: Binomial, loss: Trimmed, sample: Sample) -> None:
        super().__init__(family, loss, sample)
        strata = family.strata(sample)
        self._classes = sorted((np.flatnonzero(strata == s) for s in np.unique(strata)), key=len)
        smaller = [ceil(self.h * len(rows) / len(sample)) for rows in self._classes[:-1]]
        self._counts = [*smaller, max(self.h - sum(smaller), 1)]

    def subset(self, eta: Floats) -> Bools:
        sample = self.classical.sample
        deviance = self.family.deviance(sample.y, eta)
        costs = sample.weights * sample.leverage * sample.stretch * deviance
        chosen = np.empty(eta.shape, dtype=bool)
        for rows, count in zip(self._classes, self._counts, strict=True):
            chosen[..., rows] = smallest(costs[..., rows], count)
        return chosen

    def _bounded_losses(self, eta: Floats) -> Floats:
        """The Bianco-Yohai loss, scaled to the slope of half the deviance at even chances."""
        odds, y = self.family.position_at(eta), self.sample.y
        losses = y * bianco_yohai(odds) + (1 - y) * bianco_yohai(-odds)
        return self.sample.weights * losses / _bianco_yohai_weight(np.zeros(1))

    def merit(self, eta: Floats) -> float:
        excess = self._bounded_losses(eta) - self._least_losses
        return float(excess[self.subset(eta)].mean()) * len(eta) / self.total

    @cached_property
    def _least_losses(self) -> Floats:
        position = self.family.position_of(np.clip(self.sample.y, 1e-15, 1 - 1e-15))
        return self._bounded_losses(self.family.link_function.eta(position))

    def softened(self) -> Self:
        """Trimming removes the rows in which the classes overlap, and so tends to separate them."""
        y, trials = self.sample.y, self.family.split(self.sample.weights)[0]
        soft = copy(self)
        labels = np.clip(y, SOFTENING / trials, 1 - SOFTENING / trials)
        soft.classical = self.classical.on(replace(self.sample, y=labels))
        return soft

    def calibrated(self, raw: Floats) -> Floats:
        """The raw fit, which is far too sure of itself, scaled and shifted to suit all rows."""
        basis = np.array([np.ones(len(raw)), raw - self.sample.offset])
        eta, loss = raw, self._bounded_losses(raw).sum()
        for _ in range(_MOST_STEPS):
            weights = _bianco_yohai_weight(self.family.position_at(eta))
            score = weights * self.classical.derivatives(eta)[0]
            information = (basis * weights * self.classical.irls_weights(eta)) @ basis.T
            step = np.linalg.lstsq(information, basis @ score, rcond=1e-12)[0] @ basis
            if score @ step < _SMALL_GAIN * self.total / len(raw):
                break
            trials = (eta + 0.5**halving * step for halving in range(12))
            scored = ((trial, self._bounded_losses(trial).sum()) for trial in trials)
            if (lower := next((pair for pair in scored if pair[1] < loss), None)) is None:
                break
            eta, loss = lower
        return eta

    def _flagged(self, eta: Floats) -> Bools:
        """The most surprising rows, as far as they greatly outnumber what the model predicts.

        A fixed cutoff would drop the rows in which the classes rightly overlap, and inflate the
        slopes. This is Benjamini and Hochberg's rule, for tail chances that are discrete.
        """
        family, sample = self.family, self.sample
        tails = ndtr(-np.abs(family.normal_scores(sample, eta)))
        levels, single = np.sort(tails), family.split(sample.weights)[0] == 1
        rarer = np.sort(expit(-np.abs(family.position_at(eta)))[single])
        expected = np.append(0, rarer.cumsum())[np.searchsorted(rarer, levels * (1 + 1e-9))]
        expected += 2 * levels * np.count_nonzero(~single)
        passing = (expected <= FALSE_FLAGS * np.arange(1, len(levels) + 1)) & (levels < 0.25)
        return tails <= levels[passing].max(initial=-1)

    def cut(self, raw: Floats, fitted: int) -> tuple[Bools, float]:
        rows, eta = self.subset(raw), raw
        if self.loss.reweight:
            eta = self.calibrated(raw)
            rows |= ~self._flagged(eta)
        sizes = np.abs(self.family.deviance_residuals(self.sample, eta))
        first_out = np.nextafter(sizes[~rows].min(initial=np.inf), 0)
        return rows, float(max(sizes[rows].max(), min(first_out, OUTLIER_CUTOFF)))

    def reported(self, raw: Floats, eta: Floats, fitted: int) -> ReportedFit:
        return ReportedFit(self, *self.cut(raw, fitted), slope=1.0)


@quasi_fit.register(Trimmed)
def _trimmed_deviance(loss: Trimmed, family: GLMFamily, sample: Sample) -> DataFit:
    if not isinstance(family, Binomial):
        raise InputError(
            f'loss="lts" suits the Gaussian and binomial families only, not the '
            f'{type(family).__name__}. Use loss="tukey" or "huber".'
        )
    return TrimmedDeviance(family, loss, sample)
