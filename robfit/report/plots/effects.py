"""Each variable's effect on the linear predictor, with the others held at typical values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import softmax

from robfit.arrays import Floats, Ints
from robfit.design.values import label
from robfit.estimate.record import Estimate
from robfit.inference.covariance import Wald
from robfit.inference.prediction import confidence_bounds
from robfit.inference.predictors import Predictors
from robfit.report.plots import canvas

_LEVEL = 0.95
_GRID = 100
_MOST_CURVES = 6
_MOST_POINTS = 2000
_VIEW = (0.02, 0.98)  # the axis spans these quantiles of the regular points, and half as much again


def strongest_variables(predictors: Predictors, estimate: Estimate, most: int) -> list[str]:
    """By their largest term's standardized coefficients, and then in the formula's order."""
    numbers = predictors.columns + 1
    squares = np.square(estimate.coef.at(numbers) * estimate.columns.spread[numbers])
    squares = np.atleast_2d(squares).sum(axis=0)
    sizes = dict.fromkeys(predictors.names, 0.0)
    for names, places in predictors.terms:
        sizes |= {name: max(sizes[name], squares[places].sum()) for name in names}
    chosen = sorted(sizes, key=sizes.__getitem__, reverse=True)[:most]
    return [name for name in sizes if name in chosen]


@dataclass(frozen=True)
class Effect:
    """A curve for each of a few values of the variable that this one interacts with, if any."""

    name: str
    levels: list[str]  # of a factor
    grid: Floats
    curves: Floats  # (fit, lower, upper; curves; grid)
    keys: list[str]
    x: Floats  # of the rows shown
    partial: Floats  # their working residuals, added to their curve
    curve_of: Ints
    flagged: np.ndarray

    @classmethod
    def of(
        cls, name: str, predictors: Predictors, estimate: Estimate, wald: Wald, flagged: np.ndarray
    ) -> Self:
        frame, rows = predictors.frame, _shown(flagged)
        values, factor = frame[name], name in predictors.factors or frame[name].nunique() <= 2
        grid = _distinct(values) if factor else np.linspace(values.min(), values.max(), _GRID)
        partners = (other for names, _ in predictors.terms if name in names for other in names)
        classes = estimate.family.classes
        partner = next((other for other in partners if other != name and not classes), None)
        held, curve_of, keys = _curves(predictors, partner, rows)
        typical = frame.iloc[:1].assign(
            **{v: _typical(frame[v], v in predictors.factors) for v in frame}
        )

        def at(own: Any, curve: Ints) -> Floats:
            changes = {name: own} | ({partner: held[curve]} if partner else {})
            x, offset = predictors.encode(typical.iloc[np.zeros(len(own), int)].assign(**changes))
            eta = estimate.coef.predict(x, predictors.columns) + offset
            eta = eta if classes is None else softmax(classes.of(eta), axis=0)
            if wald.obstacle or classes:
                return np.array([eta, eta * np.nan, eta * np.nan])
            return np.array([eta, *confidence_bounds(wald, x, predictors.columns, offset, _LEVEL)])

        curve, place = np.divmod(np.arange(len(keys) * len(grid)), len(grid))
        curves, own = at(grid[place], curve).reshape(3, -1, len(grid)), values.array[rows]
        if classes is None:
            partial = at(own, curve_of)[0] + _residuals(estimate)[rows]
        else:  # a curve for each class, whose rows are marked along the top
            keys, curve_of = (
                list(map(canvas.name, classes.labels)),
                estimate.sample.y[rows].astype(int),
            )
            partial = 1.03 + 0.02 * curve_of
        x = pd.Index(grid).get_indexer(own) if factor else np.asarray(own)
        levels, grid = (
            (list(map(label, grid)), np.arange(len(grid), dtype=float)) if factor else ([], grid)
        )
        return cls(name, levels, grid, curves, keys, x, partial, curve_of, flagged[rows])


def _residuals(estimate: Estimate) -> Floats:
    family, eta = estimate.family, estimate.eta
    if family.coupled:
        return family.working(estimate.sample, eta)[1]
    return (estimate.sample.y - family.mean(eta)) / family.mean_slope(eta)


def _shown(flagged: np.ndarray) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(len(flagged))[:_MOST_POINTS])


def _distinct(values: pd.Series) -> Any:
    return values.dropna().drop_duplicates().sort_values().array


def _typical(values: pd.Series, factor: bool) -> Any:
    """The commonest level, or a median that occurs."""
    if factor:
        return values.mode().array[:1]
    return values.quantile(0.5, interpolation="lower")


def _curves(predictors: Predictors, partner: str | None, rows: Ints) -> tuple[Any, Ints, list[str]]:
    """The partner's value on each curve, the curve that each row is nearest to, and the keys."""
    if partner is None:
        return None, np.zeros(len(rows), dtype=int), [""]
    values = predictors.frame[partner]
    if partner in predictors.factors:
        held = _distinct(values[values.isin(values.value_counts().index[:_MOST_CURVES])])
        curve_of, texts = pd.Index(held).get_indexer(values.array[rows]), list(map(label, held))
    else:
        held = values.quantile([0.1, 0.5, 0.9], interpolation="nearest").unique()
        held = held if values.nunique() > 3 else np.unique(values)
        curve_of = np.abs(values.to_numpy()[rows, None] - held).argmin(axis=1)
        texts = [f"{value:.4g}" for value in held]
    return held, curve_of, [f"{canvas.name(partner)} = {canvas.name(text)}" for text in texts]


