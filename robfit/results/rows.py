"""The rows at which a result is evaluated: those of the fit, or new ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from robfit.arrays import Floats, Ints
from robfit.design import Design, NewRows
from robfit.design.encoder import FormulaEncoder
from robfit.design.rows import named_or_given, one_number_a_row
from robfit.design.table import Table, is_frame, one_a_row, require_aligned
from robfit.errors import InputError, one_of, require
from robfit.estimate.record import Model
from robfit.inference.covariance import Wald
from robfit.inference.terms import term_errors, term_parts
from robfit.objective.coupled import Cox
from robfit.objective.families import Family
from robfit.objective.glm import Binomial, QuasiBinomial
from robfit.screen.new_rows import NewGaps
from robfit.sizes import require_size


def rows_of(
    design: Design,
    newdata: Any,
    columns: Ints,
    offset: Any,
    has_offset: bool,
    response: bool = False,
    unseen: str = "raise",
    gaps: NewGaps | None = None,
) -> NewRows:
    """Some columns of the design, at new data or else at the rows of the fit."""
    if newdata is None:
        refuse_without_rows(offset=offset)
        return NewRows(design.x[:, columns], design.offset, design.index, design.y)
    rows = design.encoder.encode(newdata, columns, response, unseen)
    if gaps is not None:
        pair = response and isinstance(newdata, tuple) and design.formula is None
        rows = gaps.filled(design, newdata[0] if pair else newdata, rows, columns, unseen)
    if offset is not None:
        if design.formula is not None and not design.given_offset:
            raise InputError("A formula's offset comes from its offset() term: drop offset=.")
        return replace(rows, offset=rows.offset + _per_row(offset, newdata, rows.index, "offset"))
    if design.given_offset or (design.formula is None and has_offset):
        raise InputError("The fit has an offset, so new rows need one too: give offset=.")
    return rows


def with_effects(design: Design, model: Model, rows: NewRows, newdata: Any, unseen: str) -> NewRows:
    """The rows, with the fixed effects of their levels added to their offset."""
    if design.grouping is None or model.effects is None:
        return rows
    assert isinstance(design.encoder, FormulaEncoder)
    effects = design.grouping.added(model.effects, newdata, design.encoder.memory, unseen.lower())
    return replace(rows, offset=rows.offset + effects)


def refuse_without_rows(**arguments: Any) -> None:
    for name, given in arguments.items():
        if given is not None:
            raise InputError(f"{name} describes new rows: give newdata too, or drop {name}=.")


def prior_weights(design: Design, newdata: Any, rows: NewRows, given: Any, fitted: Any) -> Floats:
    """Those given; else the fit's own, or its column of weights in the new data.

    `fitted` is the `weights` option of the fit.
    """
    if given is None and fitted is None:
        return np.ones(len(rows.index))
    if given is None and newdata is None:
        return design.weights
    if given is None and not (isinstance(fitted, str) and _has_column(newdata, fitted)):
        raise InputError("The fit has prior weights, so new rows need them too: give weights=.")
    weights = _per_row(fitted if given is None else given, newdata, rows.index, "weights")
    if np.any(weights <= 0):
        row = rows.index[int(np.argmax(weights <= 0))]
        raise InputError(f"weights must be positive here, but that of row {row} is not.")
    return weights


def _has_column(data: Any, name: str) -> bool:
    return is_frame(data) and Table(data, "newdata").position(name) is not None


def _per_row(given: Any, newdata: Any, index: pd.Index, argument: str) -> Floats:
    """An argument that is one number, a column's name, or a number for each row."""
    if isinstance(given, str):
        require(is_frame(newdata), argument, given, "numbers, or a frame as newdata")
        value = named_or_given(Table(newdata, "newdata"), given, argument)[0]
    else:
        require_aligned(given, index if isinstance(newdata, pd.DataFrame) else None, argument)
        given = np.full(len(index), given) if np.isscalar(given) else given
        value = one_a_row(given, len(index), argument)
    values = one_number_a_row(value, argument)
    require(not np.isinf(values).any(), argument, np.inf, "finite numbers")
    return values


def checked_type(given: Any, family: Family, *others: str) -> str:
    timed = not family.has_level
    others = (*others, "risk") if timed else tuple(each for each in others if each != "survival")
    kind = one_of("type", given, ("response", "link", "class", *others))
    kind = "response" if kind == "risk" else kind
    if kind == "terms":
        family.refuse("terms")
    wanted = f'"response" or "link"; the {family.label} family has no classes'
    require(
        kind != "class" or family.classes or isinstance(family, Binomial | QuasiBinomial),
        "type",
        given,
        wanted,
    )
    return kind


