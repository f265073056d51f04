"""The rule of Wang, Li and Jiang, for the adaptive LAD-lasso."""

from dataclasses import dataclass

import numpy as np

from robfit.errors import InputError
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.quantile import QuantileFit
from robfit.start.refinement import Start
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.rules import Choice, Rule, at_lambda

_GROSS = 10.0  # scales, beyond which a residual adds no more to the mean absolute one


@dataclass(frozen=True)
class WLJ(Rule):
    """Wang, Li and Jiang's lambda for the adaptive LAD-lasso, made free of units.

    Slope j has the penalty m log(n) / (n |b_j|), where b is the unpenalized fit and m is its mean
    loss, in which no residual counts for more than 10 scales. Their own rule lacks m, and so
    depends on the units of y. It needs `penalty="adaptive"`, `loss="lad"` or a `Quantile`, and
    more than twice as many rows as columns.

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> robfit.fit("stack.loss ~ .", stackloss, loss="lad", penalty="adaptive", lam="wlj").support
    ['Air.Flow', 'Water.Temp']
    """

    def choose(self, data: Data, settings: Settings, start: Start) -> Choice:
        problem = penalized_problem(data, settings, start)
        datafit, (n, p) = problem.datafit, problem.data.x.shape
        if not (isinstance(datafit, QuantileFit) and problem.settings.penalty.adaptive):
            raise InputError(
                'lam="wlj" is the rule of the adaptive LAD-lasso: '
                'give loss="lad" (or a Quantile) and penalty="adaptive" with it.'
            )
        if n <= 2 * p:
            raise InputError(
                f'lam="wlj" rests on an unpenalized fit, for which {n} rows are too few: it needs '
                f'more than twice as many as the {p} columns. Use lam="ebic".'
            )
        eta = problem.refitter(np.arange(1, p + 1)).fit(datafit, problem.start.fit.coef).eta
        losses = datafit.costs * datafit.clipped_rho(eta, datafit.window(eta, _GROSS))
        return at_lambda(problem, float(losses.sum() / datafit.total * np.log(n) / n), self.label)

    @property
    def label(self) -> str:
        return "by the rule of Wang, Li and Jiang"
