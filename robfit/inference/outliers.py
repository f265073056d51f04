"""Which rows are outliers, and of what kind."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.estimate.record import Estimate
from robfit.inference.influence import Expansion
from robfit.objective.scales import reweighted_scale
from robfit.objective.scatter import Distance

KINDS = ("regular", "vertical", "good leverage", "bad leverage")


class Outliers:
    def __init__(self, estimate: Estimate) -> None:
        self._estimate, kept = estimate, estimate.datafit.robustness_weights(estimate.eta)
        sample = replace(estimate.sample, kept=kept)  # a time is judged by the others that count
        centre = estimate.datafit.error_centre(estimate.eta) / np.sqrt(sample.weights)
        normal_scores = estimate.datafit.family.normal_scores
        self.scores = normal_scores(sample, estimate.eta + centre)
        if (
            estimate.shrunk
            and estimate.settings.scale is None
            and not (estimate.settings.penalty.dense or estimate.family.coupled)
        ):
            # The bias of shrinking widens every row's error, which makes none of them an outlier.
            held_out = normal_scores(sample, Expansion.of(estimate).held_out_eta() + centre)
            self.scores = self.scores / max(1.0, float(reweighted_scale(held_out)))
        self.flagged: Bools = estimate.datafit.outlying(estimate.eta, self.scores)

    @cached_property
    def distance(self) -> Distance:
        return Distance.of(self._estimate.data.x, self._estimate.slopes, ~self.flagged)

    def placed(self, rows: Ints) -> tuple[Floats, Ints]:
        """These rows' robust distances on the selected columns, and their places in KINDS."""
        if not len(rows):
            return np.zeros(0), rows
        distances = self.distance(self._estimate.data.x, rows)
        return distances, self.flagged[rows] + 2 * (distances > self.distance.cutoff)


def r_squared(estimate: Estimate, rows: Bools) -> float:
    """A linear model's share of explained variation among these rows."""
    sample = estimate.data.sample.take(rows)
    y, weights = sample.y - sample.offset, sample.weights * sample.copies
    centred = y - (weights @ y / weights.sum() if estimate.data.intercept else 0)
    unexplained = weights @ np.square(sample.y - estimate.eta[rows])
    return float(1 - unexplained / (weights @ centred**2)) if len(y) and np.ptp(y) else np.nan
