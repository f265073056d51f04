"""The options of a fit as plain values. `robfit.options` reads them from what the user typed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robfit.errors import InputError, require, require_number
from robfit.model.limits import Limits
from robfit.objective.families import Family
from robfit.objective.leverage import Leverage
from robfit.objective.losses import Loss, SmoothLoss
from robfit.objective.penalties import Penalty
from robfit.parallel import Progress, check_workers


@dataclass(frozen=True)
class Settings:
    """With the data and the rule for lambda, they decide the estimate. `robfit.fit` has each."""

    loss: Loss
    penalty: Penalty
    family: Family
    relax: bool
    leverage: Leverage | None = None
    scale: float | None = None
    standardize: bool = True
    unpenalized: tuple[str, ...] = ()
    penalty_factor: Mapping[str, float] | None = None
    group_terms: bool = True
    l1_bound: float | None = None
    limits: Limits | None = None
    seed: int = 0
    n_jobs: int = 1
    progress: Progress = "auto"
    hierarchy: bool = False
    treatment: tuple[str, ...] = ()
    adaptive_loss: bool = False  # was the loss left to "auto"?

    def __post_init__(self) -> None:
        for name in ("relax", "standardize", "group_terms", "hierarchy"):
            value = getattr(self, name)
            require(isinstance(value, bool | np.bool_), name, value, "True or False")
        check_workers(self.n_jobs, self.progress)
        require_number("seed", self.seed, ends="[)", whole=True)
        if self.l1_bound is not None:
            require_number("l1_bound", self.l1_bound, ends="(]")
        for name in ("limits", "l1_bound"):
            if getattr(self, name) is not None:
                self.family.refuse(name)
        if self.limits is not None and self.l1_bound is not None:
            raise InputError("limits and l1_bound cannot be held together: drop one of them.")
        if self.limits is not None and not isinstance(self.loss, SmoothLoss):
            raise InputError(
                f"limits need a smooth loss: the solver for {self.loss.label} cannot hold them. "
                'Use the default loss, or "huber".'
            )
        if self.scale is not None:
            require_number("scale", self.scale)
            wanted = f"none, since the {self.family.label} family has no scale to fix"
            require(self.family.has_scale, "scale", self.scale, wanted)
        if self.penalty_factor and not self.penalty.penalizes:
            raise InputError('penalty_factor has no effect with penalty="none": drop one of them.')

    @property
    def convex(self) -> bool:
        """Is the objective so, and its minimum the same from any start?"""
        return self.loss.convex and self.family.linear and len(self.penalty.pieces) == 1

    @property
    def learns(self) -> bool:
        """Should the start weigh a dense fit? A convex problem takes too little from its start.

        In a GLM, the mild outliers that a redescending loss discounts would pass for many effects.
        """
        smooth = isinstance(self.loss, SmoothLoss) and self.limits is None
        comparable = self.family.linear or self.loss.convex
        return smooth and (self.penalty.dense or (comparable and not self.convex))

    def in_worker(self) -> Self:
        """For a fit that is itself one of many tasks."""
        return replace(self, n_jobs=1, progress=False)
