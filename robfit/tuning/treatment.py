"""Double selection: the terms that predict a treatment stay in the model with it.

A confounder can decide who is treated and yet move the response too little to be selected. Left
out, it biases the treatment's effect (Belloni, Chernozhukov and Hansen, 2014).
"""

from dataclasses import replace

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.design import Design
from robfit.model.data import Data, groups_named
from robfit.model.settings import Settings
from robfit.objective.families import Gaussian
from robfit.objective.losses import Classical, Huber
from robfit.objective.penalties import SCAD
from robfit.objective.sample import Sample
from robfit.screen.stage import Screen
from robfit.sparsity import dense
from robfit.start.initial import initial_estimate
from robfit.tuning.ebic import EBIC

# A false control costs a little precision and a missed one a bias, so the rule is a lenient one.
_RULE = EBIC(gamma=0.5)


def with_treatments(data: Data, design: Design, settings: Settings) -> Data:
    """The data in which the treatments, and the terms that predict them, have no penalty."""
    treated = np.zeros(len(data.factors), dtype=bool)
    for name in settings.treatment:
        treated[groups_named(design, data.starts, "treatment", name)] = True
    if not treated.any():
        return data
    term_of = design.term_of[data.starts[:-1]]
    crossed = [
        t for t, lower in (design.margins or {}).items() if np.isin(lower, term_of[treated]).any()
    ]
    controls = np.flatnonzero(~treated & ~np.isin(term_of, crossed))
    factors = np.where(treated, 0, data.factors)
    if data.factors[controls].any():
        filled = Screen.of(data, settings).data
        for values in dense(filled.x[:, data.columns_of(treated) - 1]).T:
            factors[controls[_predictors(filled, controls, values, settings)]] = 0
    return replace(data, factors=factors)


def _predictors(data: Data, controls: Ints, treatment: Floats, settings: Settings) -> Ints:
    """The places among the controls of those that a linear model of the treatment selects."""
    columns = data.columns_of(np.isin(np.arange(len(data.factors)), controls))
    starts, n = np.append(0, np.cumsum(np.diff(data.starts)[controls])), len(treatment)
    sample = Sample.plain(treatment, np.ones(n), np.zeros(n))
    layout = True, starts, data.factors[controls], np.zeros(0, dtype=int)
    design = Data(data.x[:, columns - 1], sample, *layout, clusters=data.clusters)
    few_values = len(np.unique(treatment)) <= 2  # of which neither is an outlier
    loss = Huber() if settings.loss.robust and not few_values else Classical()
    model = Settings(loss, SCAD(), Gaussian(), relax=True, seed=settings.seed, progress=False)
    choice = _RULE.choose(design, model, initial_estimate(design, model))
    return choice.problem.columns.groups_in(choice.solution.support) - 1
