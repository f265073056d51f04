"""What all plots share: axes, colours and scales. The user's matplotlib style sets the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, Locator, LogLocator, MaxNLocator

from robfit.arrays import Floats
from robfit.errors import require
from robfit.report.summary import printable, shortened

# Okabe and Ito's colours, which colour-blind readers can tell apart, and two of Tol's.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#AA4499", "#999933")
BLUE, RED, GREEN, ORANGE = COLOURS[0], COLOURS[1], COLOURS[2], COLOURS[4]
GREY, FAINT = "#7F7F7F", "#A0A0A080"
ZERO: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 1}
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for the user's own text

_LONGEST_NAME = 28
_FAR = 6  # so many times beyond the bulk, a point would leave the others no room


def axes(given: Any, height: float = 4.2) -> Axes:
    """The user's axes, or new ones in a figure of their own."""
    if given is None:
        return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    require(isinstance(given, Axes), "ax", type(given).__name__, "one matplotlib Axes")
    return given


def name(text: object) -> str:
    return shortened(printable(str(text)), _LONGEST_NAME)


def guide(**changes: Any) -> dict[str, Any]:
    """The style of a line for reference."""
    return {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 1} | changes


def ink() -> Any:
    return rcParams["text.color"]


def finish(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)


def say(ax: Axes, text: str) -> None:
    """Explain why there is nothing to draw."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY)
    ax.set(xticks=[], yticks=[])


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], columns: int = 3) -> None:
    """Below the axes, where it hides nothing."""
    box = ax.legend(
        handles,
        [" "] * len(labels),  # matplotlib would drop a label that starts with an underscore
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.2,
        ncols=columns,
        frameon=False,
        fontsize="small",
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def make_room(axis: Axis, values: Floats, bulk: float) -> str:
    """Turn the axis logarithmic beyond the bulk if a few values dwarf it; a note for its label."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    if not 0 < _FAR * bulk < largest:
        return ""
    edge = float(10 ** np.ceil(np.log10(bulk)))
    edge /= max(part for part in (1, 2, 5) if edge / part >= bulk * (1 - 1e-9))
    decades = np.log10(largest / edge)
    scale = {"linthresh": edge, "linscale": max(0.6, decades / 1.5)}
    getattr(axis.axes, f"set_{axis.axis_name}scale")("symlog", **scale)  # type: ignore[attr-defined]
    outer = 10 ** np.arange(np.ceil(np.log10(3 * edge)), np.log10(largest) + 1, 1 + decades // 4)
    ticks = np.concatenate([[0, edge, -edge], outer, -outer])
    _plain_ticks(axis, FixedLocator(np.sort(ticks).tolist()))
    return f" (log beyond {edge:g})"


def plain_log_ticks(axis: Axis, low: float, high: float) -> None:
    """Such as 0.02 and 0.05, which read better than powers of 10 over a short range."""
    decades = np.log10(high / low)
    steps = (1, 2, 5) if decades < 2.2 else (1,)
    _plain_ticks(axis, LogLocator(subs=steps, numticks=8) if decades > 0.8 else MaxNLocator(5))


def _plain_ticks(axis: Axis, locator: Locator) -> None:
    axis.set_major_locator(locator)
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda tick, _: ticker.Formatter.fix_minus(f"{tick:g}"))
