"""Robust penalized regression, for many predictors and data that are partly wrong."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from robfit import datasets
from robfit.api import fit, fit_matrix, load, path, path_matrix
from robfit.errors import InputError, RobfitError, RobfitWarning
from robfit.objective.coupled import Cox, Multinomial
from robfit.objective.families import Gaussian
from robfit.objective.glm import (
    Binomial,
    Gamma,
    GLMFamily,
    NegativeBinomial,
    Poisson,
    QuasiBinomial,
    QuasiPoisson,
    Tweedie,
)
from robfit.objective.leverage import HillRyan, Mallows, Schweppe
from robfit.objective.losses import Cauchy, Classical, Hampel, Huber, SmoothLoss, Tukey, Welsch
from robfit.objective.penalties import (
    MCP,
    SCAD,
    Adaptive,
    ElasticNet,
    Lasso,
    Learned,
    NoPenalty,
    Ridge,
)
from robfit.objective.quantile import Quantile
from robfit.objective.trimmed import Trimmed
from robfit.report.comparison import Comparison
from robfit.report.summary import Summary
from robfit.results import Fit, Path, Stability, compare
from robfit.tuning.cross_validation import CV
from robfit.tuning.ebic import EBIC, RobEBIC
from robfit.tuning.wlj import WLJ

if TYPE_CHECKING:
    from robfit import sklearn as sklearn

__all__ = [
    "CV",
    "EBIC",
    "MCP",
    "SCAD",
    "WLJ",
    "Adaptive",
    "Binomial",
    "Cauchy",
    "Classical",
    "Comparison",
    "Cox",
    "ElasticNet",
    "Fit",
    "GLMFamily",
    "Gamma",
    "Gaussian",
    "Hampel",
    "HillRyan",
    "Huber",
    "InputError",
    "Lasso",
    "Learned",
    "Mallows",
    "Multinomial",
    "NegativeBinomial",
    "NoPenalty",
    "Path",
    "Poisson",
    "Quantile",
    "QuasiBinomial",
    "QuasiPoisson",
    "Ridge",
    "RobEBIC",
    "RobfitError",
    "RobfitWarning",
    "Schweppe",
    "SmoothLoss",
    "Stability",
    "Summary",
    "Trimmed",
    "Tukey",
    "Tweedie",
    "Welsch",
    "compare",
    "datasets",
    "fit",
    "fit_matrix",
    "load",
    "path",
    "path_matrix",
]


def __getattr__(name: str) -> object:
    """`robfit.sklearn` loads on first use, since scikit-learn is optional and slow to import."""
    if name == "sklearn":
        return _import_module("robfit.sklearn")
    raise AttributeError(f"module 'robfit' has no attribute {name!r}")
