"""A fit from top to bottom: design, options, screen, start, tuning, refit. Start reading here."""

from dataclasses import replace

from robfit.absorb.fit import absorbed
from robfit.absorb.rows import informative, refuse_with_effects
from robfit.call import Call
from robfit.design import Design
from robfit.estimate.finish import finished
from robfit.estimate.gathered import gathered
from robfit.estimate.record import Estimate
from robfit.estimate.trimmed import reweighted
from robfit.model.data import Data
from robfit.model.frequencies import repeated
from robfit.objective.trimmed import Trimmed
from robfit.options import Options, family_of, fit_options, path_options, suited
from robfit.parallel import working
from robfit.screen.stage import Screen, screened_start
from robfit.start.initial import path_start
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.alphas import best_choice
from robfit.tuning.rules import Trace
from robfit.tuning.tracing import Tracer
from robfit.tuning.treatment import with_treatments


def fit(call: Call) -> tuple[Design, Options, Estimate]:
    design = suited(call.design(), family_of(call.options))
    options = fit_options(call.options, design)
    design = informative(design, options.settings)
    data = Data.of(
        design, options.settings, options.rule.units(design, call.data), call.clusters(design)
    )
    if design.grouping is not None:
        return design, options, absorbed(design, data, options)
    data = with_treatments(data, design, options.settings)
    return design, options, estimate(data, options)


def estimate(data: Data, options: Options) -> Estimate:
    """The part that works on arrays, which resampling repeats on other rows."""
    data, origins = repeated(given := data.as_given())
    with working(options.settings.progress, "start"):
        data, start = screened_start(data, options.settings)
    choice = best_choice(options.rule, data, options.settings, start)
    finish = reweighted if isinstance(options.settings.loss, Trimmed) else finished
    return gathered(finish(choice), given, origins)


def path(call: Call) -> tuple[Design, Trace]:
    """The same up to the tuning, in whose place every lambda's solution is kept."""
    design = suited(call.design(), family_of(call.options))
    refuse_with_effects(design, "path")
    settings, lams = path_options(call.options, design)
    data = Data.of(design, settings, clusters=call.clusters(design))
    data = repeated(with_treatments(data, design, settings))[0]
    data = Screen.of(data, replace(settings, adaptive_loss=False)).data  # gaps only
    with working(settings.progress, "start"):
        start = path_start(data, settings)
    tracer = Tracer(penalized_problem(data, settings, start))
    return design, Trace.of(tracer.problem, tracer.best(tracer.grid() if lams is None else lams))
