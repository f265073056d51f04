"""Everything that stays fixed along the path: the scale, the weights and the standardization."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns
from robfit.matrix.solution import Solution
from robfit.matrix.standardizing import centred_spreads, standardize
from robfit.model.data import Data
from robfit.model.refit import Refit, Refitter
from robfit.model.settings import Settings
from robfit.objective.datafit import DataFit
from robfit.objective.datafits import datafit_for
from robfit.objective.families import rounding_scale
from robfit.solvers.base import EXACT, ROUGH, Solver
from robfit.solvers.ridge import RotatedSolver
from robfit.solvers.shrinkage import Bound, Shrinkage
from robfit.solvers.table import solver_for
from robfit.start.extremes import overflowing_rows
from robfit.start.refinement import Start, with_spread
from robfit.tuning.aliasing import duplicates


@dataclass(frozen=True)
class Problem:
    data: Data
    settings: Settings
    start: Start
    datafit: DataFit
    columns: Columns
    shrinkage: Shrinkage
    spreads: Floats | float = 1.0  # by group: the SD of a column that is not centred
    _last: dict[bytes, Refitter] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, data: Data, settings: Settings, start: Start) -> Self:
        if len(data.free):
            aliased = Refitter(data, data.free, start.weights).aliased
            data = replace(data, excluded=np.union1d(data.excluded, aliased))
        layout = (data.intercept, data.starts, settings.standardize, data.excluded, data.margins)
        problem = cls.on(standardize(data.x, start.weights, *layout), data, settings, start)
        columns = problem.columns
        if settings.standardize and not data.intercept:
            problem = replace(problem, spreads=centred_spreads(columns, data.x, start.weights))
        problem = problem.with_factors(data.factors)
        if settings.penalty.alpha == 1:  # a ridge term shares a coefficient out among duplicates
            # A column with limits cannot stand in for another, so it comes last and stays.
            limited = data.limited(columns.starts[:-1])
            slopes = np.where(limited, np.inf, problem.shrinkage.entry_slopes)
            repeated = duplicates(columns, slopes, start.fit.coef.support)
            problem = replace(problem, columns=columns.without(repeated[~data.limited(repeated)]))
        return problem

    @classmethod
    def on(cls, columns: Columns, data: Data, settings: Settings, start: Start) -> Self:
        """On columns that are standardized already, and as yet without a penalty."""
        data = with_spread(data, start)
        sample = data.sample
        if settings.leverage is not None:
            selected = start.fit.coef.support - 1
            sample = settings.leverage.applied(sample, data.x, selected, start.weights)
        trusted = start.trusted & ~(overflowing_rows(columns) & settings.loss.robust)
        sample = replace(sample, leverage=sample.leverage * trusted, kept=start.kept)
        datafit = datafit_for(start.family, settings.loss, sample)
        datafit = datafit if settings.scale is None else datafit.at_known_scale()
        return cls(data, settings, start, datafit, columns, Shrinkage.none(0))

    def with_factors(self, factors: Floats) -> Self:
        """The same problem under other penalty factors; an infinite one bars its group."""
        columns, settings = self.columns, self.settings
        size = np.maximum(columns.ranks, 1)
        factor, unit = np.append(0, factors) * size, self.spreads / np.sqrt(size)
        ridge_unit, knot_unit = self._response_units()
        if not settings.standardize:
            unit = unit / columns.spread[columns.starts[:-1]]
        ridge = factor * unit**2 / ridge_unit
        shrinkage = Shrinkage.of(settings.penalty, factor / knot_unit, unit * knot_unit, ridge)
        if settings.l1_bound is not None:
            counted = np.append(False, (self.data.factors > 0) | (not settings.penalty.penalizes))
            shrinkage = replace(shrinkage, bound=Bound(settings.l1_bound, counted))
        return replace(self, shrinkage=shrinkage.within(self.data.limits, columns))

    def _response_units(self) -> tuple[float, float]:
        """What standardizing the response means for the ridge term and for the penalty's knots.

        As in glmnet, a linear model's ridge term is divided by the SD of y, or the fit would
        depend on y's units. Large counts steepen the loss so much that SCAD and MCP would act
        as the lasso, so their knots are drawn in by the mean IRLS weight where that exceeds 1.
        """
        sample, weights = self.data.sample, self.start.weights
        if not self.settings.standardize:
            return 1.0, 1.0
        if not self.datafit.family.linear:
            steepness = self.datafit.irls_weights(self.start.fit.eta).sum() / self.datafit.total
            family = self.datafit.family
            return family.link_unit(sample), max(family.information_unit(sample), float(steepness))
        y = standardize((sample.y - sample.offset)[:, None], weights, self.data.intercept)
        spread = float(y.spread[1]) if y.lengths[1] else rounding_scale(sample)
        return spread, 1 / self.datafit.knot_scale if len(self.settings.penalty.pieces) > 1 else 1.0

    def solver(self, coef: Solution, path: bool = False) -> Solver:
        """A solver for one lambda or a `path`, standing at coefficients in the data's units."""
        parts = self.columns, self.datafit, self.shrinkage
        rotated = RotatedSolver.suits(self.columns, self.shrinkage, path)
        solver = RotatedSolver(*parts, self.start.weights) if rotated else solver_for(*parts)
        solver.restart(self.columns.from_data(coef))
        return solver

    def refitter(self, columns: Ints) -> Refitter:
        """The last one is kept, as the chosen terms are refitted several times."""
        if (key := columns.tobytes()) not in self._last:
            self._last.clear()
            self._last[key] = Refitter(self.data, columns, self.start.weights)
        return self._last[key]

    def refit(self, coef: Solution, tolerance: float = EXACT, stabilized: bool = False) -> Refit:
        """The fit without the penalty on the support of `coef`, in the data's units.

        If `stabilized`, a fit to labels has a weak ridge. Without it, any few terms that happen to
        separate the classes would score better than the true ones.
        """
        if self.settings.l1_bound is None:
            refitter = self.refitter(
                self.data.whole_groups(coef.support) if self.data.margins else coef.support
            )
            fit = (
                refitter.stabilized
                if stabilized and self.datafit.family.separable
                else refitter.fit
            )
            return fit(self.datafit, coef, tolerance)
        factors = np.full(len(self.data.factors), np.inf)
        factors[self.columns.group_of[coef.support] - 1] = 0
        solver = self.with_factors(factors).solver(coef)
        bounded = replace(self.columns.to_data(solver.solve(0, tolerance)), lam=coef.lam)
        return Refit(bounded, solver.eta, len(bounded.support) + self.data.intercept)

    def relaxer(self) -> Callable[[Solution], Refit | None]:
        """A quick `refit` for along a path; it gives None for a model that is too large."""
        last: dict[bytes, Refit] = {}

        def refitted(coef: Solution) -> Refit | None:
            support = coef.support
            if len(support) > self.data.most_terms:
                return None
            if support.tobytes() not in last:
                last.clear()
                last[support.tobytes()] = self.refit(coef, ROUGH, stabilized=True)
            return last[support.tobytes()]

        return refitted
