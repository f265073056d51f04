"""Leverage weights w(x), which bound the influence of rows that are far out in the predictors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robfit.arrays import Bools, Floats, Ints
from robfit.errors import InputError, require_number
from robfit.objective.option import Option
from robfit.objective.sample import Sample
from robfit.objective.scatter import Distance, upper_fence
from robfit.sparsity import Stored

FALL = 6  # a weight from the data is (cutoff / distance)^FALL: 1/64 at twice the cutoff
_LEAST_STRETCH = 1e-4
_TRUSTED = 0.1  # of the median row's weight in the start


class Leverage(Option, ABC):
    """A row with standardized residual u adds (w / v) rho(v u) to the loss; a kind defines v."""

    title: ClassVar[str]
    _fields = ("b", "B")  # that are stored

    def __init__(self, b: float | None = None, B: Any = None) -> None:
        if b is not None:
            require_number("b", b)
        self.b, self.B = b, None if B is None else _checked(B)

    @abstractmethod
    def stretch(self, weights: Floats) -> Floats:
        """v, for weights that are not 0."""

    def applied(self, sample: Sample, x: Stored, selected: Ints, weights: Floats) -> Sample:
        """The sample with its `leverage` and `stretch` set.

        `selected` are the columns of x that the start uses, and `weights` its rows' weights.
        """
        robustness = weights / sample.weights / sample.copies
        limits = self._limits(x, selected, robustness > _TRUSTED * np.median(robustness))
        return Weigher(self, limits).applied(sample, x)

    def _limits(self, x: Stored, selected: Ints, trusted: Bools) -> tuple[Limit, ...]:
        if self.B is not None:
            norm = Norm(self.B)
            return (Limit(norm, self.b or upper_fence(norm(x)) or np.inf, 1),)
        # A norm of many columns cannot see a row that is wrong in a few, and the start's scatter
        # cannot see the columns that enter later.
        overall, near = Distance.of(x, np.arange(x.shape[1])), Distance.of(x, selected, trusted)
        own = Limit(near, near.cutoff, FALL) if self.b is None else Limit(near, self.b, 1)
        return own, Limit(overall, max(overall.cutoff, self.b or 0), FALL)

    @property
    def label(self) -> str:
        bound = "b from the data" if self.b is None else f"b = {self.b:g}"
        return f"{self.title} ({bound}, B {'from the data' if self.B is None else 'as given'})"

    def __repr__(self) -> str:
        matrix = None if self.B is None else f"<array of shape {self.B.shape}>"
        return f"{type(self).__name__}(b={self.b}, B={matrix})"


def _checked(given: Any) -> Floats:
    wanted = (
        "B must be a finite number, diagonal or matrix, with a column for each of the design's."
    )
    try:
        matrix = np.array(given, dtype=float)
    except TypeError, ValueError:
        raise InputError(wanted) from None
    if matrix.ndim > 2 or not np.isfinite(matrix).all():
        raise InputError(wanted)
    return matrix


@dataclass(frozen=True)
class Norm:
    """||B x||, where a number or a vector stands for a diagonal matrix."""

    matrix: Stored

    def __call__(self, x: Stored) -> Floats:
        if self.matrix.ndim and self.matrix.shape[-1] != x.shape[1]:
            raise InputError(
                f"B has {self.matrix.shape[-1]} columns, but the design has {x.shape[1]} besides "
                "the intercept. Give one for each coefficient, in their order."
            )
        product = x @ self.matrix.T if self.matrix.ndim > 1 else x * self.matrix
        return np.sqrt((product**2).sum(axis=1))


@dataclass(frozen=True)
class Limit:
    norm: Distance | Norm
    bound: float
    power: int

    def weights(self, x: Stored) -> Floats:
        return np.maximum(self.norm(x) / self.bound, 1) ** -self.power


@dataclass(frozen=True)
class Weigher:
    """Leverage weights with all that they take from the data fixed, so that new rows have one."""

    kind: Leverage
    limits: tuple[Limit, ...]

    def applied(self, sample: Sample, x: Stored) -> WeighedSample:
        weights = np.array([limit.weights(x) for limit in self.limits]).min(axis=0)
        stretch = self.kind.stretch(np.maximum(weights, _LEAST_STRETCH))
        rest: dict[str, Any] = {"spread": sample.spread, "copies": sample.copies}
        rest |= {"times": sample.times, "strata": sample.strata}
        return WeighedSample(
            sample.y, sample.weights, sample.offset, weights, stretch, self, **rest
        )


@dataclass(frozen=True)
class WeighedSample(Sample):
    """A sample that remembers where its leverage weights came from."""

    weigher: Weigher | None = None


class Mallows(Leverage):
    """Mallows' weights: the loss is w rho(u), so a far row counts less whatever its residual.

    With `B`, the weight is w = min(1, b / ||B x||). With neither `b` nor `B` it is 1 up to a
    cutoff in robust distance and falls with the sixth power beyond. Two distances are tried:
    that under a robust scatter of the start's selected columns, and the norm of all the robustly
    standardized columns.

    Parameters
    ----------
    b : float, optional
        The norm up to which a row has full weight. Without `B`, the norm is the robust distance
        on the selected columns.
    B : float or array, optional
        A number, a diagonal or a matrix, with a column for each coefficient but the intercept.
        It acts on x in the data's units, not centred.

    Examples
    --------
    >>> import robfit
    >>> stars = robfit.datasets.load("starsCYG")
    >>> options = {"loss": "huber", "penalty": "none", "leverage": robfit.Mallows()}
    >>> m = robfit.fit("log.light ~ log.Te", stars, **options)
    >>> m.leverage_weights.nsmallest(4).index.sort_values().tolist()
    [10, 19, 29, 33]
    """

    title = "Mallows"

    def stretch(self, weights: Floats) -> Floats:
        return np.ones(len(weights))


class HillRyan(Leverage):
    """Hill and Ryan's weights: the loss is rho(w u), so a far row's residual is scaled down.

    Parameters
    ----------
    b, B : optional
        As for `Mallows`.

    Examples
    --------
    >>> import robfit
    >>> robfit.HillRyan(b=3, B=1).label
    'Hill-Ryan (b = 3, B as given)'
    """

    title = "Hill-Ryan"

    def stretch(self, weights: Floats) -> Floats:
        return weights


class Schweppe(Leverage):
    """Schweppe's weights: the loss is w^2 rho(u / w), so a far row counts fully only if it fits.

    Parameters
    ----------
    b, B : optional
        As for `Mallows`.

    Examples
    --------
    >>> import robfit
    >>> robfit.Schweppe().label
    'Schweppe (b from the data, B from the data)'
    """

    title = "Schweppe"

    def stretch(self, weights: Floats) -> Floats:
        return 1 / weights
