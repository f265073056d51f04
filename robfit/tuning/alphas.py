"""The choice among the penalties that one option stands for, such as several alphas."""

from dataclasses import replace

import numpy as np

from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.penalties import Penalty
from robfit.start.refinement import Start
from robfit.tuning.rules import Choice, Rule

_TIE = 1e-6  # a later candidate must lower the criterion by this share


def best_choice(rule: Rule, data: Data, settings: Settings, start: Start) -> Choice:
    """The rule's choice under the candidate whose criterion has the lowest minimum.

    Criteria compare only at one scale. So if the rule moves to another start, the candidates
    that it has already scored are scored again.
    """
    waiting = settings.penalty.candidates
    scored: list[Penalty] = []
    best: Choice | None = None
    while waiting:
        choice = rule.choose(data, replace(settings, penalty=waiting.pop(0)), start)
        if choice.problem.start is not start:
            start, waiting, scored, best = choice.problem.start, scored + waiting, [], None
        scored.append(choice.problem.settings.penalty)
        if best is None or _lowest(choice) < _lowest(best) - _TIE * abs(_lowest(choice)):
            best = choice
    assert best is not None
    return best


def _lowest(choice: Choice) -> float:
    assert choice.path.criterion is not None
    return float(np.min(choice.path.criterion))
