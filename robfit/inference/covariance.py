"""The variance of the unpenalized refit on the selected columns: M^-1 Q M^-1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError, one_of
from robfit.estimate.record import Estimate
from robfit.inference.basis import Basis, gram, inverted, leverages
from robfit.model.refit import Refit
from robfit.objective.datafit import DataFit
from robfit.objective.families import fits_exactly

KINDS = ("sandwich", "model", "hc0")
_SELF_FITTED = 0.99  # a row with more leverage than this has a residual that says nothing


@dataclass(frozen=True)
class Wald:
    """The refit on which Wald inference is centred, with its covariance matrix.

    `obstacle` says why there is none, if so. A coefficient that the rows do not determine, being
    aliased or resting on rejected rows alone, has the variance NaN.
    """

    kind: str
    clusters: int  # their number; 0 for independent rows
    numbers: Ints  # as in a Solution
    coef: Floats
    basis: Basis  # of the columns that are not aliased
    inner: Floats  # the covariance in that basis
    undetermined: Floats  # as rows, the directions in it that the rows do not determine
    obstacle: str = ""

    @classmethod
    def of(cls, estimate: Estimate, kind: str = "sandwich", clusters: Ints | None = None) -> Self:
        kind, count = one_of("kind", kind, KINDS), 0 if clusters is None else clusters.max() + 1
        if count and kind == "model":
            raise InputError('kind="model" takes the rows as independent: drop it, or cluster.')
        if count == 1:
            raise InputError("cluster has one value only: give two or more clusters.")
        numbers, refit = estimate.selected, estimate.refit()
        if refit is None or refit.separated:
            nothing = Basis.of(estimate, numbers[:0]), np.empty((0, 0)), np.empty((0, 0))
            unknown = np.full(len(numbers), np.nan)
            return cls(kind, count, numbers, unknown, *nothing, _obstacle(estimate, refit))
        coef, aliased = refit.coef.at(numbers), estimate.shrunk and refit.rank < len(numbers)
        used = numbers[(coef != 0) | (numbers == 0) | (not aliased)]
        basis = Basis.of(estimate, np.setdiff1d(used, estimate.held(refit.coef)))
        z = basis.rows(estimate.data.x)
        return cls(
            kind, count, numbers, coef, basis, *_sandwich(estimate, refit.eta, z, kind, clusters)
        )

    def require(self) -> Self:
        if self.obstacle:
            raise InputError(f"This fit has no Wald inference: {self.obstacle}.")
        return self

    @property
    def _used(self) -> Bools:
        return np.isin(self.numbers, self.basis.numbers)

    def variances(self, z: Floats) -> Floats:
        """Of the linear predictor at these rows of the basis."""
        variances = np.maximum(np.einsum("ij,ij->i", z @ self.inner, z), 0)
        return np.where(self._undetermined(z), np.nan, variances)

    def _undetermined(self, z: Floats) -> np.ndarray:
        along = np.abs(z @ self.undetermined.T).max(axis=1, initial=0)
        return along > 1e-6 * np.abs(z).max(axis=1, initial=0)

    @property
    def _contrasts(self) -> Floats:
        """For each coefficient in the data's units, the row of the basis that gives it."""
        return self.basis.to_data(np.eye(len(self.basis.numbers))).T

    @property
    def errors(self) -> Floats:
        """The standard errors, in the data's units."""
        errors = np.full(len(self.numbers), np.nan)
        if not self.obstacle:
            contrasts = self._contrasts
            sizes = np.abs(contrasts).max(axis=1, initial=0)
            errors[self._used] = sizes * np.sqrt(self.variances(contrasts / sizes[:, None]))
        return errors

    @property
    def covariance(self) -> Floats:
        """In the data's units."""
        return self.covariance_in(np.ones(len(self.numbers)))

    def covariance_in(self, units: Floats) -> Floats:
        """Of the coefficients divided by these units."""
        contrasts = self._contrasts / units[self._used, None]
        covariance = np.full((len(self.numbers),) * 2, np.nan)
        contrasts[self._undetermined(contrasts)] = np.nan
        product = contrasts @ self.inner @ contrasts.T
        covariance[np.ix_(self._used, self._used)] = (product + product.T) / 2
        return covariance


def _obstacle(estimate: Estimate, refit: Refit | None) -> str:
    if refit is None:
        return (
            f"{len(estimate.selected):,} coefficients cannot be refitted on "
            f"{estimate.nobs:,} rows. Use a penalty or a lambda that selects fewer terms"
        )
    return (
        "the selected terms separate the responses, so their unpenalized estimates are "
        "infinite. Drop or merge the terms that separate, or add rows"
    )


def _sandwich(
    estimate: Estimate, eta: Floats, z: Floats, kind: str, clusters: Ints | None
) -> tuple[Floats, Floats]:
    """M^-1 Q M^-1 on the columns z, and as rows the directions in which M is singular."""
    datafit = estimate.datafit
    if kind == "model":
        meat: Floats
        squares, centre = datafit.model_scores(eta, z.shape[1])
        curvature, total = datafit.expected(eta)[0], centre @ z
        meat = gram(z, squares) - np.outer(total, total)
    else:
        score, curvature = datafit.derivatives(eta)
        meat = _observed_meat(datafit, eta, z, score, kind == "sandwich", clusters)
    bread, singular = inverted(gram(z, curvature))
    inner = bread @ meat @ bread
    if fits_exactly(datafit.family, datafit.sample):  # the scores may all be 0
        inner += datafit.family.scale**2 * inverted(gram(z, estimate.weights))[0]
    return inner, singular


def _observed_meat(
    datafit: DataFit, eta: Floats, z: Floats, score: Floats, corrected: bool, clusters: Ints | None
) -> Floats:
    n, k = z.shape
    if clusters is None:
        return gram(z, _held_out_squares(datafit, eta, z, score) if corrected else score**2)
    sums = csr_array((score, (clusters, np.arange(n)))) @ z
    factor = len(sums) / (len(sums) - 1) * (n - 1) / (n - k) if corrected else 1
    return factor * sums.T @ sums


def _held_out_squares(datafit: DataFit, eta: Floats, z: Floats, score: Floats) -> Floats:
    """Each squared score as if its row had been left out of the fit: HC3, for least squares."""
    curvature, square = datafit.expected(eta)
    leverage = leverages(z, np.maximum(curvature, 0) * datafit.robustness_weights(eta))
    return np.where(leverage < _SELF_FITTED, np.square(score / (1 - leverage)), square)
