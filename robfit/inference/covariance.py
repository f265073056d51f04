"""The variance of the unpenalized refit on the selected columns: M^-1 Q M^-1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError, one_of
from robfit.estimate.record import Estimate
from robfit.inference.absorbed import sandwich_for
from robfit.inference.basis import Basis, largest, quadratic
from robfit.inference.clusters import crossed, ways
from robfit.inference.sandwich import Sandwich
from robfit.inference.satterthwaite import Law, RowsLaw
from robfit.inference.units import Units
from robfit.model.refit import Refit
from robfit.sparsity import Stored, blocks, stored

KINDS = ("sandwich", "model", "hc0")

Reference = tuple[Floats, Floats]  # error / (stretch * standard error) is t on so many df


@dataclass(frozen=True)
class Wald:
    """The refit on which Wald inference is centred, with its covariance matrix.

    `obstacle` says why there is none, if so. A coefficient that the rows do not determine, being
    aliased or resting on rejected rows alone, has the variance NaN.
    """

    kind: str
    clusters: int  # their number, in the way that has fewer; 0 for independent rows
    numbers: Ints  # as in a Solution; for classes, once for each that is shown
    coef: Floats
    basis: Basis  # of the columns that are not aliased
    inner: Floats  # the covariance in that basis
    undetermined: Floats  # as rows, the directions in it that the rows do not determine
    obstacle: str = ""
    freedom: float = np.inf  # of every t reference, unless each contrast has its own by `law`
    law: Law | RowsLaw | None = None
    ways: tuple[Wald, ...] = ()  # under two-way clustering, each way by itself
    level: float = 0.0  # the constant in the refit's eta, if the family has no intercept

    @classmethod
    def of(cls, estimate: Estimate, kind: str = "sandwich", asymptotic: bool = False) -> Self:
        """Under the clusters of the estimate's data. `asymptotic` keeps to the normal reference."""
        kind, codes = one_of("kind", kind, KINDS), ways(estimate.data.clusters)
        count = int(codes[0].max()) + 1 if codes else 0
        if count and kind == "model":
            raise InputError(
                'kind="model" takes the rows as independent: drop it, or give cluster=False.'
            )
        columns, refit, family = estimate.selected, estimate.refit(), estimate.family
        numbers = family.repeated(columns)
        if refit is None or refit.separated:
            nothing = Basis.of(estimate, numbers[:0]), np.empty((0, 0)), np.empty((0, 0))
            unknown = np.full(len(numbers), np.nan)
            return cls(kind, count, numbers, unknown, *nothing, _obstacle(estimate, refit))
        coef = family.reported(refit.coef.at(columns))
        aliased = estimate.shrunk and refit.rank < len(columns) + (not family.has_level)
        used = columns[np.isin(columns, refit.coef.support) | (columns == 0) | (not aliased)]
        level = 0.0 if family.has_level else refit.coef.intercept.item()
        basis = Basis.of(estimate, np.setdiff1d(used, estimate.held(refit.coef)))
        small, known = kind == "sandwich" and not asymptotic, (kind, count, numbers, coef, basis)
        sandwich = sandwich_for(estimate, refit, basis, small)
        if kind == "model":
            estimated = estimate.family.has_scale and estimate.settings.scale is None
            freedom = estimate.nobs - sandwich.rank if estimated and not asymptotic else np.inf
            return cls(*known, *sandwich.model(), freedom=freedom, level=level)

        def wald(inner: Floats, units: Units | None = None) -> Any:
            freedom = count - 1 if count and not asymptotic else np.inf
            law = None
            if small and units and isinstance(sandwich, Sandwich):
                law = RowsLaw(units, sandwich.root, inner, basis.contrasts)
            return cls(*known, inner, sandwich.bread[1], freedom=freedom, law=law, level=level)

        if not codes:
            return wald(*sandwich.hc3()) if kind == "sandwich" else wald(sandwich.hc0())
        first, *second = (
            replace(wald(*sandwich.clustered(way, kind == "sandwich")), clusters=int(way.max()) + 1)
            for way in codes
        )
        if not second:
            return first
        cells = sandwich.clustered(crossed(*codes), kind == "sandwich")[0]
        return replace(wald(first.inner + second[0].inner - cells), ways=(first, *second))

    @property
    def has_matrix(self) -> bool:
        """Can the covariance matrix be formed?"""
        return not self.obstacle

    def without_rows(self) -> Self:
        law = self.law.without_rows if isinstance(self.law, RowsLaw) else self.law
        return replace(self, law=law, ways=tuple(way.without_rows() for way in self.ways))

    def require(self) -> Self:
        if self.obstacle:
            raise InputError(f"This fit has no Wald inference: {self.obstacle}.")
        return self

    @property
    def _used(self) -> Bools:
        return np.isin(self.numbers, self.basis.numbers)

    @property
    def columns(self) -> Ints:
        """`numbers`, each once."""
        return np.unique(self.numbers)

    @property
    def independent(self) -> Bools:
        """False for the last class's coefficients, if they follow from the others'."""
        shown = len(self.numbers) // max(len(self.columns), 1)
        return np.arange(len(self.numbers)) % max(shown, 1) < self.basis.depth

    def eta(self, x: Stored) -> Floats:
        """The refit's, without an offset. x holds its columns."""
        return x @ self.coef[self.numbers > 0] + self.coef[self.numbers == 0].sum() + self.level

    def variances(self, z: Stored) -> Floats:
        """Of the linear predictor at these rows of the basis."""
        variances = np.maximum(quadratic(z, self.inner), 0)
        if self.ways:  # their sum less that of their cells need not be positive
            largest = np.max([way.variances(z) for way in self.ways], axis=0)
            variances = np.where(variances > 0, variances, largest)
        return np.where(self._undetermined(z), np.nan, variances)

    def _undetermined(self, z: Stored) -> np.ndarray:
        along = np.abs(z @ self.undetermined.T).max(axis=1, initial=0)
        return along > 1e-6 * largest(z)

    def reference(self, z: Stored) -> Reference:
        """For the linear predictor at these rows of the basis."""
        if self.ways:
            errors = [np.sqrt(way.variances(z)) for way in (self, *self.ways)]
            return _widest([way.reference(z) for way in self.ways], errors)
        if self.law is None:
            return np.ones(z.shape[0]), np.full(z.shape[0], self.freedom, dtype=float)
        stretches, freedoms = zip(*map(self.law.at, blocks(z) if z.shape[0] else [z]), strict=True)
        return np.concatenate(stretches), np.concatenate(freedoms)

    @cached_property
    def references(self) -> Reference:
        """For the coefficients."""
        if self.ways:
            errors = [way.errors for way in (self, *self.ways)]
            return _widest([way.references for way in self.ways], errors)
        stretch, freedom = (
            np.ones(len(self.numbers)),
            np.full(len(self.numbers), float(self.freedom)),
        )
        if self.law is not None:
            stretch[self._used], freedom[self._used] = self.law.coefficients
        return stretch, freedom

    def joint_reference(self, contrasts: Floats) -> tuple[Floats, float]:
        """For rows of contrasts of the coefficients, whose estimated covariance is V: a matrix B
        that makes B V B' unbiased, and its degrees of freedom as a Wishart matrix."""
        if self.law is None:
            return np.eye(len(contrasts)), self.freedom
        assert isinstance(self.law, RowsLaw)
        return self.law.jointly(contrasts[:, self._used] @ self.basis.contrasts)

    @cached_property
    def errors(self) -> Floats:
        """The standard errors, in the data's units."""
        errors = np.full(len(self.numbers), np.nan)
        if not self.obstacle:
            contrasts = self.basis.contrasts
            sizes = np.abs(contrasts).max(axis=1, initial=0)
            errors[self._used] = sizes * np.sqrt(self.variances(stored(contrasts / sizes[:, None])))
        return errors

    @property
    def covariance(self) -> Floats:
        """In the data's units."""
        return self.covariance_in(np.ones(len(self.numbers)))

    def covariance_in(self, units: Floats) -> Floats:
        """Of the coefficients divided by these units."""
        contrasts = self.basis.contrasts / units[self._used, None]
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


def _widest(references: list[Reference], errors: list[Floats]) -> Reference:
    """Two ways give no shorter interval than either alone. `errors` has the two-way ones first."""
    stretches, freedoms = np.transpose(references, (1, 0, 2))
    stretch = np.max(stretches * np.fmax(np.divide(errors[1:], errors[0]), 1), axis=0)
    return stretch, freedoms.min(axis=0)
