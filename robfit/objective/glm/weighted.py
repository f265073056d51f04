"""The default loss of a GLM: the classical one, on rows weighted by their tail probability."""

from collections.abc import Iterator

import numpy as np

from robfit.arrays import Bools, Floats
from robfit.objective.datafit import DataFit
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.quasi import QuasiFit
from robfit.objective.losses import Classical, TailWeighted
from robfit.objective.sample import Sample


class WeightedFit(DataFit):
    """The rows of a fit have the weights `sample.kept`. Other rows are judged where they stand."""

    family: GLMFamily

    def __init__(self, family: GLMFamily, loss: TailWeighted, sample: Sample) -> None:
        super().__init__(family, loss, sample)
        self._classical = QuasiFit(family, Classical(), sample)

    @property
    def counted(self) -> Bools:
        return super().counted & (self.sample.kept is None or self.sample.kept > 0)

    def robustness_weights(self, eta: Floats) -> Floats:
        if self.sample.kept is not None:
            return self.sample.kept
        return self.family.tail_weights(self.family.normal_scores(self.sample, eta))

    def _weighted(self, eta: Floats, values: Floats) -> Floats:
        weights = self.robustness_weights(eta)
        return np.where(weights > 0, weights * values, 0)

    def losses(self, eta: Floats) -> Floats:
        return self._weighted(eta, self._classical.losses(eta))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        score, curvature = self._classical.derivatives(eta)
        return self._weighted(eta, score), self._weighted(eta, curvature)

    def irls_weights(self, eta: Floats) -> Floats:
        return self._weighted(eta, self._classical.irls_weights(eta))

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        curvature, square = self._classical.expected(eta)
        return self._weighted(eta, curvature), self._weighted(eta, square)

    def model_scores(self, eta: Floats, fitted: int) -> tuple[Floats, Floats]:
        squares, centre = self._classical.model_scores(eta, fitted)
        return self._weighted(eta, squares), centre

    def excess_variance(self, eta: Floats) -> float:
        if self.family.scale_range() == (1, 1):
            return 1.0
        observed = np.sum(self.derivatives(eta)[0] ** 2 / self.sample.copies)
        ratio = float(observed / self.expected(eta)[1].sum())
        return max(ratio, 1.0)

    def outlying(self, eta: Floats, scores: Floats) -> Bools:
        return self.robustness_weights(eta) < 1

    def validation_losses(self, etas: Floats) -> Iterator[Floats]:
        residuals, sample = self.family.deviance_residuals, self.sample
        return (self._weighted(eta, sample.copies * residuals(sample, eta) ** 2) for eta in etas)
