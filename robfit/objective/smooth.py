"""The data fit of a smooth loss, in any family."""

from robfit.objective.curved import CurvedFit
from robfit.objective.datafit import DataFit, ResidualFit
from robfit.objective.families import Family, Gaussian
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.quasi import QuasiFit
from robfit.objective.losses import SmoothLoss
from robfit.objective.sample import Sample


def smooth_fit(family: Family, loss: SmoothLoss, sample: Sample) -> DataFit:
    if isinstance(family, GLMFamily):
        return QuasiFit(family, loss, sample)
    if isinstance(family, Gaussian) and not family.linear:
        return CurvedFit(family, loss, sample)
    return ResidualFit(family, loss, sample)
