"""Smooth losses of a standardized residual u, each with psi = rho' and psi'(0) = 1."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba.extending import register_jitable
from scipy.optimize import brentq

from robfit.arrays import Floats
from robfit.compiled import kernel
from robfit.errors import InputError, require_number
from robfit.objective.option import Extensible


class Loss(Extensible):
    """What is minimized over the rows."""

    custom: ClassVar[dict[str, type]] = {}
    robust: ClassVar[bool] = True  # False: no row is ever set aside, not even by the start
    convex: ClassVar[bool] = False  # in the residual
    remark: ClassVar[str] = ""  # a sentence for the summary


class SmoothLoss(Loss, ABC):
    """The loss of an M-estimator. A new one needs `names`, `rho`, `psi` and `psi_prime`.

    Parameters
    ----------
    c : float, optional
        The tuning constant, in residual scales.
    efficiency : float, optional
        The efficiency under normal errors from which to solve `c`. The default is 0.95.

    Examples
    --------
    >>> import numpy as np, robfit
    >>> class LogCosh(robfit.SmoothLoss):
    ...     def rho(self, u):
    ...         return self.c**2 * (np.logaddexp(u / self.c, -u / self.c) - np.log(2))
    ...     def psi(self, u):
    ...         return self.c * np.tanh(u / self.c)
    ...     def psi_prime(self, u):
    ...         return 1 - np.tanh(u / self.c) ** 2
    >>> round(LogCosh().c, 3)
    1.205
    """

    _fields: ClassVar[tuple[str, ...]] = ("c",)  # that are stored
    title: ClassVar[str] = ""
    usual_c: ClassVar[float | None] = None  # the rounded 95% constant that R uses
    knots: ClassVar[tuple[float, ...]] = ()  # multiples of c at which psi changes its formula

    def __init__(self, c: float | None = None, efficiency: float | None = None) -> None:
        if c is not None and efficiency is not None:
            raise InputError(f"{type(self).__name__} takes c or efficiency: give only one.")
        if efficiency is not None:
            require_number("efficiency", efficiency, 0, 1)
            c = _constant_for(type(self), efficiency)
        elif c is None:
            c = self.usual_c or _constant_for(type(self), 0.95)
        require_number("c", c)
        self.c = float(c)

    @abstractmethod
    def rho(self, u: Floats) -> Floats:
        """The loss."""

    @abstractmethod
    def psi(self, u: Floats) -> Floats:
        """Its first derivative."""

    @abstractmethod
    def psi_prime(self, u: Floats) -> Floats:
        """Its second derivative."""

    def weight(self, u: Floats) -> Floats:
        """psi(u) / u. It must not rise with |u|, so that reweighted least squares majorizes."""
        return np.divide(self.psi(u), u, out=np.ones(np.shape(u)), where=np.abs(u) > 1e-100)

    def derivatives(
        self, y: Floats, eta: Floats, rate: Floats, size: Floats
    ) -> tuple[Floats, Floats]:
        """size psi(u) and size rate psi'(u), for u = rate (y - eta) in each row."""
        if type(self) in _COMPILED:
            return _COMPILED[type(self)](_Constant(self.c), y, eta, rate, size)
        u = (y - eta) * rate
        return size * self.psi(u), size * rate * self.psi_prime(u)

    def normal_moments(self) -> tuple[float, float]:
        """E psi' and E psi^2 under the standard normal."""
        breaks = np.union1d(np.linspace(0, 9, 10), np.minimum(9, self.c * _BREAKS))
        breaks = np.union1d(breaks, np.minimum(9, self.c * np.array(self.knots)))
        half = np.diff(breaks)[:, None] / 2
        u = breaks[:-1, None] + half * (1 + _NODES)
        mass = half * _NODE_WEIGHTS * np.exp(-(u**2) / 2) * np.sqrt(2 / np.pi)
        return float(np.sum(mass * self.psi_prime(u))), float(np.sum(mass * self.psi(u) ** 2))

    @property
    def efficiency(self) -> float:
        """The asymptotic efficiency under normal errors."""
        slope, square = self.normal_moments()
        return slope**2 / square

    @property
    def label(self) -> str:
        title = self.title or type(self).__name__
        return f"{title} (c = {self.c:.4g}, {self.efficiency:.0%} efficiency)"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(c={self.c:.7g})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), self.c))


