"""The trimmed loss as users ask for it."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from robfit.errors import InputError, require, require_number
from robfit.objective.losses import Loss

_USUAL_KEEP = 0.75


@dataclass(frozen=True)
class Trimmed(Loss):
    """The classical loss of the h rows that fit best: sparse LTS, or enetLTS for two classes.

    The *raw* fit minimizes that loss plus the penalty. The *reweighted* fit takes back every row
    that the raw fit does not flag as an outlier, which makes it far more efficient.

    Parameters
    ----------
    keep : float
        The share of the rows that count, from 0.5 to 1: h = ceil(keep n). The fit withstands
        n - h bad rows.
    h : int, optional
        Their number, in place of `keep`.
    reweight : bool
        False returns the raw fit.

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> loss = robfit.Trimmed(h=13, reweight=False)
    >>> robfit.fit("stack.loss ~ .", stackloss, loss=loss, penalty="none").coef.round(2).tolist()
    [-37.32, 0.74, 0.39, 0.01]
    """

    keep: float = _USUAL_KEEP
    h: int | None = None
    reweight: bool = True

    def __post_init__(self) -> None:
        require_number("keep", self.keep, 0.5, 1, "[]")
        boolean = isinstance(self.reweight, bool | np.bool_)
        require(boolean, "reweight", self.reweight, "True or False")
        if self.h is not None:
            require_number("h", self.h, 2, ends="[)", whole=True)
            if self.keep != _USUAL_KEEP:
                raise InputError("Trimmed takes keep or h: give only one.")

    def size(self, n: int) -> int:
        """h, for n rows."""
        if self.h is None:
            return ceil(self.keep * n * (1 - 1e-12))
        wanted = f"from half to all of the {n} rows in use, or a share as keep"
        require(n <= 2 * self.h <= 2 * n, "h", self.h, wanted)
        return int(self.h)

    def as_share(self, n: int) -> Trimmed:
        """The same loss on n rows, in the form that carries over to folds and resamples."""
        return self if self.h is None else Trimmed(self.size(n) / n, reweight=self.reweight)

    @property
    def label(self) -> str:
        size = f"keep = {self.keep:.3g}" if self.h is None else f"h = {self.h}"
        return f"trimmed ({size}, {'reweighted' if self.reweight else 'raw'})"

    @property
    def remark(self) -> str:  # type: ignore[override]
        if self.reweight:
            return "Estimates and inference are those of the reweighted fit."
        return "Inference for the raw fit is rough: prefer that of the reweighted fit."
