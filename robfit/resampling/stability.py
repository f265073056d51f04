"""Stability selection over complementary half-samples."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from robfit.arrays import Ints
from robfit.design import Design
from robfit.errors import InputError, require, require_number
from robfit.estimate.record import Estimate
from robfit.inference.clusters import ways_to_resample
from robfit.model.data import Data
from robfit.model.frequencies import repeated
from robfit.model.settings import Settings
from robfit.objective.penalties import SCAD
from robfit.parallel import Progress, run_tasks, task_seeds
from robfit.screen.stage import screened_start
from robfit.solvers.base import ROUGH
from robfit.tuning.adaptive import penalized_problem
from robfit.tuning.tracing import Tracer

_USUAL_THRESHOLD = 0.75
_GRID_SIZE = 40


@dataclass(frozen=True, eq=False, repr=False)
class Frequencies:
    """What `robfit.Stability` shows and explains."""

    frequencies: pd.Series
    threshold: float
    bound: float
    terms: int
    subsamples: int

    @property
    def selected(self) -> list[str]:
        """The terms that reach the threshold, the most frequent first."""
        ranked = self._ranked()
        return ranked.index[ranked >= self.threshold - 1e-12].tolist()

    def _ranked(self) -> pd.Series:
        return self.frequencies.sort_values(ascending=False, kind="stable")


def stability(
    design: Design,
    estimate: Estimate,
    *,
    subsamples: int = 100,
    false_selections: float = 1.0,
    terms: int | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    progress: Progress = "auto",
) -> Frequencies:
    """Selection frequencies over complementary half-samples, and the terms that are stable.

    Each half-sample finds its own start and scale, and follows the fit's loss and penalty down
    the path to q of the p penalized terms. At the threshold (1 + q^2 / (p false_selections)) / 2,
    at most `false_selections` terms are expected among those that a half-sample selects no more
    often than chance would.

    Parameters
    ----------
    design, estimate
        Those of the fit.
    subsamples : int
        The number of half-samples, which come in pairs.
    false_selections : float
        The expected number of false selections to allow.
    terms : int, optional
        q. By default as many as keep the threshold within 0.75, but no more than a third of a
        half-sample's rows, nor half of the terms.
    seed, n_jobs, progress
        As in `robfit.fit`.
    """
    require_number("subsamples", subsamples, 2, ends="[)", whole=True)
    require(subsamples % 2 == 0, "subsamples", subsamples, "an even number: halves come in pairs")
    require_number("false_selections", false_selections)
    if estimate.settings.penalty.dense:  # it has no path
        estimate = replace(estimate, settings=replace(estimate.settings, penalty=SCAD()))
    estimate = replace(estimate, data=repeated(estimate.data)[0])
    data, penalized = estimate.data, estimate.data.factors > 0
    candidates = int(np.sum(penalized & (estimate.columns.ranks[1:] > 0)))
    _check_fit(estimate, candidates)
    terms = _checked_terms(terms, candidates, _room(data), false_selections)
    ways = ways_to_resample(data.clusters, "Stability selection")
    halves = _Halves(data, estimate.settings.in_worker(), terms, ways[0] if ways else None)
    tasks = [(pair, side) for pair in task_seeds(seed, subsamples // 2) for side in (0, 1)]
    chosen = run_tasks(_Halves.select, halves, tasks, n_jobs, progress, "stability")
    counts = np.bincount(np.concatenate(chosen), minlength=len(penalized))
    names = design.term_names if len(penalized) == len(design.term_names) else design.names
    frequencies = pd.Series(counts / subsamples, names, name="frequency")[penalized]
    threshold = (1 + terms**2 / (candidates * false_selections)) / 2
    return Frequencies(frequencies, threshold, float(false_selections), terms, subsamples)


def _room(data: Data) -> int:
    """A half-sample's rows, less the coefficients that are always fitted."""
    return len(data.sample) // 2 - len(data.free) - data.intercept


def _check_fit(estimate: Estimate, candidates: int) -> None:
    data, settings = estimate.data, estimate.settings
    if not settings.penalty.selects or not candidates:
        raise InputError(
            "Stability selection needs terms to select among. Use a penalty that selects, such "
            'as penalty="scad", and leave some terms penalized.'
        )
    if _room(data) < 3:
        raise InputError(
            f"Too few rows for stability selection: half of {len(data.sample)} leaves no room "
            "for a term. Give more rows, or fewer unpenalized terms."
        )
    sizes = np.unique(settings.family.strata(data.sample), return_counts=True)[1]
    if len(sizes) == 2 and sizes.min() < 2:
        raise InputError("Stability selection needs two rows of each class: give more rows.")


def _checked_terms(terms: int | None, candidates: int, room: int, allowed: float) -> int:
    if terms is None:
        usual = np.sqrt((2 * _USUAL_THRESHOLD - 1) * candidates * allowed)
        terms = max(1, int(min(usual, room // 3, candidates // 2)))
    require_number("terms", terms, 1, min(candidates, room - 1), "[]", whole=True)
    least = terms**2 / candidates
    wanted = f"at least {least:.3g} when half-samples select {terms} of {candidates} terms"
    require(
        allowed >= least, "false_selections", allowed, wanted + ", or fewer terms" * (terms > 1)
    )
    return int(terms)


@dataclass(frozen=True)
class _Halves:
    data: Data
    settings: Settings
    terms: int
    clusters: Ints | None = None  # of two ways, that with fewer

    def rows(self, seed: int, side: int) -> Ints:
        """One of two disjoint halves of equal size, dealt out within each stratum.

        Clusters are dealt out whole instead.
        """
        if self.clusters is not None:
            count = self.clusters.max() + 1
            dealt = np.random.default_rng(seed).permutation(count)[side : count - count % 2 : 2]
            return np.flatnonzero(np.isin(self.clusters, dealt))
        strata = self.settings.family.strata(self.data.sample)
        order = np.lexsort((np.random.default_rng(seed).permutation(len(strata)), strata))
        if len(order) % 2:  # the row left over comes from the largest stratum
            order = np.delete(order, np.argmax(strata[order] == np.bincount(strata).argmax()))
        return np.sort(order[side::2])

    def select(self, task: tuple[int, int]) -> Ints:
        """The groups that the half selects: the largest, where the path first has enough."""
        data, settings = self.data.take(self.rows(*task)), replace(self.settings, seed=task[0])
        data, start = screened_start(data, settings)
        problem = penalized_problem(data, settings, start)
        tracer = Tracer(problem, ROUGH)
        lattice = islice(tracer.lattice(_GRID_SIZE), 3 * _GRID_SIZE)
        for fit in tracer.walk(
            [tracer.start_lam, *(lam for lam in lattice if lam < tracer.start_lam)]
        ):
            if len(groups := tracer.terms(fit)) >= self.terms:
                break
        columns = problem.columns
        sizes = columns.group_sums(fit.dense(len(columns)) ** 2)[groups] / columns.ranks[groups]
        return groups[np.argsort(-sizes, kind="stable")[: self.terms]] - 1