_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)
_BREAKS = 2.0 ** np.arange(-1, 5)


@cache
def _constant_for(kind: type[SmoothLoss], efficiency: float) -> float:
    lowest, highest = 0.02, 200.0
    require_number("efficiency", efficiency, kind(lowest).efficiency, kind(highest).efficiency)
    return brentq(lambda c: kind(c).efficiency - efficiency, lowest, highest, xtol=1e-12)


class Classical(SmoothLoss):
    """Least squares, or maximum likelihood for the other families: rho(u) = u^2 / 2.

    Examples
    --------
    >>> import robfit
    >>> robfit.Classical().rho(3.0)
    4.5
    """

    _fields = ()
    robust = False
    convex = True

    def __init__(self) -> None:
        self.c = np.inf

    def rho(self, u: Floats) -> Floats:
        return u * u / 2

    def psi(self, u: Floats) -> Floats:
        return u

    def psi_prime(self, u: Floats) -> Floats:
        return np.ones(np.shape(u))

    @property
    def label(self) -> str:
        return "classical (not robust)"

    def __repr__(self) -> str:
        return "Classical()"


class TailWeighted(Classical):
    """What loss="auto" means for a GLM: maximum likelihood on the rows that are probable."""

    robust = True

    @property
    def label(self) -> str:
        return "tail-weighted"

    def __repr__(self) -> str:
        return "TailWeighted()"


@register_jitable
def _clipped(u: Floats, c: float) -> Floats:
    return np.minimum(np.maximum(u, -c), c)


@register_jitable
def _square(u: Floats, c: float) -> Floats:
    """(u / c)^2, up to 1."""
    return np.square(np.minimum(np.abs(u), c) / c)


class Huber(SmoothLoss):
    """Huber's loss: psi(u) = u, cut off at -c and c. Convex; no defence against bad leverage.

    Parameters
    ----------
    c, efficiency : float, optional
        The constant, or the efficiency under normal errors. The default is c = 1.345 (95%).

    Examples
    --------
    >>> import robfit
    >>> robfit.Huber(efficiency=0.9)
    Huber(c=0.9818023)
    """

    convex = True
    usual_c = 1.345
    knots = (1.0,)

    def rho(self, u: Floats) -> Floats:
        inner = _clipped(u, self.c)
        return inner * (u - inner / 2)

    def psi(self, u: Floats) -> Floats:
        return _clipped(u, self.c)

    def psi_prime(self, u: Floats) -> Floats:
        return np.multiply(np.abs(u) <= self.c, 1.0)


class Tukey(SmoothLoss):
    """Tukey's bisquare: psi(u) = u (1 - (u/c)^2)^2 up to c, then 0.

    Parameters
    ----------
    c, efficiency : float, optional
        The constant, or the efficiency under normal errors. The default is c = 4.685 (95%).

    Examples
    --------
    >>> import robfit
    >>> round(robfit.Tukey(c=3.44369).efficiency, 3)
    0.85
    """

    title = "Tukey bisquare"
    usual_c = 4.685061
    knots = (1.0,)

    def rho(self, u: Floats) -> Floats:
        t = _square(u, self.c)
        return self.c**2 / 6 * t * (3 + t * (t - 3))

    def weight(self, u: Floats) -> Floats:
        return np.square(1 - _square(u, self.c))

    def psi(self, u: Floats) -> Floats:
        return u * np.square(1 - _square(u, self.c))

    def psi_prime(self, u: Floats) -> Floats:
        t = _square(u, self.c)
        return (1 - t) * (1 - 5 * t)


