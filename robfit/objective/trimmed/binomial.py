"""The trimmed binomial deviance (enetLTS), with the same share of each class kept."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from scipy.special import erfc, expit, ndtr

from robfit.arrays import Bools, Floats
from robfit.objective.glm.binomial import Binomial
from robfit.objective.sample import Sample
from robfit.objective.scales import OUTLIER_CUTOFF
from robfit.objective.trimmed.datafit import Cut, TrimmedFit, smallest
from robfit.objective.trimmed.loss import Trimmed

FALSE_FLAGS = 0.05  # the share of the flagged rows that the model may itself account for
SOFTENING = 0.01  # of one trial, moved to the other class
_BEND = 0.5  # the deviance at which the Bianco-Yohai loss starts to level off
_REACH = 2.0  # in median distances
_MOST_STEPS, _SMALL_GAIN = 30, 1e-3


def _labels(odds: Floats) -> tuple[Floats, Floats, Floats]:
    """For success and for failure: the chance, half the deviance, and its root past the bend."""
    against = np.stack([-odds, odds])
    halves = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(odds)))
    return np.exp(-halves), halves, np.sqrt(np.maximum(halves, _BEND))


def bianco_yohai(y: Floats, odds: Floats) -> Floats:
    """The loss of a share of successes at these log odds: bounded, and Fisher consistent."""
    (chances, halves, z), root = _labels(odds), np.sqrt(_BEND)
    fading = np.exp(-z)
    bounded = (np.minimum(halves, _BEND) + 2 + 2 * root) * np.exp(-root) - 2 * fading * (1 + z)
    corrections = chances * fading - np.exp(0.25) * np.sqrt(np.pi) / 2 * erfc(z + 0.5)
    return y * bounded[0] + (1 - y) * bounded[1] + corrections.sum(axis=0)


def bianco_yohai_weight(odds: Floats) -> Floats:
    """The loss's score over the likelihood's, which is the same for both labels."""
    chances, _, z = _labels(odds)
    return np.sum(chances[::-1] * np.exp(-z), axis=0)


def _nearness(values: Floats) -> Floats:
    """1 for the bulk of the values, and falling with the square of the distance beyond it."""
    distances = np.abs(values - np.median(values))
    apart = distances[distances > 1e-9 * distances.max()]
    reach = _REACH * np.median(apart) if len(apart) else 1.0
    return np.square(reach / np.maximum(distances, reach))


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
        costs = sample.weights * sample.copies * sample.leverage * sample.stretch * deviance
        chosen = np.empty(eta.shape, dtype=bool)
        for rows, count in zip(self._classes, self._counts, strict=True):
            chosen[..., rows] = smallest(costs[..., rows], count)
        return chosen

    def _bounded_losses(self, eta: Floats) -> Floats:
        """The Bianco-Yohai loss, scaled to the slope of half the deviance at even chances."""
        losses = bianco_yohai(self.sample.y, self.family.position_at(eta))
        return self.sample.weights * losses / bianco_yohai_weight(np.zeros(1))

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
        """The raw fit, which is far too sure of itself, scaled and shifted to suit all rows.

        Rows far out along it would flatten even the Bianco-Yohai fit. They get less weight
        whatever their label, which biases nothing.
        """
        basis = np.array([np.ones(len(raw)), raw - self.sample.offset])
        nearness = _nearness(basis[1])
        eta, loss = raw, nearness @ self._bounded_losses(raw)
        for _ in range(_MOST_STEPS):
            weights = nearness * bianco_yohai_weight(self.family.position_at(eta))
            score = weights * self.classical.derivatives(eta)[0]
            information = (basis * weights * self.classical.irls_weights(eta)) @ basis.T
            step = np.linalg.lstsq(information, basis @ score, rcond=1e-12)[0] @ basis
            if score @ step < _SMALL_GAIN * self.total / len(raw):
                break
            trials = (eta + 0.5**halving * step for halving in range(12))
            scored = ((trial, nearness @ self._bounded_losses(trial)) for trial in trials)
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

    def reported(self, raw: Floats, eta: Floats, fitted: int) -> tuple[Binomial, Cut]:
        return self.family, Cut(*self.cut(raw, fitted), slope=1.0)
