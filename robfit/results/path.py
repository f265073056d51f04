"""The solutions along a grid of lambdas."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from robfit import pipeline
from robfit.absorb.rows import refuse_with_effects
from robfit.arrays import Bools, Floats, Ints
from robfit.call import Call
from robfit.design import Design
from robfit.errors import warn
from robfit.inference.cells import labelled_cells, replaced_cells
from robfit.matrix.solution import Solution
from robfit.parallel import numerics
from robfit.report.concerns import path_concerns
from robfit.results.rows import checked_type, predicted, rows_of
from robfit.results.saved import Result
from robfit.screen.new_rows import NewGaps
from robfit.sparsity import Stored
from robfit.tuning.rules import Trace
lazy from robfit.report import plots


class Path(Result):
    """The penalized solutions at falling lambdas. `robfit.path` and `Fit.path` give one.

    Attributes
    ----------
    lams, sizes, converged : ndarray
    coef : DataFrame
    criterion, criterion_se : ndarray or None
        These have a value, or a row, for each lambda.
    chosen : int or None
    scale : float

    Examples
    --------
    >>> import robfit
    >>> stackloss = robfit.datasets.load("stackloss")
    >>> path = robfit.path("stack.loss ~ .", stackloss, loss="huber", lam=[100, 0.001])
    >>> path.sizes
    array([0, 3])
    >>> path.coef.shape
    (2, 4)
    """

    _parts = ("design", "trace")

    def __init__(self, design: Design, trace: Trace) -> None:
        self._design, self._trace = design, trace

    @cached_property
    def _coefs(self) -> list[Solution]:
        with numerics():
            return self._trace.coefs

    @property
    def lams(self) -> Floats:
        """The lambdas, largest first."""
        return np.array([solution.lam for solution in self._trace.solutions])

    @property
    def coef(self) -> pd.DataFrame:
        """A row for each lambda and a column for each coefficient, in the data's units."""
        family, numbers = self._trace.family, np.arange(self._first, len(self._names))
        values = np.array([family.reported(coef.at(numbers)) for coef in self._coefs])
        lams = pd.Index(self.lams, name="lam")
        return pd.DataFrame(
            values, lams, family.named(self._names[family.repeated(numbers)]), copy=False
        )

    @property
    def sizes(self) -> Ints:
        """The number of non-zero coefficients at each lambda, without the intercept."""
        return np.array([len(coef.support) for coef in self._coefs])

    @property
    def converged(self) -> Bools:
        """Did the solver converge, at each lambda?"""
        return np.array([solution.converged for solution in self._trace.solutions])

    @property
    def criterion(self) -> Floats | None:
        """What chose lambda; infinite for a model too large to be scored."""
        return _copied(self._trace.criterion)

    @property
    def criterion_se(self) -> Floats | None:
        """The standard error of a cross-validated criterion."""
        return _copied(self._trace.criterion_se)

    @property
    def chosen(self) -> int | None:
        """The position of the chosen lambda."""
        return self._trace.chosen

    @property
    def scale(self) -> float:
        """The residual scale, which is the same all along the path."""
        return float(self._trace.family.scale)

    @numerics()
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        offset: Any = None,
        unseen: str = "raise",
    ) -> pd.DataFrame:
        """Predict from the penalized solution at every lambda.

        Parameters
        ----------
        newdata, type, offset, unseen
            As for `Fit.predict`.

        Returns
        -------
        DataFrame
            A row for each input row and a column for each lambda, or for each lambda and class.

        Examples
        --------
        >>> import robfit
        >>> stackloss = robfit.datasets.load("stackloss")
        >>> robfit.path("stack.loss ~ .", stackloss, lam=[1, 0.1]).predict(stackloss[:3]).shape
        (3, 2)
        """
        design, family = self._design, self._trace.family
        refuse_with_effects(design, "path")
        kind = checked_type(type, family)
        columns = np.unique(np.concatenate([coef.support for coef in self._coefs])) - 1
        design = replace(design, x=self._used) if newdata is None else design
        has_offset = bool(design.offset.any())
        rows = rows_of(design, newdata, columns, offset, has_offset, unseen=unseen, gaps=self._gaps)
        etas = (coef.predict(rows.x, columns) + rows.offset for coef in self._coefs)
        each = [predicted(kind, design, family, eta, rows.index, "fit") for eta in etas]
        return pd.concat(each, axis=1, keys=pd.Index(self.lams, name="lam"))

    def cells(self) -> pd.DataFrame:
        """The gaps that were filled, as in `Fit.cells` but by the columns of the design.

        Examples
        --------
        >>> import robfit
        >>> stackloss = robfit.datasets.load("stackloss")
        >>> stackloss.loc[6, "Air.Flow"] = None
        >>> robfit.path("stack.loss ~ .", stackloss, na_action="fill").cells().index.tolist()
        [(6, 'Air.Flow')]
        """
        return labelled_cells(self._design, replaced_cells(self._design, None, self._used))

    @cached_property
    @numerics()
    def _gaps(self) -> NewGaps | None:
        return NewGaps.of(self._design, self._design.x)

    @property
    @numerics()
    def _used(self) -> Stored:
        return self._design.x if self._gaps is None else self._gaps.filler.filled(self._design.x)

    @numerics()
    def plot(
        self,
        kind: str = "path",
        ax: Axes | None = None,
        *,
        labels: int | None = None,
        standardize: bool = True,
    ) -> Axes:
        """Plot the coefficients, or the criterion of a fit's path, against lambda.

        Parameters
        ----------
        kind : {"path", "criterion"}
        ax, labels, standardize
            As for `Fit.plot`.

        Returns
        -------
        Axes

        Examples
        --------
        >>> import robfit
        >>> path = robfit.path("stack.loss ~ .", robfit.datasets.load("stackloss"), penalty="lasso")
        >>> path.plot(standardize=False).get_ylabel()
        'Coefficient'
        """
        settings = plots.Style(labels, standardize)
        return plots.plot_path(self._names, self._trace, kind, ax, settings)

    def __repr__(self) -> str:
        lams, sizes = self.lams, self.sizes
        return (
            f"<robfit.Path: {len(lams)} lambdas from {lams[0]:.4g} to {lams[-1]:.4g}, "
            f"{sizes.min():,} to {sizes.max():,} of {len(self._design.names):,} columns>"
        )


def traced(call: Call) -> Path:
    """Run the pipeline for a path, and warn of what is wrong with its result."""
    with numerics():
        design, trace = pipeline.path(call)
    for message in path_concerns(trace):
        warn(message)
    return Path(design, trace)


def _copied(values: Floats | None) -> Floats | None:
    return None if values is None else np.array(values)
