"""The search for a sparse fit to the bulk of the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.matrix.solution import Solution
from robfit.objective.families import Family
from robfit.objective.sample import Sample
from robfit.objective.scales import OUTLIER_CUTOFF
from robfit.solvers.stepwise import PADDING
from robfit.start import concentration, subsets
from robfit.start.cells import CLIP, Cells
from robfit.start.criterion import bounded_predictors, row_charges, term_charges
from robfit.start.extremes import SATURATING, usual_range
from robfit.start.terms import Regressions, packed

_FOLLOWED = (12, 4, 2, 2, 2, 2, 2)  # candidates that each further round tries to improve
_SPARE_TERMS = 2  # weak terms that a first fit keeps, since they may help to expose the bad rows
_FEW_ROWS, _MANY_COLUMNS = 500, 20
_RESUMPTIONS = 8
_AGREEING = 2.0  # in scales


@dataclass(frozen=True)
class Candidates:
    """Fits side by side, a row each."""

    columns: Ints
    coef: Floats
    eta: Floats
    residuals: Floats  # in scales
    criterion: Floats

    def take(self, which: Ints) -> Self:
        return type(self)(*(values[which] for values in vars(self).values()))

    def best(self, count: int) -> Self:
        """The best few that differ."""
        order = np.argsort(self.criterion)
        return self.take(order[np.diff(self.criterion[order], prepend=-np.inf) > 1e-3][:count])


def _better(first: Candidates, second: Candidates) -> Candidates:
    return first if first.criterion[0] <= second.criterion[0] else second


@dataclass(frozen=True)
class Search:
    cells: Cells
    sample: Sample
    family: Family
    fixed: Ints  # the intercept and the unpenalized columns
    robust: bool
    thorough: bool  # look for bad leverage too, and not only for wrong responses

    @property
    def _candidates(self) -> int:
        seen = len(self.cells.clipped) - 2 + self.cells.intercept - len(self.fixed)
        return seen and seen + self.cells.unseen

    @property
    def crowded(self) -> bool:
        """With few rows for so many columns, greedy selection can miss every real term at once."""
        few = len(self.sample) <= _FEW_ROWS and self._candidates > _MANY_COLUMNS
        return self.thorough and self.family.linear and few and self.cells.numbers is None

    def run(self, rng: np.random.Generator) -> Candidates:
        """The best fit found, alone in its record."""
        null, n = self.null(), len(self.sample)
        best = _better(null, self.descend(self._first_round(null)))
        weak = null.criterion[0] - best.criterion[0] < n
        if self.crowded and weak:
            second = self.descend(self._second_attempt(null, rng))
            if best.criterion[0] - second.criterion[0] > n / 2:  # a longer search fits noise too
                return second
        return best

    def coefficients(self, fit: Candidates) -> Solution:
        return self.cells.to_data(fit.columns[0], fit.coef[0])

    def null(self) -> Candidates:
        return self.refit(self.fixed[None], np.ones((1, len(self.sample)), dtype=bool))

    def descend(self, found: Candidates) -> Candidates:
        """Improve the best few candidates in rounds, for as long as the very best improves."""
        best = found.best(1)
        for count in _FOLLOWED if self._candidates else ():
            followed = found.best(count if self.thorough else 1)
            found, before = self.improve(followed), best.criterion[0]
            best = _better(best, found.best(1))
            if best.criterion[0] > before - 1:
                break
        return best

    def _first_round(self, null: Candidates) -> Candidates:
        response = null.residuals[0]
        kept = np.ones((1, len(response)), dtype=bool)
        if self.robust:
            response = np.clip(response, -CLIP, CLIP)
            low, high = self.family.scale_range()
            cells = self.cells if self.thorough else None
            kept = subsets.first_subsets(cells, response, trim_response=low < high)
        return self._selected(response, kept, passes=2)

    def _second_attempt(self, null: Candidates, rng: np.random.Generator) -> Candidates:
        """More passes, under random weights that lead each down another path."""
        response = np.clip(null.residuals[0], -CLIP, CLIP)
        return self._selected(response, subsets.shaken(response, rng), passes=4)

    def resumed(self, best: Candidates, order: Ints, kept: Floats) -> Candidates | None:
        """A far better fit than `best`, if one is found from the first columns of the order."""
        order, n = order[~np.isin(order, self.fixed)], len(kept)
        sizes = np.unique(np.linspace(1, min(len(order), n // 3), _RESUMPTIONS).astype(int))
        given = np.where(np.arange(sizes[-1]) < sizes[:, None], order[: sizes[-1]], PADDING)
        response = np.clip(self.null().residuals[0], -CLIP, CLIP)
        found = self.descend(self._selected(response, np.tile(kept, (len(sizes), 1)), 4, given))
        return found if best.criterion[0] - found.criterion[0] > n / 2 else None

    def _selected(
        self, response: Floats, shares: np.ndarray, passes: int, given: Ints | None = None
    ) -> Candidates:
        weights, count = self.sample.weights, len(shares)
        targets = np.tile(response / np.sqrt(weights), (count, 1))
        regressions = Regressions(self.cells, shares * weights, targets, np.full(count, np.inf))
        given = np.zeros((count, 0), dtype=int) if given is None else given
        columns = regressions.select(self.fixed, given, self._candidates, _SPARE_TERMS, passes)
        return self.refit(columns, shares > 0)

    def improve(self, fits: Candidates) -> Candidates:
        """Select again on the rows that agree with each fit, and on subsets around the first."""
        kept, limits = np.ones(fits.eta.shape, dtype=bool), np.full(len(fits.eta), np.inf)
        if self.robust:
            first = self.cells.clipped[fits.columns[0]], fits.eta[0] - self.sample.offset
            around = subsets.around(*first, fits.residuals[0]) if self.thorough else kept[:1]
            kept = np.vstack([np.abs(fits.residuals) <= _AGREEING, around])
            limits = np.repeat([CLIP, np.inf], [len(limits), len(around)])
            fits = fits.take(np.append(np.arange(len(fits.coef)), np.zeros(len(around), int)))
        weights, residuals = self.family.working(self.sample, fits.eta)
        if self.robust:
            residuals = residuals / np.maximum(np.abs(fits.residuals) / (2 * CLIP), 1)
        fitted = concentration.linear_predictors(
            self.cells.bounded(fits.columns, limits), fits.coef
        )
        regressions = Regressions(self.cells, kept * weights, fitted + residuals, limits)
        given = packed(fits.columns[:, len(self.fixed) :])
        return self.refit(regressions.select(self.fixed, given, self._candidates, 0), kept)

    def refit(self, columns: Ints, kept: Bools) -> Candidates:
        """Fit each support to the data as they are, setting out from its kept, ordinary rows."""
        shared = (columns == columns[0]).all()  # as without a penalty: one block then serves all
        values = self.cells.exact(columns[:1] if shared else columns)
        fitted = (columns != PADDING).sum(axis=1)
        first = kept.astype(float)
        if self.robust:
            outlyingness = np.abs(values).max(axis=1, initial=0) / CLIP
            first *= concentration.soft_rejection(outlyingness)
            if not self.family.linear and CLIP * outlyingness.max() > SATURATING:
                values = np.clip(values, *usual_range(values))
        family, sample = self.family, self.sample
        coef, _ = concentration.concentrate(family, sample, values, first, fitted, self.robust)
        return self._scored(columns, values, coef)

    def _scored(self, columns: Ints, values: Floats, coef: Floats) -> Candidates:
        family, sample, fitted = self.family, self.sample, (columns != PADDING).sum(axis=1)
        eta = sample.offset + concentration.linear_predictors(values, coef)
        scale, residuals = concentration.scaled_residuals(family, sample, eta, fitted, self.robust)
        criterion, squares = 2 * len(sample) * np.log(scale), np.square(residuals)
        if self.robust:
            for ordinary in bounded_predictors(values, coef, squares <= OUTLIER_CUTOFF**2):
                bounded = (
                    family.deviance_residuals(sample, sample.offset + ordinary) / scale[:, None]
                )
                squares = np.fmin(squares, np.square(bounded))
        criterion += row_charges(squares) if self.robust else squares.sum(axis=1)
        criterion += term_charges(len(sample), self._candidates, fitted - len(self.fixed))
        return Candidates(columns, coef, eta, residuals, np.nan_to_num(criterion, nan=1e300))