def on_scale(kind: str, design: Design, family: Family, eta: Floats) -> Any:
    """Linear predictors as they are, as means, or as the response's own labels."""
    if kind == "link":
        return eta
    mean = np.where(family.has_mean(eta), family.mean(np.nan_to_num(eta)), np.nan)
    if kind == "response":
        return mean
    labels = pd.Series(design.y_levels or (0, 1))
    return labels.reindex(np.where(np.isnan(eta), -1, mean > 0.5)).array


def predicted(
    kind: str, design: Design, family: Family, eta: Floats, index: pd.Index, name: str
) -> Any:
    """A Series; or a frame with a column for each class, unless the class itself is asked for."""
    if (classes := family.classes) is None:
        return pd.Series(on_scale(kind, design, family, eta), index, name=name, copy=True)
    logits, labels = classes.of(eta).T, pd.Series(classes.labels)
    if kind == "class":
        codes = np.where(np.isnan(logits).any(axis=1), -1, logits.argmax(axis=1))
        return pd.Series(labels.reindex(codes).array, index, name=name)
    return pd.DataFrame(logits if kind == "link" else softmax(logits, axis=1), index, labels)


def strata_of(design: Design, newdata: Any, unseen: str) -> Ints | None:
    """The codes of the rows' strata, if the model has any; -1 where that of a row is unknown."""
    if design.strata is None:
        return None
    assert isinstance(design.encoder, FormulaEncoder)
    return design.strata.encoded(newdata, design.encoder.memory, unseen.lower())[0]


def survival_frame(
    family: Family, rows: NewRows, strata: Ints | None, eta: Floats, times: Any
) -> pd.DataFrame:
    """The chance that each row outlives each of the times; by default those of the deaths."""
    assert isinstance(family, Cox) and family.baseline is not None
    wanted = "one or more numbers that are not negative"
    given = np.unique(family.baseline.times) if times is None else np.atleast_1d(times)
    require(
        given.ndim == 1 and len(given) and given.dtype.kind in "fiu" and given.min() >= 0,
        "times",
        times,
        wanted,
    )
    require_size(len(eta), len(given))
    codes = np.zeros(len(eta), dtype=int) if strata is None else strata
    hazards = family.baseline.cumulative(codes[:, None], given, eta[:, None])
    chances = np.where(codes[:, None] < 0, np.nan, np.exp(-hazards))
    return pd.DataFrame(chances, rows.index, pd.Index(given, name="time"))


def mean_bounds(family: Family, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """From bounds on eta. The inverse link turns them round, and has an infinite mean at 0."""
    means = [
        np.where(family.has_mean(eta), family.mean(np.nan_to_num(eta)), np.inf)
        for eta in (lower, upper)
    ]
    known = family.has_mean(lower) | family.has_mean(upper)
    return np.where(known, np.minimum(*means), np.nan), np.where(known, np.maximum(*means), np.nan)


def checked_interval(interval: Any, kind: str, family: Family, se: Any, weights: Any) -> str | None:
    """The `interval` of a prediction, if it suits the other arguments."""
    require(isinstance(se, bool | np.bool_), "se", se, "True or False")
    require(not (se and kind == "class"), "type", kind, '"response" or "link" for se=True')
    if se or interval is not None:
        family.refuse("interval")
        require(kind != "survival", "type", kind, '"risk" or "link" with se or interval')
    if interval is not None:
        interval = one_of("interval", interval, ("confidence", "prediction"))
        if interval == "prediction":
            family.refuse("forecast")
        suits = kind == "response" or (
            kind == "link" and (interval == "confidence" or family.linear)
        )
        require(suits, "type", kind, f'"response" for a {interval} interval')
    if weights is not None and interval != "prediction":
        raise InputError('weights matter only to interval="prediction": add it, or drop them.')
    return interval


def errors_on_scale(kind: str, family: Family, wald: Wald, rows: NewRows, columns: Ints) -> Floats:
    """The standard errors of the refit's predictions; of its means, by the delta method."""
    errors = np.sqrt(wald.variances(wald.basis.rows(rows.x, columns)))
    eta = wald.eta(rows.x) + rows.offset
    slope = 1 if kind == "link" else np.abs(family.mean_slope(np.nan_to_num(eta)))
    return np.where(np.isnan(eta), np.nan, errors * slope)


def term_frame(
    design: Design, model: Model, rows: NewRows, means: Floats, wald: Wald | None
) -> pd.DataFrame:
    """Each selected term's part of the linear predictor; with `wald`, also its standard error."""
    x, names = rows.x, design.term_names[np.unique(design.term_of[model.slopes])]
    frame = pd.DataFrame(term_parts(model, design.term_of, x, means), rows.index, names)
    if wald is not None:
        errors = pd.DataFrame(term_errors(wald, design.term_of, x, means), rows.index, names)
        frame = pd.concat({"fit": frame, "se": errors}, axis=1)
    frame.attrs["constant"] = float(model.coef.predict(means[None], model.slopes)[0])
    return frame
