"""Fits on some of the terms, and how far their predictions are from the learned fit's."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from robfit.arrays import Floats, Ints
from robfit.start.dense import support_deviance
from robfit.start.evidence import rejection_deviance
from robfit.start.held_out import Judged, kept_rows
from robfit.tuning.problem import Problem

_LEARNING = 4.0  # what estimating the prior's shares gains in deviance by chance
_MOST_ROWS = 2000
_SHRINKAGES = (0.5, 1.0, 2.0, 4.0, 8.0)  # prior precisions, times the squared size of the term
_SELF_FITTED = 0.99


@dataclass(frozen=True)
class Candidate:
    columns: Ints  # as in a Solution
    precision: Floats  # of each column's normal prior; all 0 for a refit
    held_out: Floats  # its weighted leave-one-out predictions


def whole(fit: Judged) -> Candidate:
    """The ridge whose minimum is the posterior mean."""
    prior, coef, active = fit.mixture.prior, fit.mixture.posterior.coef, fit.model.active
    group = np.unique(fit.model.columns.group_of[active], return_inverse=True)[1]
    ratio = _by_group(group, coef * fit.mixture.posterior.gradient) / _by_group(group, coef**2)
    precision = np.where(ratio > 0, ratio, np.bincount(group) / np.bincount(group, prior.variance))
    return Candidate(active, precision[group] * prior.penalized, np.zeros(0))


def _by_group(group: Ints, values: Floats) -> Floats:
    """Their mean in each group, over all linear predictors."""
    return np.bincount(group, np.atleast_2d(values).mean(axis=0)) / np.bincount(group)


def learned_chance(problem: Problem, fit: Judged, support: Ints, eta: Floats) -> float:
    """The posterior chance of the learned fit against the refit `eta` on the support.

    A linear refit may take the learned fit's rows, or reject others if that is likelier.
    """
    data, settings = problem.data, problem.settings
    lead = support_deviance(data, fit, support, eta) - fit.mixture.deviance - _LEARNING
    if fit.family.linear and settings.loss.robust:
        sample, nobody = data.sample, np.zeros(len(eta), dtype=bool)
        family = fit.family.estimated(settings.loss, sample, eta, len(support) + 1)
        kept = np.minimum(fit.kept, kept_rows(settings, family, family.normal_scores(sample, eta)))
        own = support_deviance(data, replace(fit, kept=kept), support, eta) + rejection_deviance(
            sample, kept, nobody
        )
        lead = min(
            lead,
            own - rejection_deviance(sample, fit.kept, nobody) - fit.mixture.deviance - _LEARNING,
        )
    return float(np.nan_to_num(expit(lead / 2)))


class Candidates:
    """All in the weighted regression on which the learned fit ended, at some of its rows."""

    def __init__(self, fit: Judged, order: Ints) -> None:
        model, self._columns, self._order = fit.model, fit.model.columns, order
        counted, matrix = np.flatnonzero(model.weights > 0), model.columns.matrix
        rows = counted[:: len(counted) // _MOST_ROWS + 1]
        root, fitted = np.sqrt(model.weights[rows]), fit.fitted
        self._gram = self._columns.gram(order, model.weights)
        self._gram[np.diag_indices(len(order))] *= 1 + 1e-12
        self._cross = matrix.correlate(model.weights * model.target, order)
        self._projected = matrix.correlate(model.weights * fitted, order)
        self._z, self._target = matrix.block(order, rows) * root, root * model.target[..., rows]
        self._noise, self._rows = fit.noise, fit.counts[rows].sum()
        self._penalized = np.isin(order, model.active[fit.mixture.prior.penalized])
        self.learned = root * (fitted + fit.held_out - fit.eta)[..., rows]
        self._most = np.inf
        if fit.family.coupled:  # classes that nearly separate have far less deviance than error
            self._most = (
                fit.family.total_deviance(fit.sample, fit.held_out, fit.kept) / fit.counts.sum()
            )

    @property
    def error(self) -> float:
        """The learned fit's weighted mean squared error out of sample."""
        return min(float(np.square(self._target - self.learned).sum() / self._rows), self._most)

    def distance(self, first: Floats, second: Floats) -> float:
        """The squared distance between two fits' predictions, over the learned fit's error."""
        return float(np.square(first - second).sum() / self._rows / (self.error + 1e-300))

    def refits(self, sizes: Ints) -> list[Candidate]:
        """The unpenalized fits on the first columns, for each of these numbers of them."""
        axes, along = self._whitened(np.zeros(len(self._order)))
        fitted, hat = (
            np.insert(np.cumsum(part, axis=-2), 0, 0, axis=-2)[..., sizes, :]
            for part in (axes * along[..., None], axes**2)
        )
        predictions = zip(
            sizes, map(self._held_out, np.moveaxis(fitted, -2, 0), hat, strict=True), strict=True
        )
        return [Candidate(self._order[:size], np.zeros(size), each) for size, each in predictions]

    def shrunken(self, size: int) -> list[Candidate]:
        """Ridge fits on the first columns, in which a term that is small is shrunk the more."""
        order = self._order[:size]
        coef = np.linalg.solve(self._gram[:size, :size], self._projected[..., :size].T).T
        group = np.unique(self._columns.group_of[order], return_inverse=True)[1]
        squares = _by_group(group, coef**2)[group]
        inverse = self._penalized[:size] / np.maximum(
            squares, 1e-12 * self._noise / self._gram[0, 0]
        )
        return [self.ridge(shrinkage * inverse) for shrinkage in _SHRINKAGES]

    def ridge(self, precision: Floats) -> Candidate:
        """The fit on the first columns, whose priors have these precisions."""
        axes, along = self._whitened(precision)
        held_out = self._held_out(along @ axes, np.square(axes).sum(axis=0))
        return Candidate(self._order[: len(precision)], precision, held_out)

    def _whitened(self, precision: Floats) -> tuple[Floats, Floats]:
        size = len(precision)
        factor = np.linalg.cholesky(self._gram[:size, :size] + np.diag(precision * self._noise))
        both = solve_triangular(
            factor,
            np.column_stack([self._z[:size], self._cross[..., :size].T]),
            lower=True,
            check_finite=False,
        )
        axes, along = np.split(both, [self._z.shape[1]], axis=1)
        return axes, along.T.reshape(*self._cross.shape[:-1], size)

    def _held_out(self, fitted: Floats, hat: Floats) -> Floats:
        """A row that alone informs a column has no such prediction, and takes the learned one."""
        errors = (self._target - fitted) / np.maximum(1 - hat, 1 - _SELF_FITTED)
        return np.where(hat < _SELF_FITTED, self._target - errors, self.learned)