def draw_effect(ax: Axes, effect: Effect, quantity: str) -> None:
    count, handles = len(effect.keys), []
    width = 0.7 / count if effect.levels else 0
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(effect.x))
    low, high = _view(effect)
    size = 3.5 if len(effect.x) <= 300 else 1.8
    for curve, (fit, lower, upper) in enumerate(effect.curves.transpose(1, 0, 2)):
        colour, shift = (
            canvas.COLOURS[curve % len(canvas.COLOURS)],
            width * (curve - (count - 1) / 2),
        )
        x, y = effect.x + shift + width * jitter, effect.partial
        dots: dict[str, Any] = {"ls": "", "ms": size, "color": colour if count > 1 else canvas.GREY}
        own, inside = effect.curve_of == curve, (low <= y) & (y <= high)
        for rows, mark in ((inside & ~effect.flagged, "o"), (inside & effect.flagged, "x")):
            ax.plot(
                x[own & rows],
                y[own & rows],
                marker=mark,
                alpha=0.4 if mark == "o" else 1,
                mew=mark == "x",
                **dots,
            )
        for rows, edge, mark in ((y < low, low, "v"), (y > high, high, "^")):
            ax.plot(
                x[own & rows], np.full(np.sum(own & rows), edge), marker=mark, mfc="none", **dots
            )
        if effect.levels:
            ax.vlines(effect.grid + shift, lower, upper, color=colour, linewidth=2, zorder=3)
            handles += ax.plot(effect.grid + shift, fit, "o", color=colour, ms=6, zorder=4)
        else:
            ax.fill_between(effect.grid, lower, upper, color=colour, alpha=0.18, linewidth=0)
            handles += ax.plot(effect.grid, fit, color=colour, linewidth=1.8, zorder=3)
    ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    if effect.levels:
        names = list(map(canvas.name, effect.levels))
        turn: dict[str, Any] = (
            {"rotation": 90, "fontsize": "x-small"} if len("  ".join(names)) > 36 else {}
        )
        ax.set_xticks(effect.grid, names, **turn, **canvas.LITERAL)
        ax.set_xlim(-0.6, len(names) - 0.4)
    canvas.finish(ax, "", canvas.name(effect.name), quantity)
    for text in (ax.xaxis.label, ax.yaxis.label):
        text.set(**canvas.LITERAL)
    if count > 1:
        box = ax.legend(
            handles,
            [" "] * count,
            frameon=False,
            fontsize="small",
            ncols=2,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
        )
        for text, key in zip(box.get_texts(), effect.keys, strict=True):
            text.set(text=key, **canvas.LITERAL)


def _view(effect: Effect) -> tuple[float, float]:
    """All the curves, and the bands and points that do not flatten them."""
    regular = effect.partial[~effect.flagged | effect.flagged.all()]
    core = np.append(np.nanquantile(regular, _VIEW), effect.curves[0])
    reach, shown = (np.nanmax(core) - np.nanmin(core)) / 2, np.append(effect.partial, effect.curves)
    low = max(np.nanmin(shown), np.nanmin(core) - reach)
    high = min(np.nanmax(shown), np.nanmax(core) + reach)
    return (low, high) if low < high else (low - 1, high + 1)
