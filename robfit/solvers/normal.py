"""Weighted least squares under independent normal priors, in p or in n dimensions.

The target t is Z b plus noise of variance `noise / weights`, and b_j has the prior N(mean_j, v_j).
With V the variance of t and r = t - Z mean, a fit is given by Z' V^-1 r and diag(Z' V^-1 Z).
Several targets, a row each, share the weights and the priors' variances.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from robfit.arrays import Floats, Ints
from robfit.matrix.columns import Columns

_BLOCK_CELLS = 1 << 18

LEAST_NOISE = 0.3  # of the leave-one-out error, when there are more columns than rows


@dataclass(frozen=True)
class Posterior:
    coef: Floats
    gradient: Floats  # Z' V^-1 r
    precision: Floats  # diag(Z' V^-1 Z)
    squares: float  # the weighted sum of squared residuals
    deviance: float  # r' V^-1 r + log det V, less the part of the noise
    least_noise: float = 0.0  # below which the noise cannot be told from many small effects


class NormalModel(ABC):
    """Arrays of coefficients follow `active`, the columns that take part."""

    def __init__(self, columns: Columns, active: Ints, weights: Floats, target: Floats) -> None:
        self.columns, self.active, self.weights = columns, active, weights
        self.target = np.where(weights > 0, target, 0)
        self.depth = len(np.atleast_2d(target))

    @abstractmethod
    def posterior(self, mean: Floats, variance: Floats, noise: float) -> Posterior: ...

    @abstractmethod
    def row_variances(self) -> Floats:
        """The variance of each row's Z b, under the last posterior."""

    def fitted(self, coef: Floats) -> Floats:
        return self.columns.matrix.combine(self.active, coef, np.zeros(len(self.weights)))


def _inverse_root(matrix: Floats) -> Floats:
    """L^-1, where the matrix is L L'. Its diagonal is raised by no more than its rounding error."""
    matrix[np.diag_indices(len(matrix))] *= 1 + 1e-13
    return lapack.dtrtri(lapack.dpotrf(matrix, lower=True)[0], lower=True, overwrite_c=True)[0]


class ByColumns(NormalModel):
    def __init__(self, columns: Columns, active: Ints, weights: Floats, target: Floats) -> None:
        super().__init__(columns, active, weights, target)
        self.gram = columns.gram(active, weights)
        self._cross = columns.matrix.correlate(weights * self.target, active)
        self._total = float(np.sum(self.target**2 @ weights))

    def posterior(self, mean: Floats, variance: Floats, noise: float) -> Posterior:
        root = self._root = _inverse_root(self.gram / noise + np.diag(1 / variance))
        step = (self._cross - mean @ self.gram) @ root.T @ root / noise
        coef, left = mean + step, np.einsum("ij,ij->j", root, root)
        explained = float(np.vdot(coef, 2 * self._cross - coef @ self.gram))
        squares = max(self._total - explained, 1e-14 * self._total)
        volume = np.log(variance).sum() - 2 * np.log(np.diag(root)).sum()
        deviance = squares / noise + np.sum(step**2 / variance) + self.depth * volume
        return Posterior(coef, step / variance, (1 - left / variance) / variance, squares, deviance)

    def row_variances(self) -> Floats:
        return self.columns.matrix.row_squares(self.active, self._root)


class ByRows(NormalModel):
    def posterior(self, mean: Floats, variance: Floats, noise: float) -> Posterior:
        matrix, scale = self.columns.matrix, np.sqrt(self.weights / noise)
        self._prior = matrix.outer(self.active, variance)
        root = _inverse_root(self._prior * np.outer(scale, scale) + np.eye(len(scale)))
        whitened = scale * (self.target - self.fitted(mean)) @ root.T
        residuals, self._root = whitened @ root, root * scale
        gradient = matrix.correlate(scale * residuals, self.active)
        step, lower = max(64, _BLOCK_CELLS // len(scale)), np.asfortranarray(self._root)
        blocks = (matrix.block(self.active[at : at + step]) for at in range(0, len(variance), step))
        parts = (blas.dtrmm(1.0, lower, block.T, lower=True, overwrite_b=True) for block in blocks)
        precision = np.concatenate([np.einsum("ij,ij->j", part, part) for part in parts])
        deviance = np.sum(whitened**2) - 2 * self.depth * np.log(np.diag(root)).sum()
        held_out = residuals / np.einsum("ij,ij->j", root, root)
        least = LEAST_NOISE * noise * float(np.sum(held_out**2)) / np.count_nonzero(scale)
        squares = noise * float(np.sum(residuals**2))
        return Posterior(mean + variance * gradient, gradient, precision, squares, deviance, least)

    def row_variances(self) -> Floats:
        return np.diag(self._prior) - np.square(self._root @ self._prior).sum(axis=0)
