"""How a fit compares with that under a learned prior, which was judged out of sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robfit.arrays import Floats
from robfit.model.refit import Refit
from robfit.solvers.descent import RIDGE
from robfit.start.projection import nested_supports
from robfit.tuning.candidates import Candidates, learned_chance
from robfit.tuning.problem import Problem


@dataclass(frozen=True)
class Assessment:
    """Leave-one-out errors flatter a fit whose terms or shrinkage were chosen on the same rows."""

    error: float  # the mean squared error out of sample, if the learned fit is right
    chance: float  # that it is
    forgone: float  # the share by which the learned fit's error would be smaller, on average
    noise: float  # the learned fit's dispersion
    prior_variances: Floats | None = None  # of the standardized columns, if the fit is shrunken

    @classmethod
    def of(cls, problem: Problem, fit: Refit) -> Self | None:
        """None unless there is a learned fit, and the fit is a shrunken one of its or a refit."""
        learned, data, settings = problem.start.learned, problem.data, problem.settings
        if learned is None or not (settings.relax or settings.penalty.dense):
            return None
        columns, support = learned.model.columns, data.whole_groups(fit.coef.support)
        variances = np.zeros(len(columns))
        variances[learned.model.active] = learned.mixture.variances
        if not settings.relax and len(support) + data.intercept >= len(learned.model.active):
            return cls(Candidates(learned, support[:0]).error, 1.0, 0.0, learned.noise, variances)
        order = nested_supports(learned, columns.groups_in(support), 0, np.inf)[0][0]
        fits, ridge = Candidates(learned, order), problem.shrinkage.scales[:, RIDGE]
        precision = ridge[columns.group_of[order]] * problem.datafit.total / learned.noise
        precision *= not settings.relax
        variances[order[precision > 0]] = 1 / precision[precision > 0]
        missed = fits.distance(fits.ridge(precision).held_out, fits.learned)
        chance = (
            1.0 if settings.penalty.dense else learned_chance(problem, learned, support, fit.eta)
        )
        errors = fits.error * (1 + missed), chance, (2 * chance - 1) * missed / (1 + missed)
        return cls(*errors, learned.noise, None if settings.relax else variances)
