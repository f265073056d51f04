"""Penalties. Each is a table of its derivative, which the solvers evaluate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robfit.errors import require, require_number
from robfit.objective.option import Option

Piece = tuple[float, float, float]


class Penalty(Option):
    """P(t) = S(t; alpha lam) + (1 - alpha) lam t^2 / 2, with S piecewise quadratic.

    A piece (end, slope, bend) says that S'(t; l) = slope l + bend t up to t = end l.
    """

    alpha: float = 1.0
    adaptive: ClassVar[bool] = False  # divide each term's penalty by its size in a first fit
    penalizes: ClassVar[bool] = True
    dense: ClassVar[bool] = False  # does it need the fit under a learned prior?

    def __post_init__(self) -> None:
        require_number("alpha", self.alpha, 0, 1, "[]")

    @property
    def pieces(self) -> list[Piece]:
        return [(np.inf, 1.0, 0.0)]

    @property
    def candidates(self) -> list[Penalty]:
        """The penalties among which the rule chooses, the preferred first."""
        return [self]

    @property
    def selects(self) -> bool:
        """Can it set coefficients to zero?"""
        return self.penalizes and self.alpha > 0


@dataclass(frozen=True)
class Lasso(Penalty):
    """The lasso: lam |b|.

    Examples
    --------
    >>> import robfit
    >>> robfit.Lasso().label
    'lasso'
    """

    @property
    def label(self) -> str:
        return "lasso"


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """The elastic net: lam (alpha |b| + (1 - alpha) b^2 / 2).

    Parameters
    ----------
    alpha : float or list of float
        The share that is not ridge, as in glmnet. Of several, the rule for lambda chooses one,
        which the fit's `penalty` has.

    Examples
    --------
    >>> import robfit
    >>> robfit.ElasticNet(0.2).label
    'elastic net (alpha = 0.2)'
    """

    alpha: Any = 0.5

    def __post_init__(self) -> None:
        several = isinstance(self.alpha, list | tuple) or np.ndim(self.alpha) == 1
        given = list(self.alpha) if several else [self.alpha]
        require(given, "alpha", self.alpha, "one or more numbers in [0, 1]")
        for alpha in given:
            require_number("alpha", alpha, 0, 1, "[]")
        if several:
            alphas = tuple(sorted({*map(float, given)}))
            object.__setattr__(self, "alpha", alphas if len(alphas) > 1 else alphas[0])

    @property
    def candidates(self) -> list[Penalty]:
        return [*map(ElasticNet, self.alpha[::-1])] if isinstance(self.alpha, tuple) else [self]

    @property
    def selects(self) -> bool:
        return bool(np.max(self.alpha) > 0)

    @property
    def label(self) -> str:
        return f"elastic net (alpha = {', '.join(f'{a:g}' for a in np.atleast_1d(self.alpha))})"


@dataclass(frozen=True)
class Ridge(Penalty):
    """Ridge: lam b^2 / 2. It selects nothing, so lambda is cross-validated by default.

    Examples
    --------
    >>> import robfit
    >>> robfit.Ridge().selects
    False
    """

    alpha = 0.0

    @property
    def label(self) -> str:
        return "ridge"


@dataclass(frozen=True)
class Learned(Penalty):
    """The posterior mean under a prior that is learned from the data: a mixture of normals.

    It shrinks each term as far as terms like it deserve, so it suits few effects and many. As a
    penalty it is a ridge with a factor for each term, at lambda 1.

    Examples
    --------
    >>> import robfit
    >>> m = robfit.fit("stack.loss ~ .", robfit.datasets.load("stackloss"), penalty="learned")
    >>> m.penalty
    Learned()
    """

    alpha = 0.0
    dense = True

    @property
    def label(self) -> str:
        return "learned prior"


@dataclass(frozen=True)
class Adaptive(Lasso):
    """The adaptive lasso: each term's lasso penalty is divided by its size in a first robust fit.

    Examples
    --------
    >>> import robfit
    >>> robfit.Adaptive().label
    'adaptive lasso'
    """

    adaptive = True

    @property
    def label(self) -> str:
        return "adaptive lasso"


@dataclass(frozen=True)
class NoPenalty(Lasso):
    """No penalty: every term stays in.

    Examples
    --------
    >>> import robfit
    >>> robfit.NoPenalty().label
    'none'
    """

    penalizes = False

    @property
    def label(self) -> str:
        return "none"


@dataclass(frozen=True)
class _Folded(Penalty):
    """A penalty that is flat beyond a lam, so that large coefficients are not shrunk."""

    a: float
    alpha: float = 1.0
    least_a: ClassVar[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("a", self.a, self.least_a)

    @property
    def label(self) -> str:
        ridge = f", alpha = {self.alpha:g}" if self.alpha < 1 else ""
        return f"{type(self).__name__} (a = {self.a:g}{ridge})"


@dataclass(frozen=True)
class SCAD(_Folded):
    """Fan and Li's SCAD: the lasso's slope up to lam, falling to none at a lam.

    Parameters
    ----------
    a : float
        Above 2.
    alpha : float
        The share that is not ridge.

    Examples
    --------
    >>> import robfit
    >>> robfit.SCAD(a=3, alpha=0.9).label
    'SCAD (a = 3, alpha = 0.9)'
    """

    least_a = 2.0
    a: float = 3.7

    @property
    def pieces(self) -> list[Piece]:
        falling = (self.a, self.a / (self.a - 1), -1 / (self.a - 1))
        return [(1.0, 1.0, 0.0), falling, (np.inf, 0.0, 0.0)]


@dataclass(frozen=True)
class MCP(_Folded):
    """Zhang's minimax concave penalty: its slope falls from lam at 0 to none at a lam.

    Parameters
    ----------
    a : float
        Above 1.
    alpha : float
        The share that is not ridge.

    Examples
    --------
    >>> import robfit
    >>> robfit.MCP().label
    'MCP (a = 3)'
    """

    least_a = 1.0
    a: float = 3.0

    @property
    def pieces(self) -> list[Piece]:
        return [(self.a, 1.0, -1 / self.a), (np.inf, 0.0, 0.0)]
