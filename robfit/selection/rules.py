"""Rules for choosing lambda."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from robfit.arrays import Floats, Ints
from robfit.design.record import Design
from robfit.errors import InputError, require, require_number
from robfit.objective.choice import Choice
from robfit.objective.penalties import Penalty
from robfit.selection.problem import Problem
from robfit.selection.tracing import Tracer
from robfit.solvers.solution import Solution


@dataclass(frozen=True)
class Trace:
    """Solutions at falling lambdas, in the standardized columns' units, and the verdict on them."""

    solutions: list[Solution]
    chosen: int | None = None
    criterion: Floats | None = None
    criterion_se: Floats | None = None


class Rule(Choice, ABC):
    relaxes: ClassVar[bool] = False  # the default of `relax` under this rule
    rescales: ClassVar[bool] = False  # is its choice sound enough to estimate the scale from?

    @classmethod
    def for_penalty(cls, penalty: Penalty, given: Any) -> "Rule":
        """The rule that the `lam` option asks for."""
        if not penalty.penalizes:
            unset = given is None or (isinstance(given, Real) and given == 0)
            require(unset, "lam", given, 'no lam with penalty="none", or choose a penalty')
            return Fixed(0.0)
        if given is None:
            return cls.parse("lam", "ebic" if penalty.selects else "cv")
        if isinstance(given, Real):
            require_number("lam", given, ends="[)")
            return Fixed(float(given))
        if isinstance(given, list | tuple | np.ndarray):
            raise InputError("lam takes one number or a rule here: use robfit.path for a grid.")
        return cls.parse("lam", given)

    def for_design(self, design: Design, frame: Any) -> Self:
        """The rule with whatever it takes from the user's data looked up."""
        return self

    def for_rows(self, rows: Ints) -> Self:
        """The rule for a resample of these rows."""
        return self

    def for_problem(self, problem: Problem) -> tuple["Rule", Problem]:
        """The rule ready to choose, and the problem with whatever the rule has learnt of it."""
        return self, problem

    @abstractmethod
    def choose(self, tracer: Tracer) -> Trace: ...


@dataclass(frozen=True)
class Fixed(Rule):
    """A given lambda: the solution that the path reaches there."""

    lam: float

    def choose(self, tracer: Tracer) -> Trace:
        return Trace(tracer.trace(np.array([self.lam])), 0)

    @property
    def label(self) -> str:
        return "as given"


def parse_grid(given: Any) -> Floats | None:
    """The `lam` option of a path, as distinct lambdas in falling order."""
    if given is None:
        return None
    values = list(given) if np.ndim(given) == 1 else [given]
    numbers = values and all(isinstance(value, Real) for value in values)
    require(numbers, "lam", given, "a grid of numbers; a path chooses nothing, robfit.fit does")
    for value in values:
        require_number("lam", value, ends="[)")
    return np.unique(np.array(values, dtype=float))[::-1]
