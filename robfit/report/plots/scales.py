"""Axes that are not linear, with ticks that read as plain numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from robfit.arrays import Floats

_FAR = 6  # so many times beyond the bulk, a point would leave the others no room
_TICKS = 8


@dataclass(frozen=True)
class _Squeeze:
    """Linear up to `edge` and logarithmic beyond, with no kink that could pass for a pattern."""

    edge: float
    rate: float

    def forward(self, values: Floats) -> Floats:
        inside = np.clip(values, -self.edge, self.edge)
        return inside + np.sign(values) * self.rate * np.log1p(np.abs(values - inside) / self.rate)

    def inverse(self, places: Floats) -> Floats:
        inside = np.clip(places, -self.edge, self.edge)
        powers = np.minimum(np.abs(places - inside) / self.rate, 700 - max(np.log(self.rate), 0))
        return inside + np.sign(places) * self.rate * np.expm1(powers)

    def ticks(self, values: Floats, most: int) -> Floats:
        """Round numbers that are well apart, powers of 10 by preference."""
        powers = 10 ** np.arange(
            np.floor(np.log10(self.edge)), np.log10(np.abs(values).max()) + 0.3
        )
        gap, ticks = np.ptp(self.forward(np.append(values, 0))) / most, np.zeros(1)
        for tick in np.concatenate([powers, 5 * powers, 2 * powers]):
            if np.abs(self.forward(ticks) - self.forward(tick)).min() >= gap:
                ticks = np.append(ticks, tick)
        return np.sort(np.append(-ticks[1:], ticks))


def make_room(ax: Axes, which: Literal["x", "y"], values: Floats, bulk: float) -> str:
    """Squeeze the axis beyond the bulk if a few values dwarf it; a note for its label."""
    values = values[np.isfinite(values)]
    largest = np.abs(values).max(initial=0)
    if not 0 < _FAR * bulk < largest:
        return ""
    squeeze = _Squeeze(bulk, bulk * min(1, 2.5 / np.log(largest / bulk)))
    set_scale, axis = (ax.set_xscale, ax.xaxis) if which == "x" else (ax.set_yscale, ax.yaxis)
    set_scale("function", functions=(squeeze.forward, squeeze.inverse))
    most = _TICKS // 2 if which == "x" and largest > 1e3 else _TICKS  # long labels need room
    _plain_ticks(axis, ticker.FixedLocator(squeeze.ticks(values, most).tolist()))
    return " (log tails)"


def falling_log(ax: Axes, lams: Floats) -> None:
    """An x axis from the first of these falling values to the last, which may be 0."""
    if lams[-1] > 0:
        ax.set_xscale("log")
        decades = np.log10(lams[0] / lams[-1])
        spaced = ticker.LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,), numticks=_TICKS)
        _plain_ticks(ax.xaxis, spaced if decades > 0.8 else ticker.MaxNLocator(5))
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(lams[-2])), linscale=0.5)
    ax.set_xlim(lams[0], lams[-1])


def _plain_ticks(axis: Axis, locator: ticker.Locator) -> None:
    axis.set_major_locator(locator)
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
