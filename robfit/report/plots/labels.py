"""Names beside points and lines, placed so that they do not cover each other."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from scipy.optimize import isotonic_regression

from robfit.arrays import Floats
from robfit.report.plots.canvas import GREY, LITERAL

_SIZE = "small"
_LETTER_WIDTH = 0.62  # of the font's size
_REACHES = (4, 10, 20, 32)  # in points, from a point to its label
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))
_LEADER = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}


def _font_size() -> float:
    return FontProperties(size=_SIZE).get_size_in_points()


def _in_points(ax: Axes, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The places from the axes' lower left corner, and the axes' width and height."""
    ax.autoscale_view()
    per_pixel = 72 / ax.figure.dpi
    places = ax.transData.transform(np.column_stack([x, y])) - ax.bbox.min
    return places * per_pixel, np.array(ax.bbox.size) * per_pixel


def label_points(ax: Axes, x: Floats, y: Floats, names: dict[int, str]) -> None:
    """Name some of the points, in order. One with no free place near it stays unnamed."""
    (places, extent), size = _in_points(ax, x, y), _font_size()
    taken = np.zeros((0, 4))  # boxes, each a middle and half-widths
    for row, name in names.items():
        half = np.array([_LETTER_WIDTH * len(name), 1.1]) * size / 2 + 0.5
        near = places[(np.abs(places - places[row]) < 2 * half + _REACHES[-1] + 3).all(axis=1)]
        crowded = int(np.count_nonzero(np.hypot(*(near - places[row]).T) < size) > 1)
        for reach, side in product(_REACHES[crowded:], _SIDES):
            boxes = _boxes(places[row], half, side, reach)
            middle = boxes[0, :2]
            inside = (middle - half > 0).all() and (middle + half < extent + size / 2).all()
            covers = (np.abs(near - middle) < half + 2).all(axis=1).any()
            if inside and not covers and not _overlap(boxes, taken):
                taken = np.vstack([taken, boxes])
                _write(ax, name, (x[row], y[row]), side, reach)
                break


def _boxes(point: Floats, half: Floats, side: tuple[int, int], reach: int) -> Floats:
    """That of a label, then dots along its leader."""
    toward = np.divide(side, np.hypot(*side))
    dots = [[*(point + step * toward), 0, 0] for step in range(_REACHES[0], reach, 4)]
    return np.array([[*(point + reach * toward + side * half), *half], *dots])


def _overlap(some: Floats, others: Floats) -> bool:
    apart = np.abs(some[:, None, :2] - others[:, :2]) >= some[:, None, 2:] + others[:, 2:]
    return not apart.any(axis=2).all()


def _write(ax: Axes, name: str, at: tuple[float, float], side: tuple[int, int], reach: int) -> None:
    across, up = side
    leader = _LEADER | {"relpos": ((1 - across) / 2, (1 - up) / 2)}
    label = ax.annotate(
        name,
        at,
        tuple(np.multiply(side, reach / np.hypot(*side))),
        textcoords="offset points",
        arrowprops=leader if reach > _REACHES[0] else None,
        ha=("right", "center", "left")[across + 1],
        va=("top", "center", "bottom")[up + 1],
        fontsize=_SIZE,
        bbox={"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.8, "pad": 0},
        zorder=1.5,  # over the guide lines, under the points
        **LITERAL,
    )
    label.set_in_layout(False)


def label_ends(ax: Axes, x: float, y: Floats, names: Sequence[str], colours: Sequence[str]) -> None:
    """Name lines to the right of the axes, as near their ends as the other names allow."""
    places, (_, height) = _in_points(ax, np.full(len(y), x), y)
    order, gap = np.argsort(y), min(1.35 * _font_size() / height, 1 / max(len(y), 1))
    steps = gap * np.arange(len(y))
    lowest = isotonic_regression(places[order, 1] / height - steps).x
    heights = np.clip(lowest, gap / 2, 1 + gap / 2 - gap * len(y)) + steps
    for line, share in zip(order, heights, strict=True):
        leader = _LEADER | {"color": colours[line], "relpos": (0, 0.5), "shrinkA": 1}
        style = {"va": "center", "fontsize": _SIZE, "color": colours[line], **LITERAL}
        ax.annotate(names[line], (x, y[line]), (1.04, share), "data", ax.transAxes, leader, **style)
