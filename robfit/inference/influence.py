"""The influence function (M + P2)^-1 (score x - P1), with P1 and P2 the penalty's derivatives."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from robfit.arrays import Floats
from robfit.estimate.record import Estimate
from robfit.inference.basis import Basis, gram, inverted, quadratic
from robfit.matrix.solution import Solution
from robfit.model.refit import SEPARATION_SD
from robfit.objective.penalties import Lasso
from robfit.objective.sample import Sample
from robfit.sizes import MAX_JOINT
from robfit.solvers.beliefs import Beliefs
from robfit.solvers.propagation import FLAT
from robfit.solvers.shrinkage import Shrinkage
from robfit.sparsity import dense

_MOST_DENSE = 500  # with more columns than this and than rows, M + P2 is never formed


class Expansion:
    """The objective to second order around `coef`, on the selected standardized columns.

    Lambda, the scale, the standardization, the leverage weights' rule and the selection are fixed.
    """

    def __init__(self, estimate: Estimate, coef: Solution, penalized: bool) -> None:
        self._estimate, data, total = estimate, estimate.data, estimate.datafit.total
        self.basis = Basis.of(estimate, np.setdiff1d(estimate.selected, estimate.held(coef)))
        self.z = self.basis.rows(data.x)
        eta = estimate.eta if coef is estimate.coef else coef.predict(data.x) + data.sample.offset
        self._depth = self.basis.depth
        self._u, self.curvature, self._pulls, self.score = estimate.datafit.expanded(eta, self.z)
        k = len(self.basis.numbers) * self._depth
        self._p1: Floats = np.zeros(k)
        self._p2 = sparse.csr_array((k, k))
        self._wall: tuple[Floats, Floats] | None = None  # the bound's normal, and how it pushes
        if estimate.separated:
            self._add_weak_ridge(self.score @ self._pulls / total)
        elif len(coef.support):
            if penalized:
                self._p1, self._p2 = self._derivatives(estimate.shrinkage, coef)
            self._add_bound(coef, self.score @ self._pulls / total - self._p1)

    @classmethod
    def of(cls, estimate: Estimate) -> Expansion:
        """Around the coefficients that the fit reports."""
        return cls(estimate, estimate.coef, not estimate.settings.relax)

    def _derivatives(self, shrinkage: Shrinkage, coef: Solution) -> tuple[Floats, sparse.csr_array]:
        columns, numbers = self._estimate.columns, self.basis.numbers
        members, gradient, hessian = shrinkage.derivatives(columns, columns.from_data(coef))
        _, theirs, ours = np.intersect1d(members, numbers, return_indices=True)
        shape = (len(numbers), len(members))
        change = sparse.csr_array((1 / self.basis.spread[ours], (ours, theirs)), shape)
        change = sparse.kron(change, sparse.eye_array(self._depth), "csr")
        return change @ gradient, change @ hessian @ change.T

    def _add_weak_ridge(self, neg_gradient: Floats) -> None:
        weights, slopes = self._estimate.weights, self.z * (self.basis.numbers > 0)
        ridge = 1 / (SEPARATION_SD**2 * self._estimate.datafit.total)
        self._p1, self._p2 = (
            neg_gradient,
            sparse.csr_array(
                np.kron(ridge * gram(slopes, weights / weights.sum()), np.eye(self._depth))
            ),
        )

    def _add_bound(self, coef: Solution, neg_gradient: Floats) -> None:
        """If the side constraint binds, its multiplier balances the remaining gradient."""
        bound, columns = self._estimate.shrinkage.bound, self._estimate.columns
        if bound is None:
            return
        values = coef.at(self.basis.numbers) * bound.groups[columns.group_of[self.basis.numbers]]
        if np.abs(values).sum() < bound.radius * (1 - 1e-7):
            return
        rates = bound.rates(columns)
        norms = Shrinkage.of(Lasso(), rates, np.ones(len(rates)), np.zeros(len(rates)))
        push, bend = self._derivatives(norms, replace(coef, lam=1.0))
        multiplier = neg_gradient @ push / (push @ push)
        self._p1, self._p2 = self._p1 + multiplier * push, self._p2 + multiplier * bend
        self._wall = np.sign(values) / self.basis.spread, push

    @property
    def _wide(self) -> bool:
        return bool(self._u.shape[1] > np.clip(self._u.shape[0], _MOST_DENSE, MAX_JOINT))

    @cached_property
    def _masses(self) -> Floats:
        return self.curvature / self._estimate.datafit.total

    @cached_property
    def _hessian(self) -> Floats:
        return gram(self._u, self._masses) + self._p2.toarray()

    @cached_property
    def _divide(self) -> Callable[[Floats], Floats]:
        """Multiplies rows by (M + P2)^-1."""
        if not self._wide:
            inverse = inverted(self._hessian)[0]
            return lambda rows: rows @ inverse
        # Woodbury's identity. Columns without a ridge term borrow one and give it back as rows.
        estimate = self._estimate
        ridges = estimate.shrinkage.scales[estimate.columns.group_of[self.basis.numbers], -1]
        ridges = np.repeat(ridges, self._depth)
        lent = sparse.eye_array(len(ridges), format="csr")[np.flatnonzero(ridges == 0)]
        solve = splu(sparse.csc_array(self._p2 + lent.T @ lent)).solve
        u, masses = (
            np.vstack([dense(self._u), lent.toarray()]),
            np.r_[self._masses, -np.ones(lent.shape[0])],
        )
        v = solve(u.T)
        back = np.linalg.pinv(np.eye(len(u)) + masses[:, None] * (u @ v)) @ (masses[:, None] * v.T)
        return lambda rows: solve(rows.T).T - rows @ v @ back

    def moves(self, forces: Floats) -> Floats:
        """How the coefficients give way to each row of forces, sliding along a binding bound."""
        moves = self._divide(forces)
        if self._wall is not None:
            normal, yielding = self._wall[0], self._divide(self._wall[1][None])[0]
            moves -= np.outer(moves @ normal, yielding / (yielding @ normal))
        return moves

    def influence(self, scores: Floats, weights: Floats) -> Floats:
        """In the basis, for points with these scores and prior weights."""
        forces = scores - np.outer(weights, self._p1)
        return self.moves(forces) * (self._estimate.sample.count / self._estimate.datafit.total)

    def at_data(self) -> Floats:
        sample = self._estimate.data.sample
        scores = dense(self._pulls) * (self.score / sample.copies)[:, None]
        return self.influence(scores, sample.weights)

    def at_new(self, z: Floats, eta: Floats, sample: Sample) -> Floats:
        """For new rows, with these cells of the basis and this eta."""
        scores = self._estimate.datafit.new_scores((self._estimate.eta, self.z), eta, z, sample)
        return self.influence(scores, sample.weights)

    @cached_property
    def reach(self) -> Floats:
        """How far each row's eta moves with its own score."""
        if not issparse(self._u):
            reach = np.einsum("ij,ij->i", self.moves(self._u), self._u)
        elif self._wide:
            prior = 1 / np.maximum(self._p2.diagonal(), self._masses.sum() / FLAT)
            reach = Beliefs(self.z).update(np.maximum(self._masses, 0), prior).row_variances
        else:
            reach = quadratic(self.z, self.moves(np.eye(self.z.shape[1])))
        return reach / self._estimate.datafit.total

    def held_out_eta(self) -> Floats:
        """Each row's linear predictor had it been left out, by one Newton step."""
        reach = self.reach / np.maximum(self._estimate.sample.copies, 1)
        step = self.score * reach / np.maximum(1 - self.curvature * reach, 1e-8)
        return self._estimate.eta - np.nan_to_num(step)

    def smallest_eigenvalue(self) -> float:
        if not self._wide:
            return float(np.linalg.eigvalsh(np.nan_to_num(self._hessian)).min(initial=np.inf))

        def times(vector: Floats) -> Floats:
            return (self._masses * (self._u @ vector)) @ self._u + self._p2 @ vector

        start = np.cos(np.arange(self._u.shape[1]))
        operator = LinearOperator(self._p2.shape, times, dtype=float)
        return float(eigsh(operator, 1, which="SA", v0=start, ncv=100, tol=1e-6)[0][0])


def diagnostics(estimate: Estimate) -> dict[str, float]:
    reported = Expansion.of(estimate)
    influence = reported.basis.to_data(reported.at_data())
    relaxed = estimate.settings.relax
    penalized = Expansion(estimate, estimate.penalized, True) if relaxed else reported
    return {
        "kkt_residual": estimate.violation,
        "smallest_eigenvalue": penalized.smallest_eigenvalue(),
        "gross_error_sensitivity": float(np.hypot.reduce(influence, axis=1).max()),
    }
