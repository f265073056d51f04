"""Leverage weights."""

from abc import ABC, abstractmethod

from robfit.arrays import Floats, Ints
from robfit.objective.choice import Choice
from robfit.objective.datafit import Sample


class Leverage(Choice, ABC):
    @abstractmethod
    def applied(self, sample: Sample, x: Floats, selected: Ints, weights: Floats) -> Sample:
        """The sample with its `leverage` and `stretch` set.

        `selected` are the columns of x that the start uses, and `weights` its rows' weights.
        """


class Mallows: ...


class HillRyan: ...


class Schweppe: ...
