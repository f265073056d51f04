"""The search for a sparse fit to the bulk of the rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.objective.datafit import Sample
from robfit.objective.families import Family
from robfit.objective.scales import OUTLIER_CUTOFF
from robfit.selection.start import concentration, stepwise, subsets
from robfit.selection.start.cells import CLIP, PADDING, Cells

_FOLLOWED = (6, 3, 2, 2, 2, 2, 2)  # candidates that each further round tries to improve
_MOST_TERMS = 400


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


@dataclass(frozen=True)
class Search:
    cells: Cells
    sample: Sample
    family: Family
    fixed: Ints  # the intercept and the unpenalized columns
    robust: bool

    @property
    def _candidates(self) -> int:
        return len(self.cells.clipped) - 1 - len(self.fixed)

    def on(self, rows: Ints) -> Self:
        cells = replace(self.cells, x=self.cells.x[rows], clipped=self.cells.clipped[:, rows])
        return replace(self, cells=cells, sample=self.sample.take(rows))

    def run(self) -> Candidates:
        """The best fit found, alone in its record."""
        null = self.null()
        return min(null, self.descend(self.first_round(null)), key=lambda fit: fit.criterion[0])

    def null(self) -> Candidates:
        return self.refit(self.fixed[None], np.ones((1, len(self.sample)), dtype=bool))

    def descend(self, found: Candidates) -> Candidates:
        """Improve the best few candidates in rounds, for as long as the very best improves."""
        best = found.best(1)
        for count in _FOLLOWED if self._candidates else ():
            found = self.improve(found.best(count))
            if found.criterion.min() > best.criterion[0] - 1e-3:
                break
            best = found.best(1)
        return best

    def adopt(self, fits: Candidates) -> Candidates:
        """Fits that were made on some of the rows, refitted on all."""
        values, fitted = self.cells.exact(fits.columns), (fits.columns != PADDING).sum(axis=1)
        eta = self.sample.offset + concentration.linear_predictors(values, fits.coef)
        _, residuals = concentration.misfit(self.family, self.sample, eta, fitted, self.robust)
        return self.refit(fits.columns, (np.abs(residuals) <= OUTLIER_CUTOFF) | (not self.robust))

    def first_round(self, null: Candidates) -> Candidates:
        z, response = self.cells.clipped, null.residuals[0]
        kept = np.ones((1, len(response)), dtype=bool)
        if self.robust:
            response = np.clip(response, -CLIP, CLIP)
            low, high = self.family.scale_range()
            kept = subsets.first_subsets(z[1:], response, trim_response=low < high)
        given = np.tile(self.fixed, (len(kept), 1))
        weights = self.sample.weights
        return self.refit(self._select(kept * weights, response / np.sqrt(weights), given), kept)

    def improve(self, fits: Candidates) -> Candidates:
        """Select again on the rows that each fit keeps; and for the first fit, on all rows."""
        fits = fits.take(np.append(np.arange(len(fits.coef)), np.zeros(int(self.robust), int)))
        kept = np.abs(fits.residuals) <= OUTLIER_CUTOFF
        kept[-1] = True
        weights, residuals = concentration.working(self.family, self.sample, fits.eta)
        if self.robust:
            residuals = residuals / np.maximum(np.abs(fits.residuals) / (2 * CLIP), 1)
        targets = concentration.linear_predictors(self.cells.clipped[fits.columns], fits.coef)
        given = stepwise.packed(fits.columns)
        return self.refit(self._select(kept * weights, targets + residuals, given), kept)

    def _select(self, weights: Floats, targets: Floats, given: Ints) -> Ints:
        z, fixed = self.cells.clipped, len(self.fixed)
        room = min(self._candidates, (len(self.sample) - fixed) // 3, _MOST_TERMS)
        targets = np.broadcast_to(targets, weights.shape)
        columns = stepwise.forward(z, weights, targets, given, max(fixed + room, 1))
        return stepwise.backward(z, weights, targets, columns, fixed, self._candidates)

    def refit(self, columns: Ints, kept: Bools) -> Candidates:
        """Fit each support to the data as they are, setting out from its kept, tame rows."""
        values, fitted = self.cells.exact(columns), (columns != PADDING).sum(axis=1)
        first = kept.astype(float)
        if self.robust:
            wildness = np.abs(values).max(axis=1, initial=0) / CLIP
            first *= concentration.soft_rejection(wildness)
        family, sample = self.family, self.sample
        coef, eta = concentration.concentrate(family, sample, values, first, fitted, self.robust)
        misfit, residuals = concentration.misfit(family, sample, eta, fitted, self.robust)
        charges = stepwise.term_charges(len(sample), self._candidates, fitted - len(self.fixed))
        return Candidates(columns, coef, eta, residuals, np.nan_to_num(misfit + charges, nan=1e300))
