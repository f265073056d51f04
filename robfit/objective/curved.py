"""The data fit of normal errors around a mean that is not the linear predictor."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats
from robfit.objective.datafit import DataFit, ResidualFit
from robfit.objective.families import Gaussian
from robfit.objective.losses import SmoothLoss
from robfit.objective.sample import Sample


class CurvedFit(DataFit):
    """The linear model's loss of y - mean(eta), with its derivatives by the chain rule."""

    family: Gaussian

    def __init__(self, family: Gaussian, loss: SmoothLoss, sample: Sample) -> None:
        super().__init__(family, loss, sample)
        self._in_mean = ResidualFit(replace(family, link="identity"), loss, sample)

    def losses(self, eta: Floats) -> Floats:
        return self._in_mean.losses(self.family.mean(eta))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        score, curvature = self._in_mean.derivatives(self.family.mean(eta))
        slope = self.family.mean_slope(eta)
        return score * slope, curvature * slope**2 - score * self.family.mean_bend(eta)

    def irls_weights(self, eta: Floats) -> Floats:
        return self._in_mean.irls_weights(self.family.mean(eta)) * self.family.mean_slope(eta) ** 2

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        curvature, square = self._in_mean.expected(self.family.mean(eta))
        gain = np.square(self.family.mean_slope(eta))
        return curvature * gain, square * gain

    def model_scores(self, eta: Floats, fitted: int) -> tuple[Floats, Floats]:
        squares, centre = self._in_mean.model_scores(self.family.mean(eta), fitted)
        slope = self.family.mean_slope(eta)
        return squares * slope**2, centre * slope

    def robustness_weights(self, eta: Floats) -> Floats:
        return self._in_mean.robustness_weights(self.family.mean(eta))
