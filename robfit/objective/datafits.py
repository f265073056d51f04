"""Which data fit serves each pair of a loss and a family."""

from collections.abc import Callable

import numpy as np

from robfit.errors import InputError
from robfit.objective.coupled import CoupledFamily, CoupledFit
from robfit.objective.datafit import DataFit
from robfit.objective.families import Family, Gaussian
from robfit.objective.glm import Binomial, GLMFamily
from robfit.objective.glm.weighted import WeightedFit
from robfit.objective.losses import Classical, Loss, SmoothLoss, TailWeighted
from robfit.objective.quantile import Quantile, QuantileFit
from robfit.objective.sample import Sample
from robfit.objective.smooth import smooth_fit
from robfit.objective.trimmed import Trimmed, TrimmedDeviance, TrimmedSquares

_WIDEST_SCALE = 1e75  # criteria need its fourth power
_DATAFITS: list[tuple[type[Loss], type[Family], Callable[..., DataFit]]] = [
    (TailWeighted, GLMFamily, WeightedFit),
    (SmoothLoss, Family, smooth_fit),
    (Quantile, Gaussian, QuantileFit),
    (Trimmed, Gaussian, TrimmedSquares),
    (Trimmed, Binomial, TrimmedDeviance),
]


def datafit_for(family: Family, loss: Loss, sample: Sample) -> DataFit:
    """The loss part of the objective; an error if the loss does not suit the family."""
    if not family.scale < _WIDEST_SCALE:
        raise InputError(
            f"The residuals are too large to square (the response reaches "
            f"{np.abs(sample.y).max():.3g}). Rescale it, or use a robust loss."
        )
    if isinstance(family, CoupledFamily):
        if not isinstance(loss, Classical):
            raise InputError(
                f"loss={loss!r} does not suit the {type(family).__name__} family, whose rows have "
                'no residual for it to bound or trim. Use the default, loss="auto", which rejects '
                'improbable rows, or "classical".'
            )
        return CoupledFit(family, loss, sample)
    families = {kind: make for losses, kind, make in _DATAFITS if isinstance(loss, losses)}
    for kind, make in families.items():
        if isinstance(family, kind) and (family.linear or kind is not Gaussian):
            return make(family, loss, sample)
    if isinstance(family, Gaussian) and Gaussian in families:
        raise InputError(
            f"loss={loss!r} needs the identity link. With the {family.link} link use a smooth "
            'loss, such as "huber" or "tukey", or "classical".'
        )
    suited = " and ".join(kind.__name__ for kind in families)
    raise InputError(
        f"loss={loss!r} does not suit the {type(family).__name__} family"
        + f": it is for the {suited} {'families' if len(families) > 1 else 'family'} only"
        * bool(suited)
        + '. Use a smooth loss, such as "huber" or "tukey", or "classical".'
    )
