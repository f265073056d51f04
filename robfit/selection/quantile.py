"""Tuning under the check loss: what the criteria score, and the rule of Wang, Li and Jiang."""

from dataclasses import dataclass

import numpy as np

from robfit.arrays import Floats
from robfit.errors import InputError
from robfit.objective.datafit import DataFit
from robfit.objective.quantile import QuantileFit
from robfit.selection.ebic import scored_fit
from robfit.selection.rules import Fixed, Rule, Trace
from robfit.selection.tracing import Tracer

_CRITERION_REACH = 5.0  # in scales, on either side of the start
_GROSS = 10.0  # scales, beyond which a residual adds no more to the mean absolute one


class ClippedFit(QuantileFit):
    """The check loss within a window around the start, times the scale.

    Unclipped, one wild response would pay for any number of terms that chase it. The factor gives
    the loss the units of y squared, which the criteria expect.
    """

    def __init__(self, datafit: QuantileFit, start: Floats) -> None:
        super().__init__(datafit.family, datafit.loss, datafit.sample)
        self._window, self._unit = self.window(start, _CRITERION_REACH), datafit.typical_scale

    def losses(self, eta: Floats) -> Floats:
        return self._unit * self.costs * self.clipped_rho(eta, self._window)

    def expected(self, eta: Floats) -> tuple[Floats, Floats]:
        curvature, square = super().expected(eta)
        return self._unit * curvature, self._unit**2 * square


@scored_fit.register
def _clipped(datafit: QuantileFit, start: Floats) -> DataFit:
    return ClippedFit(datafit, start)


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

    names = ("wlj",)

    def choose(self, tracer: Tracer) -> Trace:
        problem = tracer.problem
        datafit, (n, p) = problem.datafit, problem.data.x.shape
        if not (isinstance(datafit, QuantileFit) and problem.options.penalty.adaptive):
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
        return Fixed(float(losses.sum() / datafit.total * np.log(n) / n)).choose(tracer)

    @property
    def label(self) -> str:
        return "by the rule of Wang, Li and Jiang"
