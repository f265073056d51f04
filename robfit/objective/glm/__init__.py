"""Generalized linear models, fitted by the robust quasi-likelihood of Cantoni and Ronchetti."""

from robfit.objective.glm.binomial import Binomial
from robfit.objective.glm.family import GLMFamily
from robfit.objective.glm.gamma import Gamma
from robfit.objective.glm.poisson import Poisson

__all__ = ["Binomial", "GLMFamily", "Gamma", "Poisson"]
