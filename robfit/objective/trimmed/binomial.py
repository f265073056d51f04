"""The trimmed binomial deviance (enetLTS), with the same share of each class kept."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from scipy.special import ndtr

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
_MOST_STEPS = 30


def _depth(chance: Floats) -> Floats:
    return np.sqrt(np.maximum(-np.log(np.maximum(chance, 1e-300)), _BEND))


def bianco_yohai(chance: Floats) -> Floats:
    """The loss of a label that the fit gave this chance: bounded, and Fisher consistent."""

    def correction(t: Floats) -> Floats:
        z = _depth(t)
        return t * np.exp(-z) - np.exp(0.25) * np.sqrt(np.pi) * ndtr(-np.sqrt(2) * (z + 0.5))

    z, root = _depth(chance), np.sqrt(_BEND)
    straight = -np.log(np.maximum(chance, np.exp(-_BEND))) * np.exp(-root)
    curved = 2 * (np.exp(-root) * (1 + root) - np.exp(-z) * (1 + z))
    return straight + curved + correction(chance) + correction(1 - chance)


def _bianco_yohai_weight(mean: Floats) -> Floats:
    """The loss's score over the likelihood's, which is the same for both labels."""
    return (1 - mean) * np.exp(-_depth(mean)) + mean * np.exp(-_depth(1 - mean))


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
        mean, y = self.family.mean(eta), self.sample.y
        losses = y * bianco_yohai(mean) + (1 - y) * bianco_yohai(1 - mean)
        return self.sample.weights * losses / _bianco_yohai_weight(np.array(0.5))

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
        family, sample = self.family, self.sample
        basis = np.array([np.ones(len(raw)), raw - sample.offset])
        eta, loss = raw, self._bounded_losses(raw).sum()
        for _ in range(_MOST_STEPS):
            mean, slope = family.mean(eta), family.mean_slope(eta)
            gain = sample.weights * _bianco_yohai_weight(mean) * slope / family.variance(mean)
            information, score = (basis * gain * slope) @ basis.T, gain * (sample.y - mean)
            step = np.linalg.lstsq(information, basis @ score, rcond=1e-12)[0] @ basis
            if score @ step < 1e-4 * self.total / len(raw):
                break
            for share in 0.5 ** np.arange(12):
                if (lower := self._bounded_losses(eta + share * step).sum()) < loss:
                    eta, loss = eta + share * step, lower
                    break
            else:
                break
        return eta

    def _flagged(self, eta: Floats) -> Bools:
        """The most surprising rows, as far as they greatly outnumber what the model predicts.

        A fixed cutoff would drop the rows in which the classes rightly overlap, and inflate the
        slopes. This is Benjamini and Hochberg's rule, for tail chances that are discrete.
        """
        family, sample = self.family, self.sample
        tails = ndtr(-np.abs(family.normal_scores(sample, eta)))
        mean, trials = family.mean(eta), family.split(sample.weights)[0]
        levels, single = np.sort(tails), trials == 1
        rarer = np.sort(np.minimum(mean, 1 - mean)[single])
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
