"""What all plots share: axes, colours and text. The user's matplotlib style sets the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot, rcParams
from matplotlib.axes import Axes

from robfit.errors import require
from robfit.report.summary import printable, shortened

# Okabe and Ito's colours, which colour-blind readers can tell apart, and two of Tol's.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#AA4499", "#999933")
BLUE, RED, ORANGE = COLOURS[0], COLOURS[1], COLOURS[4]
GREY, FAINT = "#7F7F7F", "#A0A0A080"
ZERO: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 1}
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for the user's own text

_LONGEST_NAME = 28
_LETTERS_AN_INCH = 15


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


def finish(ax: Axes, title: str, x: str, y: str, above: float = 0) -> None:
    """`above` is the room to leave under the title, in font sizes."""
    pad = (0.6 + above) * rcParams["font.size"]
    ax.set_title(title, loc="left", y=1, pad=pad, fontsize="medium", fontweight="bold")
    ax.set(xlabel=x, ylabel=y)
    ax.yaxis.get_offset_text().set(x=-0.02, ha="right")  # a factor such as 1e6, clear of the title
    ax.spines[["top", "right"]].set_visible(False)


def say(ax: Axes, text: str) -> None:
    """Explain why there is nothing to draw."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY)
    ax.set(xticks=[], yticks=[])


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Below the axes, where it hides nothing."""
    widths = np.array([len(label) + 5 for label in labels])
    room = _LETTERS_AN_INCH * ax.bbox.width / ax.figure.dpi
    lines = 1 if widths.sum() <= room else -(-len(labels) // max(1, int(room // widths.max())))
    box = ax.legend(
        handles,
        [" "] * len(labels),  # matplotlib would drop a label that starts with an underscore
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.2,
        ncols=-(-len(labels) // lines),
        frameon=False,
        fontsize="small",
        markerscale=mark_scale(handles),
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def mark_scale(handles: Sequence[Any]) -> float:
    """The factor that brings small marks to a legible size in a legend."""
    return max(1.0, 5 / handles[0].get_markersize())
