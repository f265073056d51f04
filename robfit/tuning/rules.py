"""What every rule for choosing lambda takes and returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.design import Design
from robfit.matrix.columns import Standardization
from robfit.matrix.solution import Solution
from robfit.model.data import Data
from robfit.model.settings import Settings
from robfit.objective.families import Family
from robfit.objective.option import Option
from robfit.start.refinement import Start
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.problem import Problem
from robfit.tuning.tracing import Tracer


@dataclass(frozen=True)
class Trace:
    """Solutions at falling lambdas, on the standardized columns, and a rule's verdict on them."""

    solutions: list[Solution]
    columns: Standardization
    family: Family  # with its scale or dispersion
    chosen: int | None = None
    rule: str = ""  # how it was chosen
    criterion: Floats | None = None
    criterion_se: Floats | None = None

    @classmethod
    def of(cls, problem: Problem, solutions: list[Solution], *verdict: Any) -> Trace:
        plain = [Solution(s.columns, s.values, s.lam, s.converged) for s in solutions]
        return cls(plain, problem.columns.standardization, problem.datafit.family, *verdict)

    @property
    def coefs(self) -> list[Solution]:
        """In the data's units."""
        return list(map(self.columns.to_data, self.solutions))


@dataclass(frozen=True)
class Choice:
    """The penalty and whether to refit, which are the problem's settings; and lambda."""

    problem: Problem
    solution: Solution  # at the chosen lambda, on the problem's columns
    path: Trace

    @classmethod
    def among(
        cls, problem: Problem, solutions: list[Solution], chosen: int, rule: str, *criterion: Floats
    ) -> Choice:
        path = Trace.of(problem, solutions, chosen, rule, *criterion)
        return cls(problem, solutions[chosen], path)


class Rule(Option, ABC):
    relaxes: ClassVar[bool] = False  # the default of `relax` under this rule
    sparing: ClassVar[bool] = False  # does it keep false terms rare?

    def units(self, design: Design, frame: Any) -> Ints | None:
        """`Data.units`, if the rule names a grouping of the user's rows."""
        return None

    @abstractmethod
    def choose(self, data: Data, settings: Settings, start: Start) -> Choice: ...


@dataclass(frozen=True)
class Fixed(Rule):
    """A given lambda: the solution that the path reaches there."""

    lam: float

    def choose(self, data: Data, settings: Settings, start: Start) -> Choice:
        return at_lambda(penalized_problem(data, settings, start), self.lam, self.label)

    @property
    def label(self) -> str:
        return "as given"


def at_lambda(problem: Problem, lam: float, rule: str) -> Choice:
    return Choice.among(problem, Tracer(problem).best(np.array([lam])), 0, rule)