class Welsch(SmoothLoss):
    """Welsch's loss: psi(u) = u exp(-(u/c)^2 / 2), which is robustbase's "welsh".

    Parameters
    ----------
    c, efficiency : float, optional
        The constant, or the efficiency under normal errors. The default is 95%, c = 2.11.

    Examples
    --------
    >>> import robfit
    >>> robfit.Welsch()
    Welsch(c=2.110457)
    """

    def _square(self, u: Floats) -> Floats:
        return np.square(np.minimum(np.abs(u) / self.c, 40))  # exp(-800) is 0

    def rho(self, u: Floats) -> Floats:
        return -(self.c**2) * np.expm1(-self._square(u) / 2)

    def psi(self, u: Floats) -> Floats:
        return u * np.exp(-self._square(u) / 2)

    def psi_prime(self, u: Floats) -> Floats:
        t = self._square(u)
        return (1 - t) * np.exp(-t / 2)


class Cauchy(SmoothLoss):
    """The Cauchy loss: psi(u) = u / (1 + (u/c)^2).

    Parameters
    ----------
    c, efficiency : float, optional
        The constant, or the efficiency under normal errors. The default is 95%, c = 2.385.

    Examples
    --------
    >>> import robfit
    >>> robfit.Cauchy()
    Cauchy(c=2.384947)
    """

    def rho(self, u: Floats) -> Floats:
        return -(self.c**2) / 2 * np.log(self.weight(u))

    def weight(self, u: Floats) -> Floats:
        return 1 / (1 + np.square(np.minimum(np.abs(u) / self.c, 1e150)))

    def psi(self, u: Floats) -> Floats:
        return u * self.weight(u)

    def psi_prime(self, u: Floats) -> Floats:
        weight = self.weight(u)
        return weight * (2 * weight - 1)


class Hampel(SmoothLoss):
    """Hampel's loss: psi rises up to 1.5 c, is flat up to 3.5 c, and falls to 0 at 8 c.

    Parameters
    ----------
    c, efficiency : float, optional
        The constant, or the efficiency under normal errors. The default is 95%, c = 0.9014.

    Examples
    --------
    >>> import robfit
    >>> robfit.Hampel()
    Hampel(c=0.9014438)
    """

    knots = (1.5, 3.5, 8.0)

    def _parts(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """|u| up to the last knot, and how much of it lies on the rising and falling pieces."""
        size = np.minimum(np.abs(u), 8 * self.c)
        return size, np.minimum(size, 1.5 * self.c), np.maximum(size - 3.5 * self.c, 0)

    def rho(self, u: Floats) -> Floats:
        size, rising, falling = self._parts(u)
        return rising * (size - rising / 2) - falling**2 / 6

    def psi(self, u: Floats) -> Floats:
        size, rising, falling = self._parts(u)
        return np.sign(u) * (rising - falling / 3) * (size < 8 * self.c)

    def psi_prime(self, u: Floats) -> Floats:
        size, rising, falling = self._parts(u)
        return (size == rising) - ((falling > 0) & (size < 8 * self.c)) / 3


class _Constant(NamedTuple):
    """What compiled code has in place of `self`."""

    c: float


def _compiled(kind: Any) -> Any:
    """`derivatives` in one pass over the rows, from the class's own formulas."""
    psi, psi_prime = register_jitable(kind.psi), register_jitable(kind.psi_prime)

    @kernel
    def derivatives(
        loss: _Constant, y: Floats, eta: Floats, rate: Floats, size: Floats
    ) -> tuple[Floats, Floats]:
        score, curvature = np.empty(len(y)), np.empty(len(y))
        for i in range(len(y)):
            u = (y[i] - eta[i]) * rate[i]
            score[i], curvature[i] = size[i] * psi(loss, u), size[i] * rate[i] * psi_prime(loss, u)
        return score, curvature

    return derivatives


_COMPILED: dict[type, Any] = {kind: _compiled(kind) for kind in (Huber, Tukey)}
