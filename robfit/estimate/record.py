"""What the estimation leaves behind. Coefficients are in the data's units."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.estimate.assessment import Assessment
from robfit.matrix.columns import Standardization
from robfit.matrix.solution import Solution
from robfit.model.absorbing import refitter_for
from robfit.model.data import Data
from robfit.model.refit import Refit
from robfit.model.settings import Settings
from robfit.model.spread import Spread
from robfit.objective.datafit import DataFit
from robfit.objective.datafits import datafit_for
from robfit.objective.families import Family
from robfit.objective.sample import Sample
from robfit.objective.trimmed import Cut, ReportedFit, TrimmedFit
from robfit.sizes import MAX_JOINT
from robfit.solvers.shrinkage import Shrinkage, at_limits
from robfit.tuning.rules import Trace


@dataclass(frozen=True)
class Model:
    """The part of an estimate that says nothing of single rows."""

    settings: Settings  # with the penalty that was used
    family: Family  # with its scale or dispersion
    coef: Solution
    penalized: Solution  # the stationary point at the chosen lambda
    selected: Ints  # the intercept and the model's columns, even one whose coefficient is 0
    separated: bool  # if so, `coef` is ridge-stabilized
    objective: float  # at `penalized`
    nobs: int
    has_offset: bool
    effects: list[Floats] | None = field(default=None, kw_only=True)  # fixed ones, by factor

    @property
    def converged(self) -> bool:
        return self.penalized.converged and self.coef.converged

    @property
    def shrunk(self) -> bool:
        """Does a penalty or a bound act on `coef`?"""
        return self.settings.l1_bound is not None or bool(self.coef.lam and not self.settings.relax)

    @property
    def slopes(self) -> Ints:
        """The design's columns that are in the model."""
        return self.selected[self.selected > 0] - 1

    def without_rows(self) -> Model:
        return Model(**{part.name: getattr(self, part.name) for part in fields(Model)})


@dataclass(frozen=True)
class Estimate(Model):
    data: Data
    sample: Sample  # that of `data`, with the leverage weights
    weights: Floats  # under which the columns were standardized
    eta: Floats  # of `coef`, with the offset
    columns: Standardization
    shrinkage: Shrinkage
    violation: float  # of the KKT conditions by `penalized`, on standardized columns
    path: Trace
    cut: Cut | None = None  # the rows that a trimmed loss leaves
    concern: str = ""  # a doubt about the fit that only the estimation could see
    spread: Spread | None = None  # which gave `sample` its own
    assessment: Assessment | None = None

    @cached_property
    def datafit(self) -> DataFit:
        """The loss that `coef` minimizes."""
        datafit = datafit_for(self.family, self.settings.loss, self.sample)
        if self.cut is None:
            return datafit
        assert isinstance(datafit, TrimmedFit)
        return ReportedFit(datafit, self.cut)

    @property
    def aliased(self) -> Ints:
        """The columns that are fixed at 0 because they are constant or spanned by others."""
        return np.flatnonzero(self.columns.lengths[1:] == 0) + 1

    def held(self, coef: Solution) -> Ints:
        """The selected columns whose coefficients in `coef` stand at one of their limits."""
        if self.data.limits is None:
            return self.selected[:0]
        reached = at_limits(coef.at(self.selected), self.data.limits[:, self.selected])
        return self.selected[reached.any(axis=0)]

    def refit(self) -> Refit | None:
        """The unpenalized fit on the selected columns; None if there are too many for one."""
        support = self.coef.support
        rank = len(support) + self.data.intercept + self.data.absorbed
        if rank >= len(self.sample) or len(support) > MAX_JOINT:
            return None
        if not self.shrunk or self.separated:
            return Refit(self.coef, self.eta, rank, self.separated)
        refitter = refitter_for(self.data, support, self.weights)
        return refitter.finite(self.datafit, refitter.fit(self.datafit, self.coef))
