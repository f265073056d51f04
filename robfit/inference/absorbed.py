"""The slopes' part of the sandwich of a fit with fixed effects, from demeaned columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.estimate.record import Estimate
from robfit.inference.basis import Basis, gram, root_of_inverse
from robfit.inference.coupled import CoupledSandwich
from robfit.inference.sandwich import Sandwich
from robfit.inference.units import Clusters, Rows, orthonormal
from robfit.matrix.groups import Groups
from robfit.model.absorbing import holding_weights
from robfit.model.refit import Refit
from robfit.objective.coupled import CoupledFit
from robfit.sparsity import dense


def sandwich_for(
    estimate: Estimate, refit: Refit, basis: Basis, corrected: bool
) -> Sandwich | CoupledSandwich:
    if isinstance(estimate.datafit, CoupledFit):
        return CoupledSandwich.of(estimate.datafit, refit.eta, dense(basis.rows(estimate.data.x)))
    plain, groups = Sandwich.of(estimate, refit, basis, corrected), estimate.data.groups
    if groups is None:
        return plain
    z = groups.demeaned(plain.z, holding_weights(groups, plain.datafit, plain.eta))
    return AbsorbedSandwich(plain.datafit, plain.eta, z, plain.added, corrected, groups=groups)


@dataclass(frozen=True)
class AbsorbedSandwich(Sandwich):
    groups: Groups = field(kw_only=True)

    @property
    def rank(self) -> int:
        return self.z.shape[1] + self.groups.rank

    @cached_property
    def _within(self) -> Floats:
        return self.groups.demeaned(self.z, self._weights)

    @cached_property
    def root(self) -> Floats:
        return root_of_inverse(gram(self._within, self._weights))

    @cached_property
    def _orthonormal(self) -> tuple[Floats, Floats]:
        return orthonormal(self._within, self.root, self._weights)

    @property
    def _rows(self) -> Rows:
        return replace(super()._rows, absorbed=self.groups.leverages(self._weights))

    def model(self) -> tuple[Floats, Floats]:
        return Sandwich.model(replace(self, z=self.groups.demeaned(self.z, self._expected[0])))

    def clustered(self, codes: Ints, corrected: bool) -> tuple[Floats, Clusters]:
        """As in fixest, effects that are nested in the clusters cost no degrees of freedom."""
        covariance, clusters = super().clustered(codes, corrected)
        if not corrected:
            return covariance, clusters
        groups, n, k = self.groups, self.datafit.sample.count, self.z.shape[1]
        nested = groups.codes[[_is_nested(levels, codes) for levels in groups.codes]]
        spent = groups.rank - (Groups(nested).rank - 1 if len(nested) else 0)
        inflation = (n - k) / (n - k - spent)
        return (covariance - self.added) * inflation + self.added, clusters


def _is_nested(levels: Ints, clusters: Ints) -> bool:
    cluster_of = np.empty(levels.max() + 1, dtype=int)
    cluster_of[levels] = clusters
    return bool(np.array_equal(cluster_of[levels], clusters))
