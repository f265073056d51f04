"""The matrices M^-1 Q M^-1 of a refit, on columns z."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.estimate.record import Estimate
from robfit.inference.basis import Basis, gram, inverted, largest, root_of_inverse
from robfit.inference.units import SELF_FITTED, Clusters, Rows, orthonormal
from robfit.model.absorbing import refitter_for
from robfit.model.clustering import cluster_sums
from robfit.model.refit import Refit
from robfit.objective.datafit import DataFit
from robfit.objective.datafits import datafit_for
from robfit.objective.families import fits_exactly
from robfit.objective.losses import Loss, SmoothLoss
from robfit.sparsity import Stored, dense

_NEGLIGIBLE = 0.01  # coefficients a row, below which a wider scale is not worth a second fit
_CROWDED = 0.1  # and above which trimming cuts off many good rows
_LEAST_NOISE = 0.25  # fitted probabilities near one half are themselves uncertain


@dataclass(frozen=True)
class Sandwich:
    datafit: DataFit
    eta: Floats
    z: Stored
    added: Floats  # a variance that the scores cannot show
    corrected: bool = False  # for small samples

    @classmethod
    def of(cls, estimate: Estimate, refit: Refit, basis: Basis, corrected: bool) -> Self:
        """If `corrected`, allow for a robust fit that has k of n degrees of freedom to spend.

        Such a fit can follow some rows closely and reject good ones, and its own scores then look
        small. So the scores are those of a second fit, at the scale over 1 - k / n, which takes
        these rows back but not the gross errors. The square of the way between the two is added.
        """
        datafit, eta, z = estimate.datafit, refit.eta, basis.rows(estimate.data.x)
        family, n, k = datafit.family, datafit.sample.count, z.shape[1]
        added = np.zeros((k, k))
        if fits_exactly(family, datafit.sample):  # the scores may all be 0
            return cls(datafit, eta, z, family.scale**2 * inverted(gram(z, estimate.weights))[0])
        k += estimate.data.absorbed
        loss = _second_loss(estimate, k / n) if corrected else None
        if loss is not None:
            rows = np.ones(len(eta)) if estimate.cut is None else estimate.cut.rows
            kept = max(np.sum(rows * datafit.sample.copies), k + 1)
            family = replace(family, scale=family.scale / (1 - k / kept))
            datafit = datafit_for(family, loss, datafit.sample)
            columns = np.union1d(refit.coef.support, basis.slopes + 1)
            second = refitter_for(estimate.data, columns, estimate.weights).fit(datafit, refit.coef)
            way = basis.from_data(second.coef.at(basis.numbers) - refit.coef.at(basis.numbers))
            eta, added = second.eta, np.outer(way, way)
        return cls(datafit, eta, z, added, corrected)

    @property
    def rank(self) -> int:
        """The number of coefficients that were fitted."""
        return self.z.shape[1]

    @property
    def _rows(self) -> Rows:
        return Rows(*self._orthonormal, self._noise(), self.datafit.sample.copies)

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        return self.datafit.derivatives(self.eta)

    @cached_property
    def _expected(self) -> tuple[Floats, Floats]:
        return self.datafit.expected(self.eta)

    @cached_property
    def bread(self) -> tuple[Floats, Floats]:
        """M^-1, and as rows the directions in which M is singular."""
        curvature = self._derivatives[1]
        inverse, singular = inverted(gram(self.z, curvature))
        if not (self.corrected and len(singular)):
            return inverse, singular
        # Rows that all lie where psi is flat still pull, and still hold their coefficient.
        flat = np.abs(self.z @ singular.T).max(axis=1) > 1e-6 * largest(self.z)
        return inverted(gram(self.z, np.where(flat, self._weights, curvature)))

    @cached_property
    def _weights(self) -> Floats:
        return np.maximum(self._expected[0], 0) * self.datafit.robustness_weights(self.eta)

    @cached_property
    def root(self) -> Floats:
        """It makes the columns orthonormal, under the weights that the rows have in the fit."""
        return root_of_inverse(gram(self.z, self._weights))

    @cached_property
    def _orthonormal(self) -> tuple[Stored, Floats]:
        return orthonormal(self.z, self.root, self._weights)

    def _around(self, meat: Floats) -> Floats:
        return self.bread[0] @ meat @ self.bread[0] + self.added

    def model(self) -> tuple[Floats, Floats]:
        """With expectations for M and Q; and as rows the directions in which M is singular."""
        squares, centre = self.datafit.model_scores(self.eta, self.rank)
        bread, singular = inverted(gram(self.z, self._expected[0]))
        total = centre @ self.z
        return bread @ (
            gram(self.z, squares) - np.outer(total, total)
        ) @ bread + self.added, singular

    @cached_property
    def _squares(self) -> Floats:
        """Of the scores of each row's observations, summed."""
        return self._derivatives[0] ** 2 / self.datafit.sample.copies

    def hc0(self) -> Floats:
        return self._around(gram(self.z, self._squares))

    def hc3(self) -> tuple[Floats, Rows]:
        """Each score is as if its row had been left out of the fit."""
        rows = self._rows
        leverage = rows.leverage
        held_out = self._squares / np.square(1 - leverage)
        squares = np.where(leverage < SELF_FITTED, held_out, self._expected[1])
        return self._around(gram(self.z, squares)), rows

    def _noise(self) -> float:
        """The variance of a squared score, over that of a normal one: less for two classes."""
        if not (self.datafit.family.separable and np.isin(self.datafit.sample.y, (0, 1)).all()):
            return 1.0
        squares, means = self._squares, self._expected[1]
        copies = self.datafit.sample.copies
        ratio = np.sum(np.square(squares - means) / copies) / (2 * means / copies @ means)
        return float(np.clip(np.nan_to_num(ratio, nan=1), _LEAST_NOISE, 1))

    def clustered(self, codes: Ints, corrected: bool) -> tuple[Floats, Clusters]:
        """The scores are summed in each cluster. The correction is that of vcovCL's HC1."""
        score = self._derivatives[0]
        sums, (n, k) = (
            cluster_sums(codes, self.z, score),
            (self.datafit.sample.count, self.z.shape[1]),
        )
        factor = sums.shape[0] / (sums.shape[0] - 1) * (n - 1) / (n - k) if corrected else 1.0
        clusters = Clusters.of(*self._orthonormal, codes, factor, score, self._weights)
        return self._around(factor * dense(sums.T @ sums)), clusters


def _second_loss(estimate: Estimate, share: float) -> Loss | None:
    """For a fit with this share of coefficients a row; None if its own scores will do."""
    loss, family = estimate.settings.loss, estimate.family
    if not (family.linear and loss.robust and estimate.settings.scale is None and share < 1):
        return None
    if estimate.cut is not None:
        return family.default_loss if share > _CROWDED and not estimate.cut.rows.all() else None
    return (
        loss if isinstance(loss, SmoothLoss) and not loss.convex and share > _NEGLIGIBLE else None
    )
