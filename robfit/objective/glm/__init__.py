"""Generalized linear models, fitted by the robust quasi-likelihood of Cantoni and Ronchetti."""

from robfit.objective.glm.binomial import Binomial
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.gamma import Gamma
from robfit.objective.glm.poisson import NegativeBinomial, Poisson
from robfit.objective.glm.power import QuasiPoisson, Tweedie
from robfit.objective.glm.quasibinomial import QuasiBinomial

__all__ = [
    "Binomial",
    "GLMFamily",
    "Gamma",
    "NegativeBinomial",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Tweedie",
]
