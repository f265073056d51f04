"""What the response says of suspect cells, and how much a row with stand-ins still knows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.model.data import Data
from robfit.objective.families import Family
from robfit.screen.filler import Filler
from robfit.screen.suspects import Suspects
from robfit.sparsity import moments
from robfit.start.criterion import term_charge
from robfit.start.refinement import Start, with_spread

_OUTLIER = 13.0  # the squared normal score beyond which a response is wrong, whatever x is
_EXTRAPOLATION = 0.1  # the relative error of a slope, far from the other rows
_LEAST_KNOWN = 1e-6


@dataclass(frozen=True)
class Witness:
    """A first fit, to the data with their provisional stand-ins."""

    data: Data
    filler: Filler
    family: Family
    coef: Floats  # of the design's columns, with a row for each linear predictor
    eta: Floats
    precision: Floats  # of each row's response, on the scale of eta

    @classmethod
    def of(cls, data: Data, start: Start, filler: Filler) -> Self:
        data, coef, eta, family = (
            with_spread(data, start),
            start.fit.coef,
            start.fit.eta,
            start.family,
        )
        if (fit := start.learned) is not None:
            coef, eta, family = fit.model.columns.to_data(fit.coef), fit.held_out, fit.family
        precision = family.working(data.sample, eta)[0] / (family.scale * data.sample.spread) ** 2
        return cls(
            data,
            filler,
            family,
            np.atleast_2d(coef.dense(data.x.shape[1] + 1))[:, 1:],
            eta,
            precision,
        )

    @property
    def is_sure(self) -> bool:
        """Does each of its terms earn twice what the extended BIC charges for one?"""
        (n, p), terms = self.data.x.shape, np.flatnonzero(self.coef.any(axis=0))
        gains = (
            self.coef[:, terms] ** 2
            * moments(self.data.x[:, terms], np.full(n, 1 / n))[1]
            * self.precision.sum()
        )
        return bool(np.all(gains > 2 * term_charge(n, p)))

    def slopes(self, rows: Ints, columns: Ints) -> Floats:
        """Of each linear predictor, in these cells of the base columns."""
        layout = self.filler.layout
        numbers = np.arange(self.coef.shape[1])[layout.base][columns]
        return np.array([layout.slopes(self.data.x, coef, rows, numbers) for coef in self.coef])

    def log_ratios(self, base: Floats, hidden: Bools, suspects: Suspects) -> Floats:
        """The log likelihood of y with each suspect cell as it was given, less that without it.

        A cell is borne out too if it matters and y agrees with the whole row as it was given.
        """
        ratios, n = np.zeros(len(suspects.rows)), len(base)
        slopes = self.slopes(suspects.rows, suspects.columns)
        at = np.flatnonzero(slopes.any(axis=0))
        rows, columns, slopes = suspects.rows[at], suspects.columns[at], slopes[:, at]
        out, used = hidden[rows, columns], self.filler.layout.cells(self.data.x)[rows, columns]
        shifts = slopes * (base[rows, columns] - np.where(out, used, suspects.means[at]))
        doubts = (
            np.square(slopes * self.filler.spread[columns]).sum(axis=0) * suspects.variances[at]
        )
        squares, eta = np.square(shifts).sum(axis=0), np.atleast_2d(self.eta)
        errors = _EXTRAPOLATION**2 * squares
        others = np.bincount(rows, doubts * out, n)[rows] - doubts * out
        given = eta[:, rows] + shifts * out
        replaced = self._log_likelihood(rows, eta[:, rows] - shifts * ~out, others + doubts)
        alone = self._log_likelihood(rows, given, others + errors)
        whole = eta + [np.bincount(rows, each * out, n) for each in shifts]
        all_errors = np.bincount(rows, errors, n).astype(float)
        together = self._log_likelihood(rows, whole[:, rows], all_errors[rows])
        matters = squares * self.precision[rows] > 1
        ratios[at] = np.where(matters, np.maximum(alone, together), alone) - replaced
        return np.nan_to_num(ratios)

    def _log_likelihood(self, rows: Ints, eta: Floats, variance: Floats) -> Floats:
        """Up to a constant, if eta itself has this variance. It has the floor of an outlier."""
        scores = self.family.normal_scores(
            self.data.sample.take(rows), eta if self.eta.ndim > 1 else eta[0]
        )
        widening = 1 + self.precision[rows] * variance
        return -np.fmin(scores**2 / widening + np.log(widening), _OUTLIER) / 2

    def information(self, variance: Floats) -> Floats:
        """Each row's noise variance, over that plus this variance of its eta.

        The first fit's scale takes in some of the latter, so the noise's share is found first.
        """
        extra, share = np.nan_to_num(variance * self.precision), 1.0
        if self.family.linear:
            squares = np.square(self.family.normal_scores(self.data.sample, self.eta))
            for _ in range(10):  # Fisher scoring, on the rows that are no outliers
                weights = (squares < _OUTLIER * (share + extra)) / np.square(share + extra)
                found = weights @ (squares - extra) / max(weights.sum(), 1e-300)
                share = float(np.clip(found, 0.7 * share, 1))
        return np.maximum(share / (share + extra), _LEAST_KNOWN)
