"""The sandwich of a likelihood whose Hessian in eta is not diagonal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.inference.basis import gram, inverted, quadratic
from robfit.model.clustering import cluster_sums
from robfit.objective.coupled import CoupledFit

_MOST_LEVERAGE = 0.5


@dataclass(frozen=True)
class CoupledSandwich:
    """It answers as a `Sandwich` does, but has no law for small samples."""

    hessian: Floats
    scores: Floats  # (rows, coefficients), with the rows' weights
    copies: Floats | float

    @classmethod
    def of(cls, datafit: CoupledFit, eta: Floats, z: Floats) -> Self:
        _, _, pulls, weights = datafit.expanded(eta, z)
        return cls(datafit.at(eta).hessian(z.T), pulls * weights[:, None], datafit.sample.copies)

    @property
    def rank(self) -> int:
        return len(self.hessian)

    @cached_property
    def bread(self) -> tuple[Floats, Floats]:
        return inverted(self.hessian)

    def _around(self, meat: Floats) -> Floats:
        return self.bread[0] @ meat @ self.bread[0]

    def _meat(self, factors: Floats | float = 1.0) -> Floats:
        return gram(self.scores, np.ones(len(self.scores)) * factors / self.copies)

    def model(self) -> tuple[Floats, Floats]:
        return self.bread

    def hc0(self) -> Floats:
        return self._around(self._meat())

    def hc3(self) -> tuple[Floats, None]:
        """Each squared score is raised by its row's leverage among the scores."""
        leverage = quadratic(self.scores, inverted(self._meat())[0]) / np.square(self.copies)
        return self._around(self._meat(1 / (1 - np.minimum(leverage, _MOST_LEVERAGE)))), None

    def clustered(self, codes: Ints, corrected: bool) -> tuple[Floats, None]:
        sums = cluster_sums(codes, self.scores)
        factor = len(sums) / (len(sums) - 1) if corrected else 1.0
        return self._around(factor * sums.T @ sums), None
