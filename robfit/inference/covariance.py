"""The variance of the unpenalized refit on the selected columns: M^-1 Q M^-1."""

from functools import singledispatch

import numpy as np
from scipy.sparse import csr_array

from robfit.arrays import Floats, Ints
from robfit.errors import InputError, one_of
from robfit.inference.basis import Basis, gram, inverted, is_shrunk, leverages, selected_columns
from robfit.objective.datafit import DataFit
from robfit.objective.families import fits_exactly
from robfit.objective.glm.quasi import QuasiFit
from robfit.selection.estimate import Estimate

KINDS = ("sandwich", "model", "hc0")
_SELF_FITTED = 0.99  # a row with more leverage than this has a residual that says nothing


class Wald:
    """The refit on which Wald inference is centred, with its covariance matrix.

    `obstacle` says why there is none, if so. A coefficient that the rows do not determine, being
    aliased or resting on rejected rows alone, has the variance NaN.
    """

    def __init__(self, estimate: Estimate, kind: str = "sandwich", clusters: Ints | None = None):
        self.kind, self.clusters = one_of("kind", kind, KINDS), clusters
        if clusters is not None and self.kind == "model":
            raise InputError('kind="model" takes the rows as independent: drop it, or cluster.')
        if clusters is not None and clusters.max() < 1:
            raise InputError("cluster has one value only: give two or more clusters.")
        self.numbers, self.refit = selected_columns(estimate), estimate.refit()
        self.coef, self.obstacle = np.full(len(self.numbers), np.nan), ""
        if self.refit is None:
            self.obstacle = (
                f"{len(self.numbers):,} coefficients cannot be refitted on "
                f"{len(estimate.eta):,} rows. Use a penalty or a lambda that selects fewer terms"
            )
        elif self.refit.separated:
            self.obstacle = (
                "the selected terms separate the responses, so their unpenalized estimates are "
                "infinite. Drop or merge the terms that separate, or add rows"
            )
        else:
            self.coef = self.refit.coef.at(self.numbers)
            aliased = is_shrunk(estimate) and self.refit.rank < len(self.numbers)
            self._used = (self.coef != 0) | (self.numbers == 0) | (not aliased)
            self.basis = Basis.of(estimate, self.numbers[self._used])
            self._inner, self._loose = self._in_basis(estimate, self.refit.eta)

    def require(self) -> "Wald":
        if self.obstacle:
            raise InputError(f"This fit has no Wald inference: {self.obstacle}.")
        return self

    def _in_basis(self, estimate: Estimate, eta: Floats) -> tuple[Floats, Floats]:
        datafit, z = estimate.datafit, self.basis.rows(estimate.data.x)
        if self.kind == "model":
            curvature, square = datafit.expected(eta)
            meat = _model_meat(datafit, eta, z, square)
        else:
            score, curvature = datafit.derivatives(eta)
            meat = self._observed_meat(datafit, eta, z, score)
        bread, loose = inverted(gram(z, curvature))
        inner = bread @ meat @ bread
        if fits_exactly(datafit.family, datafit.sample):  # the scores may all be 0
            inner += datafit.family.scale**2 * inverted(gram(z, estimate.weights))[0]
        return inner, loose

    def _observed_meat(self, datafit: DataFit, eta: Floats, z: Floats, score: Floats) -> Floats:
        corrected, (n, k) = self.kind == "sandwich", z.shape
        if self.clusters is None:
            return gram(z, _held_out_squares(datafit, eta, z, score) if corrected else score**2)
        sums = csr_array((score, (self.clusters, np.arange(n)))) @ z
        factor = len(sums) / (len(sums) - 1) * (n - 1) / (n - k) if corrected else 1
        return factor * sums.T @ sums

    def variances(self, z: Floats) -> Floats:
        """Of the linear predictor at these rows of the basis."""
        variances = np.maximum(np.einsum("ij,ij->i", z @ self._inner, z), 0)
        return np.where(self._undetermined(z), np.nan, variances)

    def _undetermined(self, z: Floats) -> np.ndarray:
        along = np.abs(z @ self._loose.T).max(axis=1, initial=0)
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
        product = contrasts @ self._inner @ contrasts.T
        covariance[np.ix_(self._used, self._used)] = (product + product.T) / 2
        return covariance


def _held_out_squares(datafit: DataFit, eta: Floats, z: Floats, score: Floats) -> Floats:
    """Each squared score as if its row had been left out of the fit: HC3, for least squares."""
    curvature, square = datafit.expected(eta)
    leverage = leverages(z, np.maximum(curvature, 0) * datafit.robustness_weights(eta))
    return np.where(leverage < _SELF_FITTED, np.square(score / (1 - leverage)), square)


@singledispatch
def _model_meat(datafit: DataFit, eta: Floats, z: Floats, square: Floats) -> Floats:
    """A linear model's squares are sample means, which lose a degree of freedom a coefficient."""
    n, k = z.shape
    return gram(z, square) * (n / (n - k) if datafit.family.linear else 1)


@_model_meat.register
def _quasi_meat(datafit: QuasiFit, eta: Floats, z: Floats, square: Floats) -> Floats:
    """Cantoni and Ronchetti's Q, which takes off the mean correction and not each row's own.

    As in R, a prior weight that multiplies a row's loss counts as that many observations.
    """
    copies = datafit.family.split(datafit.sample.weights)[1]
    corrections = datafit.corrections(eta)
    total = corrections @ z
    return gram(z, (square + corrections**2) / copies) - np.outer(total, total) / copies.sum()
