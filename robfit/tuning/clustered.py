"""How an information criterion allows for clusters. Without any, it changes nothing."""

from collections.abc import Callable

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.model.clustering import SharedErrors
from robfit.start.criterion import term_charge
from robfit.tuning.problem import Problem


class Clustering:
    def __init__(self, problem: Problem, calibration: Callable[[Problem, int], float]) -> None:
        """`calibration` gives what turns the losses into a log-likelihood."""
        (n, p), eta = problem.data.x.shape, problem.start.fit.eta
        self._ways: list[SharedErrors] = []
        if (clusters := problem.data.clusters) is not None:
            self._datafit, self._unit = problem.datafit.scored(eta), calibration(problem, p)
            information = self._unit * self._datafit.expected(eta)[0]
            self._charge = float(term_charge(n, p))
            self._ways = [SharedErrors(codes, problem.columns, information) for codes in clusters.T]

    def weighted(self, problem: Problem) -> Problem:
        """With each penalty in proportion to the SD of the term's score, which favours none."""
        if not self._ways or problem.settings.penalty.adaptive:
            return problem
        score = self._unit * self._datafit.derivatives(problem.start.fit.eta)[0]
        effects = 1 + np.sum([way.design_effects(score) for way in self._ways], axis=0)
        return problem.with_factors(problem.data.factors * np.sqrt(effects[1:]))

    def loss(self, eta: Floats, support: Ints) -> float:
        """What the clusters add to the sum of the losses of this fit."""
        if not self._ways:
            return 0.0
        score = self._unit * self._datafit.derivatives(eta)[0]
        return sum(way.deviance(score, support, self._charge) for way in self._ways) / (
            2 * self._unit
        )
