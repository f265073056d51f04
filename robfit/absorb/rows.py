"""The models that can have fixed effects, and the rows that then say something of the slopes."""

from dataclasses import replace

import numpy as np

from robfit.arrays import Bools
from robfit.design import Design
from robfit.design.rows import rows_text
from robfit.errors import InputError
from robfit.model.settings import Settings
from robfit.objective.glm import Poisson, QuasiPoisson
from robfit.objective.losses import SmoothLoss
from robfit.sparsity import by_columns

_DUMMIES = "write the groups as factors before the bar, as in y ~ x + factor(firm)"
_REFUSALS = {
    "path": "a path is not kept whole, as each lambda has effects of its own. Use robfit.fit, "
    "whose path has the slopes",
    "intervals": "predictions have no standard errors or intervals, as the effects' variances "
    "are not computed. Drop se and interval",
    "resampling": "debiasing, the bootstrap and stability selection would take the effects as "
    "known. Use the Wald intervals, with treatment= for a term under selection",
    "anova": "fits are not tested against each other, as their columns are demeaned under "
    "different weights. Use test() on the larger one",
    "margins": "marginal effects and their plots lack the effects' variances. Read the slopes "
    "in summary()",
    "influence": "a new point's influence depends on the other rows of its groups. Drop newdata",
}


def informative(design: Design, settings: Settings) -> Design:
    """Without the groups of one row and those whose counts are all 0, which their effects fit.

    Leaving one out can leave a single row in a level of another factor, so this is repeated.
    """
    if (grouping := design.grouping) is None:
        return design
    _check(settings)
    counts = not settings.family.linear and design.y.ndim == 1
    keep, alone, zeros = np.ones(len(design.y), dtype=bool), 0, 0
    copies = 1 if design.frequencies is None else np.maximum(design.frequencies, 1)
    while True:
        before = alone + zeros
        for codes in grouping.codes:
            single = keep & (np.bincount(codes, keep * copies) == 1)[codes]
            keep, alone = keep & ~single, alone + int(single.sum())
            if counts:
                empty = keep & (np.bincount(codes, keep & (design.y != 0)) == 0)[codes]
                keep, zeros = keep & ~empty, zeros + int(empty.sum())
        if alone + zeros == before:
            break
    reasons = {"in groups of one row": alone, "in groups whose counts are all 0": zeros}
    notes = [f"{rows_text(count)} {why} left out." for why, count in reasons.items() if count]
    if not keep.any():
        raise InputError(
            f"The fixed effects fit every row by themselves. {' '.join(notes)} Put only columns "
            "that group the rows after the bar."
        )
    if notes:
        design = replace(_on_rows(design, keep), grouping=(grouping := grouping.take(keep)))
    sizes = zip(grouping.names, grouping.codes.max(axis=1) + 1, strict=True)
    listed = ", ".join(f"{name} ({size:,})" for name, size in sizes)
    return replace(design, notes=(f"Fixed effects: {listed}", *notes, *design.notes))


def _on_rows(design: Design, keep: Bools) -> Design:
    names = ("y", "weights", "offset", "index", "positions", "frequencies")
    rows = {name: part[keep] for name in names if (part := getattr(design, name)) is not None}
    return replace(design, x=by_columns(design.x[keep]), **rows)


def _check(settings: Settings) -> None:
    family = settings.family
    if not (family.linear or (isinstance(family, Poisson | QuasiPoisson) and family.link == "log")):
        raise InputError(
            f"Fixed effects are for the linear model and for counts with the log link. Under "
            f"{family.label}, the effects of small groups would bias the slopes. If the groups "
            f"are large, {_DUMMIES}."
        )
    if not isinstance(settings.loss, SmoothLoss):
        raise InputError(
            f"Fixed effects need a smooth loss, under whose weights they are absorbed, and "
            f'{settings.loss.label} is none. Use the default loss or "huber", or {_DUMMIES}.'
        )


def refuse_with_effects(design: Design, what: str) -> None:
    if design.grouping is not None:
        raise InputError(f"With fixed effects, {_REFUSALS[what]}, or {_DUMMIES}.")
